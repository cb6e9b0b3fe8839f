use ottla_protocol::messages::*;

use crate::config::apply_changes;
use crate::machine::{Call, Machine};

impl Machine {
    pub(super) fn alter_configs(&mut self, call: Call, request: &AlterConfigsRequest) -> AlterConfigsResponse {
        let responses = request.resources.iter().map(|resource| {
            let set =
                |AlterableConfig { name, value }| ConfigChange { name, config_operation: ConfigChange::SET, value };
            let changes: Vec<_> = resource.configs.iter().cloned().map(set).collect();
            let replace = |_, key_of| apply_changes(Default::default(), &changes, key_of);
            self.alter_settings(call, (resource.resource_type, &resource.resource_name), request.validate_only, replace)
        });
        AlterConfigsResponse { throttle_time_ms: 0, responses: responses.collect() }
    }
}
