//! The work that every Rust client in the benchmark is given.

mod tally;
mod timing;

use std::{collections::VecDeque, time::Duration};

pub use tally::Tally;
pub use timing::{median_of, round_trips, timed, timed_without_async};

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub const PARTITIONS: i32 = 6;
pub const BATCH_BYTES: usize = 256 << 10;
pub const BUFFER_BYTES: usize = 32 << 20;
/// Above the largest record that is timed.
pub const REQUEST_BYTES: usize = 1 << 20;

const KEYS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Sends everything, and waits once.
    Produce,
    /// Sends everything, and looks at each record's acknowledgement.
    Await,
    /// Reads partitions that it assigns to itself.
    Consume,
    /// Reads as a group's member, and commits.
    Group,
    /// The same, through a `Stream` of owned records if the client has one.
    Stream,
    /// Sends one record at a time with no linger, and reads it.
    Latency,
}

/// From the arguments `ROLE ADDR TOPIC RECORDS VALUES CODEC [CA]`. Its data is static, which is cheapest for all.
pub struct Job {
    pub role: Role,
    pub address: &'static str,
    pub topic: &'static str,
    pub records: usize,
    pub codec: &'static str,
    /// The file of the authority to trust, if the broker speaks TLS.
    pub ca: Option<&'static str>,
    /// A group that has committed nothing.
    pub group: String,
    keys: Vec<&'static [u8]>,
    values: Vec<&'static [u8]>,
}

/// A client, driven in its cheapest way.
#[expect(async_fn_in_trait, reason = "every one runs on the caller's thread")]
pub trait Contender {
    /// For [`Role::Produce`] and [`Role::Await`].
    async fn produce(job: &Job) -> Outcome;
    /// For [`Role::Consume`], [`Role::Group`] and [`Role::Stream`].
    async fn consume(job: &Job, tally: &mut Tally) -> Outcome;
    /// Hands a way to send and a way to receive to [`round_trips`].
    async fn echo(job: &Job) -> Outcome;
}

impl Job {
    /// `VALUES` is a file with a value on each line. They are sent in turn, again and again.
    pub fn parse(arguments: &[&'static str]) -> Outcome<Self> {
        let &[role, address, topic, records, values, codec, ref ca @ ..] = arguments else {
            return Err("expected ROLE ADDR TOPIC RECORDS VALUES CODEC [CA]".into());
        };
        let role = match role {
            "produce" => Role::Produce,
            "await" => Role::Await,
            "consume" => Role::Consume,
            "group" => Role::Group,
            "stream" => Role::Stream,
            "latency" => Role::Latency,
            _ => return Err(format!("there is no role {role}").into()),
        };
        Ok(Self {
            role,
            address,
            topic,
            records: records.parse()?,
            codec,
            ca: ca.first().copied(),
            group: format!("bench-{}", std::process::id()),
            keys: (0..KEYS).map(|n| format!("COMPANY_{n:03}").leak().as_bytes()).collect(),
            values: std::fs::read_to_string(values)?.leak().lines().map(str::as_bytes).collect(),
        })
    }

    /// Does the work and prints its figures.
    pub async fn run<C: Contender>(&self) -> Outcome {
        match self.role {
            Role::Produce | Role::Await => timed(C::produce(self)).await,
            Role::Latency => C::echo(self).await,
            Role::Consume | Role::Group | Role::Stream => {
                let mut tally = Tally::expecting(self.input());
                timed(C::consume(self, &mut tally)).await?;
                tally.check()
            }
        }
    }

    /// The keys and values to send.
    pub fn input(&self) -> impl Iterator<Item = (&'static [u8], &'static [u8])> {
        self.keys.iter().copied().cycle().zip(self.values.iter().copied().cycle()).take(self.records)
    }

    pub fn linger(&self) -> Duration {
        Duration::from_millis(if self.role == Role::Latency { 0 } else { 5 })
    }

    /// How many records fill half of the buffer. No more receipts than this wait to be awaited.
    pub fn window(&self) -> usize {
        (BUFFER_BYTES / 2 / (self.values[0].len() + 80)).min(50_000)
    }
}

/// Receipts that have yet to be awaited, oldest first.
pub struct Window<R> {
    receipts: VecDeque<R>,
    size: usize,
}

impl<R> Window<R> {
    pub fn new(size: usize) -> Self {
        Self { receipts: VecDeque::new(), size }
    }

    /// Adds a receipt, and gives the oldest if there are too many.
    #[inline]
    pub fn push(&mut self, receipt: R) -> Option<R> {
        self.receipts.push_back(receipt);
        if self.receipts.len() > self.size { self.receipts.pop_front() } else { None }
    }

    pub fn rest(self) -> impl Iterator<Item = R> {
        self.receipts.into_iter()
    }
}

pub fn arguments() -> Vec<&'static str> {
    std::env::args().skip(1).map(|argument| &*argument.leak()).collect()
}
