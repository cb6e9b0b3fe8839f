//! Where a client's tasks count what they do. They come once for a batch or a request, and never for a record.

use std::sync::Weak;

use ottla_protocol::{Records, batch::Batches, messages::FetchResponse};
use tokio::time::Instant;

use super::{BrokerStatistics, Lag, Statistics};
use crate::{net::Address, sync::Lock};

/// A consumer, which is asked for its lag only when a snapshot is taken.
pub trait Lagging: Send + Sync {
    fn lag(&self) -> Vec<Lag>;
}

pub struct Meter {
    started: Instant,
    counts: Lock<Statistics>,
    consumers: Lock<Vec<Weak<dyn Lagging>>>,
}

impl Meter {
    pub fn new() -> Self {
        Self { started: Instant::now(), counts: Lock::default(), consumers: Lock::default() }
    }

    pub fn snapshot(&self) -> Statistics {
        let consumers: Vec<_> = self.consumers.lock().iter().filter_map(Weak::upgrade).collect();
        let lag = consumers.iter().flat_map(|consumer| consumer.lag()).collect();
        Statistics { elapsed: self.started.elapsed(), lag, ..self.counts.lock().clone() }
    }

    pub fn watch(&self, consumer: Weak<impl Lagging + 'static>) {
        let mut consumers = self.consumers.lock();
        consumers.retain(|consumer| consumer.strong_count() > 0);
        consumers.push(consumer);
    }

    pub fn count(&self, change: impl FnOnce(&mut Statistics)) {
        change(&mut self.counts.lock());
    }

    pub fn at_broker(&self, address: &Address, change: impl FnOnce(&mut BrokerStatistics)) {
        self.count(|counts| match counts.brokers.get_mut(address) {
            Some(known) => change(known),
            None => change(counts.brokers.entry(address.clone()).or_default()),
        });
    }

    pub fn count_produced(&self, records: usize, is_written: bool) {
        self.count(|counts| {
            *(if is_written { &mut counts.records_produced } else { &mut counts.records_failed }) += records as u64;
            counts.batches_produced += u64::from(is_written);
        });
    }

    /// It reads only the batches' headers.
    pub fn count_fetched(&self, response: &FetchResponse) {
        let count = |records: &Records| -> u64 {
            let bytes = records.to_bytes();
            let batches = Batches::new(&bytes).map_while(Result::ok).filter(|batch| !batch.is_control());
            batches.map(|batch| batch.record_count().max(0) as u64).sum()
        };
        let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
        let records: u64 = partitions.flat_map(|partition| &partition.records).map(count).sum();
        self.count(|counts| counts.records_fetched += records);
    }
}
