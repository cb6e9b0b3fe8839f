use std::collections::BTreeSet;

use ottla_protocol::acl::ResourceType;
use ottla_protocol::{ErrorCode, messages::*};

use crate::machine::{Call, Machine, topics::check_name};

/// Kafka's `max.request.partition.size.limit`.
const LARGEST_PAGE: i32 = 2000;

impl Machine {
    pub(super) fn describe_topic_partitions(
        &self,
        call: Call,
        request: &DescribeTopicPartitionsRequest,
    ) -> DescribeTopicPartitionsResponse {
        let failure =
            |name: &str, error_code| PagedTopic { error_code, name: Some(name.to_owned()), ..Default::default() };
        let may_see = |name: &str| self.authorize(call, ResourceType::Topic, name);
        let mut names: BTreeSet<_> = request.topics.iter().map(|topic| &*topic.name).collect();
        let start = request.cursor.clone().unwrap_or_default();
        let is_astray = request.cursor.is_some() && !names.is_empty() && !names.contains(&*start.topic_name);
        if is_astray || start.partition_index < 0 {
            let topics = names.iter().map(|name| failure(name, ErrorCode::INVALID_REQUEST)).collect();
            return DescribeTopicPartitionsResponse { topics, ..Default::default() };
        }
        if names.is_empty() {
            names.extend(self.topics.iter().map(|topic| &*topic.name).filter(|name| may_see(name).is_ok()));
        }
        let mut room = request.response_partition_limit.clamp(1, LARGEST_PAGE) as usize;
        let mut response = DescribeTopicPartitionsResponse::default();
        for name in names.split_off(&*start.topic_name) {
            let first = if name == start.topic_name { start.partition_index as usize } else { 0 };
            let cursor =
                |index: usize| Some(PartitionCursor { topic_name: name.to_owned(), partition_index: index as i32 });
            if room == 0 {
                response.next_cursor = cursor(0);
                break;
            }
            if let Err(code) = call.fault_in(name, None).and(may_see(name)) {
                response.topics.push(failure(name, code));
                continue;
            }
            let topic_authorized_operations = self.authorized_operations(call, true, ResourceType::Topic, name);
            let topic = match check_name(name).map_err(|refusal| refusal.code).and(self.topics.get(name)) {
                Ok(topic) => topic,
                Err(code) => {
                    response.topics.push(PagedTopic { topic_authorized_operations, ..failure(name, code) });
                    continue;
                }
            };
            let page = (0..).zip(&topic.partitions).skip(first).take(room);
            let partitions: Vec<_> =
                page.map(|(index, it)| paged(self.describe_partition(call, name, index, it))).collect();
            let next = first + partitions.len();
            room -= partitions.len();
            response.topics.push(PagedTopic {
                topic_id: topic.id,
                is_internal: topic.is_internal(),
                partitions,
                topic_authorized_operations,
                ..failure(name, ErrorCode::NONE)
            });
            if next < topic.partitions.len() {
                response.next_cursor = cursor(next);
                break;
            }
        }
        response
    }
}

/// A partition with no leader is no error here.
fn paged(partition: MetadataResponsePartition) -> PagedPartition {
    let MetadataResponsePartition {
        partition_index,
        leader_id,
        leader_epoch,
        replica_nodes,
        isr_nodes,
        offline_replicas,
        ..
    } = partition;
    let (eligible_leader_replicas, last_known_elr) = (Some(Vec::new()), Some(Vec::new()));
    PagedPartition {
        error_code: ErrorCode::NONE,
        partition_index,
        leader_id,
        leader_epoch,
        replica_nodes,
        isr_nodes,
        eligible_leader_replicas,
        last_known_elr,
        offline_replicas,
    }
}
