use super::AlterConfigsResourceResponse;

messages! {
    /// Changes some settings of topics or of running brokers.
    struct IncrementalAlterConfigsRequest {
        /// The topics and brokers.
        resources: Vec<IncrementalAlterConfigsResource> [0..],
        /// Whether to check the request and change nothing.
        validate_only: bool [0..],
    }

    /// A topic or broker, and the changes to it.
    struct IncrementalAlterConfigsResource {
        /// As in [`DescribeConfigsResource`](super::DescribeConfigsResource).
        resource_type: i8 [0..],
        /// The topic's name, the broker's id, or nothing for every broker.
        resource_name: String [0..],
        /// The changes.
        configs: Vec<ConfigChange> [0..],
    }

    /// A change to one setting.
    struct ConfigChange {
        /// The setting.
        name: String [0..],
        /// One of this type's constants.
        config_operation: i8 [0..],
        /// The value, or the items of a list.
        value: Option<String> [0..],
    }

    /// The answer to [`IncrementalAlterConfigsRequest`].
    struct IncrementalAlterConfigsResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The outcomes.
        responses: Vec<AlterConfigsResourceResponse> [0..],
    }
}

impl ConfigChange {
    /// The `config_operation` that sets a value.
    pub const SET: i8 = 0;
    /// The `config_operation` that goes back to the default.
    pub const DELETE: i8 = 1;
    /// The `config_operation` that adds items to a list.
    pub const APPEND: i8 = 2;
    /// The `config_operation` that takes items from a list.
    pub const SUBTRACT: i8 = 3;
}
