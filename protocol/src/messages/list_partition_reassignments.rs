use super::PartitionsOfTopic;
use crate::ErrorCode;

messages! {
    /// Lists the moves of partitions that are under way.
    struct ListPartitionReassignmentsRequest {
        /// How long the broker may take.
        timeout_ms: i32 [0..] = 60_000,
        /// The partitions, or null for all.
        topics: Option<Vec<PartitionsOfTopic>> [0..],
    }

    /// The answer to [`ListPartitionReassignmentsRequest`].
    struct ListPartitionReassignmentsResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
        /// The moves, by topic.
        topics: Vec<OngoingTopicReassignment> [0..],
    }

    /// The moves in one topic.
    struct OngoingTopicReassignment {
        /// Its name.
        name: String [0..],
        /// The partitions that are moving.
        partitions: Vec<OngoingPartitionReassignment> [0..],
    }

    /// A partition that is moving.
    struct OngoingPartitionReassignment {
        /// The partition.
        partition_index: i32 [0..],
        /// Its replicas, old and new.
        replicas: Vec<i32> [0..],
        /// Those that are new.
        adding_replicas: Vec<i32> [0..],
        /// Those that will go.
        removing_replicas: Vec<i32> [0..],
    }
}
