//! Kafka's security settings, Java's and librdkafka's. They depend on each other, so they are read together.

use std::{collections::BTreeMap, fmt, time::Duration};

use ottla_protocol::sasl::{Jaas, Mechanism};

use super::CONTINUE_LINES;
use crate::security::{Connector, Hidden, Method, Pem, Sasl, Security, Tls, Token};
use crate::{Error, Result};

pub const CONVERT_STORE: &str = "only PEM is read: turn JKS into PKCS #12 with `keytool -importkeystore -srckeystore IN.jks \
    -destkeystore OUT.p12 -deststoretype PKCS12`, and that into PEM with `openssl pkcs12 -in OUT.p12 -out OUT.pem -nodes`";
const OWN_RUSTLS: &str = "remove it; to keep its effect, set up rustls that way and give it to `Tls::from_rustls`";
const OWN_PROVIDER: &str = "give `Sasl::oauth` a function that gets a token, \
    or keep one in a file and set sasl.oauthbearer.token.endpoint.url=file:PATH";

/// Settings that make sense only with TLS, and only with SASL. One that is set shows that its owner expects that.
const TLS_MATERIAL: [&str; 11] = [
    "ssl.ca.location",
    "ssl.ca.pem",
    "ssl.certificate.location",
    "ssl.certificate.pem",
    "ssl.key.location",
    "ssl.key.pem",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.key",
    "ssl.keystore.location",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
];
const SASL_MATERIAL: [&str; 4] =
    ["sasl.jaas.config", "sasl.oauthbearer.token.endpoint.url", "sasl.password", "sasl.username"];
/// These narrow what TLS accepts, or replace a part of it. To pass over one would weaken it.
const TLS_NOT_HONOURED: [&str; 8] = [
    "security.providers",
    "ssl.crl.location",
    "ssl.curves.list",
    "ssl.engine.factory.class",
    "ssl.engine.location",
    "ssl.provider",
    "ssl.providers",
    "ssl.sigalgs.list",
];
const OTHERS: [&str; 11] = [
    "enable.ssl.certificate.verification",
    "sasl.mechanism",
    "sasl.mechanisms",
    "sasl.oauthbearer.extensions",
    "security.protocol",
    "ssl.cipher.suites",
    "ssl.enabled.protocols",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.password",
    "ssl.keystore.type",
    "ssl.truststore.type",
];

pub fn names() -> impl Iterator<Item = &'static str> {
    TLS_MATERIAL.into_iter().chain(SASL_MATERIAL).chain(TLS_NOT_HONOURED).chain(OTHERS)
}

/// A value of `security.protocol`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Protocol {
    pub tls: bool,
    pub sasl: bool,
}

impl Protocol {
    fn named(name: &str) -> Option<Self> {
        let all = [(false, false), (true, false), (false, true), (true, true)].map(|(tls, sasl)| Self { tls, sasl });
        all.into_iter().find(|protocol| protocol.to_string().eq_ignore_ascii_case(name))
    }

    fn with(self, other: Self) -> Self {
        Self { tls: self.tls || other.tls, sasl: self.sasl || other.sasl }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.sasl { "SASL_" } else { "" }, if self.tls { "SSL" } else { "PLAINTEXT" })
    }
}

#[derive(Debug, Clone, Default)]
pub struct SecuritySettings {
    /// What the builder's own methods were given.
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
    /// What the bootstrap addresses' prefixes ask for.
    prefixed: Protocol,
    values: BTreeMap<&'static str, Hidden>,
}

impl SecuritySettings {
    /// `false` for a key that is not one of these.
    pub fn set(&mut self, key: &str, value: &str) -> bool {
        let key = if key == "sasl.mechanisms" { "sasl.mechanism" } else { key };
        names().find(|name| *name == key).map(|name| self.values.insert(name, Hidden(value.to_owned()))).is_some()
    }

    pub fn note_prefixes(&mut self, bootstrap: &str) {
        let prefixes =
            bootstrap.split([',', ' ']).filter_map(|entry| Protocol::named(entry.trim().split_once("://")?.0));
        self.prefixed = prefixes.fold(self.prefixed, Protocol::with);
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(|value| &*value.0).filter(|value| !value.is_empty())
    }

    fn first_set(&self, keys: &[&'static str]) -> Option<&'static str> {
        keys.iter().copied().find(|key| self.get(key).is_some())
    }

    /// Checks the settings, and reads the files that they name.
    pub fn load(&self) -> Result<Security> {
        let protocol = self.protocol()?;
        let sasl = protocol.sasl.then(|| self.login()).transpose()?;
        Ok(Security { tls: protocol.tls.then(|| Connector::new(self.tls_settings()?)).transpose()?, sasl })
    }

    fn protocol(&self) -> Result<Protocol> {
        let typed = Protocol { tls: self.tls.is_some(), sasl: self.sasl.is_some() };
        let Some(name) = self.get("security.protocol") else {
            // Other clients pass over certificates and passwords without a word, and connect in plain text.
            let protocol = typed.with(self.prefixed);
            let (for_tls, for_sasl) = (self.first_set(&TLS_MATERIAL), self.first_set(&SASL_MATERIAL));
            let Some(idle) = for_tls.filter(|_| !protocol.tls).or(for_sasl.filter(|_| !protocol.sasl)) else {
                return Ok(protocol);
            };
            let likely = Protocol { tls: true, sasl: protocol.sasl || for_sasl.is_some() };
            return Err(Error::config(format!("{idle} is set, and would have no effect without security.protocol"))
                .with_hint(format!("set security.protocol={likely}, or whatever the listener has")));
        };
        let named = Protocol::named(name).ok_or_else(|| {
            Error::config(format!(
                "bad value for security.protocol: `{name}` is not one of PLAINTEXT, SSL, SASL_PLAINTEXT, SASL_SSL"
            ))
        })?;
        let protocol = named.with(typed);
        if protocol.with(self.prefixed) != protocol {
            let prefix = self.prefixed;
            return Err(Error::config(format!(
                "a bootstrap address says {prefix}://, and security.protocol is {named}"
            )));
        }
        Ok(protocol)
    }

    fn tls_settings(&self) -> Result<Tls> {
        if let Some(key) = self.first_set(&TLS_NOT_HONOURED) {
            return Err(Error::config(format!("{key} is not supported")).with_hint(OWN_RUSTLS));
        }
        let mut tls = self.tls.clone().unwrap_or_default();
        let trusted =
            self.pem(&["ssl.ca.pem", "ssl.truststore.certificates", "ssl.ca.location", "ssl.truststore.location"])?;
        // To librdkafka, `probe` means the system's authorities.
        tls.trusted = trusted.filter(|pem| *pem != Pem::file("probe")).or(tls.trusted);
        let certificates = self.pem(&[
            "ssl.certificate.pem",
            "ssl.keystore.certificate.chain",
            "ssl.certificate.location",
            "ssl.keystore.location",
        ])?;
        let key = self.pem(&["ssl.key.pem", "ssl.keystore.key", "ssl.key.location", "ssl.keystore.location"])?;
        // Given only one of the two, it may hold both.
        tls.identity = certificates.clone().or(key.clone()).zip(key.or(certificates)).or(tls.identity);
        tls.key_password =
            self.get("ssl.key.password").map(|password| Hidden(password.to_owned())).or(tls.key_password);
        tls.skips_name |= self.is_off("ssl.endpoint.identification.algorithm", "https", &["none", ""])?;
        tls.skips_verification |= self.is_off("enable.ssl.certificate.verification", "true", &["false"])?;
        let list = |key| self.get(key).unwrap_or_default().split([',', ':', ' ']).filter(|name| !name.is_empty());
        tls.versions = list("ssl.enabled.protocols").map(String::from).collect();
        tls.cipher_suites = list("ssl.cipher.suites").map(String::from).collect();
        Ok(tls)
    }

    /// A check is off only if its setting says exactly that.
    fn is_off(&self, key: &str, on: &str, off: &[&str]) -> Result<bool> {
        match self.values.get(key).map(|value| value.0.to_ascii_lowercase()) {
            Some(value) if off.contains(&&*value) => Ok(true),
            Some(value) if value != on => {
                Err(Error::config(format!("bad value for {key}: `{value}` is neither {on} nor {}", off[0])))
            }
            _ => Ok(false),
        }
    }

    /// The one of some settings that is set. They are different ways to give the same thing.
    fn pem(&self, keys: &[&'static str]) -> Result<Option<Pem>> {
        let mut given = keys.iter().filter_map(|key| Some((*key, self.get(key)?)));
        let Some((key, value)) = given.next() else { return Ok(None) };
        if let Some((other, _)) = given.find(|(_, other)| *other != value) {
            return Err(Error::config(format!("{key} and {other} are both set, and differ; remove one")));
        }
        let Some(store) = key.strip_suffix(".location") else { return Ok(Some(Pem::text(value))) };
        let extension = value.rsplit('.').next().filter(|end| ["jks", "p12", "pfx"].contains(&&*end.to_lowercase()));
        match &*self.get(&format!("{store}.type")).or(extension).unwrap_or("PEM").to_ascii_uppercase() {
            "PEM" => Ok(Some(Pem::file(value))),
            kind @ ("JKS" | "PKCS12" | "P12" | "PFX") => {
                Err(Error::config(format!("{key} is a {kind} store")).with_hint(CONVERT_STORE))
            }
            kind => Err(Error::config(format!(
                "bad value for {store}.type: `{kind}` is not PEM, the one kind that is read"
            ))),
        }
    }

    fn login(&self) -> Result<Sasl> {
        let jaas = self.get("sasl.jaas.config").map(str::parse::<Jaas>).transpose();
        let jaas = jaas.map_err(|problem| {
            Error::config(format!("bad value for sasl.jaas.config: {problem}")).with_hint(CONTINUE_LINES)
        })?;
        let options = jaas.map(|jaas| jaas.options).unwrap_or_default();
        let mut sasl = self.sasl.clone().map_or_else(|| self.login_from_settings(&options), Ok)?;
        if let Method::OAuth { extensions, .. } = &mut sasl.0 {
            let java = options.iter().filter_map(|(key, value)| Some((key.strip_prefix("extension_")?, &**value)));
            let librdkafka = self.get("sasl.oauthbearer.extensions").into_iter().flat_map(|list| list.split(','));
            let pairs = java.chain(librdkafka.map(|pair| pair.split_once('=').unwrap_or((pair, ""))));
            extensions.extend(pairs.map(|(key, value)| (key.trim().to_owned(), Hidden(value.trim().to_owned()))));
        }
        Ok(sasl)
    }

    fn login_from_settings(&self, options: &BTreeMap<String, String>) -> Result<Sasl> {
        let credential = |key, option| {
            self.get(key).or(options.get(option).map(String::as_str)).filter(|value| !value.is_empty()).ok_or_else(
                || {
                    Error::config(format!("the login has no {option}"))
                        .with_hint("set sasl.username and sasl.password, or username and password in sasl.jaas.config")
                },
            )
        };
        let (user, password) = (credential("sasl.username", "username"), credential("sasl.password", "password"));
        match self.mechanism()? {
            Mechanism::Plain => Ok(Sasl::plain(user?, password?)),
            Mechanism::Scram(hash) => {
                let is_token = options.get("tokenauth").is_some_and(|value| value.eq_ignore_ascii_case("true"));
                Ok(Sasl::scram(hash, user?, password?, is_token))
            }
            Mechanism::OAuthBearer => {
                let url = self.get("sasl.oauthbearer.token.endpoint.url").unwrap_or_default();
                let path = url.strip_prefix("file://").or(url.strip_prefix("file:")).ok_or_else(|| {
                    Error::config("OAUTHBEARER needs a token, and this client neither makes one nor asks a web service")
                        .with_hint(OWN_PROVIDER)
                })?;
                let path = path.to_owned();
                Ok(Sasl::oauth(move || std::future::ready(token_in(&path))))
            }
        }
    }

    fn mechanism(&self) -> Result<Mechanism> {
        let choices = format!("set sasl.mechanism to one of {}", Mechanism::ALL.map(Mechanism::name).join(", "));
        let name = self.get("sasl.mechanism").unwrap_or_default().to_ascii_uppercase();
        Mechanism::from_name(&name).ok_or_else(|| match &*name {
            "" => Error::config("sasl.mechanism is not set, and its usual default, Kerberos, is not supported")
                .with_hint(choices),
            "GSSAPI" => Error::config("Kerberos (GSSAPI) is not supported")
                .with_hint(format!("use a listener with mutual TLS, or {choices}")),
            "AWS_MSK_IAM" => Error::config("AWS_MSK_IAM is a plug-in of the Java client").with_hint(
                "MSK takes the same identity over OAUTHBEARER: give `Sasl::oauth` a function that signs a token",
            ),
            _ => Error::config(format!("bad value for sasl.mechanism: `{name}`")).with_hint(choices),
        })
    }
}

/// Whoever writes the file knows when the token expires, so it is read for each login.
fn token_in(path: &str) -> Result<Token, String> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"))?;
    Ok(Token::new(text.trim(), Duration::ZERO))
}
