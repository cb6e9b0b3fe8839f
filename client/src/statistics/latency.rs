//! A histogram of durations.

use std::{fmt, time::Duration};

/// Each doubling of the time is cut into 2 to this power of buckets.
const PRECISION_BITS: u32 = 3;
const BUCKETS: usize = bucket_of(u32::MAX) + 1;

/// How long requests took, from being written to being answered.
#[derive(Clone, PartialEq, Eq)]
pub struct Latency {
    counts: Box<[u64; BUCKETS]>,
    total: Duration,
}

const fn bucket_of(micros: u32) -> usize {
    let shift = (micros | 1).ilog2().saturating_sub(PRECISION_BITS);
    ((shift << PRECISION_BITS) + (micros >> shift)) as usize
}

/// The first number of microseconds that is past a bucket.
fn end_of(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
    ((bucket - (shift << PRECISION_BITS) + 1) as u64) << shift
}

impl Latency {
    /// How many requests there were.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their times, added up.
    pub fn total(&self) -> Duration {
        self.total
    }

    /// The time within which this part of them were answered: 0.5 for the median, and 1 for the slowest.
    ///
    /// It is up to an eighth too high, and zero if there were none.
    pub fn quantile(&self, part: f64) -> Duration {
        let (rank, mut seen) = (((self.count() as f64 * part.min(1.0)).ceil() as u64).max(1), 0);
        let bucket = self.counts.iter().position(|count| {
            seen += count;
            seen >= rank
        });
        Duration::from_micros(bucket.map_or(0, end_of))
    }

    pub(super) fn record(&mut self, took: Duration) {
        self.counts[bucket_of(took.as_micros().try_into().unwrap_or(u32::MAX))] += 1;
        self.total += took;
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.counts.iter_mut().zip(&*other.counts).for_each(|(own, other)| *own += other);
        self.total += other.total;
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        self.counts.iter_mut().zip(&*other.counts).for_each(|(own, other)| *own = own.saturating_sub(*other));
        self.total = self.total.saturating_sub(other.total);
    }
}

impl Default for Latency {
    fn default() -> Self {
        Self { counts: Box::new([0; BUCKETS]), total: Duration::ZERO }
    }
}

impl fmt::Debug for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [p50, p99, max] = [0.5, 0.99, 1.0].map(|part| self.quantile(part));
        write!(f, "{} requests, p50 {p50:?}, p99 {p99:?}, max {max:?}", self.count())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_is_at_most_an_eighth_too_high() {
        for micros in (0..5000).chain([1 << 20, 30_000_000, u32::MAX]) {
            let (end, micros) = (end_of(bucket_of(micros)), u64::from(micros));
            assert!(micros < end && end <= micros + micros / 8 + 1, "{micros} ends at {end}");
        }
        let mut latency = Latency::default();
        assert_eq!(latency.quantile(0.5), Duration::ZERO);
        (1..=100).for_each(|millis| latency.record(Duration::from_millis(millis)));
        assert_eq!([0.0, 0.5, 0.99].map(|part| latency.quantile(part).as_millis()), [1, 53, 106]);
    }
}
