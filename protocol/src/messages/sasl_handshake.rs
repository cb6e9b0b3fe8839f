use crate::ErrorCode;

messages! {
    /// Chooses how to log in. After version 0, the login's messages follow as bare frames.
    struct SaslHandshakeRequest {
        /// The SASL mechanism.
        mechanism: String [0..],
    }

    /// The answer to [`SaslHandshakeRequest`].
    struct SaslHandshakeResponse {
        /// The outcome.
        error_code: ErrorCode [0..],
        /// The mechanisms that the listener offers.
        mechanisms: Vec<String> [0..],
    }
}
