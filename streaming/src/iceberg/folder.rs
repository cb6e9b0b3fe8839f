//! The folder catalog. A table's versions are `metadata/vN.metadata.json`, and whoever creates the next one has committed.

use std::sync::Arc;

use async_trait::async_trait;
use iceberg::spec::{TableMetadata, TableMetadataBuilder};
use iceberg::{TableCreation, TableIdent, TableRequirement, TableUpdate};

use super::catalog::{Commit, Table, Tables};
use super::storage::file_io;
use crate::files::{self, Files};
use crate::{Error, Result, options::Options};

const HINT: &str = "version-hint.text";
const ENDINGS: [&str; 2] = [".metadata.json", ".gz.metadata.json"];

pub struct FolderCatalog {
    warehouse: String,
    files: Files,
}

fn version_of(location: &str) -> Option<u64> {
    let name = location.rsplit('/').next()?.strip_prefix('v')?;
    ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)?.parse().ok())
}

impl FolderCatalog {
    pub fn new(warehouse: &str, mut options: Options) -> Result<Self> {
        let files = Files::new(&mut options);
        options.finish("a folder catalog")?;
        Ok(Self { warehouse: files::folder(warehouse)?, files })
    }

    fn location(&self, name: &TableIdent) -> String {
        format!("{}/{}/{}", self.warehouse, name.namespace.join("/"), name.name)
    }

    async fn find(&self, folder: &str, version: u64) -> Result<Option<String>> {
        for ending in ENDINGS {
            let location = format!("{folder}/v{version}{ending}");
            if self.files.size(&location).await?.is_some() {
                return Ok(Some(location));
            }
        }
        Ok(None)
    }

    /// The hint is written after the commit, so it can be behind, missing or half written.
    async fn newest(&self, folder: &str) -> Result<Option<String>> {
        let hint = self.files.read_if_there(&format!("{folder}/{HINT}")).await?;
        let mut version =
            hint.and_then(|hint| str::from_utf8(&hint).ok()?.trim().parse::<u32>().ok()).map_or(0, u64::from);
        let mut newest = self.find(folder, version).await?;
        if newest.is_none() {
            version = self.files.list(folder).await?.iter().filter_map(|name| version_of(name)).max().unwrap_or(0);
            newest = self.find(folder, version).await?;
        }
        while let Some(next) = self.find(folder, version + 1).await? {
            (version, newest) = (version + 1, Some(next));
        }
        Ok(newest)
    }

    async fn publish(&self, name: &TableIdent, version: u64, metadata: TableMetadata) -> Result<Commit> {
        let folder = format!("{}/metadata", self.location(name));
        let metadata_location = format!("{folder}/v{version}{}", ENDINGS[0]);
        if !self.files.create(&metadata_location, serde_json::to_vec(&metadata).map_err(Error::storage)?).await? {
            return Ok(Commit::Unsure(Error::storage(format!("another writer made version {version} first"))));
        }
        if let Err(error) = self.files.replace(&format!("{folder}/{HINT}"), version.to_string()).await {
            tracing::warn!(
                "version {version} of {name} is committed, but a reader that trusts the hint will miss it: {error}"
            );
        }
        Ok(Commit::Done(Table {
            name: name.clone(),
            metadata: Arc::new(metadata),
            metadata_location,
            files: self.files.clone(),
        }))
    }
}

#[async_trait]
impl Tables for FolderCatalog {
    async fn load(&self, name: &TableIdent, known: Option<&Table>) -> Result<Option<Table>> {
        let Some(metadata_location) = self.newest(&format!("{}/metadata", self.location(name))).await? else {
            return Ok(None);
        };
        // A table that is dropped and made again starts from version 1, so an early version's name proves little.
        if let Some(known) = known
            .filter(|known| known.metadata_location == metadata_location && known.metadata.current_snapshot().is_some())
        {
            return Ok(Some(known.clone()));
        }
        let metadata = TableMetadata::read_from(&file_io(&self.files), &metadata_location).await;
        let metadata = Arc::new(metadata.map_err(|cause| Error::from(cause).context(&metadata_location))?);
        Ok(Some(Table { name: name.clone(), metadata, metadata_location, files: self.files.clone() }))
    }

    async fn create(&self, name: &TableIdent, creation: TableCreation) -> Result<()> {
        let builder = TableMetadataBuilder::from_table_creation(TableCreation {
            location: Some(self.location(name)),
            ..creation
        })?;
        self.publish(name, 1, builder.build()?.metadata).await.map(drop)
    }

    /// The requirements hold for `base`, and only a commit on `base` can take the next version's name.
    async fn commit(&self, base: &Table, _: Vec<TableRequirement>, updates: Vec<TableUpdate>) -> Result<Commit> {
        if !matches!(base.metadata.metadata_compression_codec()?, iceberg::compression::CompressionCodec::None) {
            return Err(Error::usage(
                "a folder catalog cannot safely commit to a table whose write.metadata.compression-codec is set",
            ));
        }
        let builder = TableMetadata::clone(&base.metadata).into_builder(Some(base.metadata_location.clone()));
        let metadata =
            updates.into_iter().try_fold(builder, |builder, update| update.apply(builder))?.build()?.metadata;
        self.publish(&base.name, version_of(&base.metadata_location).unwrap_or(0) + 1, metadata).await
    }
}
