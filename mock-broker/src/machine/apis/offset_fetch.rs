use ottla_protocol::acl::ResourceType;
use ottla_protocol::{ErrorCode, messages::*};

use crate::machine::{Call, Machine, Membership, groups::Committed, topics::TopicRef};

impl Machine {
    pub(super) fn offset_fetch(&self, call: Call, request: &OffsetFetchRequest) -> OffsetFetchResponse {
        if call.version >= 8 {
            let groups = request
                .groups
                .iter()
                .map(|group| match self.check_reader(call, group) {
                    Ok(()) => {
                        self.fetch_offsets(call, &group.group_id, group.topics.as_deref(), request.require_stable)
                    }
                    Err(error_code) => {
                        OffsetFetchResponseGroup { group_id: group.group_id.clone(), topics: Vec::new(), error_code }
                    }
                })
                .collect();
            return OffsetFetchResponse { groups, ..Default::default() };
        }
        let OffsetFetchResponseGroup { topics, error_code, .. } =
            self.fetch_offsets(call, &request.group_id, request.topics.as_deref(), request.require_stable);
        OffsetFetchResponse { topics, error_code, ..Default::default() }
    }

    /// A KIP-848 member that names itself must be up to date.
    fn check_reader(&self, call: Call, asked: &OffsetFetchRequestGroup) -> Result<(), ErrorCode> {
        self.check_coordinator(call, &asked.group_id)?;
        match self.groups.by_id.get(&asked.group_id).map(|group| &group.membership) {
            Some(Membership::Consumer(group)) if asked.member_id.is_some() || asked.member_epoch >= 0 => {
                group.check_epoch(asked.member_id.as_deref().unwrap_or_default(), asked.member_epoch)
            }
            _ => Ok(()),
        }
    }

    fn fetch_offsets(
        &self,
        call: Call,
        group_id: &str,
        wanted: Option<&[OffsetFetchRequestTopic]>,
        require_stable: bool,
    ) -> OffsetFetchResponseGroup {
        let error_code = self.check_coordinator(call, group_id).err().unwrap_or_default();
        let offsets = self.groups.by_id.get(group_id).map(|group| &group.offsets).filter(|_| error_code.is_ok());
        let group = self.groups.by_id.get(group_id).filter(|_| require_stable);
        let answer = |topic: &str, index, committed, error_code| match group
            .is_some_and(|group| group.is_pending(topic, index))
        {
            true => answer(index, None, ErrorCode::UNSTABLE_OFFSET_COMMIT),
            false => answer(index, committed, error_code),
        };
        let topics = match wanted {
            // Version 1 has no error for the group, so it is repeated on each partition.
            _ if !error_code.is_ok() && call.version >= 2 => Vec::new(),
            Some(wanted) => (wanted.iter())
                .map(|OffsetFetchRequestTopic { name, topic_id, partition_indexes }| {
                    let topic = self.topics.get(TopicRef::new(name, *topic_id, call.version >= 10));
                    let error_code = if matches!(topic, Err(ErrorCode::UNKNOWN_TOPIC_ID)) {
                        ErrorCode::UNKNOWN_TOPIC_ID
                    } else {
                        error_code
                    };
                    let offsets = topic.ok().and_then(|topic| offsets?.get(&topic.name));
                    let partitions = partition_indexes.iter().map(|index| {
                        let name = topic.map_or(name, |topic| &topic.name);
                        match call.fault_in(name, Some(*index)).and(self.authorize(call, ResourceType::Topic, name)) {
                            Ok(()) => answer(name, *index, offsets.and_then(|offsets| offsets.get(index)), error_code),
                            Err(code) => answer(name, *index, None, code),
                        }
                    });
                    OffsetFetchResponseTopic {
                        name: name.clone(),
                        topic_id: *topic_id,
                        partitions: partitions.collect(),
                    }
                })
                .collect(),
            None => (offsets.into_iter().flatten())
                .filter(|(name, _)| self.authorize(call, ResourceType::Topic, name).is_ok())
                .map(|(name, offsets)| OffsetFetchResponseTopic {
                    name: name.clone(),
                    topic_id: self.topics.get(&**name).map(|topic| topic.id).unwrap_or_default(),
                    partitions: offsets
                        .iter()
                        .map(|(index, committed)| answer(name, *index, Some(committed), error_code))
                        .collect(),
                })
                .collect(),
        };
        OffsetFetchResponseGroup { group_id: group_id.to_owned(), topics, error_code }
    }
}

fn answer(partition_index: i32, committed: Option<&Committed>, error_code: ErrorCode) -> OffsetFetchResponsePartition {
    OffsetFetchResponsePartition {
        partition_index,
        committed_offset: committed.map_or(-1, |committed| committed.offset),
        committed_leader_epoch: committed.map_or(-1, |committed| committed.leader_epoch),
        metadata: Some(committed.map(|committed| committed.metadata.clone()).unwrap_or_default()),
        error_code,
    }
}
