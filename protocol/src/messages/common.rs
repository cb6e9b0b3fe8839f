//! Structs and values that several APIs share.

/// The `isolation_level` that reads up to the high watermark.
pub const READ_UNCOMMITTED: i8 = 0;
/// The `isolation_level` that reads up to the last stable offset.
pub const READ_COMMITTED: i8 = 1;

messages! {
    /// Some partitions of a topic.
    struct PartitionsOfTopic {
        /// The topic.
        name: String [0..],
        /// The partitions.
        partitions: Vec<i32> [0..],
    }

    /// A partition's leader, sent with an error that says the client asked the wrong broker.
    struct LeaderIdAndEpoch {
        /// The leader, or -1 if it is unknown.
        leader_id: i32 [0..] = -1,
        /// The leader's epoch.
        leader_epoch: i32 [0..] = -1,
    }

    /// Where to find a broker that a [`LeaderIdAndEpoch`] names.
    struct NodeEndpoint {
        /// The broker.
        node_id: i32 [0..],
        /// Its advertised host.
        host: String [0..],
        /// Its advertised port.
        port: i32 [0..],
        /// Its rack.
        rack: Option<String> [0..],
    }
}
