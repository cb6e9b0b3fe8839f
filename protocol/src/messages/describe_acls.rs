use crate::ErrorCode;

messages! {
    /// Lists the ACLs that match a filter.
    struct DescribeAclsRequest {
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

    /// The answer to [`DescribeAclsRequest`].
    struct DescribeAclsResponse {
        /// How long a quota holds the client back.
        throttle_time_ms: i32 [0..],
        /// The outcome.
        error_code: ErrorCode [0..],
        /// Why it failed.
        error_message: Option<String> [0..],
        /// The ACLs, by resource.
        resources: Vec<DescribeAclsResource> [0..],
    }

    /// The ACLs of one resource.
    struct DescribeAclsResource {
        /// A [`ResourceType`](crate::acl::ResourceType).
        resource_type: i8 [0..],
        /// The resource's name, the start of it, or `*`.
        resource_name: String [0..],
        /// A [`Pattern`](crate::acl::Pattern).
        pattern_type: i8 [1..] = 3,
        /// Its ACLs.
        acls: Vec<AclDescription> [0..],
    }

    /// One ACL of a resource.
    struct AclDescription {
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
