use std::collections::BTreeSet;

use ottla_protocol::{ErrorCode, acl::Operation, messages::*};

use super::repeated;
use crate::machine::{Call, Machine};

impl Machine {
    pub(super) fn describe_user_scram_credentials(
        &self,
        call: Call,
        request: &DescribeUserScramCredentialsRequest,
    ) -> DescribeUserScramCredentialsResponse {
        if let Err(error_code) = self.admit_to_cluster(call, Operation::Describe) {
            return DescribeUserScramCredentialsResponse { error_code, ..Default::default() };
        }
        let named = || request.users.iter().flatten().map(|user| &user.name);
        let (named_twice, mut users) = (repeated(named()), BTreeSet::from_iter(named()));
        if users.is_empty() {
            users.extend(self.scram_users.keys().map(|(user, _)| user));
        }
        let results = users.into_iter().map(|user| {
            let own = self.scram_users.iter().filter(|((name, _), _)| name == user && !named_twice.contains(user));
            let infos =
                own.map(|(_, it)| CredentialInfo { mechanism: it.hash.code(), iterations: it.iterations as i32 });
            let credential_infos = Vec::from_iter(infos);
            let error_code = match credential_infos[..] {
                _ if named_twice.contains(user) => ErrorCode::DUPLICATE_RESOURCE,
                [] => ErrorCode::RESOURCE_NOT_FOUND,
                _ => ErrorCode::NONE,
            };
            DescribeUserScramCredentialsResult { user: user.clone(), error_code, error_message: None, credential_infos }
        });
        DescribeUserScramCredentialsResponse { results: results.collect(), ..Default::default() }
    }
}
