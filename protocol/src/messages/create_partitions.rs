use crate::ErrorCode;

messages! {
    /// Gives topics more partitions.
    struct CreatePartitionsRequest {
        /// The topics.
        topics: Vec<CreatePartitionsTopic> [0..],
        /// How long the broker may take.
        timeout_ms: i32 [0..],
        /// Whether to check the request and change nothing.
        validate_only: bool [0..],
    }

    /// A topic to grow.
    struct CreatePartitionsTopic {
        /// Its name.
        name: String [0..],
        /// How many partitions it is to have in all.
        count: i32 [0..],
        /// The replicas of each new partition, to choose them by hand.
        assignments: Option<Vec<CreatePartitionsAssignment>> [0..],
    }

    /// The replicas chosen for one partition.
    struct CreatePartitionsAssignment {
        /// The brokers, preferred leader first.
        broker_ids: Vec<i32> [0..],
    }

    /// The answer to [`CreatePartitionsRequest`].
    struct CreatePartitionsResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The outcomes.
        results: Vec<CreatePartitionsTopicResult> [0..],
    }

    /// The outcome for one topic.
    struct CreatePartitionsTopicResult {
        /// Its name.
        name: String [0..],
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
    }
}
