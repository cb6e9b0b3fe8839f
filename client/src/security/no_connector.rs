//! What stands for the connector without the `tls` feature. There is never one.

use std::io;

use super::Tls;
use crate::{Error, Result, diagnosis::DialFailure, net::Stream};

pub enum Connector {}

impl Connector {
    pub fn new(_: Tls) -> Result<Self> {
        Err(Error::config("the settings ask for TLS, and ottla was built without its `tls` feature"))
    }

    pub async fn secure(&self, _: Box<dyn Stream>, _: &str) -> Result<Box<dyn Stream>, DialFailure> {
        match *self {}
    }

    pub fn classify(_: &io::Error) -> Option<DialFailure> {
        None
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_missing_feature_is_named() {
        let builder = crate::Client::builder("localhost").set("security.protocol", "SSL");
        assert!(builder.check().is_err_and(|error| error.to_string().contains("`tls` feature")));
    }
}
