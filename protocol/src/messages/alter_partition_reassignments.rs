use crate::ErrorCode;

messages! {
    /// Starts or cancels moves of partitions between brokers.
    struct AlterPartitionReassignmentsRequest {
        /// How long the broker may take.
        timeout_ms: i32 [0..] = 60_000,
        /// Whether the number of replicas may change.
        allow_replication_factor_change: bool [1..] = true,
        /// The topics.
        topics: Vec<ReassignableTopic> [0..],
    }

    /// A topic with partitions to move.
    struct ReassignableTopic {
        /// Its name.
        name: String [0..],
        /// The partitions.
        partitions: Vec<ReassignablePartition> [0..],
    }

    /// A partition to move.
    struct ReassignablePartition {
        /// The partition.
        partition_index: i32 [0..],
        /// Its new replicas, or null to cancel a move.
        replicas: Option<Vec<i32>> [0..],
    }

    /// The answer to [`AlterPartitionReassignmentsRequest`].
    struct AlterPartitionReassignmentsResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// As in the request.
        allow_replication_factor_change: bool [1..] = true,
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
        /// The outcomes, by topic.
        responses: Vec<ReassignableTopicResponse> [0..],
    }

    /// The outcomes in one topic.
    struct ReassignableTopicResponse {
        /// Its name.
        name: String [0..],
        /// Its partitions.
        partitions: Vec<ReassignablePartitionResponse> [0..],
    }

    /// The outcome in one partition.
    struct ReassignablePartitionResponse {
        /// The partition.
        partition_index: i32 [0..],
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
    }
}
