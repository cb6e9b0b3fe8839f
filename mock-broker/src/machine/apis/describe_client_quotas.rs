use ottla_protocol::{ErrorCode, Float, acl::Operation, messages::*};

use crate::machine::quotas::{Entity, KINDS};
use crate::machine::{Call, Machine};

impl Machine {
    pub(super) fn describe_client_quotas(
        &self,
        call: Call,
        request: &DescribeClientQuotasRequest,
    ) -> DescribeClientQuotasResponse {
        let wanted = &request.components;
        if !super::repeated(wanted.iter().map(|part| &part.entity_type)).is_empty() {
            return DescribeClientQuotasResponse { error_code: ErrorCode::INVALID_REQUEST, ..Default::default() };
        }
        if let Err(error_code) =
            self.admit_to_cluster(call, Operation::DescribeConfigs).and(wanted.iter().try_for_each(check))
        {
            return DescribeClientQuotasResponse { error_code, ..Default::default() };
        }
        let is_picked = |entity: &Entity| {
            let has = |part: &QuotaFilterPart| {
                entity
                    .get(&part.entity_type)
                    .is_some_and(|name| part.match_type == QuotaFilterPart::ANY || *name == part.name)
            };
            wanted.iter().all(has) && (!request.strict || entity.len() == wanted.len())
        };
        let entries =
            self.quotas.clone().into_iter().filter(|(entity, _)| is_picked(entity)).map(|(entity, values)| {
                QuotaEntry {
                    entity: entity
                        .into_iter()
                        .map(|(entity_type, entity_name)| QuotaEntityPart { entity_type, entity_name })
                        .collect(),
                    values: values.into_iter().map(|(key, value)| QuotaValue { key, value: Float(value) }).collect(),
                }
            });
        DescribeClientQuotasResponse { entries: Some(entries.collect()), ..Default::default() }
    }
}

fn check(part: &QuotaFilterPart) -> Result<(), ErrorCode> {
    match (part.match_type, &part.name) {
        _ if !KINDS.contains(&&*part.entity_type) => Err(ErrorCode::UNSUPPORTED_VERSION),
        (QuotaFilterPart::EXACT, Some(_)) | (QuotaFilterPart::DEFAULT | QuotaFilterPart::ANY, None) => Ok(()),
        _ => Err(ErrorCode::INVALID_REQUEST),
    }
}
