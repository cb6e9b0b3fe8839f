//! A YAML document as a tree of text that remembers its lines, and Compose's way of laying one over another.

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, path::Path, sync::Arc};

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};
use serde_saphyr::{Spanned, Tagged, budget::BudgetBreach};

use crate::{Error, Result};

/// In a debug build each level takes about 55 KiB of stack, and a test's thread has 2 MiB.
const DEEPEST: usize = 20;
const MOST_VALUES: usize = 250_000;
const MOST_TEXT_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub enum Value {
    Null,
    /// Compose makes text of numbers and booleans too.
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

#[derive(Clone)]
pub struct Node {
    pub value: Value,
    pub file: Arc<Path>,
    /// Of its key, if it has one.
    pub line: u64,
    /// It was tagged `!override` or `!reset`, and so is not merged with what it is laid over.
    replaces: bool,
    /// Variables that it used and that have no value.
    pub unset: Vec<String>,
}

impl Node {
    pub fn parse(text: &str, file: &Path) -> Result<Self> {
        // Aliases count as what they stand for. Many of them for one anchor is how a large file is written.
        let budget = serde_saphyr::budget! {
            max_depth: DEEPEST,
            max_nodes: MOST_VALUES,
            max_total_scalar_bytes: MOST_TEXT_BYTES,
            enforce_alias_anchor_ratio: false,
        };
        // A snippet could show a password. Like Compose, this takes `no` and `on` as words.
        let options = serde_saphyr::options! {
            budget: budget,
            with_snippet: false,
            strict_booleans: true,
            strict_indentation: false,
        };
        let parsed = serde_saphyr::from_str_with_options::<Self>(text, options).map_err(|error| Error::File {
            path: file.into(),
            line: error.location().map(|location| location.line()),
            problem: explain(&error),
        });
        let (mut root, file) = (parsed?, Arc::<Path>::from(file));
        root.visit(&mut |node| {
            node.file = file.clone();
            Ok(())
        })?;
        Ok(root)
    }

    pub fn visit(&mut self, change: &mut impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        change(self)?;
        match &mut self.value {
            Value::List(items) => items.iter_mut().try_for_each(|item| item.visit(change)),
            Value::Map(entries) => entries.iter_mut().try_for_each(|(_, node)| node.visit(change)),
            Value::Null | Value::Text(_) => Ok(()),
        }
    }

    /// About what it takes in memory.
    pub fn size(&self) -> usize {
        let inner = match &self.value {
            Value::Null => 0,
            Value::Text(text) => text.len(),
            Value::List(items) => items.iter().map(Self::size).sum(),
            Value::Map(entries) => entries.iter().map(|(key, node)| key.len() + node.size()).sum(),
        };
        size_of::<Self>() + inner
    }

    pub fn error(&self, problem: impl fmt::Display) -> Error {
        Error::File { path: self.file.to_path_buf(), line: Some(self.line), problem: problem.to_string() }
    }

    pub fn with_value(&self, value: Value) -> Self {
        Self { value, file: self.file.clone(), line: self.line, replaces: false, unset: self.unset.clone() }
    }

    pub fn entries(&self) -> &[(String, Self)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    /// The value of a key, unless it is missing or null.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries()
            .iter()
            .find(|(name, node)| name == key && !matches!(node.value, Value::Null))
            .map(|(_, node)| node)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Value::Map(entries) = &mut self.value else { return None };
        entries.iter_mut().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn text_of(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    /// A list's items. Anything else counts as a list of itself.
    pub fn items(&self) -> &[Self] {
        match &self.value {
            Value::List(items) => items,
            Value::Null => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn items_of(&self, key: &str) -> &[Self] {
        self.get(key).map_or(&[], Self::items)
    }

    pub fn entries_of(&self, key: &str) -> &[(String, Self)] {
        self.get(key).map_or(&[], Self::entries)
    }

    /// Lays `other` over this: maps are merged by key, lists are joined, and commands and plain values are replaced.
    pub fn merge(&mut self, other: Self) {
        match (&mut self.value, other.value) {
            (Value::Map(entries), Value::Map(others)) if !other.replaces => {
                let places: BTreeMap<_, _> = entries.iter().map(|(key, _)| key.clone()).zip(0usize..).collect();
                let mut removed = BTreeSet::new();
                for (key, mut node) in others {
                    node.replaces |= key == "command" || key == "entrypoint";
                    match places.get(&key) {
                        Some(_) if node.replaces && matches!(node.value, Value::Null) => drop(removed.insert(key)),
                        Some(&place) => entries[place].1.merge(node),
                        None => entries.push((key, node)),
                    }
                }
                entries.retain(|(key, _)| !removed.contains(key));
            }
            (Value::List(items), Value::List(others)) if !other.replaces => {
                let known: BTreeSet<_> = items.iter().filter_map(Self::text).collect();
                let is_new = |node: &Self| node.text().is_none_or(|text| !known.contains(text));
                let new: Vec<_> = others.into_iter().filter(is_new).collect();
                items.extend(new);
            }
            (Value::Map(_) | Value::List(_), Value::Null) if !other.replaces => {}
            (_, value) => *self = Self { value, ..other },
        }
    }
}

fn explain(error: &serde_saphyr::Error) -> String {
    let mut cause = error;
    while let serde_saphyr::Error::AliasError { error, .. } = cause {
        cause = error;
    }
    let excess = match cause {
        serde_saphyr::Error::Budget { breach, .. } => match breach {
            BudgetBreach::Depth { .. } => Some(format!("nests more than {DEEPEST} deep")),
            BudgetBreach::Nodes { .. } => Some(format!("has more than {MOST_VALUES} values")),
            BudgetBreach::ScalarBytes { .. } => Some(format!("has more than {MOST_TEXT_BYTES} bytes of text")),
            _ => None,
        },
        _ => None,
    };
    excess
        .map_or_else(|| error.to_string().lines().take(1).collect(), |excess| format!("with its aliases, it {excess}"))
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value: Tagged(value, tag), defined, .. } = Spanned::<Tagged<Value>>::deserialize(deserializer)?;
        let value = if tag.as_deref() == Some("!reset") { Value::Null } else { value };
        let replaces = matches!(tag.as_deref(), Some("!reset" | "!override"));
        Ok(Self { value, file: Path::new("").into(), line: defined.line(), replaces, unset: Vec::new() })
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

macro_rules! visit_as_text {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Value, E> {
            Ok(Value::Text(value.to_string()))
        }
    )*};
}

impl<'de> de::Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any YAML value")
    }

    visit_as_text!(visit_str: &str, visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Vec::new();
        while let Some((key, node)) = entries.next_entry::<Spanned<String>, Node>()? {
            map.push((key.value, Node { line: key.defined.line(), ..node }));
        }
        Ok(Value::Map(map))
    }
}
