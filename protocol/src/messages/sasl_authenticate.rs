use crate::{ErrorCode, Secret};

messages! {
    /// One of the client's steps in a login.
    struct SaslAuthenticateRequest {
        /// The mechanism's message.
        auth_bytes: Secret [0..],
    }

    /// The answer to [`SaslAuthenticateRequest`].
    struct SaslAuthenticateResponse {
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
        /// The mechanism's answer.
        auth_bytes: Secret [0..],
        /// How soon the client must log in again (KIP-368), or 0 for never.
        session_lifetime_ms: i64 [1..],
    }
}
