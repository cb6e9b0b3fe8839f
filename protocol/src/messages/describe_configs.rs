use crate::ErrorCode;

messages! {
    /// Reads the settings of topics or brokers.
    struct DescribeConfigsRequest {
        /// The topics and brokers.
        resources: Vec<DescribeConfigsResource> [0..],
        /// Whether to list every place that sets each value.
        include_synonyms: bool [1..],
        /// Whether to explain each setting.
        include_documentation: bool [3..],
    }

    /// A topic or broker whose settings are wanted.
    struct DescribeConfigsResource {
        /// One of this type's constants.
        resource_type: i8 [0..],
        /// The topic's name, or the id of the broker that is asked.
        resource_name: String [0..],
        /// The settings wanted, or null for all.
        configuration_keys: Option<Vec<String>> [0..] = Some(Vec::new()),
    }

    /// The answer to [`DescribeConfigsRequest`].
    struct DescribeConfigsResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The settings, by resource.
        results: Vec<DescribeConfigsResult> [0..],
    }

    /// The settings of one topic or broker.
    struct DescribeConfigsResult {
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..] = Some(String::new()),
        /// As in the request.
        resource_type: i8 [0..],
        /// As in the request.
        resource_name: String [0..],
        /// The settings.
        configs: Vec<DescribeConfigsResourceResult> [0..],
    }

    /// One setting.
    struct DescribeConfigsResourceResult {
        /// Its name.
        name: String [0..],
        /// Its value.
        value: Option<String> [0..] = Some(String::new()),
        /// Whether it is fixed while the broker runs.
        read_only: bool [0..],
        /// Where the value comes from: one of this type's constants, among others.
        config_source: i8 [1..] = -1,
        /// Whether the value is withheld as a secret.
        is_sensitive: bool [0..],
        /// Every place that sets it, the one in force first.
        synonyms: Vec<DescribeConfigsSynonym> [1..],
        /// The type of the value.
        config_type: i8 [3..],
        /// What the setting does.
        documentation: Option<String> [3..] = Some(String::new()),
    }

    /// A place that sets a value.
    struct DescribeConfigsSynonym {
        /// The setting's name there.
        name: String [1..],
        /// The value there.
        value: Option<String> [1..] = Some(String::new()),
        /// The place, as in `config_source`.
        source: i8 [1..],
    }
}

impl DescribeConfigsResource {
    /// The `resource_type` of a topic.
    pub const TOPIC: i8 = 2;
    /// The `resource_type` of a broker.
    pub const BROKER: i8 = 4;
}

impl DescribeConfigsResourceResult {
    /// The `config_source` of a value set on the topic.
    pub const FROM_TOPIC: i8 = 1;
    /// The `config_source` of a value set on one running broker.
    pub const FROM_BROKER: i8 = 2;
    /// The `config_source` of a value set on the running cluster, for every broker.
    pub const FROM_CLUSTER: i8 = 3;
    /// The `config_source` of a value that the broker was started with.
    pub const FROM_BROKER_FILE: i8 = 4;
    /// The `config_source` of a default.
    pub const FROM_DEFAULT: i8 = 5;
}
