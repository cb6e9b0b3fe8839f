//! Groups: their coordinators, their members and their committed offsets.

pub mod classic;
pub mod consumer;

use std::collections::{BTreeMap, BTreeSet};

use ottla_protocol::acl::ResourceType;
use ottla_protocol::group::Subscription;
use ottla_protocol::{AnyResponse, ErrorCode, batch::Marker, group::Partitions};

use super::topics::{OFFSETS_TOPIC, Topics};
use super::{Call, ConnectionId, Machine};
use classic::ClassicGroup;
use consumer::ConsumerGroup;

#[derive(Debug, Clone)]
pub struct Committed {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: String,
    /// Of two commits, the one that was sent later wins, whenever their transactions end.
    pub order: u64,
}

pub enum Membership {
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
}

/// By topic and partition.
pub type Offsets = BTreeMap<String, BTreeMap<i32, Committed>>;

pub struct Group {
    pub offsets: Offsets,
    /// Those in open transactions, by producer id.
    pub pending: BTreeMap<i64, Offsets>,
    pub membership: Membership,
    /// The broker that its members last spoke to.
    coordinator: Option<i32>,
    /// When its next timeout falls due.
    alarm: Option<i64>,
}

/// What a group needs of the rest of the machine.
pub struct Surroundings<'a> {
    pub now: i64,
    pub topics: &'a Topics,
    pub rng: &'a mut fastrand::Rng,
    replies: &'a mut Vec<(ConnectionId, AnyResponse)>,
}

impl Surroundings<'_> {
    pub fn reply(&mut self, to: ConnectionId, response: impl Into<AnyResponse>) {
        self.replies.push((to, response.into()));
    }
}

/// Who a member is, whatever its protocol.
#[derive(Debug, Clone, Default)]
pub struct Identity {
    pub instance_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
}

impl Identity {
    pub fn of(call: Call, instance_id: &Option<String>) -> Self {
        Self {
            instance_id: instance_id.clone(),
            client_id: call.client_id.to_owned(),
            client_host: format!("/{}", call.client_ip),
        }
    }
}

impl Default for Group {
    fn default() -> Self {
        Self {
            offsets: BTreeMap::new(),
            pending: BTreeMap::new(),
            membership: Membership::Classic(ClassicGroup::default()),
            coordinator: None,
            alarm: None,
        }
    }
}

impl Group {
    pub fn end_transaction(&mut self, producer_id: i64, marker: Marker) {
        for (topic, offsets) in
            self.pending.remove(&producer_id).filter(|_| marker == Marker::Commit).unwrap_or_default()
        {
            let known = self.offsets.entry(topic).or_default();
            for (partition, committed) in offsets {
                if known.get(&partition).is_none_or(|other| other.order < committed.order) {
                    known.insert(partition, committed);
                }
            }
        }
    }

    pub fn is_pending(&self, topic: &str, partition: i32) -> bool {
        self.pending.values().any(|offsets| offsets.get(topic).is_some_and(|offsets| offsets.contains_key(&partition)))
    }

    pub fn is_empty(&self) -> bool {
        match &self.membership {
            Membership::Classic(group) => group.members.is_empty(),
            Membership::Consumer(group) => group.members.is_empty(),
        }
    }

    /// Its state, as Kafka names it.
    pub fn state(&self) -> String {
        match &self.membership {
            Membership::Classic(group) => format!("{:?}", group.state),
            Membership::Consumer(group) => group.state().to_owned(),
        }
    }

    /// Its generation or epoch, and each member's id, identity and partitions.
    pub fn roster(&self, topics: &Topics) -> (i32, Vec<(&str, &Identity, Partitions)>) {
        match &self.membership {
            Membership::Classic(group) => (
                group.generation,
                group.members.iter().map(|(id, member)| (&**id, &member.identity, member.partitions())).collect(),
            ),
            Membership::Consumer(group) => {
                let members = group
                    .members
                    .iter()
                    .map(|(id, member)| (&**id, &member.identity, consumer::by_name(&member.assigned, topics)));
                (group.epoch, members.collect())
            }
        }
    }

    /// A member whose subscription cannot be read may be reading anything.
    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        let lists_it = |names: &[String]| names.iter().any(|name| name == topic);
        match &self.membership {
            Membership::Classic(group) => group.members.iter().any(|(_, member)| {
                let subscription =
                    member.metadata(&group.protocol).and_then(|bytes| Subscription::from_bytes(bytes).ok());
                subscription.is_none_or(|subscription| lists_it(&subscription.topics))
            }),
            Membership::Consumer(group) => group.members.values().any(|member| {
                lists_it(&member.names) || member.pattern.as_ref().is_some_and(|(_, pattern)| pattern.is_match(topic))
            }),
        }
    }

    fn next_timeout(&self) -> Option<i64> {
        match &self.membership {
            Membership::Classic(group) => group.next_timeout(),
            Membership::Consumer(group) => group.next_timeout(),
        }
    }
}

#[derive(Default)]
pub struct Groups {
    pub by_id: BTreeMap<String, Group>,
    pub commits: u64,
    alarms: BTreeSet<(i64, String)>,
}

impl Groups {
    pub fn next_alarm(&self) -> Option<i64> {
        self.alarms.first().map(|(time, _)| *time)
    }
}

/// The partition of an internal topic that a key belongs to: Java's hash of the string, as in Kafka.
pub fn partition_for(key: &str, partitions: usize) -> usize {
    let hash = key.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0) as usize % partitions
}

impl Machine {
    /// The leader of a key's partition of an internal topic, if that topic exists.
    pub fn coordinator(&self, topic: &str, key: &str) -> Option<i32> {
        let partitions = &self.topics.get(topic).ok()?.partitions;
        partitions[partition_for(key, partitions.len())].leader
    }

    /// Every request about a group comes through here, so this is also where a fault rule refuses one.
    pub fn check_coordinator(&self, call: Call, group: &str) -> Result<(), ErrorCode> {
        self.authorize(call, ResourceType::Group, group).and(self.check_coordinates(call, group))
    }

    /// As [`check_coordinator`](Self::check_coordinator), for the requests that do not take the empty id.
    pub fn check_named_group(&self, call: Call, group: &str) -> Result<(), ErrorCode> {
        if group.is_empty() { Err(ErrorCode::INVALID_GROUP_ID) } else { self.check_coordinator(call, group) }
    }

    /// As [`check_coordinator`](Self::check_coordinator), whatever the ACLs say.
    pub fn check_coordinates(&self, call: Call, group: &str) -> Result<(), ErrorCode> {
        call.fault()?;
        if self.coordinator(OFFSETS_TOPIC, group) == Some(call.broker) {
            Ok(())
        } else {
            Err(ErrorCode::NOT_COORDINATOR)
        }
    }

    /// Changes a group, if it exists, and sets its alarm again.
    pub fn in_group<T>(
        &mut self,
        id: &str,
        now: i64,
        change: impl FnOnce(&mut Group, &mut Surroundings) -> T,
    ) -> Option<T> {
        let coordinator = self.coordinator(OFFSETS_TOPIC, id);
        let group = self.groups.by_id.get_mut(id)?;
        let around = &mut Surroundings { now, topics: &self.topics, rng: &mut self.rng, replies: &mut self.replies };
        // A new coordinator loads the group as it was, and starts its members' timeouts afresh.
        if std::mem::replace(&mut group.coordinator, coordinator) != coordinator {
            match &mut group.membership {
                Membership::Classic(group) => group.change_coordinator(around),
                Membership::Consumer(group) => group.renew_sessions(now),
            }
        }
        let outcome = change(group, around);
        let alarm = group.next_timeout().filter(|_| coordinator.is_some());
        if let Some(old) = std::mem::replace(&mut group.alarm, alarm) {
            self.groups.alarms.remove(&(old, id.to_owned()));
        }
        self.groups.alarms.extend(alarm.map(|time| (time, id.to_owned())));
        Some(outcome)
    }

    /// Lets every group notice a change of leaders.
    pub fn review_coordinators(&mut self, now: i64) {
        for id in self.groups.by_id.keys().cloned().collect::<Vec<_>>() {
            self.in_group(&id, now, |_, _| ());
        }
    }

    pub fn ring_group_alarms(&mut self, now: i64) {
        while self.groups.next_alarm().is_some_and(|time| time <= now)
            && let Some((_, id)) = self.groups.alarms.pop_first()
        {
            self.in_group(&id, now, |group, around| match &mut group.membership {
                Membership::Classic(group) => group.apply_timeouts(around),
                Membership::Consumer(group) => group.apply_timeouts(around),
            });
        }
    }

    /// Changes a classic group on behalf of one of its members.
    pub fn in_classic_group<T>(
        &mut self,
        call: Call,
        id: &str,
        change: impl FnOnce(&mut ClassicGroup, &mut Surroundings) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        self.check_named_group(call, id)?;
        let outcome = self.in_group(id, call.now, |group, around| match &mut group.membership {
            Membership::Classic(group) => change(group, around),
            Membership::Consumer(_) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
        });
        outcome.unwrap_or(Err(ErrorCode::UNKNOWN_MEMBER_ID))
    }
}
