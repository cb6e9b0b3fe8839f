//! The releases of Kafka that a cluster can pose as.

use std::{fmt, str::FromStr};

use ottla_protocol::ApiKey;

/// A release whose request versions a cluster offers, from [`ClusterBuilder::pose_as`](crate::ClusterBuilder::pose_as).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum KafkaVersion {
    /// Kafka 2.8: no topic ids in reads and writes, and no listing of transactions.
    V2_8,
    /// Kafka 3.9: classic groups, and the first generation of transactions.
    V3_9,
    /// Kafka 4.4.
    #[default]
    V4_4,
}

impl KafkaVersion {
    const ALL: [Self; 3] = [Self::V2_8, Self::V3_9, Self::V4_4];

    /// The newest version of an API, which is -1 if the release does not have it.
    pub(crate) fn newest(self, api: ApiKey) -> i16 {
        use ApiKey::*;
        let current = *api.versions().end();
        let (in_2_8, in_3_9) = match api {
            Produce => (9, 11),
            Fetch => (12, 17),
            ListOffsets => (6, 9),
            Metadata => (11, 12),
            OffsetCommit => (8, 9),
            OffsetFetch | JoinGroup => (7, 9),
            FindCoordinator => (3, 6),
            LeaveGroup | ListGroups | InitProducerId => (4, 5),
            DescribeGroups => (5, 5),
            ApiVersions | AddOffsetsToTxn | EndTxn | TxnOffsetCommit => (3, 4),
            DescribeAcls | CreateAcls | DeleteAcls => (2, 3),
            DescribeLogDirs => (2, 4),
            DeleteGroups => (2, 2),
            AlterPartitionReassignments => (0, 0),
            DescribeCluster => (0, 1),
            ListTransactions => (-1, 1),
            DescribeTransactions | DescribeTopicPartitions | ConsumerGroupHeartbeat | ConsumerGroupDescribe => (-1, 0),
            _ => (current, current),
        };
        [in_2_8, in_3_9, current][self as usize]
    }
}

impl fmt::Display for KafkaVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["2.8", "3.9", "4.4"][*self as usize])
    }
}

impl FromStr for KafkaVersion {
    type Err = crate::Error;

    fn from_str(text: &str) -> crate::Result<Self> {
        let found = Self::ALL.into_iter().find(|version| version.to_string() == text);
        found.ok_or_else(|| crate::Error::setting("pose_as", format_args!("`{text}` is not 2.8, 3.9 or 4.4")))
    }
}

/// The name of one of Kafka's APIs that is not served here.
pub(crate) fn unserved_api(key: i16) -> Option<&'static str> {
    include_str!("unserved_apis.txt").lines().find_map(|line| line.strip_prefix(&format!("{key} ")))
}
