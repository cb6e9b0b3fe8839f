use ottla_protocol::acl::ResourceType;
use ottla_protocol::{ErrorCode, messages::*};

use crate::machine::groups::Membership;
use crate::machine::groups::consumer::{PartitionIds, by_topic};
use crate::machine::{Call, Machine, topics::TopicRef};

impl Machine {
    pub(super) fn consumer_group_describe(
        &self,
        call: Call,
        request: &ConsumerGroupDescribeRequest,
    ) -> ConsumerGroupDescribeResponse {
        let groups = request.group_ids.iter().map(|id| {
            let described = self
                .describe_consumers(call, id)
                .unwrap_or_else(|error_code| DescribedConsumerGroup { error_code, ..Default::default() });
            let is_wanted = request.include_authorized_operations && described.error_code.is_ok();
            let authorized_operations = self.authorized_operations(call, is_wanted, ResourceType::Group, id);
            DescribedConsumerGroup { group_id: id.clone(), authorized_operations, ..described }
        });
        ConsumerGroupDescribeResponse { throttle_time_ms: 0, groups: groups.collect() }
    }

    fn describe_consumers(&self, call: Call, id: &str) -> Result<DescribedConsumerGroup, ErrorCode> {
        self.check_named_group(call, id)?;
        let Some(Membership::Consumer(group)) = self.groups.by_id.get(id).map(|group| &group.membership) else {
            return Err(ErrorCode::GROUP_ID_NOT_FOUND);
        };
        let members = group.members.iter().map(|(id, member)| DescribedConsumer {
            member_id: id.clone(),
            instance_id: member.identity.instance_id.clone(),
            rack_id: member.rack.clone(),
            member_epoch: member.epoch,
            client_id: member.identity.client_id.clone(),
            client_host: member.identity.client_host.clone(),
            subscribed_topic_names: member.names.clone(),
            subscribed_topic_regex: Some(member.pattern.as_ref().map(|(text, _)| text.clone()).unwrap_or_default()),
            assignment: self.describe_assignment(&member.held()),
            target_assignment: self.describe_assignment(&member.target),
            member_type: 1,
        });
        Ok(DescribedConsumerGroup {
            group_state: group.state().to_owned(),
            group_epoch: group.epoch,
            assignment_epoch: group.assignment_epoch,
            assignor_name: group.assignor().0.to_owned(),
            members: members.collect(),
            ..Default::default()
        })
    }

    fn describe_assignment(&self, partitions: &PartitionIds) -> DescribedAssignment {
        let named = by_topic(partitions).into_iter().filter_map(|TopicIdPartitions { topic_id, partitions }| {
            Some(DescribedTopicPartitions {
                topic_id,
                topic_name: self.topics.get(TopicRef::Id(topic_id)).ok()?.name.clone(),
                partitions,
            })
        });
        DescribedAssignment { topic_partitions: named.collect() }
    }
}
