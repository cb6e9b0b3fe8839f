//! A partition: who holds it, and what it takes to write to it.

use std::collections::{BTreeMap, BTreeSet};

use ottla_protocol::ErrorCode;

use super::producers::{Appended, Producers};
use super::{ConnectionId, intake::Checked, log::Log, reassignment::Reassignment};
use crate::config::TopicSettings;
use crate::error::{Refusal, require};

/// What a stored batch costs beyond its bytes.
const BATCH_OVERHEAD_BYTES: usize = 96;

/// Replication takes no time here, so one log stands for every replica that is in sync.
#[derive(Default)]
pub struct Partition {
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
    pub leader: Option<i32>,
    pub leader_epoch: i32,
    /// Each leader epoch that has records or is the current one, and its first offset.
    pub epoch_starts: Vec<(i32, i64)>,
    /// The followers that a test has stopped from copying.
    pub lagging: BTreeSet<i32>,
    /// Where the log of each replica that is not in sync ends.
    pub behind: BTreeMap<i32, i64>,
    pub reassignment: Option<Reassignment>,
    pub log: Log,
    pub producers: Producers,
    /// Connections with a fetch that waits for this partition.
    pub waiting: BTreeSet<ConnectionId>,
}

/// Why a batch was refused, and which of its records is to blame, if one is.
pub struct Rejection {
    pub refusal: Refusal,
    pub record: Option<usize>,
}

impl<T: Into<Refusal>> From<T> for Rejection {
    fn from(refusal: T) -> Self {
        Self { refusal: refusal.into(), record: None }
    }
}

impl Partition {
    pub fn new(replicas: Vec<i32>, is_live: impl Fn(i32) -> bool) -> Self {
        let in_sync: Vec<_> = replicas.iter().copied().filter(|broker| is_live(*broker)).collect();
        let mut partition =
            Self { leader: in_sync.first().copied(), in_sync, replicas, epoch_starts: vec![(0, 0)], ..Self::default() };
        partition.review(is_live);
        partition
    }

    /// What its records take in memory.
    pub fn cost(&self) -> usize {
        self.log.bytes() + self.log.batch_count() * BATCH_OVERHEAD_BYTES
    }

    /// Whether `broker` holds it, for a client that believes in `known_epoch`, which is -1 if it has no belief.
    pub fn check_replica(&self, broker: i32, known_epoch: i32) -> Result<(), ErrorCode> {
        match known_epoch {
            _ if !self.replicas.contains(&broker) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            0.. if known_epoch < self.leader_epoch => Err(ErrorCode::FENCED_LEADER_EPOCH),
            _ if known_epoch > self.leader_epoch => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ => Ok(()),
        }
    }

    pub fn check_leader(&self, broker: i32, known_epoch: i32) -> Result<(), ErrorCode> {
        self.check_replica(broker, known_epoch)?;
        if self.leader == Some(broker) { Ok(()) } else { Err(ErrorCode::NOT_LEADER_OR_FOLLOWER) }
    }

    pub fn check_in_sync(&self, settings: &TopicSettings) -> Result<(), Refusal> {
        // Since 4.0, Kafka asks for no more replicas than the partition has.
        let (have, need) = (self.in_sync.len(), settings.min_in_sync.min(self.replicas.len()));
        require!(have >= need, NOT_ENOUGH_REPLICAS, "{have} replicas are in sync, and min.insync.replicas is {need}");
        Ok(())
    }

    /// Applies the topic's rules, and appends the batch unless it is a duplicate.
    pub fn append(&mut self, checked: Checked, settings: &TopicSettings, now: i64) -> Result<Appended, Rejection> {
        let Checked { mut batch, timestamps, first_without_key } = checked;
        let blame = |record, code, message: String| {
            Err(Rejection { refusal: Refusal::new(code, message), record: Some(record) })
        };
        if let Some(record) = first_without_key.filter(|_| settings.compacted) {
            return blame(
                record,
                ErrorCode::INVALID_RECORD,
                "a compacted topic takes no record without a key".to_owned(),
            );
        }
        let allowed = now.saturating_sub(settings.timestamp_slack.0)..=now.saturating_add(settings.timestamp_slack.1);
        if let Some((time, record)) =
            timestamps.into_iter().flatten().find(|(time, _)| !settings.log_append_time && !allowed.contains(time))
        {
            return blame(
                record,
                ErrorCode::INVALID_TIMESTAMP,
                format!("the timestamp {time} is outside the topic's range of {allowed:?}"),
            );
        }
        if batch.has_log_append_time() {
            return blame(
                0,
                ErrorCode::INVALID_TIMESTAMP,
                "only a broker may mark a batch as LogAppendTime".to_owned(),
            );
        }
        let (stamp, records) = (batch.stamp(), batch.record_count());
        if let Some(before) = self.producers.check(stamp, records)? {
            return Ok(before);
        }
        // Some clients leave the header's largest timestamp unset, and lookups by time rely on it.
        let max_timestamp =
            if settings.log_append_time { now } else { timestamps.map_or(-1, |[_, (latest, _)]| latest) };
        batch.set_max_timestamp(max_timestamp, settings.log_append_time);
        let appended = Appended { base_offset: self.log.append(batch, self.leader_epoch), max_timestamp };
        self.producers.remember(stamp, records, appended);
        Ok(appended)
    }
}
