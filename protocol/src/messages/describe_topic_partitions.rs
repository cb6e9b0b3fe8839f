use crate::{ErrorCode, Uuid};

messages! {
    /// Describes topics a page of partitions at a time (KIP-966).
    struct DescribeTopicPartitionsRequest {
        /// The topics, or none for all of them.
        topics: Vec<TopicName> [0..],
        /// The most partitions to describe.
        response_partition_limit: i32 [0..] = 2000,
        /// Where to start.
        cursor: Option<PartitionCursor> [0..],
    }

    /// A topic to describe.
    struct TopicName {
        /// Its name.
        name: String [0..],
    }

    /// The first partition of a page.
    struct PartitionCursor {
        /// The topic.
        topic_name: String [0..],
        /// The partition.
        partition_index: i32 [0..],
    }

    /// A page of partitions.
    struct DescribeTopicPartitionsResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// In the order of their names.
        topics: Vec<PagedTopic> [0..],
        /// Where the next page starts, if there is one.
        next_cursor: Option<PartitionCursor> [0..],
    }

    /// A topic, and those of its partitions that are on this page.
    struct PagedTopic {
        /// Why it cannot be described.
        error_code: ErrorCode [0..],
        /// Its name.
        name: Option<String> [0..] = Some(String::new()),
        /// Its id.
        topic_id: Uuid [0..],
        /// Whether it is one of Kafka's own.
        is_internal: bool [0..],
        /// The partitions.
        partitions: Vec<PagedPartition> [0..],
        /// A bit for each operation that the client may do to it.
        topic_authorized_operations: i32 [0..] = i32::MIN,
    }

    /// Who holds a partition.
    struct PagedPartition {
        /// Why it cannot be described.
        error_code: ErrorCode [0..],
        /// Its number.
        partition_index: i32 [0..],
        /// Its leader, or -1.
        leader_id: i32 [0..],
        /// The leader's epoch.
        leader_epoch: i32 [0..] = -1,
        /// Every replica.
        replica_nodes: Vec<i32> [0..],
        /// The replicas that are in sync.
        isr_nodes: Vec<i32> [0..],
        /// The replicas that are out of sync and could still lead with no loss.
        eligible_leader_replicas: Option<Vec<i32>> [0..],
        /// The replicas that were last known to be eligible.
        last_known_elr: Option<Vec<i32>> [0..],
        /// The replicas that are down.
        offline_replicas: Vec<i32> [0..],
    }
}
