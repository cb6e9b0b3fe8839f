use crate::ErrorCode;

messages! {
    /// Lists the users that have SCRAM passwords.
    struct DescribeUserScramCredentialsRequest {
        /// The users, or null or none for all.
        users: Option<Vec<UserName>> [0..],
    }

    /// A user to describe.
    struct UserName {
        /// The name.
        name: String [0..],
    }

    /// The answer to [`DescribeUserScramCredentialsRequest`].
    struct DescribeUserScramCredentialsResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
        /// The users.
        results: Vec<DescribeUserScramCredentialsResult> [0..],
    }

    /// One user.
    struct DescribeUserScramCredentialsResult {
        /// The name.
        user: String [0..],
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
        /// The user's passwords.
        credential_infos: Vec<CredentialInfo> [0..],
    }

    /// What may be told of a password.
    struct CredentialInfo {
        /// The [code](crate::sasl::scram::Hash::code) of the hash.
        mechanism: i8 [0..],
        /// How many times it was hashed.
        iterations: i32 [0..],
    }
}
