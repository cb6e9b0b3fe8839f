//! Seeding records, and reading back what clients did.

use std::{collections::BTreeMap, num::NonZeroU32};

use ottla::{Message, TopicPartition, producer::Partitioner};
use ottla_protocol::batch::{BatchBuilder, ProducerStamp, RecordBatch, RecordView};
use ottla_protocol::{ApiKey, Compression, Compressor, Decompressor, ErrorCode};

use super::Cluster;
use crate::error::Refusal;
use crate::machine::{OFFSETS_TOPIC, check_batch};
use crate::{Result, SeenRequest};

/// Seeded records are written in batches of about this size, as a client's might be.
const SEED_BATCH_BYTES: usize = 16 << 10;

/// A record in one of the cluster's logs.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredRecord {
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
    /// Milliseconds since 1970.
    pub timestamp: i64,
    /// Its key, or `None` if that is null.
    pub key: Option<Vec<u8>>,
    /// Its value, or `None` for a tombstone.
    pub value: Option<Vec<u8>>,
    /// Its headers, in order.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    /// The codec of the batch that it is stored in.
    pub compression: Compression,
}

impl StoredRecord {
    fn new(partition: i32, compression: Compression, record: RecordView) -> Self {
        let headers =
            record.headers.map(|header| (header.name().into_owned(), header.value().map(Vec::from))).collect();
        Self {
            partition,
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key.map(Vec::from),
            value: record.value.map(Vec::from),
            headers,
            compression,
        }
    }

    /// Its key, if that is text.
    pub fn key_str(&self) -> Option<&str> {
        str::from_utf8(self.key.as_ref()?).ok()
    }

    /// Its value, if that is text.
    pub fn value_str(&self) -> Option<&str> {
        str::from_utf8(self.value.as_ref()?).ok()
    }
}

/// A group as its coordinator sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupInfo {
    /// Its state, as Kafka names it, such as `Stable` or `Empty`.
    pub state: String,
    /// Its generation, or under KIP-848 its epoch.
    pub generation: i32,
    /// Its members.
    pub members: Vec<MemberInfo>,
}

/// A member of a group.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberInfo {
    /// Its member id.
    pub id: String,
    /// Its static id.
    pub instance_id: Option<String>,
    /// Its client id.
    pub client_id: String,
    /// The partitions that it was last given.
    pub partitions: Vec<TopicPartition>,
}

impl Cluster {
    /// Writes records with no client, creating the topic if need be. Each is a value, a `(key, value)` or a [`Message`].
    ///
    /// A key goes where Java's producer would put it. Records with no key and no partition all go to partition 0, so
    /// they are read in the order given.
    ///
    /// ```
    /// let cluster = ottla_mock_broker::Cluster::start()?;
    /// cluster.seed("orders", [("id-1", "tea"), ("id-2", "coffee")])?;
    /// assert_eq!(cluster.records("orders")[1].value_str(), Some("coffee"));
    /// # Ok::<(), ottla_mock_broker::Error>(())
    /// ```
    pub fn seed<'a>(&self, topic: &str, messages: impl IntoIterator<Item = impl Into<Message<'a>>>) -> Result<()> {
        let shell = &self.0.shell;
        let (partitions, batch_limit) = shell
            .update(|machine, _| {
                machine.ensure_topic(topic).map(|topic| (topic.partitions.len() as u32, topic.settings.max_batch_bytes))
            })
            .map_err(|refusal| refusal.about(topic))?;
        let (partitions, now) = (NonZeroU32::new(partitions).unwrap_or(NonZeroU32::MIN), shell.now());
        let write = |partition, builder: BatchBuilder| {
            let batch = builder
                .finish(&mut Compressor::new(Compression::None), ProducerStamp::NONE)
                .map_err(|error| Refusal::new(ErrorCode::INVALID_RECORD, error))?;
            let intake = check_batch(
                batch.as_bytes(),
                *ApiKey::Produce.versions().end(),
                &mut Decompressor::default(),
                &mut Vec::new(),
            );
            shell
                .update(|machine, now| machine.write(topic.into(), partition, intake, None, now))
                .map(drop)
                .map_err(|rejection| rejection.refusal)
        };
        let mut open = BTreeMap::new();
        for message in messages {
            let Message { key, value, headers, timestamp, partition, .. } = message.into();
            let partition = partition.or(key.map(|key| Partitioner::Murmur2.partition(key, partitions))).unwrap_or(0);
            if partition.cast_unsigned() >= partitions.get() {
                let cause = format!("there is no partition {partition}, since it has {partitions}");
                return Err(Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, cause).about(topic));
            }
            let (builder, timestamp) =
                (open.entry(partition).or_insert_with(|| BatchBuilder::new(Vec::new())), timestamp.unwrap_or(now));
            if builder.push_within(SEED_BATCH_BYTES.min(batch_limit), timestamp, key, value, headers).is_err() {
                if builder.record_count() > 0 {
                    write(partition, std::mem::replace(builder, BatchBuilder::new(Vec::new())))
                        .map_err(|refusal| refusal.about(topic))?;
                }
                builder.push(timestamp, key, value, headers);
            }
        }
        open.into_iter()
            .try_for_each(|(partition, builder)| write(partition, builder))
            .map_err(|refusal| refusal.about(topic))
    }

    /// A topic's records as a `read_committed` consumer sees them, by partition and then by offset. A topic that does
    /// not exist has none.
    pub fn records(&self, topic: &str) -> Vec<StoredRecord> {
        self.records_from(topic, (0, 0)).collect()
    }

    /// As [`records`](Self::records), from a partition and an offset on. It unpacks one batch at a time.
    pub(crate) fn records_from(&self, topic: &str, first: (i32, i64)) -> impl Iterator<Item = StoredRecord> {
        let (mut decompressor, mut scratch) = (Decompressor::default(), Vec::new());
        let partitions = self.offsets(topic).into_iter().filter(move |(name, _)| name.partition >= first.0);
        let batches = partitions.flat_map(move |(TopicPartition { partition, .. }, offsets)| {
            let start = if partition == first.0 { offsets.start.max(first.1) } else { offsets.start };
            let batches = self.batches_where(topic, partition, start, |it, batch| it.producers.is_committed(batch));
            batches.into_iter().map(move |batch| (partition, start, batch))
        });
        batches.flat_map(move |(partition, start, batch)| {
            let compression = batch.compression().unwrap_or_default();
            let views = batch.records(&mut decompressor, &mut scratch).into_iter().flatten().flatten();
            let kept = views.filter(|view| view.offset >= start);
            kept.map(|view| StoredRecord::new(partition, compression, view)).collect::<Vec<_>>()
        })
    }

    /// Whether a topic has so many records.
    pub(crate) fn has_records(&self, topic: &str, count: usize) -> bool {
        // Counting offsets is cheap, and there are never more records than that.
        let offsets: i64 = self.0.shell.read(|machine| {
            let partitions = machine.topics.get(topic).into_iter().flat_map(|topic| &topic.partitions);
            partitions.map(|partition| partition.log.end() - partition.log.start()).sum()
        });
        offsets as usize >= count && self.records_from(topic, (0, 0)).take(count).count() == count
    }

    /// A partition's batches, as they are stored.
    pub fn batches(&self, topic: &str, partition: i32) -> Vec<RecordBatch> {
        self.batches_where(topic, partition, 0, |_, _| true)
    }

    fn batches_where(
        &self,
        topic: &str,
        partition: i32,
        from: i64,
        keep: fn(&crate::machine::Partition, &RecordBatch) -> bool,
    ) -> Vec<RecordBatch> {
        self.0.shell.read(|machine| {
            let Ok(partition) = machine.topics.get(topic).and_then(|topic| topic.partition(partition)) else {
                return Vec::new();
            };
            partition.log.batches_from(from).filter(|batch| keep(partition, batch)).cloned().collect()
        })
    }

    /// For each of a topic's partitions, its first offset and the one after its last.
    pub fn offsets(&self, topic: &str) -> BTreeMap<TopicPartition, std::ops::Range<i64>> {
        self.0.shell.read(|machine| {
            let partitions = machine.topics.get(topic).into_iter().flat_map(|topic| &topic.partitions).zip(0..);
            partitions
                .map(|(partition, index)| ((topic, index).into(), partition.log.start()..partition.log.end()))
                .collect()
        })
    }

    /// The names of the topics, less Kafka's own.
    pub fn topics(&self) -> Vec<String> {
        self.0.shell.read(|machine| {
            machine.topics.iter().filter(|topic| !topic.is_internal()).map(|topic| topic.name.clone()).collect()
        })
    }

    /// The broker that leads a partition.
    pub fn leader(&self, topic: &str, partition: i32) -> Option<i32> {
        self.0.shell.read(|machine| machine.topics.get(topic).ok()?.partition(partition).ok()?.leader)
    }

    /// The offset that a group has committed for a partition.
    pub fn committed(&self, group: &str, topic: &str, partition: i32) -> Option<i64> {
        self.0.shell.read(|machine| Some(machine.groups.by_id.get(group)?.offsets.get(topic)?.get(&partition)?.offset))
    }

    /// The broker that coordinates a group, once any group has needed one.
    pub fn coordinator(&self, group: &str) -> Option<i32> {
        self.0.shell.read(|machine| machine.coordinator(OFFSETS_TOPIC, group))
    }

    /// The ids of the groups that have members or offsets, or once had.
    pub fn groups(&self) -> Vec<String> {
        self.0.shell.read(|machine| machine.groups.by_id.keys().cloned().collect())
    }

    /// A group's state and members, if it exists.
    pub fn group(&self, id: &str) -> Option<GroupInfo> {
        self.0.shell.read(|machine| {
            let group = machine.groups.by_id.get(id)?;
            let (generation, roster) = group.roster(&machine.topics);
            let members = roster.into_iter().map(|(id, identity, partitions)| MemberInfo {
                id: id.to_owned(),
                instance_id: identity.instance_id.clone(),
                client_id: identity.client_id.clone(),
                partitions: partitions
                    .into_iter()
                    .map(|(topic, partition)| TopicPartition { topic, partition })
                    .collect(),
            });
            Some(GroupInfo { state: group.state(), generation, members: members.collect() })
        })
    }

    /// The requests received, oldest first. The latest 10,000 are kept, within 4 MiB.
    pub fn requests(&self) -> Vec<SeenRequest> {
        self.0.shell.read(|machine| machine.requests.iter().cloned().collect())
    }

    /// The requests of one API, oldest first.
    pub fn requests_of(&self, api: ApiKey) -> Vec<SeenRequest> {
        self.0.shell.read(|machine| machine.requests.iter().filter(|seen| seen.api == api).cloned().collect())
    }
}
