//! What a client has done: throughput, latency, lag and retries.
//!
//! ```no_run
//! # async fn example(client: ottla::Client) {
//! use ottla::ApiKey;
//!
//! let before = client.statistics();
//! tokio::time::sleep(std::time::Duration::from_secs(10)).await;
//! let lately = client.statistics().since(&before);
//! println!("{:.0} records a second", lately.per_second(lately.records_produced));
//! println!("p99 {:?}, lag {}", lately.latency(ApiKey::Produce).quantile(0.99), lately.total_lag());
//! # }
//! ```

mod latency;
mod meter;

use std::{collections::BTreeMap, time::Duration};

pub use latency::Latency;
pub(crate) use meter::{Lagging, Meter};

use crate::{ApiKey, TopicPartition, net::Address};

/// A snapshot of a client and of all its producers and consumers, from
/// [`Client::statistics`](crate::Client::statistics).
///
/// The counts only grow, so they suit a metrics system's counters as they are.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// The time that the counts cover.
    pub elapsed: Duration,
    /// Records that were written.
    pub records_produced: u64,
    /// The batches that they were in.
    pub batches_produced: u64,
    /// Records that were queued, and then given up on.
    pub records_failed: u64,
    /// How often a batch failed and was kept to be sent again.
    pub batches_retried: u64,
    /// Records that came in fetches. Some may not be delivered, such as those of aborted transactions.
    pub records_fetched: u64,
    /// By the address that was dialled.
    pub brokers: BTreeMap<Address, BrokerStatistics>,
    /// Each partition that a consumer has fetched from and still has.
    pub lag: Vec<Lag>,
}

/// The traffic to one address. The requests that open a connection are left out.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BrokerStatistics {
    /// Connections that were opened.
    pub connections: u64,
    /// Connections that broke or timed out.
    pub disconnections: u64,
    /// SASL logins, renewals included.
    pub logins: u64,
    /// Requests that were on a connection when it broke.
    pub unanswered_requests: u64,
    /// The bytes of the other requests, before TLS.
    pub bytes_sent: u64,
    /// The bytes of their responses.
    pub bytes_received: u64,
    /// Their times. A broker holds a fetch while it has nothing to send, and that counts too.
    pub latency: BTreeMap<ApiKey, Latency>,
}

/// How far a consumer is behind in a partition. Unlike [`Consumer::lag`](crate::Consumer::lag), it asks no broker.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lag {
    /// The consumer's group.
    pub group: Option<String>,
    /// The partition.
    pub partition: TopicPartition,
    /// The next offset to deliver, as of the consumer's last call.
    pub position: i64,
    /// How many offsets lay between that and the partition's end at the last fetch.
    pub offsets: i64,
}

macro_rules! subtract {
    ($later:expr, $earlier:expr; $($field:ident)*) => {
        $($later.$field = $later.$field.saturating_sub($earlier.$field);)*
    };
}

impl Statistics {
    /// What has happened since an earlier snapshot of the same client. The lag is this one's.
    #[must_use]
    pub fn since(mut self, earlier: &Self) -> Self {
        subtract!(self, earlier; elapsed records_produced batches_produced records_failed batches_retried records_fetched);
        for (address, broker) in &mut self.brokers {
            let Some(earlier) = earlier.brokers.get(address) else { continue };
            subtract!(broker, earlier; connections disconnections logins unanswered_requests bytes_sent bytes_received);
            for (api, earlier) in &earlier.latency {
                broker.latency.entry(*api).or_default().subtract(earlier);
            }
        }
        self
    }

    /// One of the counts, as a rate.
    pub fn per_second(&self, count: u64) -> f64 {
        if self.elapsed.is_zero() { 0.0 } else { count as f64 / self.elapsed.as_secs_f64() }
    }

    /// One of the brokers' counts, added up, as in `total(|broker| broker.bytes_sent)`.
    pub fn total(&self, count: impl Fn(&BrokerStatistics) -> u64) -> u64 {
        self.brokers.values().map(count).sum()
    }

    /// The times of one kind of request, to all brokers.
    pub fn latency(&self, api: ApiKey) -> Latency {
        let mut all = Latency::default();
        self.brokers.values().filter_map(|broker| broker.latency.get(&api)).for_each(|latency| all.add(latency));
        all
    }

    /// The lag of all partitions together.
    pub fn total_lag(&self) -> i64 {
        self.lag.iter().fold(0, |total, lag| total.saturating_add(lag.offsets))
    }
}

impl BrokerStatistics {
    pub(crate) fn count_request(&mut self, api: ApiKey, sent: usize, received: usize, took: Duration) {
        self.bytes_sent += sent as u64;
        self.bytes_received += received as u64;
        self.latency.entry(api).or_default().record(took);
    }
}
