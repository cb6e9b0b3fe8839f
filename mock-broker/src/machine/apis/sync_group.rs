use ottla_protocol::{ErrorCode, messages::*};

use crate::machine::{Call, Machine, Reply};

impl Machine {
    pub(super) fn sync_group(&mut self, call: Call, request: &SyncGroupRequest) -> Reply {
        if call.version >= 5 && (request.protocol_type.is_none() || request.protocol_name.is_none()) {
            return SyncGroupResponse { error_code: ErrorCode::INCONSISTENT_GROUP_PROTOCOL, ..Default::default() }
                .into();
        }
        let synced = self.in_classic_group(call, &request.group_id, |group, around| group.sync(call, request, around));
        synced
            .map_or_else(|error_code| SyncGroupResponse { error_code, ..Default::default() }.into(), |()| Reply::Later)
    }
}
