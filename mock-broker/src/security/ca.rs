//! A certificate authority for tests.

use std::{fmt, sync::Arc};

use ottla::security::{Pem, Tls};
use p256::ecdsa::{DerSignature, SigningKey, signature::Signer};
use p256::pkcs8::{EncodePrivateKey, LineEnding};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType};
use rcgen::{ExtendedKeyUsagePurpose, IsCa, KeyIdMethod, KeyUsagePurpose, SerialNumber, date_time_ymd};

use super::random_bytes;
use crate::{Error, Result};

/// A certificate authority that exists only in memory. Its keys are P-256, and its certificates last for centuries.
///
/// ```
/// use ottla_mock_broker::{Cluster, security::TestCa};
///
/// let ca = TestCa::new()?;
/// let cluster = Cluster::builder()
///     .listeners("SSL://127.0.0.1:0")
///     .ca(&ca)
///     .certificate(&ca.issue("kafka", &["another-host"])?)
///     .start()?;
/// # Ok::<(), ottla_mock_broker::Error>(())
/// ```
#[derive(Clone)]
pub struct TestCa(Arc<CertifiedIssuer<'static, Key>>);

/// A certificate and its key. `Debug` does not show the key.
#[derive(Clone)]
#[non_exhaustive]
pub struct Identity {
    /// The certificate, in PEM.
    pub certificate: String,
    /// Its key, in PEM and PKCS #8.
    pub key: String,
}

impl TestCa {
    /// An authority with a new key, and a name of its own.
    pub fn new() -> Result<Self> {
        let mut params = params(&format!("ottla test CA {:08x}", u32::from_be_bytes(random_bytes()?)), &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(Self(Arc::new(CertifiedIssuer::self_signed(params, Key::new()?).map_err(failed)?)))
    }

    /// Its own certificate, in PEM, for a client's `ssl.ca.pem` or truststore.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Settings for an `ottla` client that trusts this authority.
    pub fn client_tls(&self) -> Tls {
        Tls::new().trust(Pem::text(self.pem()))
    }

    /// A certificate for a broker with these names and IP addresses, or for a client, who is then
    /// `User:CN={name}`.
    pub fn issue(&self, name: &str, hosts: &[&str]) -> Result<Identity> {
        self.sign(params(name, hosts)?)
    }

    /// As [`issue`](Self::issue), for one that expired in 2000.
    pub fn issue_expired(&self, name: &str, hosts: &[&str]) -> Result<Identity> {
        let mut params = params(name, hosts)?;
        params.not_after = date_time_ymd(2000, 1, 1);
        self.sign(params)
    }

    fn sign(&self, mut params: CertificateParams) -> Result<Identity> {
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        let key = Key::new()?;
        Ok(Identity {
            certificate: params.signed_by(&key, &self.0).map_err(failed)?.pem(),
            key: key.secret.to_pkcs8_pem(LineEnding::LF).map_err(failed)?.to_string(),
        })
    }
}

impl Identity {
    /// Adds this certificate to an `ottla` client's settings.
    pub fn add_to(&self, tls: Tls) -> Tls {
        tls.identity(Pem::text(&self.certificate), Pem::text(&self.key))
    }
}

fn params(name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let mut params =
        CertificateParams::new(Vec::from_iter(hosts.iter().map(|host| host.to_string()))).map_err(failed)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(SerialNumber::from_slice(&random_bytes::<16>()?));
    params.key_identifier_method = KeyIdMethod::PreSpecified(random_bytes::<20>()?.to_vec());
    Ok(params)
}

fn failed(error: impl fmt::Display) -> Error {
    Error::setting("ssl.keystore.certificate.chain", format_args!("cannot make a certificate: {error}"))
}

/// rcgen's own keys need a C compiler.
struct Key {
    secret: SigningKey,
    public: Box<[u8]>,
}

impl Key {
    fn new() -> Result<Self> {
        // About one number in four billion is too large to be a key.
        loop {
            if let Ok(secret) = SigningKey::from_slice(&random_bytes::<32>()?) {
                return Ok(Self { public: secret.verifying_key().to_sec1_point(false).as_bytes().into(), secret });
            }
        }
    }
}

impl rcgen::PublicKeyData for Key {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}

impl rcgen::SigningKey for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let signature: DerSignature = self.secret.try_sign(message).map_err(|_| rcgen::Error::RemoteKeyError)?;
        Ok(signature.as_bytes().to_vec())
    }
}

impl fmt::Debug for TestCa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestCa").finish_non_exhaustive()
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").field("certificate", &self.certificate).finish_non_exhaustive()
    }
}
