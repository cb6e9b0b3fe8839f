use ottla_protocol::acl::{Acl, AclFilter, Operation};
use ottla_protocol::{ErrorCode, messages::*};

use crate::machine::{Call, Machine};

impl Machine {
    /// An ACL that several filters pick is listed under each.
    pub(super) fn delete_acls(&mut self, call: Call, request: &DeleteAclsRequest) -> DeleteAclsResponse {
        let before = self.acls_for(call, Operation::Alter).cloned();
        let results = request.filters.iter().map(|filter| {
            let filter = AclFilter::from_wire(filter.clone()).ok_or(ErrorCode::INVALID_REQUEST);
            match before.as_ref().map_err(|code| *code).and_then(|acls| Ok((acls, filter?))) {
                Ok((acls, filter)) => {
                    self.authorizer
                        .iter_mut()
                        .for_each(|authorizer| authorizer.acls.retain(|acl| !filter.matches(acl)));
                    let matching_acls = acls.iter().filter(|acl| filter.matches(acl)).map(deleted).collect();
                    DeleteAclsFilterResult { matching_acls, ..Default::default() }
                }
                Err(error_code) => DeleteAclsFilterResult { error_code, ..Default::default() },
            }
        });
        DeleteAclsResponse { throttle_time_ms: 0, filter_results: results.collect() }
    }
}

fn deleted(acl: &Acl) -> DeleteAclsMatchingAcl {
    let wire = acl.to_wire();
    DeleteAclsMatchingAcl {
        resource_type: wire.resource_type,
        resource_name: wire.resource_name,
        pattern_type: wire.resource_pattern_type,
        principal: wire.principal,
        host: wire.host,
        operation: wire.operation,
        permission_type: wire.permission_type,
        ..Default::default()
    }
}
