//! The broker's side of TLS.

use std::{fmt, sync::Arc, time::Duration};

use ottla::net::Stream;
use ottla::security::rustls::{ServerConfig, server::WebPkiClientVerifier};
use ottla::security::{Pem, crypto_provider};
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio_rustls::TlsAcceptor;
use x509_cert::{Certificate, der::Decode};

use super::Secrets;
use crate::config::{ClientAuth, TlsPlan};
use crate::{Error, Result};

/// How long a refused client has to read the alert. To close with its bytes unread would reset the connection instead.
const LINGER: Duration = Duration::from_secs(1);

pub struct Acceptor(TlsAcceptor);

fn in_setting<E: fmt::Display>(key: &str) -> impl Fn(E) -> Error {
    move |error| Error::setting(key, error)
}

impl Acceptor {
    /// A listener that is given no certificate gets one for `hosts`.
    pub fn new(plan: &TlsPlan, hosts: &[&str], secrets: &Secrets) -> Result<Self> {
        let provider = crypto_provider().map_err(in_setting("listeners"))?;
        let verifier = match plan.client_auth {
            ClientAuth::None => WebPkiClientVerifier::no_client_auth(),
            wanted => {
                let trusted = plan.trusted.clone().map_or_else(|| secrets.ca().map(|ca| Pem::text(ca.pem())), Ok)?;
                let authorities = trusted.authorities().map_err(in_setting("ssl.truststore.location"))?;
                let verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(authorities), provider.clone());
                let verifier = if wanted == ClientAuth::Required { verifier } else { verifier.allow_unauthenticated() };
                verifier.build().map_err(in_setting("ssl.truststore.location"))?
            }
        };
        let minted = || secrets.ca()?.issue("kafka", hosts).map(|it| (Pem::text(it.certificate), Pem::text(it.key)));
        let (certificates, key) = plan.identity.clone().map_or_else(minted, Ok)?;
        let certificates = certificates.certificates().map_err(in_setting("ssl.keystore.certificate.chain"))?;
        let key = key.private_key(plan.key_password.as_deref()).map_err(in_setting("ssl.keystore.key"))?;
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_client_cert_verifier(verifier).with_single_cert(certificates, key));
        Ok(Self(Arc::new(config.map_err(in_setting("ssl.keystore.key"))?).into()))
    }

    /// The secured stream, and the subject of the client's certificate as RFC 4514 spells it.
    pub async fn accept(&self, stream: Box<dyn Stream>) -> Option<(Box<dyn Stream>, Option<String>)> {
        match self.0.accept(stream).into_fallible().await {
            Ok(stream) => {
                let certificate = stream.get_ref().1.peer_certificates().and_then(|chain| chain.first());
                let certificate = certificate.and_then(|der| Certificate::from_der(der).ok());
                Some((Box::new(stream), certificate.map(|it| it.tbs_certificate().subject().to_string())))
            }
            Err((error, mut stream)) => {
                tracing::info!(%error, "a TLS handshake failed");
                let _ = stream.shutdown().await;
                let _ = tokio::time::timeout(LINGER, copy(&mut stream, &mut sink())).await;
                None
            }
        }
    }
}
