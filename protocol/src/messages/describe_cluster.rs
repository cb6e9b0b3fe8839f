use crate::ErrorCode;

messages! {
    /// Asks for the cluster's id and brokers.
    struct DescribeClusterRequest {
        /// Whether to say what the client may do to the cluster.
        include_cluster_authorized_operations: bool [0..],
        /// 1 for brokers, and 2 for controllers.
        endpoint_type: i8 [1..] = 1,
        /// Whether to list the brokers that are down too.
        include_fenced_brokers: bool [2..],
    }

    /// The answer to [`DescribeClusterRequest`].
    struct DescribeClusterResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
        /// As in the request.
        endpoint_type: i8 [1..] = 1,
        /// The cluster's id.
        cluster_id: String [0..],
        /// The broker that takes admin requests.
        controller_id: i32 [0..] = -1,
        /// The brokers.
        brokers: Vec<DescribeClusterBroker> [0..],
        /// A bit for each operation that the client may do.
        cluster_authorized_operations: i32 [0..] = i32::MIN,
    }

    /// One broker.
    struct DescribeClusterBroker {
        /// Its id.
        broker_id: i32 [0..],
        /// Its advertised host.
        host: String [0..],
        /// Its advertised port.
        port: i32 [0..],
        /// Its rack.
        rack: Option<String> [0..],
        /// Whether it is down.
        is_fenced: bool [2..],
    }
}
