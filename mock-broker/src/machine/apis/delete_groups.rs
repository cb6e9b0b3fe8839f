use ottla_protocol::{ErrorCode, messages::*};

use crate::machine::{Call, Machine};

impl Machine {
    pub(super) fn delete_groups(&mut self, call: Call, request: &DeleteGroupsRequest) -> DeleteGroupsResponse {
        let results = super::distinct(&request.groups_names, |id| *id).map(|id| DeletableGroupResult {
            group_id: id.clone(),
            error_code: self.delete_group(call, id).err().unwrap_or_default(),
            error_message: None,
        });
        DeleteGroupsResponse { throttle_time_ms: 0, results: results.collect() }
    }

    fn delete_group(&mut self, call: Call, id: &str) -> Result<(), ErrorCode> {
        self.check_coordinator(call, id)?;
        if !self.groups.by_id.get(id).ok_or(ErrorCode::GROUP_ID_NOT_FOUND)?.is_empty() {
            return Err(ErrorCode::NON_EMPTY_GROUP);
        }
        for (name, _) in self.groups.by_id.remove(id).into_iter().flat_map(|group| group.offsets) {
            if let Ok(topic) = self.topics.get_mut(&*name) {
                topic.committers.remove(id);
            }
        }
        Ok(())
    }
}
