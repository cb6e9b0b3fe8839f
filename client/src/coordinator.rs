//! The coordinator of a group or a transactional id: finding it, and keeping a group's offsets with it.

use std::{collections::BTreeMap, sync::Arc};

use ottla_protocol::{ApiKey, ErrorCode, Request, Uuid, messages::*};
use tokio::time::Instant;

use crate::connection::{Link, Terms};
use crate::{Client, Diagnosis, Error, Result, TopicPartition};
use crate::{discovery::PATIENCE, net::Address, partition::by_topic, sync::Lock};

const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// A committed offset.
#[derive(Debug, Clone, Copy)]
pub struct Mark {
    pub offset: i64,
    /// No earlier than the leader epoch of the record before the offset, or -1.
    pub leader_epoch: i32,
    pub topic_id: Uuid,
}

impl Mark {
    pub fn at(offset: i64) -> Self {
        Self { offset, leader_epoch: -1, topic_id: Uuid::NONE }
    }
}

/// Whom a commit is from.
#[derive(Clone)]
pub struct Identity {
    pub generation: i32,
    pub member_id: String,
    pub instance_id: Option<String>,
}

impl Identity {
    /// Kafka takes its commits only while the group has no members.
    pub const OUTSIDER: Self = Self { generation: -1, member_id: String::new(), instance_id: None };
}

pub struct Coordinator {
    client: Client,
    /// The group or transactional id.
    pub key: String,
    key_type: i8,
    found: Lock<Found>,
}

#[derive(Default)]
struct Found {
    links: Option<Links>,
    missing_since: Option<Instant>,
}

#[derive(Clone)]
struct Links {
    own: Link,
    /// For reading offsets, which must not wait behind a join.
    aside: Link,
}

impl Coordinator {
    pub fn new(client: &Client, group: &str) -> Arc<Self> {
        Self::of(client, FindCoordinatorRequest::GROUP, group)
    }

    pub fn of_transactions(client: &Client, id: &str) -> Arc<Self> {
        Self::of(client, FindCoordinatorRequest::TRANSACTION, id)
    }

    fn of(client: &Client, key_type: i8, key: &str) -> Arc<Self> {
        Arc::new(Self { client: client.clone(), key: key.to_owned(), key_type, found: Lock::default() })
    }

    /// One try at a request. `read` turns the response's error codes into an error, and one that says the coordinator
    /// has moved makes the next try look for it again.
    pub async fn call<R: Request, T>(&self, request: R, read: impl FnOnce(R::Response) -> Result<T>) -> Result<T> {
        self.call_with(request, Terms::USUAL, read).await
    }

    /// As [`call`](Self::call), on other terms.
    pub async fn call_with<R: Request, T>(
        &self,
        request: R,
        terms: Terms,
        read: impl FnOnce(R::Response) -> Result<T>,
    ) -> Result<T> {
        let known = self.found.lock().links.clone();
        let links = match known {
            Some(links) => links,
            None => self.find().await?,
        };
        let link = if R::API == ApiKey::OffsetFetch { links.aside } else { links.own };
        link.call_with(request, terms).await.and_then(read).inspect_err(|error| {
            let moved =
                [ErrorCode::NOT_COORDINATOR, ErrorCode::COORDINATOR_NOT_AVAILABLE, ErrorCode::REQUEST_TIMED_OUT];
            if error.code().is_none_or(|code| moved.contains(&code)) {
                self.forget();
            }
        })
    }

    /// The next request looks for the coordinator again, and has a new connection.
    pub fn forget(&self) {
        self.found.lock().links = None;
    }

    /// One try at finding the coordinator's id and address.
    pub async fn locate(&self) -> Result<(i32, Address)> {
        let request = FindCoordinatorRequest {
            key: self.key.clone(),
            key_type: self.key_type,
            coordinator_keys: vec![self.key.clone()],
        };
        let mut response = self.client.discovery.link.call(request).await?;
        let (code, node, address) = match response.coordinators.pop() {
            Some(found) => (found.error_code, found.node_id, Address::from_wire(&found.host, found.port)),
            None => (response.error_code, response.node_id, Address::from_wire(&response.host, response.port)),
        };
        if let Err(error) = Error::check(code) {
            let error = error.context(format_args!("cannot find the coordinator of `{}`", self.key));
            return Err(match (code, self.key_type) {
                (ErrorCode::COORDINATOR_NOT_AVAILABLE, FindCoordinatorRequest::GROUP) => {
                    self.explain_absence(error).await
                }
                (ErrorCode::COORDINATOR_NOT_AVAILABLE, _) => error.with_hint(
                    "if this lasts, check that there are as many brokers as transaction.state.log.replication.factor",
                ),
                _ => error,
            });
        }
        self.found.lock().missing_since = None;
        Ok((node, address))
    }

    async fn find(&self) -> Result<Links> {
        let (node, address) = self.locate().await?;
        let (discovery, is_known) =
            (&self.client.discovery, self.client.discovery.address_of(node).as_ref() == Some(&address));
        let aside = if is_known { self.client.link_to(node)? } else { discovery.link_to(node, address.clone()) };
        Ok(self
            .found
            .lock()
            .links
            .get_or_insert_with(|| Links { own: discovery.link_to(node, address), aside })
            .clone())
    }

    /// Having no coordinator is normal while the offsets topic is being made, and for ever if it cannot be made.
    async fn explain_absence(&self, error: Error) -> Error {
        let since = *self.found.lock().missing_since.get_or_insert_with(Instant::now);
        let offsets_topic = self.client.discovery.refresh_topic(OFFSETS_TOPIC, false).await;
        let cluster = self.client.discovery.cluster();
        let Some(broker) = cluster.brokers.first().filter(|_| offsets_topic.is_err()) else { return error };
        let settings = match self.client.admin().broker_settings_once(broker.id).await {
            Ok(settings) => settings,
            Err(unreachable) if unreachable.diagnosis().is_some() && !unreachable.is_retriable() => return unreachable,
            Err(_) => return error,
        };
        let brokers = cluster.brokers.len();
        match settings.get("offsets.topic.replication.factor").and_then(|replicas| replicas.parse().ok()) {
            Some(replicas) if replicas > brokers && offsets_topic.is_err_and(|error| error.is_retriable()) => {
                // A broker that is its own whole quorum is not waiting for others to start.
                let is_alone =
                    brokers == 1 && settings.get("controller.quorum.voters").is_none_or(|voters| !voters.contains(','));
                error
                    .retriable(!is_alone && since.elapsed() < PATIENCE)
                    .with_diagnosis(Diagnosis::OffsetsTopicImpossible { replicas, brokers })
            }
            _ => error,
        }
    }

    /// One try at reading the committed offsets of some partitions, or of all.
    pub async fn committed(&self, partitions: Option<&[TopicPartition]>) -> Result<BTreeMap<TopicPartition, Mark>> {
        let topics = partitions.map(|partitions| {
            by_topic(partitions.iter().map(|at| (&at.topic, at.partition)))
                .map(|(name, partition_indexes)| OffsetFetchRequestTopic {
                    name: name.to_string(),
                    topic_id: Uuid::NONE,
                    partition_indexes,
                })
                .collect()
        });
        let group =
            OffsetFetchRequestGroup { group_id: self.key.clone(), topics: topics.clone(), ..Default::default() };
        let request =
            OffsetFetchRequest { group_id: self.key.clone(), topics, groups: vec![group], require_stable: true };
        let read = |mut response: OffsetFetchResponse| {
            let (code, topics) = response
                .groups
                .pop()
                .map_or((response.error_code, response.topics), |group| (group.error_code, group.topics));
            Error::check(code)?;
            let mut offsets = BTreeMap::new();
            for topic in topics {
                let name: Arc<str> = topic.name.into();
                for answer in topic.partitions {
                    let partition = TopicPartition::new(name.clone(), answer.partition_index);
                    Error::check(answer.error_code).map_err(|error| error.in_partition(&partition))?;
                    offsets.insert(
                        partition,
                        Mark { leader_epoch: answer.committed_leader_epoch, ..Mark::at(answer.committed_offset) },
                    );
                }
            }
            // Silence about a partition must not be taken for "nothing committed".
            if let Some(missing) =
                partitions.unwrap_or_default().iter().find(|partition| !offsets.contains_key(partition))
            {
                return Err(Error::unanswered().in_partition(missing));
            }
            offsets.retain(|_, mark| mark.offset >= 0);
            Ok(offsets)
        };
        self.call(request, read).await
    }

    /// One try at committing offsets.
    pub async fn commit(&self, from: &Identity, offsets: &BTreeMap<TopicPartition, Mark>) -> Result<()> {
        let partitions = offsets.iter().map(|(at, mark)| {
            let partition = OffsetCommitRequestPartition {
                partition_index: at.partition,
                committed_offset: mark.offset,
                committed_leader_epoch: mark.leader_epoch,
                ..Default::default()
            };
            ((&at.topic, mark.topic_id), partition)
        });
        let topics = by_topic(partitions).map(|((name, topic_id), partitions)| OffsetCommitRequestTopic {
            name: name.to_string(),
            topic_id,
            partitions,
        });
        let request = OffsetCommitRequest {
            group_id: self.key.clone(),
            generation_id_or_member_epoch: from.generation,
            member_id: from.member_id.clone(),
            group_instance_id: from.instance_id.clone(),
            topics: topics.collect(),
            ..Default::default()
        };
        let read = |response: OffsetCommitResponse| {
            // The newest version names a topic by its id alone.
            let names: BTreeMap<_, _> = offsets.iter().map(|(at, mark)| (mark.topic_id, &*at.topic)).collect();
            let answers = response.topics.iter().flat_map(|topic| {
                let name = names.get(&topic.topic_id).copied().filter(|_| topic.name.is_empty()).unwrap_or(&topic.name);
                topic.partitions.iter().map(move |answer| (name, answer.partition_index, answer.error_code))
            });
            check_each(answers, offsets.len()).map_err(|error| match error.code() {
                Some(ErrorCode::UNKNOWN_MEMBER_ID) if from.member_id.is_empty() => error
                    .with_hint(format!("group `{}` has members, and only they may commit; stop them first", self.key)),
                _ => error,
            })
        };
        self.call(request, read).await
    }
}

/// The first refusal among partitions' answers. The others may then not be tried, and only its code says why.
pub fn check_each<'a>(answers: impl Iterator<Item = (&'a str, i32, ErrorCode)>, expected: usize) -> Result<()> {
    let mut count = 0;
    let refusals = answers.inspect(|_| count += 1).filter(|(.., code)| !code.is_ok());
    match refusals.min_by_key(|(.., code)| *code == ErrorCode::OPERATION_NOT_ATTEMPTED) {
        Some((topic, partition, code)) => Err(Error::from(code).in_partition(&(topic, partition).into())),
        None if count < expected => Err(Error::unanswered()),
        None => Ok(()),
    }
}
