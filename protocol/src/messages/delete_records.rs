use crate::ErrorCode;

messages! {
    /// Moves the starts of logs forward.
    struct DeleteRecordsRequest {
        /// The topics.
        topics: Vec<DeleteRecordsTopic> [0..],
        /// How long the broker may take.
        timeout_ms: i32 [0..],
    }

    /// A topic to delete from.
    struct DeleteRecordsTopic {
        /// Its name.
        name: String [0..],
        /// Its partitions.
        partitions: Vec<DeleteRecordsPartition> [0..],
    }

    /// A partition to delete from.
    struct DeleteRecordsPartition {
        /// The partition.
        partition_index: i32 [0..],
        /// The first offset to keep, or -1 for the high watermark.
        offset: i64 [0..],
    }

    /// The answer to [`DeleteRecordsRequest`].
    struct DeleteRecordsResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The outcomes, by topic.
        topics: Vec<DeleteRecordsTopicResult> [0..],
    }

    /// The outcomes in one topic.
    struct DeleteRecordsTopicResult {
        /// Its name.
        name: String [0..],
        /// Its partitions.
        partitions: Vec<DeleteRecordsPartitionResult> [0..],
    }

    /// The outcome in one partition.
    struct DeleteRecordsPartitionResult {
        /// The partition.
        partition_index: i32 [0..],
        /// Where its log now starts.
        low_watermark: i64 [0..],
        /// The outcome.
        error_code: ErrorCode [0..],
    }
}
