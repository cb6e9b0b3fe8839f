//! The cluster's topics: finding, creating, deleting and writing to them.

use std::collections::{BTreeMap, BTreeSet};

use ottla_protocol::acl::ResourceType;
use ottla_protocol::batch::{Marker, RecordBatch};
use ottla_protocol::{ErrorCode, Uuid};

use super::partition::{Partition, Rejection, check_size};
use super::{Call, Intake, Machine, new_id, producers::Appended};
use crate::config::TopicSettings;
use crate::error::{Refusal, require};

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";
/// Kafka's controller refuses to make more partitions in one step.
const MOST_PARTITIONS_AT_ONCE: usize = 10_000;
const MOST_PARTITIONS: usize = 1_000_000;

pub struct Topic {
    pub name: String,
    pub id: Uuid,
    pub settings: TopicSettings,
    pub partitions: Vec<Partition>,
    /// The groups that have committed offsets in it, so that deleting it need not visit the others.
    pub committers: BTreeSet<String>,
}

impl Topic {
    pub fn is_internal(&self) -> bool {
        [OFFSETS_TOPIC, TRANSACTIONS_TOPIC].contains(&&*self.name)
    }

    pub fn partition(&self, index: i32) -> Result<&Partition, ErrorCode> {
        self.partitions.get(index as usize).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }

    pub fn partition_mut(&mut self, index: i32) -> Result<&mut Partition, ErrorCode> {
        self.partitions.get_mut(index as usize).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }
}

/// How a request names a topic.
#[derive(Debug, Clone, Copy)]
pub enum TopicRef<'a> {
    Name(&'a str),
    Id(Uuid),
}

impl<'a> TopicRef<'a> {
    pub fn new(name: &'a str, id: Uuid, by_id: bool) -> Self {
        if by_id { Self::Id(id) } else { Self::Name(name) }
    }
}

impl<'a> From<&'a str> for TopicRef<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

#[derive(Default)]
pub struct Topics {
    by_id: BTreeMap<Uuid, Topic>,
    ids: BTreeMap<String, Uuid>,
    /// Names that differ only in dots and underscores would share their metrics, so Kafka allows only one of them.
    by_metric_name: BTreeMap<String, String>,
    partition_count: usize,
    /// Where the next partition's replicas start, so that leaders are spread evenly.
    next_leader: usize,
    pub stored_bytes: usize,
    version: u64,
}

impl Topics {
    fn id_of(&self, topic: TopicRef) -> Result<Uuid, ErrorCode> {
        match topic {
            TopicRef::Name(name) => self.ids.get(name).copied().ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
            TopicRef::Id(id) => Ok(id),
        }
    }

    pub fn get<'a>(&self, topic: impl Into<TopicRef<'a>>) -> Result<&Topic, ErrorCode> {
        self.by_id.get(&self.id_of(topic.into())?).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
    }

    pub fn get_mut<'a>(&mut self, topic: impl Into<TopicRef<'a>>) -> Result<&mut Topic, ErrorCode> {
        let id = self.id_of(topic.into())?;
        self.by_id.get_mut(&id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
    }

    /// Grows whenever a topic or a partition comes or goes.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Topic> {
        self.by_id.values_mut()
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = &Topic> {
        self.ids.values().filter_map(|id| self.by_id.get(id))
    }
}

/// A topic to create. -1 takes the broker's default.
#[derive(Debug, Clone)]
pub struct NewTopic<'a> {
    pub name: &'a str,
    pub partitions: i32,
    pub replication_factor: i32,
    /// Each partition's replicas, when they are chosen by hand.
    pub assignments: Vec<Vec<i32>>,
    pub settings: Vec<(&'a str, Option<&'a str>)>,
}

impl<'a> NewTopic<'a> {
    pub fn named(name: &'a str) -> Self {
        Self { name, partitions: -1, replication_factor: -1, assignments: Vec::new(), settings: Vec::new() }
    }
}

pub fn check_name(name: &str) -> Result<(), Refusal> {
    let is_legal = name.len() <= 249 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    let rule = "a topic's name has 1 to 249 letters, digits, dots, dashes and underscores, and is not `.` or `..`";
    require!(is_legal && !["", ".", ".."].contains(&name), INVALID_TOPIC_EXCEPTION, "{rule}");
    Ok(())
}

fn check_step(partitions: usize) -> Result<(), Refusal> {
    let most = MOST_PARTITIONS_AT_ONCE;
    require!(partitions <= most, POLICY_VIOLATION, "at most {most} partitions can be made at once");
    Ok(())
}

impl Machine {
    /// Checks a topic and lays it out, without adding it.
    pub fn plan_topic(&mut self, new: NewTopic) -> Result<Topic, Refusal> {
        let name = new.name;
        check_name(name)?;
        require!(self.topics.get(name).is_err(), TOPIC_ALREADY_EXISTS, "the topic already exists");
        if let Some(twin) = self.topics.by_metric_name.get(&name.replace('.', "_")) {
            return Err(Refusal::new(
                ErrorCode::INVALID_TOPIC_EXCEPTION,
                format_args!("the name collides with the topic `{twin}`"),
            ));
        }
        let settings = TopicSettings::new(new.settings.iter().copied(), &self.settings)?;
        let replicas =
            if new.assignments.is_empty() { self.place_replicas(&new)? } else { self.check_assignments(new)? };
        let (partitions, id) = (self.lay_out(replicas)?, new_id(&mut self.rng));
        Ok(Topic { name: name.to_owned(), partitions, id, settings, committers: BTreeSet::new() })
    }

    fn lay_out(&self, replicas: Vec<Vec<i32>>) -> Result<Vec<Partition>, Refusal> {
        require!(
            self.topics.partition_count + replicas.len() <= MOST_PARTITIONS,
            POLICY_VIOLATION,
            "the cluster holds at most {MOST_PARTITIONS} partitions"
        );
        Ok(replicas
            .into_iter()
            .map(|replicas| Partition::new(replicas, |broker| self.brokers[&broker].is_live))
            .collect())
    }

    fn place_replicas(&self, new: &NewTopic) -> Result<Vec<Vec<i32>>, Refusal> {
        let or_default = |given: i32, key| if given == -1 { self.settings.get(key) } else { given };
        let (partitions, copies) = (
            or_default(new.partitions, "num.partitions"),
            or_default(new.replication_factor, "default.replication.factor"),
        );
        require!(
            copies > 0,
            INVALID_REPLICATION_FACTOR,
            "the replication factor must be at least 1, or -1 for the default"
        );
        require!(
            partitions > 0,
            INVALID_PARTITIONS,
            "the number of partitions must be at least 1, or -1 for the default"
        );
        let (partitions, copies, brokers) = (partitions as usize, copies as usize, self.brokers.len());
        check_step(partitions)?;
        let (live, down): (Vec<i32>, Vec<i32>) = self.brokers.keys().partition(|id| self.brokers[id].is_live);
        require!(
            copies <= brokers && !live.is_empty(),
            INVALID_REPLICATION_FACTOR,
            "the replication factor is {copies}, and the cluster has {brokers} broker(s)"
        );
        let replicas_from = |first: usize| {
            let (before, after) = live.split_at(first % live.len());
            after.iter().chain(before).chain(&down).take(copies).copied().collect()
        };
        Ok((self.topics.next_leader..).take(partitions).map(replicas_from).collect())
    }

    fn check_assignments(&self, new: NewTopic) -> Result<Vec<Vec<i32>>, Refusal> {
        require!(
            new.partitions == -1 && new.replication_factor == -1,
            INVALID_REQUEST,
            "with assignments, the counts must both be -1"
        );
        self.check_replica_lists(&new.assignments, new.assignments[0].len())?;
        Ok(new.assignments)
    }

    fn check_replica_lists(&self, lists: &[Vec<i32>], length: usize) -> Result<(), Refusal> {
        check_step(lists.len())?;
        for replicas in lists {
            self.check_replicas(replicas)?;
            let any_live = replicas.iter().any(|id| self.brokers[id].is_live);
            require!(any_live, INVALID_REPLICA_ASSIGNMENT, "none of the brokers {replicas:?} is live");
            require!(
                replicas.len() == length,
                INVALID_REPLICA_ASSIGNMENT,
                "the partitions differ in their number of replicas"
            );
        }
        Ok(())
    }

    pub fn check_replicas(&self, replicas: &[i32]) -> Result<(), Refusal> {
        let is_sound = |(index, id): (usize, &i32)| self.brokers.contains_key(id) && !replicas[..index].contains(id);
        require!(
            !replicas.is_empty() && replicas.iter().enumerate().all(is_sound),
            INVALID_REPLICA_ASSIGNMENT,
            "{replicas:?} is not a list of distinct brokers"
        );
        Ok(())
    }

    pub fn add_topic(&mut self, topic: Topic) -> &Topic {
        let topics = &mut self.topics;
        topics.version += 1;
        topics.partition_count += topic.partitions.len();
        topics.next_leader += topic.partitions.len();
        topics.ids.insert(topic.name.clone(), topic.id);
        topics.by_metric_name.insert(topic.name.replace('.', "_"), topic.name.clone());
        topics.by_id.entry(topic.id).or_insert(topic)
    }

    /// Lays out so many more partitions for a topic, on the `chosen` replicas if there are any.
    pub fn plan_partitions(&self, name: &str, count: i32, chosen: Vec<Vec<i32>>) -> Result<Vec<Partition>, Refusal> {
        let copies = self.topics.get(name)?.partitions[0].replicas.len();
        require!(count > 0, INVALID_PARTITIONS, "the number of partitions to add must be at least 1");
        if chosen.is_empty() {
            let new = NewTopic { partitions: count, replication_factor: copies as i32, ..NewTopic::named(name) };
            return self.lay_out(self.place_replicas(&new)?);
        }
        require!(
            chosen.len() == count as usize,
            INVALID_REPLICA_ASSIGNMENT,
            "each new partition needs one list of replicas"
        );
        self.check_replica_lists(&chosen, copies)?;
        self.lay_out(chosen)
    }

    pub fn add_partitions(&mut self, name: &str, new: Vec<Partition>) -> Result<(), Refusal> {
        let topics = &mut self.topics;
        (topics.version, topics.partition_count, topics.next_leader) =
            (topics.version + 1, topics.partition_count + new.len(), topics.next_leader + new.len());
        topics.get_mut(name)?.partitions.extend(new);
        Ok(())
    }

    /// A partition that a request names, unless the ACLs or a fault rule refuse it.
    pub fn partition_for(&self, call: Call, topic: TopicRef, index: i32) -> Result<&Partition, ErrorCode> {
        let found = self.topics.get(topic);
        // Whether a topic exists is not told to those who may not use it.
        let name = if let TopicRef::Name(name) = topic { name } else { &found?.name };
        self.authorize(call, ResourceType::Topic, name)?;
        let topic = found?;
        call.fault_in(&topic.name, Some(index))?;
        topic.partition(index)
    }

    /// A topic, made now with the broker's defaults if it does not exist.
    pub fn ensure_topic(&mut self, name: &str) -> Result<&Topic, Refusal> {
        if self.topics.get(name).is_err() {
            let mut new = NewTopic::named(name);
            if let Some(prefix) = [(OFFSETS_TOPIC, "offsets.topic"), (TRANSACTIONS_TOPIC, "transaction.state.log")]
                .iter()
                .find_map(|(topic, prefix)| (*topic == name).then_some(prefix))
            {
                new.partitions = self.settings.get(&format!("{prefix}.num.partitions"));
                new.replication_factor = self.settings.get(&format!("{prefix}.replication.factor"));
                new.settings.push(("cleanup.policy", Some("compact")));
            }
            let topic = self.plan_topic(new)?;
            self.add_topic(topic);
        }
        Ok(self.topics.get(name)?)
    }

    /// A marker is never refused, even for want of memory, since readers would wait for it for ever.
    pub fn write_marker(&mut self, topic: &str, index: i32, marker: Marker, holder: (i64, i16), now: i64) {
        let partition = self.topics.get_mut(topic).and_then(|topic| topic.partition_mut(index));
        let (Ok(partition), Ok(batch)) = (partition, RecordBatch::of_marker(marker, holder, now)) else { return };
        let (before, stamp) = (partition.cost(), batch.stamp());
        let offset = partition.log.append(batch, partition.leader_epoch);
        partition.producers.end_transaction(stamp, marker, offset, now);
        self.woken.extend(partition.waiting.iter().copied());
        self.topics.stored_bytes += partition.cost() - before;
    }

    /// Deletes a topic and everything that is kept about it, and gives its name and id.
    pub fn delete_topic(&mut self, topic: TopicRef) -> Result<(String, Uuid), ErrorCode> {
        let topics = &mut self.topics;
        let topic = topics.by_id.remove(&topics.id_of(topic)?).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
        topics.version += 1;
        topics.ids.remove(&topic.name);
        topics.by_metric_name.remove(&topic.name.replace('.', "_"));
        topics.partition_count -= topic.partitions.len();
        for partition in topic.partitions {
            topics.stored_bytes -= partition.cost();
            self.woken.extend(partition.waiting);
        }
        for id in &topic.committers {
            let Some(group) = self.groups.by_id.get_mut(id) else { continue };
            group
                .pending
                .values_mut()
                .chain([&mut group.offsets])
                .for_each(|offsets| drop(offsets.remove(&topic.name)));
        }
        Ok((topic.name, topic.id))
    }

    /// Writes one batch, in Kafka's order of checks. `via` is the broker asked and the acks wanted, unless a test is seeding.
    pub fn write(
        &mut self,
        topic: TopicRef,
        index: i32,
        intake: Intake,
        via: Option<(i32, i16)>,
        now: i64,
    ) -> Result<Appended, Rejection> {
        let has_room = self.topics.stored_bytes + intake.size <= self.memory_limit;
        let topic = self.topics.get_mut(topic)?;
        topic.partition(index)?;
        let content = intake.framed?;
        if topic.is_internal() {
            return Err(
                Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, "clients may not write to an internal topic").into()
            );
        }
        let (settings, partition) = (&topic.settings, &mut topic.partitions[index as usize]);
        if let Some((broker, acks)) = via {
            partition.check_leader(broker, -1)?;
            if acks == -1 {
                partition.check_in_sync(settings).map_err(|refusal| Rejection::from(refusal).in_log(&partition.log))?;
            }
        }
        check_size(intake.size, settings)?;
        if !has_room {
            let message = format!(
                "the test broker is at its memory limit of {} bytes; delete topics or raise the limit",
                self.memory_limit
            );
            tracing::warn!("{message}");
            return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message).into());
        }
        let before = partition.cost();
        let appended = content.map_err(Rejection::from).and_then(|checked| partition.append(checked, settings, now));
        let appended = appended.map_err(|rejection| rejection.in_log(&partition.log))?;
        let (expires, is_compacted) = (settings.expires(), settings.compacted);
        self.woken.extend(std::mem::take(&mut partition.waiting));
        self.topics.stored_bytes += partition.cost() - before;
        self.plan_upkeep(expires, is_compacted, now);
        Ok(appended)
    }
}
