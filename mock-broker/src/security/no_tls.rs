//! What stands for the acceptor without the `tls` feature. There is never one.

use ottla::net::Stream;

use super::Secrets;
use crate::{Error, Result, config::TlsPlan};

pub enum Acceptor {}

impl Acceptor {
    pub fn new(_: &TlsPlan, _: &[&str], _: &Secrets) -> Result<Self> {
        Err(Error::setting("listeners", "one has TLS, and ottla-mock-broker was built without its `tls` feature"))
    }

    pub async fn accept(&self, _: Box<dyn Stream>) -> Option<(Box<dyn Stream>, Option<String>)> {
        match *self {}
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_missing_feature_is_named() {
        let error = crate::Cluster::builder().listeners("SSL://127.0.0.1:0").start().unwrap_err();
        assert!(error.to_string().contains("`tls` feature"));
    }
}
