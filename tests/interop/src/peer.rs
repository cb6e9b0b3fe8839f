//! The programs in `peers/`. They pass records as lines of `PARTITION OFFSET TIMESTAMP KEY VALUE [NAME VALUE]...`,
//! where bytes are `x` and hex digits, and null is `-`.

use std::process::Command;

use ottla::Compression;
use ottla_tests::Seen;

use crate::{HERE, kafka, limited, output};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Java,
    ConfluentKafka,
    KafkaPython,
}

/// Runs a class of ours or of Kafka's, such as one of its tools.
pub fn java(class: &str) -> Command {
    java_of(kafka::CURRENT, class)
}

/// As [`java`], with the libraries of another release.
pub fn java_of(version: &str, class: &str) -> Command {
    let libraries = output(kafka::script("classpath").args(["--version", version]), b"");
    let classpath = format!("{}:{HERE}/target/java", libraries.trim());
    let mut command = limited("java");
    command.args([
        "-XX:TieredStopAtLevel=1",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-cp",
        &classpath,
        class,
    ]);
    command
}

/// Runs a script in `peers/`.
pub fn python(script: &str, arguments: &[&str]) -> Command {
    let mut command = limited(concat!(env!("CARGO_MANIFEST_DIR"), "/target/venv/bin/python"));
    command.arg(format!("{HERE}/peers/{script}")).args(arguments);
    command
}

impl Peer {
    pub fn command(self) -> Command {
        match self {
            Self::Java => java("Peer"),
            Self::ConfluentKafka => python("peer.py", &["confluent-kafka"]),
            Self::KafkaPython => python("peer.py", &["kafka-python"]),
        }
    }

    /// Sends records, and gives them back with the partitions and offsets that the peer was told.
    pub fn produce(self, bootstrap: &str, topic: &str, compression: Compression, records: &[Seen]) -> Vec<Seen> {
        let lines: String = records.iter().map(to_line).collect();
        parse(&output(self.command().args(["produce", bootstrap, topic, compression.name()]), lines.as_bytes()))
    }

    pub fn consume(self, bootstrap: &str, topic: &str, count: usize) -> Vec<Seen> {
        parse(&output(self.command().args(["consume", bootstrap, topic, &count.to_string()]), b""))
    }
}

fn to_line(record: &Seen) -> String {
    let field = |bytes: Option<&[u8]>| bytes.map_or(" -".to_owned(), |bytes| format!(" x{}", hex::encode(bytes)));
    let headers: String =
        record.headers.iter().map(|(name, value)| field(Some(name.as_bytes())) + &field(value.as_deref())).collect();
    format!(
        "{} {} {}{}{}{headers}\n",
        record.partition,
        record.offset,
        record.timestamp,
        field(record.key.as_deref()),
        field(record.value.as_deref())
    )
}

/// By partition and offset.
fn parse(lines: &str) -> Vec<Seen> {
    let bytes = |field: &str| field.strip_prefix('x').map(|digits| hex::decode(digits).unwrap());
    let record = |line: &str| {
        let fields: Vec<_> = line.split(' ').collect();
        Seen {
            partition: fields[0].parse().unwrap(),
            offset: fields[1].parse().unwrap(),
            timestamp: fields[2].parse().unwrap(),
            key: bytes(fields[3]),
            value: bytes(fields[4]),
            headers: fields[5..]
                .chunks(2)
                .map(|pair| (String::from_utf8(bytes(pair[0]).unwrap()).unwrap(), bytes(pair[1])))
                .collect(),
        }
    };
    let mut records: Vec<_> = lines.lines().map(record).collect();
    records.sort();
    records
}
