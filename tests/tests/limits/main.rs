//! The limits in `docs/limits.md`.
//!
//! A test's cluster and clients share one thread on a simulated network, where every allocation is counted and no file
//! is opened. The clock is paused, so whatever stalls runs into the cap on time at once.

mod files;
mod memory;
mod peers;
mod scale;
mod sizes;

use std::time::Duration;

use allocation_counter::AllocationInfo;
use ottla_mock_broker::{Cluster, ClusterBuilder, SimHost, SimNetwork, sim::SimStream};
use ottla_tests::{Outcome, raw::Raw};
use tokio::runtime::Runtime;

const MIB: usize = 1 << 20;
const TIME_CAP: Duration = Duration::from_secs(3600);

struct Bench {
    runtime: Runtime,
    host: SimHost,
}

impl Bench {
    fn new() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let host = runtime.block_on(async { SimNetwork::seeded(0).host() });
        Self { runtime, host }
    }

    fn start(&self, builder: ClusterBuilder) -> Cluster {
        let _entered = self.runtime.enter();
        builder.on(self.host.clone()).start().unwrap()
    }

    /// A connection to the first broker.
    async fn connect(&self) -> Outcome<Raw<SimStream>> {
        Ok(Raw::over(self.host.dial(([127, 0, 0, 1], 9092).into()).await?))
    }

    /// Runs `work`, which may hold `cap` bytes at the most.
    #[track_caller]
    fn run<T>(&self, cap: usize, work: impl Future<Output = Outcome<T>>) -> T {
        self.measure(cap, work).0
    }

    #[track_caller]
    fn measure<T>(&self, cap: usize, work: impl Future<Output = Outcome<T>>) -> (T, AllocationInfo) {
        let (outcome, cost) =
            within(cap, || self.runtime.block_on(async { tokio::time::timeout(TIME_CAP, work).await }));
        (outcome.expect("it stalled").unwrap(), cost)
    }
}

/// The counter sees a buffer that grows as the old one and the new one at once.
#[track_caller]
fn within<T>(cap: usize, work: impl FnOnce() -> T) -> (T, AllocationInfo) {
    let mut outcome = None;
    let cost = allocation_counter::measure(|| outcome = Some(work()));
    assert!(cost.bytes_max <= cap as u64, "it held {} bytes, and the cap is {cap}", cost.bytes_max);
    (outcome.unwrap(), cost)
}

/// Lets everything happen that will.
async fn settle() {
    tokio::time::sleep(Duration::from_secs(5)).await;
}

#[track_caller]
fn assert_says(error: impl std::fmt::Display, words: &str) {
    assert!(error.to_string().contains(words), "{error}");
}
