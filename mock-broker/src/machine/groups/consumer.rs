//! KIP-848 groups: the broker sets a target assignment, and each member moves to its own at the pace of its heartbeats.
//!
//! A partition is handed to its next owner only once the last has said that it has let go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ottla_protocol::group::{Assignor, Candidate, Partitions};
use ottla_protocol::messages::{ConsumerGroupHeartbeatRequest as Heartbeat, *};
use ottla_protocol::{ErrorCode, Uuid};
use regex_lite::Regex;

use super::{Identity, Surroundings};
use crate::error::{Refusal, require};
use crate::machine::topics::{TopicRef, Topics};
use crate::machine::{Call, new_id};

pub const ASSIGNORS: [(&str, Assignor); 2] = [("uniform", Assignor::Sticky), ("range", Assignor::Range)];

pub type PartitionIds = BTreeSet<(Uuid, i32)>;

#[derive(Default)]
pub struct Member {
    pub identity: Identity,
    pub rack: Option<String>,
    pub names: Vec<String>,
    /// As it was sent, and made to match whole names.
    pub pattern: Option<(String, Regex)>,
    assignor: Option<String>,
    pub epoch: i32,
    /// A member that missed the answer with its new epoch may still use this one.
    previous_epoch: i32,
    pub assigned: PartitionIds,
    pub target: PartitionIds,
    /// The epoch in which it was last given each partition.
    given_in: BTreeMap<(Uuid, i32), i32>,
    /// What it has been told to give up, and when it is thrown out if it has not.
    revoking: Option<(PartitionIds, i64)>,
    rebalance_timeout: i64,
    session_timeout: i64,
    last_heard: i64,
}

impl Member {
    /// Its partitions, with those that it has yet to give up.
    pub fn held(&self) -> PartitionIds {
        self.assigned.iter().chain(self.revoking.iter().flat_map(|(revoking, _)| revoking)).copied().collect()
    }

    fn timeout(&self) -> i64 {
        self.revoking.as_ref().map_or(i64::MAX, |(_, end)| *end).min(self.last_heard + self.session_timeout)
    }

    fn wants(&self, topics: &Topics) -> BTreeSet<Arc<str>> {
        let matching =
            self.pattern.iter().flat_map(|(_, pattern)| topics.iter().filter(|topic| pattern.is_match(&topic.name)));
        self.names
            .iter()
            .filter_map(|name| topics.get(&**name).ok())
            .chain(matching)
            .map(|topic| topic.name.as_str().into())
            .collect()
    }

    /// Takes in the fields that a heartbeat has, and says whether they bear on the assignment.
    fn update(&mut self, request: &Heartbeat, pattern: Option<Regex>) -> bool {
        let wishes = |member: &Self| {
            (member.names.clone(), member.pattern.as_ref().map(|(text, _)| text.clone()), member.assignor.clone())
        };
        let before = wishes(self);
        self.names = request.subscribed_topic_names.clone().unwrap_or(before.0.clone());
        if let Some(text) = &request.subscribed_topic_regex {
            self.pattern = pattern.filter(|_| !text.is_empty()).map(|pattern| (text.clone(), pattern));
        }
        self.assignor = request.server_assignor.clone().or(self.assignor.take());
        self.rack = request.rack_id.clone().or(self.rack.take());
        if request.rebalance_timeout_ms >= 0 {
            self.rebalance_timeout = request.rebalance_timeout_ms.into();
        }
        wishes(self) != before
    }
}

#[derive(Default)]
pub struct ConsumerGroup {
    pub epoch: i32,
    /// The epoch that the targets are for. They are worked out at the next heartbeat.
    pub assignment_epoch: i32,
    pub members: BTreeMap<String, Member>,
    /// The version of the cluster's topics that was last looked at, and those of them that the members wanted.
    topics_version: u64,
    subscribed: BTreeMap<Uuid, usize>,
}

pub fn by_name(partitions: &PartitionIds, topics: &Topics) -> Partitions {
    partitions
        .iter()
        .filter_map(|(id, partition)| Some((topics.get(TopicRef::Id(*id)).ok()?.name.as_str().into(), *partition)))
        .collect()
}

/// Those of the partitions that exist.
pub fn by_id<'a>(named: impl Iterator<Item = (TopicRef<'a>, i32)>, topics: &Topics) -> PartitionIds {
    named
        .filter_map(|(topic, index)| Some((topics.get(topic).ok().filter(|it| it.partition(index).is_ok())?.id, index)))
        .collect()
}

pub fn by_topic(partitions: &PartitionIds) -> Vec<TopicIdPartitions> {
    let partitions: Vec<_> = partitions.iter().collect();
    let topics = partitions.chunk_by(|a, b| a.0 == b.0);
    topics
        .map(|topic| TopicIdPartitions {
            topic_id: topic[0].0,
            partitions: topic.iter().map(|(_, partition)| *partition).collect(),
        })
        .collect()
}

impl ConsumerGroup {
    pub fn new() -> Self {
        Self { epoch: 1, assignment_epoch: 1, ..Self::default() }
    }

    pub fn state(&self) -> &'static str {
        match self.members.values().all(|member| member.epoch == self.epoch && member.assigned == member.target) {
            _ if self.members.is_empty() => "Empty",
            _ if self.assignment_epoch < self.epoch => "Assigning",
            true => "Stable",
            false => "Reconciling",
        }
    }

    /// The assignor that most members prefer.
    pub fn assignor(&self) -> (&'static str, Assignor) {
        let votes =
            |name: &str| self.members.values().filter(|member| member.assignor.as_deref() == Some(name)).count();
        if votes(ASSIGNORS[1].0) > votes(ASSIGNORS[0].0) { ASSIGNORS[1] } else { ASSIGNORS[0] }
    }

    fn wanted_topics(&self, topics: &Topics) -> BTreeMap<Uuid, usize> {
        let names: BTreeSet<_> = self.members.values().flat_map(|member| member.wants(topics)).collect();
        names
            .iter()
            .filter_map(|name| topics.get(&**name).ok())
            .map(|topic| (topic.id, topic.partitions.len()))
            .collect()
    }

    /// Starts an epoch, which needs a new target assignment.
    pub fn rebalance(&mut self, topics: &Topics) {
        (self.epoch, self.topics_version, self.subscribed) =
            (self.epoch + 1, topics.version(), self.wanted_topics(topics));
        if self.members.is_empty() {
            self.assignment_epoch = self.epoch;
        }
    }

    fn assign(&mut self, topics: &Topics) {
        self.assignment_epoch = self.epoch;
        let candidate = |(id, member): (&String, &Member)| Candidate {
            id: id.clone(),
            instance_id: member.identity.instance_id.clone(),
            topics: member.wants(topics),
            owned: by_name(&member.target, topics),
            generation: 0,
        };
        let subscribed = self.subscribed.keys().filter_map(|id| topics.get(TopicRef::Id(*id)).ok());
        let counts = subscribed.map(|topic| (topic.name.as_str().into(), topic.partitions.len() as i32)).collect();
        let shares = self.assignor().1.assign(&self.members.iter().map(candidate).collect::<Vec<_>>(), &counts);
        for (member, share) in self.members.values_mut().zip(shares) {
            member.target =
                share.iter().filter_map(|(name, partition)| Some((topics.get(&**name).ok()?.id, *partition))).collect();
        }
    }

    pub fn heartbeat(
        &mut self,
        call: Call,
        request: &Heartbeat,
        pattern: Option<Regex>,
        session_timeout: i64,
        around: &mut Surroundings,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        let id = if request.member_id.is_empty() { new_id(around.rng).to_string() } else { request.member_id.clone() };
        let has = |topic: &TopicIdPartitions| std::iter::repeat(topic.topic_id).zip(topic.partitions.clone());
        let owned: Option<PartitionIds> =
            request.topic_partitions.as_ref().map(|topics| topics.iter().flat_map(has).collect());
        self.admit(call, &id, request)?;
        let member = self.members.get_mut(&id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        (member.last_heard, member.session_timeout) = (call.now, session_timeout);
        let mut response = ConsumerGroupHeartbeatResponse {
            member_id: Some(id.clone()),
            member_epoch: request.member_epoch,
            ..Default::default()
        };
        match request.member_epoch {
            Heartbeat::STEP_OUT => {
                (member.epoch, member.revoking) = (Heartbeat::STEP_OUT, None);
                member.given_in.values_mut().for_each(|epoch| *epoch = 0);
            }
            Heartbeat::LEAVE => self.remove(&id, around.topics),
            epoch => {
                let missed_an_answer = epoch == member.previous_epoch
                    && owned.as_ref().is_some_and(|owned| owned.is_subset(&member.assigned));
                require!(
                    epoch == Heartbeat::JOIN || epoch == member.epoch || missed_an_answer,
                    FENCED_MEMBER_EPOCH,
                    "the member's epoch is {}, not {epoch}",
                    member.epoch
                );
                let mut is_changed = member.update(request, pattern);
                let before = member.assigned.clone();
                if std::mem::replace(&mut self.topics_version, around.topics.version()) != around.topics.version() {
                    is_changed |= self.wanted_topics(around.topics) != self.subscribed;
                }
                if is_changed {
                    self.rebalance(around.topics);
                }
                if self.assignment_epoch < self.epoch {
                    self.assign(around.topics);
                }
                self.reconcile(&id, owned.as_ref(), around);
                let member = &self.members[&id];
                let is_full = request.rebalance_timeout_ms != -1
                    && owned.is_some()
                    && (request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some());
                response.member_epoch = member.epoch;
                response.assignment = (is_full || member.assigned != before)
                    .then(|| HeartbeatAssignment { topic_partitions: by_topic(&member.assigned) });
            }
        }
        Ok(response)
    }

    /// Makes a place for a member that joins.
    fn admit(&mut self, call: Call, id: &str, request: &Heartbeat) -> Result<(), Refusal> {
        let has_instance = |(_, member): &(&String, &Member)| {
            request.instance_id.is_some() && member.identity.instance_id == request.instance_id
        };
        let holder = self.members.iter().find(has_instance).map(|(holder, member)| (holder.clone(), member.epoch));
        if request.member_epoch != Heartbeat::JOIN {
            require!(
                holder.is_some() || request.instance_id.is_none(),
                UNKNOWN_MEMBER_ID,
                "no member has this instance id"
            );
            require!(
                holder.is_none_or(|(holder, _)| holder == id),
                FENCED_INSTANCE_ID,
                "another member has taken this instance id"
            );
            return Ok(());
        }
        let place = match holder {
            Some((holder, epoch)) => {
                require!(
                    epoch == Heartbeat::STEP_OUT,
                    UNRELEASED_INSTANCE_ID,
                    "the member {holder} still has this instance id"
                );
                self.members.remove(&holder)
            }
            None => self.members.remove(id),
        };

        self.members.insert(
            id.to_owned(),
            Member { identity: Identity::of(call, &request.instance_id), epoch: 0, ..place.unwrap_or_default() },
        );
        Ok(())
    }

    fn reconcile(&mut self, id: &str, owned: Option<&PartitionIds>, around: &Surroundings) {
        let Some(member) = self.members.get(id) else { return };
        let is_held = |partition| {
            self.members.values().any(|other| {
                other.assigned.contains(partition)
                    || other
                        .revoking
                        .iter()
                        .any(|(revoking, _)| revoking.contains(partition) && !std::ptr::eq(other, member))
            })
        };
        let free: PartitionIds =
            member.target.difference(&member.assigned).filter(|partition| !is_held(partition)).copied().collect();
        let Some(member) = self.members.get_mut(id) else { return };
        member.revoking.take_if(|(revoking, _)| owned.is_some_and(|owned| owned.is_disjoint(revoking)));
        if let Some((mut revoking, deadline)) = member.revoking.take() {
            // A topic that it has stopped reading does not wait its turn.
            let (wanted, topics) = (member.wants(around.topics), around.topics);
            let is_dropped = |id| topics.get(TopicRef::Id(id)).is_ok_and(|topic| !wanted.contains(&*topic.name));
            revoking.extend(member.assigned.extract_if(.., |(id, _)| is_dropped(*id)));
            member.revoking = Some((revoking, deadline));
            return;
        }
        let surplus: PartitionIds = member.assigned.difference(&member.target).copied().collect();
        member.assigned.retain(|partition| !surplus.contains(partition));
        if owned.is_none_or(|owned| !owned.is_disjoint(&surplus)) && !surplus.is_empty() {
            member.revoking = Some((surplus, around.now + member.rebalance_timeout));
            return;
        }
        member.given_in.retain(|partition, _| member.assigned.contains(partition));
        member.given_in.extend(free.iter().map(|partition| (*partition, self.epoch)));
        member.assigned.extend(free);
        if member.epoch != self.epoch {
            member.previous_epoch = std::mem::replace(&mut member.epoch, self.epoch);
        }
    }

    pub fn remove(&mut self, id: &str, topics: &Topics) {
        if self.members.remove(id).is_some() {
            self.rebalance(topics);
        }
    }

    pub fn check_epoch(&self, id: &str, epoch: i32) -> Result<(), ErrorCode> {
        if self.members.get(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?.epoch == epoch {
            Ok(())
        } else {
            Err(ErrorCode::STALE_MEMBER_EPOCH)
        }
    }

    /// An older epoch will do for partitions that the member has held since then (KIP-1251).
    pub fn check_commit(&self, id: &str, epoch: i32, partitions: &PartitionIds) -> Result<(), ErrorCode> {
        let has_held = |member: &Member| {
            let is_old_enough = |partition| member.given_in.get(partition).is_some_and(|since| *since <= epoch);
            epoch < member.epoch && partitions.is_subset(&member.held()) && partitions.iter().all(is_old_enough)
        };
        if self.members.get(id).is_some_and(has_held) { Ok(()) } else { self.check_epoch(id, epoch) }
    }

    pub fn next_timeout(&self) -> Option<i64> {
        self.members.values().map(Member::timeout).min()
    }

    pub fn apply_timeouts(&mut self, around: &Surroundings) {
        if self.members.extract_if(.., |_, member| member.timeout() <= around.now).count() > 0 {
            self.rebalance(around.topics);
        }
    }

    pub fn renew_sessions(&mut self, now: i64) {
        for member in self.members.values_mut() {
            member.last_heard = now;
            member.revoking.iter_mut().for_each(|(_, end)| *end = now + member.rebalance_timeout);
        }
    }
}
