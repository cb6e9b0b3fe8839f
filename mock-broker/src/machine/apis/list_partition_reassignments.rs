use ottla_protocol::{acl::Operation, messages::*};

use super::picker;
use crate::machine::{Call, Machine};

impl Machine {
    pub(super) fn list_partition_reassignments(
        &self,
        call: Call,
        request: &ListPartitionReassignmentsRequest,
    ) -> ListPartitionReassignmentsResponse {
        if let Err(error_code) = self.admit_to_cluster(call, Operation::Describe) {
            return ListPartitionReassignmentsResponse { error_code, ..Default::default() };
        }
        let is_picked = picker(request.topics.as_deref());
        let topics = self.topics.iter().map(|topic| {
            let moves = (0..).zip(&topic.partitions).filter_map(|(partition_index, partition)| {
                let moving = partition.reassignment.as_ref().filter(|_| is_picked(&topic.name, partition_index))?;
                Some(OngoingPartitionReassignment {
                    partition_index,
                    replicas: partition.replicas.clone(),
                    adding_replicas: moving.adding.clone(),
                    removing_replicas: moving.removing.clone(),
                })
            });
            OngoingTopicReassignment { name: topic.name.clone(), partitions: moves.collect() }
        });
        let topics = topics.filter(|topic| !topic.partitions.is_empty()).collect();
        ListPartitionReassignmentsResponse { topics, ..Default::default() }
    }
}
