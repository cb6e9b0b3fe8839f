//! Connections to S3 and to stores that speak its protocol.

use std::collections::BTreeMap;
use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{ClientConfigKey, ObjectStore};
use parking_lot::Mutex;

use crate::{Error, Result, options::Options};

/// Iceberg's names for what `AWS_*` variables can also say.
const SETTINGS: [(&str, Key); 6] = [
    ("s3.endpoint", Key::Endpoint),
    ("s3.region", Key::Region),
    ("client.region", Key::Region),
    ("s3.access-key-id", Key::AccessKeyId),
    ("s3.secret-access-key", Key::SecretAccessKey),
    ("s3.session-token", Key::Token),
];

#[derive(Default)]
pub struct S3 {
    pub settings: BTreeMap<&'static str, String>,
    buckets: Mutex<BTreeMap<String, Arc<dyn ObjectStore>>>,
}

impl S3 {
    pub fn new(options: &mut Options) -> Self {
        // Every such store takes a bucket in the path.
        options.text("s3.path-style-access");
        let settings = SETTINGS.iter().filter_map(|(name, _)| Some((*name, options.text(name)?))).collect();
        Self { settings, buckets: Mutex::default() }
    }

    pub fn bucket(&self, name: &str) -> Result<Arc<dyn ObjectStore>> {
        let mut buckets = self.buckets.lock();
        if let Some(store) = buckets.get(name) {
            return Ok(store.clone());
        }
        let given = SETTINGS.iter().filter_map(|(name, key)| Some((*key, self.settings.get(name)?)));
        let mut builder =
            given.fold(AmazonS3Builder::from_env(), |builder, (key, value)| builder.with_config(key, value));
        if builder.get_config_value(&Key::Endpoint).is_some_and(|endpoint| endpoint.starts_with("http://")) {
            builder = builder.with_config(Key::Client(ClientConfigKey::AllowHttp), "true");
        }
        let store = Arc::new(builder.with_bucket_name(name).build().map_err(Error::usage)?);
        Ok(buckets.entry(name.to_owned()).or_insert(store).clone())
    }
}
