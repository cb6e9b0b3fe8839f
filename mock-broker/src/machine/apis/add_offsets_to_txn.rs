use ottla_protocol::acl::ResourceType;
use ottla_protocol::messages::*;

use crate::machine::{Call, Machine, transactions::in_old_terms};

impl Machine {
    pub(super) fn add_offsets_to_txn(
        &mut self,
        call: Call,
        request: &AddOffsetsToTxnRequest,
    ) -> AddOffsetsToTxnResponse {
        let AddOffsetsToTxnRequest { transactional_id: id, producer_id, producer_epoch, group_id } = request;
        let outcome = self.check_transaction_coordinator(call, id).and_then(|()| {
            self.authorize(call, ResourceType::Group, group_id)?;
            self.transactions.begin(id, (*producer_id, *producer_epoch), call.now)?.groups.insert(group_id.clone());
            Ok(())
        });
        AddOffsetsToTxnResponse {
            throttle_time_ms: 0,
            error_code: in_old_terms(outcome.err().unwrap_or_default(), call.version < 2),
        }
    }
}
