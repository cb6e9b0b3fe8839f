use ottla_protocol::acl::{Acl, AclFilter, Operation};
use ottla_protocol::{ErrorCode, messages::*};

use crate::machine::{Call, Machine};

impl Machine {
    pub(super) fn describe_acls(&mut self, call: Call, request: &DescribeAclsRequest) -> DescribeAclsResponse {
        let filter = AclFilter::from_wire(request.clone().into()).ok_or(ErrorCode::INVALID_REQUEST);
        let picked = self
            .acls_for(call, Operation::Describe)
            .and_then(|acls| filter.map(|filter| Vec::from_iter(acls.iter().filter(|acl| filter.matches(acl)))));
        let describe = |acls: &[&Acl]| DescribeAclsResource {
            resource_type: acls[0].resource as i8,
            resource_name: acls[0].name.clone(),
            pattern_type: acls[0].pattern as i8,
            acls: (acls.iter().map(|acl| acl.to_wire()))
                .map(|AclCreation { principal, host, operation, permission_type, .. }| AclDescription {
                    principal,
                    host,
                    operation,
                    permission_type,
                })
                .collect(),
        };
        let is_same_resource =
            |a: &&Acl, b: &&Acl| (a.resource, &a.name, a.pattern) == (b.resource, &b.name, b.pattern);
        let resources = picked.iter().flat_map(|acls| acls.chunk_by(is_same_resource)).map(describe).collect();
        DescribeAclsResponse { resources, error_code: picked.err().unwrap_or_default(), ..Default::default() }
    }
}
