use crate::ErrorCode;

messages! {
    /// Deletes the ACLs that match filters.
    struct DeleteAclsRequest {
        /// The filters.
        filters: Vec<DeleteAclsFilter> [0..],
    }

    /// Which ACLs to delete.
    struct DeleteAclsFilter {
        /// A [`ResourceType`](crate::acl::ResourceType), or 1 for any.
        resource_type_filter: i8 [0..],
        /// The resource's name, or null for any.
        resource_name_filter: Option<String> [0..],
        /// A [`Pattern`](crate::acl::Pattern), 1 for any, or 2 for those that cover the name.
        pattern_type_filter: i8 [1..] = 3,
        /// The principal, or null for any.
        principal_filter: Option<String> [0..],
        /// The host, or null for any.
        host_filter: Option<String> [0..],
        /// An [`Operation`](crate::acl::Operation), or 1 for any.
        operation: i8 [0..],
        /// A [`Permission`](crate::acl::Permission), or 1 for any.
        permission_type: i8 [0..],
    }

    /// The answer to [`DeleteAclsRequest`].
    struct DeleteAclsResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The outcomes, in the request's order.
        filter_results: Vec<DeleteAclsFilterResult> [0..],
    }

    /// The outcome for one filter.
    struct DeleteAclsFilterResult {
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
        /// The ACLs that it matched.
        matching_acls: Vec<DeleteAclsMatchingAcl> [0..],
    }

    /// An ACL that a filter matched.
    struct DeleteAclsMatchingAcl {
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
        /// A [`ResourceType`](crate::acl::ResourceType).
        resource_type: i8 [0..],
        /// The resource's name, the start of it, or `*`.
        resource_name: String [0..],
        /// A [`Pattern`](crate::acl::Pattern).
        pattern_type: i8 [1..] = 3,
        /// Whom it is about.
        principal: String [0..],
        /// The client's IP address, or `*`.
        host: String [0..],
        /// An [`Operation`](crate::acl::Operation).
        operation: i8 [0..],
        /// A [`Permission`](crate::acl::Permission).
        permission_type: i8 [0..],
    }
}
