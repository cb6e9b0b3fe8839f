use ottla_protocol::acl::ResourceType;
use ottla_protocol::{ErrorCode, messages::*};

use crate::machine::groups::{Membership, classic::State};
use crate::machine::{Call, Machine};

impl Machine {
    pub(super) fn describe_groups(&self, call: Call, request: &DescribeGroupsRequest) -> DescribeGroupsResponse {
        let groups = request.groups.iter().map(|id| {
            let described = self.describe_classic(call, id).unwrap_or_else(|code| match code {
                ErrorCode::GROUP_ID_NOT_FOUND => DescribedGroup {
                    error_code: if call.version >= 6 { code } else { ErrorCode::NONE },
                    group_state: "Dead".to_owned(),
                    ..Default::default()
                },
                error_code => DescribedGroup { error_code, ..Default::default() },
            });
            let is_wanted = request.include_authorized_operations && described.error_code.is_ok();
            let authorized_operations = self.authorized_operations(call, is_wanted, ResourceType::Group, id);
            DescribedGroup { group_id: id.clone(), authorized_operations, ..described }
        });
        DescribeGroupsResponse { throttle_time_ms: 0, groups: groups.collect() }
    }

    fn describe_classic(&self, call: Call, id: &str) -> Result<DescribedGroup, ErrorCode> {
        self.check_coordinator(call, id)?;
        let Some(Membership::Classic(group)) = self.groups.by_id.get(id).map(|group| &group.membership) else {
            return Err(ErrorCode::GROUP_ID_NOT_FOUND);
        };
        let is_stable = group.state == State::Stable;
        let members = group.members.iter().map(|(id, member)| DescribedGroupMember {
            member_id: id.clone(),
            group_instance_id: member.identity.instance_id.clone(),
            client_id: member.identity.client_id.clone(),
            client_host: member.identity.client_host.clone(),
            member_metadata: member.metadata(&group.protocol).filter(|_| is_stable).cloned().unwrap_or_default(),
            member_assignment: member.assignment.clone(),
        });
        Ok(DescribedGroup {
            group_state: format!("{:?}", group.state),
            protocol_type: group.protocol_type.clone(),
            protocol_data: if is_stable { group.protocol.clone() } else { String::new() },
            members: members.collect(),
            ..Default::default()
        })
    }
}
