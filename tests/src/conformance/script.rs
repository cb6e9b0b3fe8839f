//! The language of situations, which `tests/conformance/README.md` describes.

use std::collections::BTreeMap;
use std::{fmt::Debug, str::FromStr};

use ottla_protocol::ApiKey;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Newest,
    Fixed(i16),
    Each,
}

/// One request.
#[derive(Debug, Clone)]
pub struct Step {
    pub text: String,
    pub api: ApiKey,
    pub version: Version,
    /// A fixture's answers are compared where it is defined, and not again where it is used.
    pub is_borrowed: bool,
    arguments: BTreeMap<String, String>,
}

impl Step {
    fn parse(text: &str) -> Self {
        let mut words = text.split_whitespace();
        let head = words.next().expect("a step is not empty");
        let (name, version) = match head.split_once('@') {
            Some((name, "*")) => (name, Version::Each),
            Some((name, number)) => (name, Version::Fixed(number.parse().expect("a version"))),
            None => (head, Version::Newest),
        };
        let api = ApiKey::ALL.iter().find(|api| api.to_string() == name);
        let arguments = words.map(|word| word.split_once('=').unwrap_or((word, "")));
        Self {
            text: text.trim().to_owned(),
            api: *api.unwrap_or_else(|| panic!("there is no API `{name}`")),
            version,
            is_borrowed: false,
            arguments: arguments.map(|(key, value)| (key.to_owned(), repeated(value))).collect(),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.arguments.contains_key(key)
    }

    pub fn text<'a>(&'a self, key: &str, default: &'a str) -> &'a str {
        self.arguments.get(key).map_or(default, String::as_str)
    }

    pub fn nullable(&self, key: &str, default: &str) -> Option<String> {
        Some(self.text(key, default).to_owned()).filter(|text| text != "null")
    }

    pub fn number<T: FromStr<Err: Debug>>(&self, key: &str, default: T) -> T {
        self.arguments.get(key).map_or(default, |text| text.parse().expect(&self.text))
    }

    pub fn list<T: FromStr<Err: Debug>>(&self, key: &str, default: &str) -> Vec<T> {
        split(self.text(key, default), ',')
    }

    /// The arguments whose keys have dots, which are settings.
    pub fn settings(&self) -> impl Iterator<Item = (String, Option<String>)> {
        self.arguments.keys().filter(|key| key.contains('.')).map(|key| (key.clone(), self.nullable(key, "")))
    }
}

pub fn split<T: FromStr<Err: Debug>>(text: &str, separator: char) -> Vec<T> {
    text.split_terminator(separator).map(|item| item.parse().expect(text)).collect()
}

/// `x^300` is 300 of `x`.
fn repeated(value: &str) -> String {
    match value.rsplit_once('^').and_then(|(text, count)| Some((text.split_at(text.len() - 1), count.parse().ok()?))) {
        Some(((start, last), count)) => start.to_owned() + &last.repeat(count),
        None => value.to_owned(),
    }
}

/// Requests that are sent in order, about topics, groups and producers that nothing else uses.
#[derive(Debug, Clone)]
pub struct Situation {
    pub title: String,
    pub steps: Vec<Step>,
}

impl Situation {
    pub fn parse_all(script: &str) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for line in script.replace("\n    ", " ").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (title, steps) = line.split_once(": ").unwrap_or_else(|| panic!("no title in `{line}`"));
            assert!(all.iter().all(|other| other.title != title), "two situations are called `{title}`");
            let expand = |text: &str| match all.iter().find(|fixture| fixture.title == text.trim()) {
                Some(fixture) => fixture.steps.iter().map(|step| Step { is_borrowed: true, ..step.clone() }).collect(),
                None => vec![Step::parse(text)],
            };
            all.push(Self { title: title.to_owned(), steps: steps.split(';').flat_map(expand).collect() });
        }
        all
    }

    /// It is played once for each of these.
    pub fn versions(&self) -> Vec<Option<i16>> {
        match self.steps.iter().find(|step| step.version == Version::Each) {
            Some(step) => step.api.versions().map(Some).collect(),
            None => vec![None],
        }
    }

    /// Our broker is meant to answer differently.
    pub fn is_deliberate(&self) -> bool {
        self.title.starts_with('!')
    }
}
