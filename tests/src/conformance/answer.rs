//! A response as one line, without what differs between two runs of Kafka.

use std::collections::VecDeque;

use ottla_protocol::batch::{Batches, RecordBatch};
use ottla_protocol::{AnyResponse, ApiKey, Decompressor};

use super::memory::{Memory, RUN_MARK};
use super::{script::Step, tree::Tree};

/// Free text.
const WORDING: [&str; 3] = ["error_message", "batch_index_error_message", "documentation"];
/// These belong to the machine or the moment, so only whether they are set is compared.
const LOCAL: [&str; 8] = [
    "port",
    "cluster_id",
    "session_id",
    "finalized_features_epoch",
    "log_dir",
    "total_bytes",
    "usable_bytes",
    "partition_size",
];
/// A line leaves out each field that has its usual value. That is zero or empty, but for these it is -1.
const USUALLY_UNSET: [&str; 9] = [
    "leader_id",
    "leader_epoch",
    "committed_leader_epoch",
    "epoch",
    "end_offset",
    "preferred_read_replica",
    "log_append_time_ms",
    "timestamp",
    "finalized_features_epoch",
];

pub fn describe(response: &AnyResponse, step: &Step, memory: &mut Memory) -> String {
    let mut records = VecDeque::new();
    if let AnyResponse::Fetch(fetch) = response {
        let sets = fetch.responses.iter().flat_map(|topic| &topic.partitions).flat_map(|it| &it.records);
        records.extend(sets.map(|set| describe_batches(&set.to_bytes(), memory)));
    }
    Printer { step, memory, records }.print("", &Tree::of(response))
}

struct Printer<'a> {
    step: &'a Step,
    memory: &'a mut Memory,
    /// The record sets that are still to come, which `Debug` does not show.
    records: VecDeque<String>,
}

impl Printer<'_> {
    fn print(&mut self, field: &str, tree: &Tree) -> String {
        match tree {
            Tree::Leaf(text) => self.leaf(field, text),
            Tree::Some(inner) => self.print(field, inner),
            Tree::List(items) => {
                let wanted: Vec<_> = items.iter().filter(|item| self.is_wanted(field, item)).collect();
                let mut printed: Vec<_> = wanted.into_iter().map(|item| self.print(field, item)).collect();
                // Most of Kafka's lists are in hash order.
                if !["replica_nodes", "replicas", "synonyms", "aborted_transactions"].contains(&field) {
                    printed.sort();
                }
                format!("[{}]", printed.join(" "))
            }
            Tree::Struct(fields) => {
                let shown =
                    fields.iter().filter(|(name, _)| !WORDING.contains(&&**name)).filter_map(|(name, value)| {
                        let text = self.print(name, value);
                        (matches!(value, Tree::Some(_)) || !is_usual(name, &text)).then(|| format!("{name}={text}"))
                    });
                format!("{{{}}}", Vec::from_iter(shown).join(" "))
            }
        }
    }

    /// Leaves out what belongs to other situations, and long lists of defaults unless the step asks for `all`.
    fn is_wanted(&self, field: &str, item: &Tree) -> bool {
        let is_foreign = |(_, text): (&str, &str)| {
            (text.trim_start_matches('"').starts_with(RUN_MARK) && !text.contains(&self.memory.prefix))
                || (text.starts_with("\"__") && !self.step.text.contains("__"))
        };
        match field {
            // We leave out some APIs, and the versions of this one that pass only between brokers.
            "api_keys" if !self.step.has("all") => item
                .field("api_key")
                .and_then(|key| ApiKey::from_code(key.parse().ok()?))
                .is_some_and(|api| api != ApiKey::AddPartitionsToTxn),
            "supported_features" | "finalized_features" => {
                self.step.has("all")
                    || matches!(item.field("name"), Some("\"transaction.version\"" | "\"group.version\""))
            }
            "configs" if !self.step.has("all") && !self.step.has("keys") => item.field("config_source") == Some("1"),
            _ => !item.leaves().any(is_foreign),
        }
    }

    fn leaf(&mut self, field: &str, text: &str) -> String {
        match text {
            _ if text.starts_with("Records:") => self.records.pop_front().unwrap_or_default(),
            "Uuid:AAAAAAAAAAAAAAAAAAAAAA" => "0".to_owned(),
            "0" | "-1" | "\"\"" | "None" => text.to_owned(),
            _ if LOCAL.contains(&field) => "set".to_owned(),
            _ if text.starts_with("Uuid:") => self.memory.alias("topic", text),
            _ if field == "producer_id" => self.memory.alias("producer", text),
            _ if ["member_id", "leader"].contains(&field) && text.len() > 20 => self.memory.alias("member", text),
            _ if text.len() > 200 => format!("{}..{}", &text[..8], text.len()),
            _ => text.parse().map_or_else(|_| text.replace(&self.memory.prefix, ""), |number| self.memory.time(number)),
        }
    }
}

fn is_usual(field: &str, text: &str) -> bool {
    match field {
        _ if USUALLY_UNSET.contains(&field) => text == "-1",
        _ if field.ends_with("authorized_operations") => text == i32::MIN.to_string(),
        _ => ["0", "false", "NONE", "None", "\"\"", "[]", "{}"].contains(&text),
    }
}

fn describe_batches(bytes: &[u8], memory: &mut Memory) -> String {
    let mut batches = Batches::new(bytes);
    let mut parts: Vec<_> = batches.by_ref().map(|batch| describe_batch(batch.expect("a batch"), memory)).collect();
    parts.extend((!batches.rest().is_empty()).then(|| format!("+{}B", batches.rest().len())));
    format!("<{}>", parts.join(" "))
}

fn describe_batch(batch: RecordBatch<&[u8]>, memory: &mut Memory) -> String {
    batch.check_crc().expect("a sound batch");
    let (stamp, mut decompressor, mut scratch) = (batch.stamp(), Decompressor::default(), Vec::new());
    let (attributes, newest) = (batch.as_bytes()[22], memory.time(batch.max_timestamp()));
    let mut text =
        format!("{}..{}/e{}/a{attributes}/{newest}", batch.base_offset(), batch.next_offset(), batch.leader_epoch());
    if stamp.id >= 0 {
        text +=
            &format!("/{}.{}.{}", memory.alias("producer", &stamp.id.to_string()), stamp.epoch, stamp.base_sequence);
    }
    let show = |bytes: Option<&[u8]>| match bytes {
        Some(bytes) if bytes.len() > 20 => format!("{}B", bytes.len()),
        Some(bytes) => bytes.escape_ascii().to_string(),
        None => "-".to_owned(),
    };
    for record in batch.records(&mut decompressor, &mut scratch).expect("records") {
        let record = record.expect("a record");
        text += &format!(
            "({},{},{},{})",
            record.offset,
            memory.time(record.timestamp),
            show(record.key),
            show(record.value)
        );
    }
    text
}
