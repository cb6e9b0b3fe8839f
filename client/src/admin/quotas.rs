//! Quotas. These calls need Kafka 2.6.

use std::{collections::BTreeMap, fmt};

use ottla_protocol::{Float, messages::*};

use super::dispatch::Route;
use super::{Admin, Outcomes, grouped};
use crate::{Error, Result};

/// Whom a quota limits: a user, a client id, both, or an IP address. `None` for a name is the default of its kind.
///
/// ```
/// use ottla::admin::QuotaEntity;
///
/// assert_eq!(QuotaEntity::user("alice").and_client_id(None).to_string(), "the default client-id, user `alice`");
/// ```
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[must_use]
pub struct QuotaEntity(BTreeMap<String, Option<String>>);

impl QuotaEntity {
    /// A user.
    pub fn user<'a>(name: impl Into<Option<&'a str>>) -> Self {
        Self(BTreeMap::new()).and("user", name.into())
    }

    /// A client id.
    pub fn client_id<'a>(id: impl Into<Option<&'a str>>) -> Self {
        Self(BTreeMap::new()).and_client_id(id)
    }

    /// An IP address, whose one quota is `connection_creation_rate`.
    pub fn ip<'a>(address: impl Into<Option<&'a str>>) -> Self {
        Self(BTreeMap::new()).and("ip", address.into())
    }

    /// Narrows a user to one of its client ids.
    pub fn and_client_id<'a>(self, id: impl Into<Option<&'a str>>) -> Self {
        self.and("client-id", id.into())
    }

    /// Its kinds, which are `user`, `client-id` and `ip`, each with its name.
    pub fn parts(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.iter().map(|(kind, name)| (&**kind, name.as_deref()))
    }

    fn and(mut self, kind: &str, name: Option<&str>) -> Self {
        self.0.insert(kind.to_owned(), name.map(String::from));
        self
    }

    fn from_wire(parts: Vec<QuotaEntityPart>) -> Self {
        Self(parts.into_iter().map(|part| (part.entity_type, part.entity_name)).collect())
    }

    fn to_wire(&self) -> Vec<QuotaEntityPart> {
        self.0
            .clone()
            .into_iter()
            .map(|(entity_type, entity_name)| QuotaEntityPart { entity_type, entity_name })
            .collect()
    }
}

impl fmt::Display for QuotaEntity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |(kind, name): (&str, Option<&str>)| {
            name.map_or_else(|| format!("the default {kind}"), |name| format!("{kind} `{name}`"))
        };
        f.write_str(&self.parts().map(part).collect::<Vec<_>>().join(", "))
    }
}

impl Admin {
    /// Every quota.
    pub async fn quotas(&self) -> Result<BTreeMap<QuotaEntity, BTreeMap<String, f64>>> {
        let read = |response: DescribeClientQuotasResponse| {
            Error::check_with(response.error_code, response.error_message.as_deref())?;
            let quotas = |entry: QuotaEntry| {
                let values = entry.values.into_iter().map(|quota| (quota.key, quota.value.0));
                (QuotaEntity::from_wire(entry.entity), values.collect())
            };
            Ok(response.entries.into_iter().flatten().map(quotas).collect())
        };
        self.ask_controller("listing quotas", DescribeClientQuotasRequest::default(), read).await
    }

    /// Sets quotas such as `producer_byte_rate`, `consumer_byte_rate` and `request_percentage`. `None` removes one.
    pub async fn alter_quotas(
        &self,
        changes: impl IntoIterator<Item = (QuotaEntity, impl Into<String>, Option<f64>)>,
    ) -> Outcomes<QuotaEntity> {
        let changes = grouped(changes.into_iter().map(|(entity, key, value)| {
            (entity, QuotaChange { key: key.into(), value: Float(value.unwrap_or_default()), remove: value.is_none() })
        }));
        let build = |changes: &[(QuotaEntity, Vec<QuotaChange>)]| {
            let entries =
                changes.iter().map(|(entity, ops)| QuotaAlteration { entity: entity.to_wire(), ops: ops.clone() });
            AlterClientQuotasRequest { entries: entries.collect(), validate_only: false }
        };
        let read = |response: AlterClientQuotasResponse, _: &[_]| {
            let answer = |entry: QuotaAlterationResult| {
                (
                    QuotaEntity::from_wire(entry.entity),
                    Error::check_with(entry.error_code, entry.error_message.as_deref()),
                )
            };
            Ok(response.entries.into_iter().map(answer).collect())
        };
        let altered = self.dispatch("changing quotas", Route::Controller, changes, build, read).await;
        altered.naming(|error, entity| error.context(entity))
    }
}
