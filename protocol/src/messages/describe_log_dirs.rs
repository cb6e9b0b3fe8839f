use super::PartitionsOfTopic;
use crate::ErrorCode;

messages! {
    /// Asks a broker what its disks hold.
    struct DescribeLogDirsRequest {
        /// The partitions, or null for all.
        topics: Option<Vec<PartitionsOfTopic>> [0..],
    }

    /// The answer to [`DescribeLogDirsRequest`].
    struct DescribeLogDirsResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The outcome.
        error_code: ErrorCode [3..],
        /// The directories.
        results: Vec<DescribeLogDirsResult> [0..],
    }

    /// One directory.
    struct DescribeLogDirsResult {
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Its path.
        log_dir: String [0..],
        /// What it holds.
        topics: Vec<DescribeLogDirsTopic> [0..],
        /// The size of its volume.
        total_bytes: i64 [4..] = -1,
        /// The room on its volume.
        usable_bytes: i64 [4..] = -1,
        /// Whether it is closed to new partitions.
        is_cordoned: bool [5..],
    }

    /// A topic in a directory.
    struct DescribeLogDirsTopic {
        /// Its name.
        name: String [0..],
        /// Its partitions there.
        partitions: Vec<DescribeLogDirsPartition> [0..],
    }

    /// A replica in a directory.
    struct DescribeLogDirsPartition {
        /// The partition.
        partition_index: i32 [0..],
        /// Its bytes.
        partition_size: i64 [0..],
        /// How far it is behind the high watermark, or a future replica behind the present one.
        offset_lag: i64 [0..],
        /// Whether it is being copied here from another directory.
        is_future_key: bool [0..],
    }
}
