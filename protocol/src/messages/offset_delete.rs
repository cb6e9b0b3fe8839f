use crate::ErrorCode;

messages! {
    /// Deletes some of a group's committed offsets.
    struct OffsetDeleteRequest {
        /// The group.
        group_id: String [0..],
        /// The topics.
        topics: Vec<OffsetDeleteRequestTopic> [0..],
    }

    /// A topic with offsets to delete.
    struct OffsetDeleteRequestTopic {
        /// Its name.
        name: String [0..],
        /// The partitions.
        partitions: Vec<OffsetDeleteRequestPartition> [0..],
    }

    /// A partition whose offset is to be deleted.
    struct OffsetDeleteRequestPartition {
        /// The partition.
        partition_index: i32 [0..],
    }

    /// The answer to [`OffsetDeleteRequest`].
    struct OffsetDeleteResponse {
        /// The outcome.
        error_code: ErrorCode [0..],
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The outcomes, by topic.
        topics: Vec<OffsetDeleteResponseTopic> [0..],
    }

    /// The outcomes in one topic.
    struct OffsetDeleteResponseTopic {
        /// Its name.
        name: String [0..],
        /// Its partitions.
        partitions: Vec<OffsetDeleteResponsePartition> [0..],
    }

    /// The outcome in one partition.
    struct OffsetDeleteResponsePartition {
        /// The partition.
        partition_index: i32 [0..],
        /// The outcome.
        error_code: ErrorCode [0..],
    }
}
