//! A topic's settings.

use std::collections::BTreeMap;

use ottla_protocol::messages::DescribeConfigsResourceResult as Described;

use super::keys::{CLEANUP_POLICIES, FOR_EVER, Key, Kind, Settings, TIMESTAMP_TYPES};
use crate::error::{Refusal, require};

macro_rules! topic_keys {
    ($($name:literal: $kind:expr => $default:expr $(, from $broker:literal)?;)*) => {
        /// Each with the broker setting that gives it its default, if that takes effect here.
        const TOPIC_KEYS: &[(Key, Option<&str>)] = {
            use Kind::*;
            &[$((Key { name: $name, kind: $kind, default: Some($default) }, [$(Some($broker),)? None][0]),)*]
        };
    };
}

topic_keys! {
    "cleanup.policy": CLEANUP_POLICIES => "delete", from "log.cleanup.policy";
    "compression.gzip.level": Int(-1) => "-1";
    "compression.lz4.level": Int(1) => "9";
    "compression.type": OneOf(&["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"]) => "producer";
    "compression.zstd.level": Int(-131_072) => "3";
    "delete.retention.ms": Long(0) => "86400000";
    "errors.deadletterqueue.group.enable": Flag => "false";
    "file.delete.delay.ms": Long(0) => "60000";
    "flush.messages": Long(1) => FOR_EVER;
    "flush.ms": Long(0) => FOR_EVER;
    "follower.replication.throttled.replicas": ListOf(&[]) => "";
    "index.interval.bytes": Int(0) => "4096";
    "leader.replication.throttled.replicas": ListOf(&[]) => "";
    "local.retention.bytes": Long(-2) => "-2";
    "local.retention.ms": Long(-2) => "-2";
    "max.compaction.lag.ms": Long(1) => FOR_EVER;
    "max.decompressed.message.bytes": Int(1) => "2147483639";
    "max.message.bytes": Int(0) => "1048588", from "message.max.bytes";
    "message.timestamp.after.max.ms": Long(0) => "3600000", from "log.message.timestamp.after.max.ms";
    "message.timestamp.before.max.ms": Long(0) => FOR_EVER, from "log.message.timestamp.before.max.ms";
    "message.timestamp.type": TIMESTAMP_TYPES => "CreateTime", from "log.message.timestamp.type";
    "min.cleanable.dirty.ratio": Ratio => "0.5";
    "min.compaction.lag.ms": Long(0) => "0";
    "min.insync.replicas": Int(1) => "1", from "min.insync.replicas";
    "preallocate": Flag => "false";
    "remote.copy.lag.bytes": Long(-1) => "-1";
    "remote.copy.lag.ms": Long(-1) => "0";
    "remote.log.copy.disable": Flag => "false";
    "remote.log.delete.on.disable": Flag => "false";
    "remote.storage.enable": Flag => "false";
    "retention.bytes": Long(i64::MIN) => "-1";
    "retention.ms": Long(-1) => "604800000";
    "segment.bytes": Int(1_048_576) => "1073741824";
    "segment.index.bytes": Int(4) => "10485760";
    "segment.jitter.ms": Long(0) => "0";
    "segment.ms": Long(1) => "604800000";
    "unclean.leader.election.enable": Flag => "false";
}

/// The values set on a topic, and those that every write needs, ready parsed.
#[derive(Debug, Clone, Default)]
pub struct TopicSettings {
    own: BTreeMap<&'static str, String>,
    pub max_batch_bytes: usize,
    pub min_in_sync: usize,
    pub compacted: bool,
    pub deletes: bool,
    pub log_append_time: bool,
    /// How far a record's time may be before and after the broker's.
    pub timestamp_slack: (i64, i64),
}

impl TopicSettings {
    pub fn new<'a>(
        pairs: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
        broker: &Settings,
    ) -> Result<Self, Refusal> {
        let mut settings = Self::default();
        for (name, value) in pairs {
            let key = Self::key(name);
            require!(key.is_some(), INVALID_CONFIG, "there is no topic setting `{name}`");
            require!(value.is_some(), INVALID_CONFIG, "the topic setting {name} cannot be null");
            for (key, value) in key.into_iter().zip(value) {
                let checked = key.kind.check(value).map_err(|problem| format!("{name}: {problem}"));
                settings.own.insert(
                    key.name,
                    checked.map_err(|problem| Refusal::new(crate::ErrorCode::INVALID_CONFIG, problem))?,
                );
            }
        }
        let values: BTreeMap<_, _> = settings.all(broker).map(|(key, value, _)| (key.name, value.to_owned())).collect();
        let number = |name| values[name].parse::<i64>().unwrap_or(0);
        Ok(Self {
            max_batch_bytes: number("max.message.bytes") as usize,
            min_in_sync: number("min.insync.replicas") as usize,
            compacted: values["cleanup.policy"].contains("compact"),
            deletes: values["cleanup.policy"].contains("delete") || values["cleanup.policy"].is_empty(),
            log_append_time: values["message.timestamp.type"] == "LogAppendTime",
            timestamp_slack: (number("message.timestamp.before.max.ms"), number("message.timestamp.after.max.ms")),
            own: settings.own,
        })
    }

    pub fn key(name: &str) -> Option<Key> {
        TOPIC_KEYS.iter().map(|(key, _)| *key).find(|key| key.name == name)
    }

    /// The values that were set on the topic itself.
    pub fn own(&self) -> BTreeMap<String, String> {
        self.own.iter().map(|(name, value)| (name.to_string(), value.clone())).collect()
    }

    pub fn of_values(values: &BTreeMap<String, String>, broker: &Settings) -> Result<Self, Refusal> {
        Self::new(values.iter().map(|(name, value)| (&**name, Some(&**value))), broker)
    }

    /// Each setting, its value in force, and where that comes from.
    pub fn all<'a>(&'a self, broker: &'a Settings) -> impl Iterator<Item = (Key, &'a str, i8)> {
        TOPIC_KEYS.iter().map(|(key, inherited)| {
            match (self.own.get(key.name), inherited.and_then(|name| broker.given(name))) {
                (Some(own), _) => (*key, &**own, Described::FROM_TOPIC),
                (None, Some(inherited)) => (*key, inherited, Described::FROM_BROKER_FILE),
                (None, None) => (*key, key.default.unwrap_or_default(), Described::FROM_DEFAULT),
            }
        })
    }
}
