//! Which topics and partitions a query reads.

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, sync::Arc};

use regex::Regex;

use super::Shard;
use crate::{Error, Result, options::Options};

#[derive(Debug, Clone, Default)]
pub struct Subscription {
    /// Each with the partitions that `assign` named, or `None` for all.
    pub named: BTreeMap<Arc<str>, Option<BTreeSet<i32>>>,
    pub pattern: Option<Regex>,
    /// Topics that the application has taken out, even if they match the pattern.
    removed: BTreeSet<Arc<str>>,
    pub shard: Shard,
    /// Whether the query's state is right only while each key stays in one partition of one topic.
    pub rests_on_keys: bool,
}

impl Subscription {
    pub fn new(options: &mut Options) -> Result<Self> {
        let (topics, shard) = (options.text("subscribe"), options.parse("shard"));
        let pattern = options.parse_with("subscribePattern", Regex::new);
        let assigned =
            options.parse_with("assign", |json| serde_json::from_str::<BTreeMap<String, BTreeSet<i32>>>(json));
        let mut subscription = Self { shard: shard?.unwrap_or_default(), ..Self::default() };
        match (topics, pattern?, assigned?) {
            (Some(topics), None, None) => subscription.add(topics.split(',').filter(|name| !name.trim().is_empty()))?,
            (None, Some(pattern), None) => subscription.pattern = Some(pattern),
            (None, None, Some(assigned)) => {
                subscription.add(assigned.keys())?;
                subscription.named = assigned.into_iter().map(|(topic, some)| (topic.into(), Some(some))).collect();
            }
            _ => {
                return Err(Error::usage(
                    "the Kafka source needs exactly one of subscribe, subscribePattern and assign",
                ));
            }
        }
        Ok(subscription)
    }

    /// Adds all of them or, if a name is one that Kafka does not allow, none.
    pub fn add(&mut self, topics: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let topics: Vec<Arc<str>> = topics.into_iter().map(|topic| topic.as_ref().trim().into()).collect();
        let is_allowed = |name: &str| {
            (1..250).contains(&name.len())
                && !matches!(name, "." | "..")
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        if let Some(name) = topics.iter().find(|name| !is_allowed(name)) {
            return Err(Error::usage(format!(
                "{name:?} is not a topic's name, which has letters, digits, `.`, `_` and `-`"
            )));
        }
        for topic in topics {
            self.removed.remove(&topic);
            self.named.insert(topic, None);
        }
        Ok(())
    }

    pub fn remove(&mut self, topic: &str) {
        self.named.remove(topic);
        self.removed.extend(self.matches(topic).then(|| topic.into()));
    }

    /// As in Spark, the pattern may match any part of the name.
    pub fn matches(&self, topic: &str) -> bool {
        self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(topic)) && !self.removed.contains(topic)
    }

    pub fn has_topic(&self, topic: &str) -> bool {
        self.named.contains_key(topic) || self.matches(topic)
    }

    pub fn has(&self, partition: &ottla::TopicPartition) -> bool {
        self.shard.has(partition)
            && match self.named.get(&partition.topic) {
                Some(some) => some.as_ref().is_none_or(|some| some.contains(&partition.partition)),
                None => self.matches(&partition.topic),
            }
    }
}

impl fmt::Display for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pattern = self.pattern.iter().map(|pattern| format!("/{pattern}/"));
        let names: Vec<_> = pattern.chain(self.named.keys().map(|name| name.to_string())).collect();
        f.write_str(&if names.is_empty() { "no topics".to_owned() } else { names.join(", ") })?;
        if self.shard.is_part() { write!(f, ", shard {}", self.shard) } else { Ok(()) }
    }
}
