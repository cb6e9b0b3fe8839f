//! Putting TLS on a connection, and telling apart the ways in which that fails.

use std::{io, sync::Arc, time::SystemTime};

use rustls::pki_types::ServerName;
use rustls::{AlertDescription, CertificateError, ClientConfig, ProtocolVersion, SupportedCipherSuite};
use tokio::io::BufReader;
use tokio_rustls::TlsConnector;

use super::verifier::{Verifier, detail};
use super::{Pem, Tls, crypto_provider, keys};
use crate::diagnosis::DialFailure;
use crate::{Error, Result, net::Stream, sync::Lock};

/// rustls reads 4 KiB at a time, which would be a system call for each.
const READ_BYTES: usize = 64 << 10;

pub struct Connector {
    settings: Tls,
    /// With the times at which its files had last changed when it was made.
    loaded: Lock<(Arc<ClientConfig>, Vec<SystemTime>)>,
}

impl Connector {
    pub fn new(settings: Tls) -> Result<Self> {
        if settings.skips_verification {
            tracing::warn!("brokers' certificates are not verified, so anybody on the way can pose as one");
        }
        let times = file_times(&settings);
        Ok(Self { loaded: Lock::new((load(&settings)?, times)), settings })
    }

    /// Files that are half replaced do not load, and what was loaded before serves until they do.
    fn current(&self) -> Arc<ClientConfig> {
        let (times, mut loaded) = (file_times(&self.settings), self.loaded.lock());
        if times != loaded.1 {
            match load(&self.settings) {
                Ok(config) => *loaded = (config, times),
                Err(error) => tracing::warn!(%error, "a TLS file has changed, and the old one stays in use"),
            }
        }
        loaded.0.clone()
    }

    pub async fn secure(&self, stream: Box<dyn Stream>, host: &str) -> Result<Box<dyn Stream>, DialFailure> {
        let name = ServerName::try_from(host.to_owned())
            .map_err(|_| DialFailure::NameNotCertified { name: host.to_owned(), certified: Vec::new() })?;
        match TlsConnector::from(self.current()).connect(name, BufReader::with_capacity(READ_BYTES, stream)).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(Self::classify(&error).unwrap_or(DialFailure::Closed)),
        }
    }

    /// `None` unless TLS itself failed. Under TLS 1.3, a refusal of the client's certificate comes with the first read.
    pub fn classify(error: &io::Error) -> Option<DialFailure> {
        use AlertDescription::*;
        Some(match error.get_ref()?.downcast_ref()? {
            rustls::Error::InvalidCertificate(problem) => classify_certificate(problem),
            rustls::Error::InvalidMessage(_) => DialFailure::NotKafka,
            rustls::Error::AlertReceived(
                alert @ (BadCertificate
                | CertificateExpired
                | CertificateRequired
                | CertificateRevoked
                | CertificateUnknown
                | DecryptError
                | UnknownCA
                | UnsupportedCertificate),
            ) => DialFailure::ClientCertificateRefused { alert: format!("{alert:?}") },
            other => DialFailure::TlsFailed(other.to_string()),
        })
    }
}

fn classify_certificate(problem: &CertificateError) -> DialFailure {
    match problem {
        // An authority that has the name of a trusted one, and another key, gives a bad signature.
        CertificateError::UnknownIssuer | CertificateError::BadSignature => DialFailure::UnknownAuthority,
        CertificateError::NotValidForNameContext { expected, presented } => {
            // Each is spelled as in `DnsName("kafka")`.
            let bare = |name: &String| name.split(['(', ')']).nth(1).unwrap_or(name).trim_matches('"').to_owned();
            DialFailure::NameNotCertified {
                name: expected.to_str().into_owned(),
                certified: presented.iter().map(bare).collect(),
            }
        }
        _ => DialFailure::BadCertificate(describe(problem)),
    }
}

fn describe(problem: &CertificateError) -> String {
    match detail(problem) {
        Some(webpki::Error::UnsupportedCertVersion) => {
            "it is X.509 version 1, which OpenSSL makes when given no extension such as subjectAltName".to_owned()
        }
        _ => problem.to_string(),
    }
}

fn file_times(settings: &Tls) -> Vec<SystemTime> {
    let identity = settings.identity.iter().flat_map(|(certificates, key)| [certificates, key]);
    settings.trusted.iter().chain(identity).filter_map(Pem::modified).collect()
}

fn load(settings: &Tls) -> Result<Arc<ClientConfig>> {
    if let Some(own) = &settings.own {
        let is_narrowed = !settings.versions.is_empty() || !settings.cipher_suites.is_empty();
        let is_alone = settings.trusted.is_none() && settings.identity.is_none() && !is_narrowed;
        let both = || {
            Error::config(
                "a rustls configuration is used as it is, so no certificate, version or suite may be set beside it",
            )
        };
        return is_alone.then(|| own.clone()).ok_or_else(both);
    }
    let is_listed =
        |list: &[String], name: &str| list.is_empty() || list.iter().any(|it| it.eq_ignore_ascii_case(name));
    let mut provider = Arc::unwrap_or_clone(crypto_provider()?);
    provider.cipher_suites.retain(|suite| is_listed(&settings.cipher_suites, &iana_name(suite)));
    let versions = rustls::ALL_VERSIONS.iter().copied().filter(|supported| {
        is_listed(&settings.versions, if supported.version == ProtocolVersion::TLSv1_3 { "TLSv1.3" } else { "TLSv1.2" })
    });
    let verifier = Verifier {
        authorities: match &settings.trusted {
            _ if settings.skips_verification => None,
            Some(trusted) => Some(trusted.authorities()?),
            None => Some(keys::system_authorities()?),
        },
        checks_name: !settings.skips_name,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(&Vec::from_iter(versions))
        .map_err(|_| {
            Error::config("ssl.enabled.protocols and ssl.cipher.suites allow nothing that this client has")
                .with_hint("it has TLSv1.2 and TLSv1.3, with AES-GCM and ChaCha20 suites under their IANA names")
        })?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some((certificates, key)) = &settings.identity else { return Ok(Arc::new(builder.with_no_client_auth())) };
    let password = settings.key_password.as_ref().map(|password| &*password.0);
    let config = builder.with_client_auth_cert(certificates.certificates()?, key.private_key(password)?);
    config.map(Arc::new).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => key.error("its key is not that of the client's first certificate"),
        rustls::Error::InvalidCertificate(problem) => certificates.error(describe(&problem)),
        _ => key.error("its key is not RSA of 2048 bits or more, P-256, P-384 or Ed25519"),
    })
}

fn iana_name(suite: &SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}
