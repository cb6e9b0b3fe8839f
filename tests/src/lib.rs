//! What the tests here and the interop tests share.

pub mod conformance;
pub mod log;
pub mod members;
pub mod raw;
pub mod secured;
pub mod startup;
pub mod suite;

use ottla::Consumer;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A record with everything that should survive a round trip.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seen {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Seen {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.value.as_deref().unwrap_or_default()).into_owned()
    }
}

impl From<ottla::Record<'_>> for Seen {
    fn from(record: ottla::Record) -> Self {
        Self {
            partition: record.partition(),
            offset: record.offset(),
            timestamp: record.timestamp(),
            key: record.key().map(Vec::from),
            value: record.value().map(Vec::from),
            headers: record
                .headers()
                .map(|header| (header.name().into_owned(), header.value().map(Vec::from)))
                .collect(),
        }
    }
}

/// Reads until there are `count` records or the consumer ends, in the order delivered.
pub async fn read(consumer: &mut Consumer, count: usize) -> ottla::Result<Vec<Seen>> {
    let mut seen = Vec::new();
    while seen.len() < count
        && let Some(batch) = consumer.next_batch().await?
    {
        let wanted = count - seen.len();
        seen.extend(batch.take(wanted).map(Seen::from));
    }
    Ok(seen)
}

pub async fn read_text(consumer: &mut Consumer, count: usize) -> ottla::Result<Vec<String>> {
    Ok(read(consumer, count).await?.iter().map(Seen::text).collect())
}

/// Everything in a topic, by partition and offset.
pub async fn read_topic(client: &ottla::Client, topic: &str) -> ottla::Result<Vec<Seen>> {
    let mut seen = read(&mut client.consumer().until_end().assign([topic]), usize::MAX).await?;
    seen.sort_by_key(|record| record.partition);
    Ok(seen)
}

pub fn numbers(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

/// Records of every shape: null, empty and binary keys and values, repeated and null headers, and times out of order.
/// Their partitions and offsets are not filled in.
pub fn awkward_records(count: usize) -> Vec<Seen> {
    let record = |n: usize| Seen {
        partition: -1,
        offset: -1,
        timestamp: 1_700_000_000_000 + (n as i64 * 7919) % 100_000,
        key: Some((0..n % 23).map(|i| (n * 31 + i * 97) as u8).collect()).filter(|_| n % 11 != 5),
        value: Some(format!("{n} é ").repeat(n % 5 * (1 + n % 97)).into_bytes()).filter(|_| n % 13 != 7),
        headers: [
            ("n", Some(n.to_string())),
            ("same", Some(String::new())),
            ("same", None),
            ("ü", Some("\0".to_owned())),
        ][..1 + n % 4]
            .iter()
            .map(|(name, value)| (name.to_string(), value.clone().map(String::into_bytes)))
            .collect(),
    };
    (0..count).map(record).collect()
}

/// Sends records, and gives them back with their partitions and offsets, in the order that [`read_topic`] gives.
pub async fn send(producer: &ottla::Producer, topic: &str, mut records: Vec<Seen>) -> ottla::Result<Vec<Seen>> {
    let mut receipts = Vec::new();
    for record in &records {
        let headers = record.headers.iter().map(|(name, value)| {
            value.as_ref().map_or(ottla::Header::null(name), |value| ottla::Header::new(name, value))
        });
        let headers: Vec<_> = headers.collect();
        receipts.push(
            producer
                .send_message(
                    topic,
                    ottla::Message::new(&record.key, &record.value).headers(&headers).timestamp(record.timestamp),
                )
                .await?,
        );
    }
    for (record, receipt) in records.iter_mut().zip(receipts) {
        let ack = receipt.await?;
        (record.partition, record.offset) = (ack.partition, ack.offset);
    }
    records.sort();
    Ok(records)
}

/// The examples in the manual run as doctests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/admin.md")]
#[doc = include_str!("../../docs/broker.md")]
#[doc = include_str!("../../docs/client.md")]
#[doc = include_str!("../../docs/faults.md")]
#[doc = include_str!("../../docs/fuzzing.md")]
#[doc = include_str!("../../docs/groups.md")]
#[doc = include_str!("../../docs/listeners.md")]
#[doc = include_str!("../../docs/rdkafka.md")]
#[doc = include_str!("../../docs/recipes.md")]
#[doc = include_str!("../../docs/security.md")]
#[doc = include_str!("../../docs/simulation.md")]
#[doc = include_str!("../../docs/transactions.md")]
struct Manual;
