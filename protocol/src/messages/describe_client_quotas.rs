use crate::{ErrorCode, Float};

messages! {
    /// Lists quotas.
    struct DescribeClientQuotasRequest {
        /// What an entity must have.
        components: Vec<QuotaFilterPart> [0..],
        /// Whether it must have nothing else.
        strict: bool [0..],
    }

    /// Something that an entity must have.
    struct QuotaFilterPart {
        /// `user`, `client-id` or `ip`.
        entity_type: String [0..],
        /// One of this type's constants.
        match_type: i8 [0..],
        /// The name, for an exact match. Kafka's guide calls it `match`.
        name: Option<String> [0..],
    }

    /// The answer to [`DescribeClientQuotasRequest`].
    struct DescribeClientQuotasResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
        /// The entities that matched.
        entries: Option<Vec<QuotaEntry>> [0..],
    }

    /// An entity and its quotas.
    struct QuotaEntry {
        /// Whom they limit.
        entity: Vec<QuotaEntityPart> [0..],
        /// The quotas.
        values: Vec<QuotaValue> [0..],
    }

    /// A user, a client id or an IP address.
    struct QuotaEntityPart {
        /// `user`, `client-id` or `ip`.
        entity_type: String [0..],
        /// Its name, or null for the default.
        entity_name: Option<String> [0..],
    }

    /// One quota.
    struct QuotaValue {
        /// Its name.
        key: String [0..],
        /// Its value.
        value: Float [0..],
    }
}

impl QuotaFilterPart {
    /// The `match_type` for the given name.
    pub const EXACT: i8 = 0;
    /// The `match_type` for the default.
    pub const DEFAULT: i8 = 1;
    /// The `match_type` for any name, and for the default.
    pub const ANY: i8 = 2;
}
