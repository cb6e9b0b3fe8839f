//! TLS settings.

use std::{fmt, path::PathBuf};

use super::Hidden;

/// Certificates or a key in PEM form: a file, or the text itself. `Debug` shows no text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pem(pub(crate) Source);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Source {
    File(PathBuf),
    Text(Hidden),
}

impl Pem {
    /// A file. A client reads it again when it has changed, so a certificate can be renewed in place.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Source::File(path.into()))
    }

    /// The text itself.
    pub fn text(text: impl Into<String>) -> Self {
        Self(Source::Text(Hidden(text.into())))
    }
}

/// How to speak TLS, for [`ClientBuilder::tls`](crate::ClientBuilder::tls). It needs the `tls` feature, which is on by
/// default.
///
/// ```
/// use ottla::security::{Pem, Tls};
///
/// let mutual = Tls::new().trust(Pem::file("ca.pem")).identity(Pem::file("client.pem"), Pem::file("client.key"));
/// ```
#[derive(Clone, Default)]
#[must_use]
#[cfg_attr(not(feature = "tls"), allow(dead_code))]
pub struct Tls {
    pub(crate) trusted: Option<Pem>,
    /// The certificates, and their key.
    pub(crate) identity: Option<(Pem, Pem)>,
    pub(crate) key_password: Option<Hidden>,
    pub(crate) skips_name: bool,
    pub(crate) skips_verification: bool,
    /// By Java's names. With none listed, all that rustls has are allowed.
    pub(crate) versions: Vec<String>,
    pub(crate) cipher_suites: Vec<String>,
    #[cfg(feature = "tls")]
    pub(crate) own: Option<std::sync::Arc<rustls::ClientConfig>>,
}

impl Tls {
    /// TLS 1.2 or 1.3, with the broker's certificate checked against the system's authorities and the name dialled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses a configuration of your own as it is, for revocation lists, hardware keys and the like.
    #[cfg(feature = "tls")]
    pub fn from_rustls(config: impl Into<std::sync::Arc<rustls::ClientConfig>>) -> Self {
        Self { own: Some(config.into()), ..Self::default() }
    }

    /// Trusts these certificates in place of the system's. The file may also be a folder of them.
    pub fn trust(mut self, authorities: Pem) -> Self {
        self.trusted = Some(authorities);
        self
    }

    /// Shows this certificate, and any that follow it, to brokers that ask. Both may be in one file.
    pub fn identity(mut self, certificates: Pem, key: Pem) -> Self {
        self.identity = Some((certificates, key));
        self
    }

    /// The password of a key that says `ENCRYPTED PRIVATE KEY`.
    pub fn key_password(mut self, password: &str) -> Self {
        self.key_password = Some(Hidden(password.to_owned()));
        self
    }

    /// Accepts a trusted certificate whatever host it is for. Any holder of one can then pose as a broker.
    pub fn dangerously_skip_name_check(mut self) -> Self {
        self.skips_name = true;
        self
    }

    /// Accepts any certificate. Anybody on the way can then pose as a broker.
    pub fn dangerously_skip_verification(mut self) -> Self {
        self.skips_verification = true;
        self
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").field("trusted", &self.trusted).field("identity", &self.identity).finish_non_exhaustive()
    }
}
