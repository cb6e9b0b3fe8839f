use crate::ErrorCode;

messages! {
    /// Adds ACLs.
    struct CreateAclsRequest {
        /// The ACLs.
        creations: Vec<AclCreation> [0..],
    }

    /// An ACL to add.
    struct AclCreation {
        /// A [`ResourceType`](crate::acl::ResourceType).
        resource_type: i8 [0..],
        /// The resource's name, the start of it, or `*`.
        resource_name: String [0..],
        /// A [`Pattern`](crate::acl::Pattern).
        resource_pattern_type: i8 [1..] = 3,
        /// Whom it is about.
        principal: String [0..],
        /// The client's IP address, or `*`.
        host: String [0..],
        /// An [`Operation`](crate::acl::Operation).
        operation: i8 [0..],
        /// A [`Permission`](crate::acl::Permission).
        permission_type: i8 [0..],
    }

    /// The answer to [`CreateAclsRequest`].
    struct CreateAclsResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The outcomes, in the request's order.
        results: Vec<AclCreationResult> [0..],
    }

    /// The outcome for one ACL.
    struct AclCreationResult {
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
    }
}
