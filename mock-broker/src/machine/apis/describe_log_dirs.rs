use ottla_protocol::{acl::Operation, messages::*};

use super::picker;
use crate::machine::{Call, Machine};

/// The one directory of each broker. Its volume is the cluster's memory limit.
const LOG_DIR: &str = "/memory";

impl Machine {
    pub(super) fn describe_log_dirs(&self, call: Call, request: &DescribeLogDirsRequest) -> DescribeLogDirsResponse {
        if let Err(error_code) = self.admit_to_cluster(call, Operation::Describe) {
            return DescribeLogDirsResponse { error_code, ..Default::default() };
        }
        let is_picked = picker(request.topics.as_deref());
        let topics = self.topics.iter().map(|topic| {
            let held = (0..)
                .zip(&topic.partitions)
                .filter(|(index, it)| it.replicas.contains(&call.broker) && is_picked(&topic.name, *index));
            let partitions = held.map(|(partition_index, partition)| DescribeLogDirsPartition {
                partition_index,
                partition_size: partition.log.bytes() as i64,
                ..Default::default()
            });
            DescribeLogDirsTopic { name: topic.name.clone(), partitions: partitions.collect() }
        });
        let size = |bytes: usize| bytes.try_into().unwrap_or(i64::MAX);
        let dir = DescribeLogDirsResult {
            log_dir: LOG_DIR.to_owned(),
            topics: topics.filter(|topic| !topic.partitions.is_empty()).collect(),
            total_bytes: size(self.memory_limit),
            usable_bytes: size(self.memory_limit.saturating_sub(self.topics.stored_bytes)),
            ..Default::default()
        };
        DescribeLogDirsResponse { results: vec![dir], ..Default::default() }
    }
}
