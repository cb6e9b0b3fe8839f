//! Sends the same requests to our broker and to Kafka, and compares the answers field by field.

mod answer;
mod batch;
mod memory;
mod player;
pub mod random;
mod requests;
mod script;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ottla_protocol::{ApiKey, ErrorCode};
use tokio::sync::Semaphore;

use player::Player;
pub use script::Situation;
use script::Version;

/// The folder of the scripts and of Kafka's answers to them.
pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/conformance");
pub const SCRIPTS: [&str; 7] = ["upkeep", "records", "topics", "groups", "transactions", "cluster", "found"];

/// What both brokers are started with.
pub const SETTINGS: [&str; 8] = [
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found=true",
    "group.consumer.heartbeat.interval.ms=500",
    "group.min.session.timeout.ms=100",
    "offsets.topic.num.partitions=3",
    "transaction.state.log.num.partitions=3",
    "log.retention.check.interval.ms=500",
    "log.cleaner.backoff.ms=500",
];
/// These take away waits that only Kafka has.
pub const KAFKA_SETTINGS: [&str; 5] = [
    "controller.quorum.append.linger.ms=0",
    "group.coordinator.append.linger.ms=0",
    "group.consumer.assignment.interval.ms=0",
    "group.consumer.assignor.offload.enable=false",
    "log.initial.task.delay.ms=500",
];

pub fn script(name: &str) -> Vec<Situation> {
    Situation::parse_all(&std::fs::read_to_string(format!("{FOLDER}/{name}.txt")).expect(name))
}

/// The lines of answers to some situations, by title.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Answers(BTreeMap<String, Vec<String>>);

impl Answers {
    /// Plays each situation at each of its versions, several at a time.
    pub async fn of(address: &str, situations: &[Situation]) -> Self {
        let (mut run, slots) = ((ottla::net::Clock::SYSTEM.now() as u64) << 16, Arc::new(Semaphore::new(12)));
        Player::new(address, run).warm_up().await;
        let mut start = |situation: &Situation, version| {
            run += 1;
            let (mut player, situation, slots) = (Player::new(address, run), situation.clone(), slots.clone());
            tokio::spawn(async move {
                let _slot = slots.acquire().await;
                (version, player.play(&situation, version).await)
            })
        };
        let mut start_all =
            |it: &Situation| Vec::from_iter(it.versions().into_iter().map(|version| start(it, version)));
        let tasks: Vec<_> = situations.iter().map(&mut start_all).collect();
        let mut answers = Self::default();
        for (situation, tasks) in situations.iter().zip(tasks) {
            let mut runs = Vec::new();
            for task in tasks {
                runs.push(task.await.expect(&situation.title));
            }
            answers.0.insert(situation.title.clone(), lines(situation, &runs));
        }
        answers
    }

    pub async fn of_our_broker(situations: &[Situation]) -> Self {
        let cluster = crate::secured::cluster_with(&SETTINGS).start().expect("a cluster");
        Self::of(&cluster.bootstrap_servers(), situations).await
    }

    pub fn recorded(name: &str) -> Self {
        let text = std::fs::read_to_string(format!("{FOLDER}/{name}.answers")).expect(name);
        let blocks = text.split_terminator("\n\n").map(|block| block.lines().map(String::from));
        Self(blocks.filter_map(|mut lines| Some((lines.next()?, lines.collect()))).collect())
    }

    pub fn record(&self, name: &str) {
        let text: String = self.0.iter().map(|(title, lines)| format!("{title}\n{}\n\n", lines.join("\n"))).collect();
        std::fs::write(format!("{FOLDER}/{name}.answers"), text).expect(name);
    }

    pub fn extend(&mut self, more: Self) {
        for (title, lines) in more.0 {
            assert!(self.0.insert(title.clone(), lines).is_none(), "two situations are called `{title}`");
        }
    }

    pub fn error_codes(&self) -> BTreeSet<&'static str> {
        let words: BTreeSet<_> = self.0.values().flatten().flat_map(|line| line.split(['=', ' ', '}'])).collect();
        (-1..200).filter_map(|code| ErrorCode(code).name()).filter(|name| words.contains(name)).collect()
    }

    /// Fails unless these are Kafka's answers. Where we mean to differ, it fails if they are.
    pub fn assert_like(&self, kafka: &Self, situations: &[Situation]) {
        let difference = |situation: &Situation| {
            let title = &situation.title;
            let (ours, theirs) =
                (&self.0[title], kafka.0.get(title).unwrap_or_else(|| panic!("no answers to `{title}`")));
            let first = (0..ours.len().max(theirs.len())).find(|line| ours.get(*line) != theirs.get(*line));
            let show = |lines: &[String], line: usize| lines.get(line).cloned().unwrap_or_default();
            match (first, situation.is_deliberate()) {
                (Some(line), false) => {
                    Some(format!("{title}\n kafka {}\n ours  {}", show(theirs, line), show(ours, line)))
                }
                (None, true) => Some(format!("{title}\n no longer differs")),
                _ => None,
            }
        };
        let differences: Vec<_> = situations.iter().filter_map(difference).collect();
        assert!(differences.is_empty(), "{} situations differ:\n{}", differences.len(), differences.join("\n"));
    }
}

/// One line for each step, and for each range of versions at which it has the same answer.
fn lines(situation: &Situation, runs: &[(Option<i16>, Vec<String>)]) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, step) in situation.steps.iter().enumerate().filter(|(_, step)| !step.is_borrowed) {
        for same in runs.chunk_by(|a, b| a.1[index] == b.1[index]) {
            let range = same[0].0.zip(same[same.len() - 1].0).filter(|_| same.len() < runs.len());
            let range = range.map(|(first, last)| format!(" v{first}-{last}")).unwrap_or_default();
            lines.push(format!("{}{range} -> {}", step.text, same[0].1[index]));
        }
    }
    lines
}

/// The APIs that the situations do not send at every version.
pub fn not_covered(situations: &[Situation]) -> Vec<ApiKey> {
    let steps = situations.iter().filter(|situation| !situation.is_deliberate()).flat_map(|situation| &situation.steps);
    let covered: BTreeSet<_> = steps.filter(|step| step.version == Version::Each).map(|step| step.api).collect();
    ApiKey::ALL.iter().copied().filter(|api| !covered.contains(api)).collect()
}
