use super::PartitionsOfTopic;
use crate::ErrorCode;

messages! {
    /// Chooses partitions' leaders again.
    struct ElectLeadersRequest {
        /// One of this type's constants.
        election_type: i8 [1..],
        /// The partitions, or null for all.
        topic_partitions: Option<Vec<PartitionsOfTopic>> [0..],
        /// How long the broker may take.
        timeout_ms: i32 [0..] = 60_000,
    }

    /// The answer to [`ElectLeadersRequest`].
    struct ElectLeadersResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The outcome.
        error_code: ErrorCode [1..],
        /// The outcomes, by topic.
        replica_election_results: Vec<ReplicaElectionResult> [0..],
    }

    /// The outcomes in one topic.
    struct ReplicaElectionResult {
        /// Its name.
        topic: String [0..],
        /// Its partitions.
        partition_result: Vec<PartitionResult> [0..],
    }

    /// The outcome in one partition.
    struct PartitionResult {
        /// The partition.
        partition_id: i32 [0..],
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
    }
}

impl ElectLeadersRequest {
    /// The `election_type` that gives a partition to its first replica.
    pub const PREFERRED: i8 = 0;
    /// The `election_type` that gives a partition with no leader to any live replica.
    pub const UNCLEAN: i8 = 1;
}
