//! What stands at a listener's door.

use std::{collections::BTreeMap, fmt, sync::Arc};

use ottla::net::Stream;
use ottla_protocol::sasl::scram::{Credential, Hash, ITERATIONS};

use super::{Login, random_bytes, tls::Acceptor};
use crate::Result;
use crate::config::{SaslPlan, SecurityPlan};

/// The users and the authority that a builder was given. `Debug` shows only the users' names.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Each with their password, in the order given.
    pub users: Vec<(String, String)>,
    /// It is made when it is first needed.
    #[cfg(feature = "tls")]
    pub ca: std::sync::OnceLock<super::TestCa>,
}

impl Secrets {
    #[cfg(feature = "tls")]
    pub fn ca(&self) -> Result<&super::TestCa> {
        match self.ca.get() {
            Some(ca) => Ok(ca),
            None => super::TestCa::new().map(|ca| self.ca.get_or_init(|| ca)),
        }
    }

    pub fn scram_credentials(&self) -> Result<BTreeMap<(String, Hash), Credential>> {
        let each = self.users.iter().flat_map(|user| [(user, Hash::Sha256), (user, Hash::Sha512)]);
        let hashed = |((name, password), hash): (&(String, String), Hash)| {
            let salt = random_bytes::<24>()?.to_vec().into();
            Ok(((name.clone(), hash), Credential::new(hash, password, salt, *ITERATIONS.start())))
        };
        each.map(hashed).collect()
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.users.iter().map(|(name, _)| name)).finish()
    }
}

pub struct Guard {
    tls: Option<Acceptor>,
    sasl: Option<Arc<SaslPlan>>,
}

impl Guard {
    /// `hosts` are the names by which the listener is known.
    pub fn new(plan: &SecurityPlan, hosts: &[&str], secrets: &Secrets) -> Result<Self> {
        let with_users = |mut sasl: SaslPlan| {
            sasl.plain_passwords.extend(secrets.users.iter().cloned());
            Arc::new(sasl)
        };
        let tls = plan.tls.as_ref().map(|tls| Acceptor::new(tls, hosts, secrets)).transpose()?;
        Ok(Self { tls, sasl: plan.sasl.clone().map(with_users) })
    }

    /// `None` if TLS fails.
    pub async fn admit(&self, stream: Box<dyn Stream>) -> Option<(Box<dyn Stream>, Login)> {
        let (stream, subject) = match &self.tls {
            Some(tls) => tls.accept(stream).await?,
            None => (stream, None),
        };
        Some((stream, Login::new(self.sasl.clone(), subject)))
    }
}
