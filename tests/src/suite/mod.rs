//! Cases that run unchanged against our broker, in `cargo test`, and against real Kafka, in the interop tests.
//!
//! Our client and our broker could share a mistake, so whatever real Kafka can show is tested here.

pub mod acls;
pub mod admin;
pub mod broker;
pub mod consumer;
pub mod groups;
pub mod producer;
pub mod security;
pub mod transactions;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt::Debug, time::Duration};

use ottla::{Client, ClientBuilder, ErrorCode, NewTopic, admin::Outcomes};
use tokio::time::{Instant, sleep};

use crate::Outcome;

/// A cluster to run cases against. Each makes topics and groups with names of its own.
#[derive(Debug, Clone)]
pub struct Target {
    pub bootstrap: String,
}

impl Target {
    pub fn builder(&self) -> ClientBuilder {
        Client::builder(&self.bootstrap)
    }

    pub async fn client(&self) -> ottla::Result<Client> {
        self.builder().connect().await
    }

    /// A client and a new topic, with a replica on each of up to three brokers.
    pub async fn with_topic(&self, partitions: i32, settings: &[(&str, &str)]) -> Outcome<(Client, String)> {
        let (client, name) = (self.client().await?, unique("topic"));
        let replicas = client.admin().cluster().await?.brokers.len().min(3) as i16;
        let topic = NewTopic::new(&name).partitions(partitions).replication_factor(replicas);
        client.admin().create_topic(settings.iter().fold(topic, |topic, (key, value)| topic.set(key, value))).await?;
        Ok((client, name))
    }
}

pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("{prefix}-{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Waits until `look` gives what is expected, since a change takes a moment to reach every broker of real Kafka.
pub async fn eventually<T: PartialEq + Debug>(expected: T, look: impl AsyncFn() -> Outcome<T>) {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        match look().await {
            Ok(seen) if seen == expected => return,
            seen => assert!(Instant::now() < deadline, "expected {expected:?}, and the last was {seen:?}"),
        }
        sleep(Duration::from_millis(20)).await;
    }
}

/// Kafka's code for an outcome.
pub fn code<T>(outcome: &ottla::Result<T>) -> ErrorCode {
    outcome.as_ref().err().map_or(ErrorCode::NONE, |error| error.code().unwrap_or_else(|| panic!("{error}")))
}

/// Kafka's code for each thing, in the order of the things.
pub fn codes<K, V>(outcomes: Outcomes<K, V>) -> Vec<ErrorCode> {
    outcomes.into_iter().map(|(_, outcome)| code(&outcome)).collect()
}

/// Declares a module's cases, and `CASES`, the list of them with their names.
macro_rules! cases {
    ($(async fn $name:ident($target:ident) $body:block)*) => {
        pub const CASES: &[$crate::suite::Case] = &[$((stringify!($name), |target| Box::pin($name(target))),)*];
        $(async fn $name($target: $crate::suite::Target) -> $crate::Outcome {
            $body;
            Ok(())
        })*
    };
}
pub(crate) use cases;

pub type Case = (&'static str, fn(Target) -> std::pin::Pin<Box<dyn Future<Output = Outcome>>>);

/// Runs cases a few at a time, each on a thread and runtime of its own, and fails with the names of those that fail.
pub fn run(cases: &[Case], bootstrap: &str) {
    let (next, failed) = (AtomicUsize::new(0), std::sync::Mutex::new(Vec::new()));
    let work = || {
        while let Some(&(name, case)) = cases.get(next.fetch_add(1, Ordering::Relaxed)) {
            let target = Target { bootstrap: bootstrap.to_owned() };
            let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
                runtime
                    .block_on(async { tokio::time::timeout(Duration::from_secs(120), case(target)).await })
                    .unwrap()
                    .unwrap();
            });
            failed.lock().unwrap().extend(thread.unwrap().join().err().map(|_| name));
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(failed.into_inner().unwrap(), [""; 0], "these cases failed");
}
