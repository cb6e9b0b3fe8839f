use super::QuotaEntityPart;
use crate::{ErrorCode, Float};

messages! {
    /// Sets and removes quotas.
    struct AlterClientQuotasRequest {
        /// The changes, by entity.
        entries: Vec<QuotaAlteration> [0..],
        /// Whether to check the request and change nothing.
        validate_only: bool [0..],
    }

    /// The changes for one entity.
    struct QuotaAlteration {
        /// Whom the quotas limit.
        entity: Vec<QuotaEntityPart> [0..],
        /// The changes.
        ops: Vec<QuotaChange> [0..],
    }

    /// A change to one quota.
    struct QuotaChange {
        /// Its name.
        key: String [0..],
        /// Its new value.
        value: Float [0..],
        /// Whether to remove it instead.
        remove: bool [0..],
    }

    /// The answer to [`AlterClientQuotasRequest`].
    struct AlterClientQuotasResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The outcomes.
        entries: Vec<QuotaAlterationResult> [0..],
    }

    /// The outcome for one entity.
    struct QuotaAlterationResult {
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
        /// As in the request.
        entity: Vec<QuotaEntityPart> [0..],
    }
}
