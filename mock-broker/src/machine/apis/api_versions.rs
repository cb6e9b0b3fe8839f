use ottla_protocol::{ApiKey, ErrorCode, messages::*};

use crate::KafkaVersion;
use crate::machine::{Call, Machine};

/// A controller listener has no Metadata, which is how a client can tell that it has the wrong port.
pub fn serves(call: Call, api: ApiKey) -> bool {
    !call.is_controller || api == ApiKey::ApiVersions
}

impl Machine {
    fn advertised(&self, api: ApiKey) -> ApiVersion {
        // Old librdkafka compresses only if Produce v0 is listed, so Kafka lists the versions that it has dropped.
        let min_version = if api == ApiKey::Produce { 0 } else { *api.versions().start() };
        ApiVersion { api_key: api as i16, min_version, max_version: self.version.newest(api) }
    }

    /// The answer, in version 0, to a version of this request that is too new.
    pub fn refuse_api_versions(&self) -> ApiVersionsResponse {
        ApiVersionsResponse {
            error_code: ErrorCode::UNSUPPORTED_VERSION,
            api_keys: vec![self.advertised(ApiKey::ApiVersions)],
            ..Default::default()
        }
    }

    pub(super) fn api_versions(&self, call: Call, request: &ApiVersionsRequest) -> ApiVersionsResponse {
        let software_is_named = call.version < 3
            || (is_software_name(&request.client_software_name) && is_software_name(&request.client_software_version));
        let error_code = match (&request.cluster_id, request.node_id) {
            _ if !software_is_named => ErrorCode::INVALID_REQUEST,
            (None, -1) => ErrorCode::NONE,
            (None, _) | (_, -1) => ErrorCode::INVALID_REQUEST,
            (Some(cluster), node) if call.is_controller || (*cluster == self.cluster_id && node == call.broker) => {
                ErrorCode::NONE
            }
            _ => ErrorCode::REBOOTSTRAP_REQUIRED,
        };
        if let Err(error_code) = call.fault().and(error_code.into_result()) {
            return ApiVersionsResponse { error_code, ..Default::default() };
        }
        let served = ApiKey::ALL.iter().filter(|api| serves(call, **api) && self.version.newest(**api) >= 0);
        let transactions = self.settings.get::<i32>("transaction.version").min(2) as i16;
        let features = [("group.version", 1, 1), ("transaction.version", transactions, 2)];
        let features = || features.iter().filter(|_| self.version >= KafkaVersion::V4_4);
        let supported = features().map(|&(name, _, max_version)| SupportedFeatureKey {
            name: name.to_owned(),
            min_version: 0,
            max_version,
        });
        let finalized = features().filter(|(_, level, _)| *level > 0).map(|&(name, level, _)| FinalizedFeatureKey {
            name: name.to_owned(),
            max_version_level: level,
            min_version_level: level,
        });
        ApiVersionsResponse {
            api_keys: served.map(|api| self.advertised(*api)).collect(),
            // Before version 4, a feature cannot be said to start from 0.
            supported_features: supported.filter(|_| call.version >= 4).collect(),
            finalized_features_epoch: 1,
            finalized_features: finalized.collect(),
            ..Default::default()
        }
    }
}

fn is_software_name(name: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    name.starts_with(is_alphanumeric)
        && name.ends_with(is_alphanumeric)
        && name.chars().all(|c| is_alphanumeric(c) || c == '.' || c == '-')
}
