//! The batches that are closed and not finished, and whether sends should wait for them.
//!
//! A producer that outruns its brokers gains nothing from a queue longer than their requests in flight. It would fill
//! all its memory, and every byte would leave the processor's cache before it was sent. So sends wait for brokers that
//! answer promptly, and the rest of the memory is for when one does not.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use super::ProducerConfig;
use crate::{Compression, retry::Alarm};

/// Once any batch has been on its way this long, sends wait only for memory.
const PROMPT: Duration = Duration::from_millis(100);
/// How much more a request holds when it is compressed, at a low guess.
const COMPRESSION_RATIO: usize = 2;

struct Unfinished {
    records: usize,
    bytes: usize,
    /// When the sender took it.
    since: Option<Instant>,
}

pub struct Backlog {
    batches: BTreeMap<u64, Unfinished>,
    bytes: usize,
    /// What keeps one broker busy: its requests in flight, and the next.
    enough_for_one: usize,
    is_pacing: bool,
}

impl Backlog {
    pub(super) fn new(config: &ProducerConfig) -> Self {
        let ratio = if config.compression == Compression::None { 1 } else { COMPRESSION_RATIO };
        let enough =
            config.max_request_size.saturating_mul(config.max_in_flight.saturating_add(1)).saturating_mul(ratio);
        let enough_for_one = if config.max_block < PROMPT { usize::MAX } else { enough };
        Self { batches: BTreeMap::new(), bytes: 0, enough_for_one, is_pacing: false }
    }

    pub fn add(&mut self, id: u64, records: usize, bytes: usize) {
        self.batches.insert(id, Unfinished { records, bytes, since: None });
        self.bytes += bytes;
    }

    pub fn note_taken(&mut self, id: u64, now: Instant) {
        self.batches.entry(id).and_modify(|batch| batch.since = Some(now));
    }

    /// A batch that was split finishes in parts.
    pub fn finish(&mut self, id: u64, records: usize) {
        let is_last_part = |_: &u64, batch: &mut Unfinished| {
            batch.records = batch.records.saturating_sub(records);
            batch.records == 0
        };
        self.bytes -= self.batches.extract_if(id..=id, is_last_part).map(|(_, batch)| batch.bytes).sum::<usize>();
    }

    /// Decides whether sends wait, and says whether their wait has just ended.
    pub fn pace(&mut self, brokers: usize, now: Instant, alarm: &mut Alarm) -> bool {
        let is_enough = self.bytes > self.enough_for_one.saturating_mul(brokers.max(1));
        let oldest = self.batches.first_key_value().filter(|_| is_enough);
        let is_pacing = oldest.is_some_and(|(_, batch)| !alarm.has_come(batch.since.unwrap_or(now) + PROMPT, now));
        std::mem::replace(&mut self.is_pacing, is_pacing) && !is_pacing
    }

    pub fn is_pacing(&self) -> bool {
        self.is_pacing
    }

    pub fn has_finished_before(&self, id: u64) -> bool {
        self.batches.range(..id).next().is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sends_wait_only_for_a_long_backlog_that_is_moving() {
        let (mut backlog, start) = (Backlog::new(&ProducerConfig::default()), Instant::now());
        for id in 0..7 {
            backlog.add(id, 2, 1 << 20);
            backlog.note_taken(id, start);
        }
        let paces = |backlog: &mut Backlog, brokers, after| {
            backlog.pace(brokers, start + after, &mut Alarm::default());
            backlog.is_pacing()
        };
        assert!(paces(&mut backlog, 1, PROMPT / 2));
        assert!(!paces(&mut backlog, 2, PROMPT / 2), "two brokers can take more");
        assert!(!paces(&mut backlog, 1, PROMPT), "a broker is slow, which is what the memory is for");
        backlog.finish(0, 1);
        assert!(paces(&mut backlog, 1, PROMPT / 2) && !backlog.has_finished_before(1));
        backlog.finish(0, 1);
        assert!(!paces(&mut backlog, 1, PROMPT / 2) && backlog.has_finished_before(1));
    }
}
