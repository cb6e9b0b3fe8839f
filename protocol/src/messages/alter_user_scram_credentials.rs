use bytes::Bytes;

use crate::{ErrorCode, Secret};

messages! {
    /// Sets and deletes SCRAM passwords. It may name a user only once.
    struct AlterUserScramCredentialsRequest {
        /// The passwords to delete.
        deletions: Vec<ScramCredentialDeletion> [0..],
        /// The passwords to set.
        upsertions: Vec<ScramCredentialUpsertion> [0..],
    }

    /// A password to delete.
    struct ScramCredentialDeletion {
        /// The user.
        name: String [0..],
        /// The [code](crate::sasl::scram::Hash::code) of the hash.
        mechanism: i8 [0..],
    }

    /// A password to set.
    struct ScramCredentialUpsertion {
        /// The user.
        name: String [0..],
        /// The [code](crate::sasl::scram::Hash::code) of the hash.
        mechanism: i8 [0..],
        /// How many times it was hashed.
        iterations: i32 [0..],
        /// Its salt.
        salt: Bytes [0..],
        /// Its hash.
        salted_password: Secret [0..],
    }

    /// The answer to [`AlterUserScramCredentialsRequest`].
    struct AlterUserScramCredentialsResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The outcomes.
        results: Vec<AlterUserScramCredentialsResult> [0..],
    }

    /// The outcome for one user.
    struct AlterUserScramCredentialsResult {
        /// The name.
        user: String [0..],
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
    }
}
