use crate::ErrorCode;

messages! {
    /// Replaces all the settings that were made on topics or on running brokers.
    struct AlterConfigsRequest {
        /// The topics and brokers.
        resources: Vec<AlterConfigsResource> [0..],
        /// Whether to check the request and change nothing.
        validate_only: bool [0..],
    }

    /// A topic or broker, and all its settings.
    struct AlterConfigsResource {
        /// As in [`DescribeConfigsResource`](super::DescribeConfigsResource).
        resource_type: i8 [0..],
        /// The topic's name, the broker's id, or nothing for every broker.
        resource_name: String [0..],
        /// The settings. Those left out go back to their defaults.
        configs: Vec<AlterableConfig> [0..],
    }

    /// One setting.
    struct AlterableConfig {
        /// Its name.
        name: String [0..],
        /// Its value.
        value: Option<String> [0..],
    }

    /// The answer to [`AlterConfigsRequest`].
    struct AlterConfigsResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The outcomes.
        responses: Vec<AlterConfigsResourceResponse> [0..],
    }

    /// The outcome for one topic or broker.
    struct AlterConfigsResourceResponse {
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
        /// As in the request.
        resource_type: i8 [0..],
        /// As in the request.
        resource_name: String [0..],
    }
}
