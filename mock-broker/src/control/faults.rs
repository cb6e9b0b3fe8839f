//! Fault rules, known by number.

use std::{collections::BTreeMap, num::NonZeroUsize};

use axum::{extract::State, http::StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::input::{Api, Body, Code, Name, NoFields, Query, Time, Waiting};
use super::reply::{Json, Problem, Reply, done};
use super::{Controls, Shared};
use crate::faults::{Action, Fault, Rule};
use crate::{Cluster, lock};

/// Every request to a broker is tried against each of them.
const MOST_RULES: usize = 1000;

/// No number is used twice, so a call that is left over from one test cannot touch the next one's rule.
#[derive(Default)]
pub struct NumberedRules {
    by_id: BTreeMap<u64, Rule>,
    last_id: u64,
}

impl NumberedRules {
    pub fn forget_all(&mut self) {
        self.by_id.clear();
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub struct NewRule {
    api: Option<Api>,
    broker: Option<i32>,
    topic: Option<String>,
    partition: Option<i32>,
    group: Option<String>,
    client_id: Option<String>,
    #[serde(default)]
    skip: usize,
    times: Option<NonZeroUsize>,
    #[serde(default)]
    always: bool,
    chance: Option<f64>,
    seed: Option<u64>,
    action: NamedAction,
}

#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "snake_case")]
enum NamedAction {
    Error(Code),
    ErrorAfterWrite(Code),
    Delay(Time),
    Hold,
    HoldResponse,
    Silence,
    Disconnect,
    DisconnectAfterWrite,
    HalfFrame,
    CorruptBatch,
    Throttle(Time),
    UnknownTags,
}

impl From<NamedAction> for Action {
    fn from(action: NamedAction) -> Self {
        match action {
            NamedAction::Error(Code(code)) => Self::Error(code),
            NamedAction::ErrorAfterWrite(Code(code)) => Self::ErrorAfterWrite(code),
            NamedAction::Delay(Time(time)) => Self::Delay(time),
            NamedAction::Hold => Self::Hold,
            NamedAction::HoldResponse => Self::HoldResponse,
            NamedAction::Silence => Self::Silence,
            NamedAction::Disconnect => Self::Disconnect,
            NamedAction::DisconnectAfterWrite => Self::DisconnectAfterWrite,
            NamedAction::HalfFrame => Self::HalfFrame,
            NamedAction::CorruptBatch => Self::CorruptBatch,
            NamedAction::Throttle(Time(time)) => Self::Throttle(time),
            NamedAction::UnknownTags => Self::UnknownTags,
        }
    }
}

impl NewRule {
    fn check(&self) -> Result<(), &'static str> {
        match self {
            Self { always: true, times: Some(_), .. } => Err("give `always` or `times`, and not both"),
            Self { chance: None, seed: Some(_), .. } => Err("`seed` needs `chance`"),
            Self { chance: Some(chance), .. } if !(0.0..=1.0).contains(chance) => Err("`chance` is from 0 to 1"),
            _ => Ok(()),
        }
    }

    fn install(self, cluster: &Cluster) -> Rule {
        let mut fault = self.api.map_or_else(|| cluster.fault_any(), |Api(api)| cluster.fault(api)).skip(self.skip);
        fault = self.broker.into_iter().fold(fault, Fault::broker);
        fault = self.topic.as_deref().into_iter().fold(fault, Fault::topic);
        fault = self.partition.into_iter().fold(fault, Fault::partition);
        fault = self.group.as_deref().into_iter().fold(fault, Fault::group);
        fault = self.client_id.as_deref().into_iter().fold(fault, Fault::client_id);
        fault = self.times.map(usize::from).into_iter().fold(fault, Fault::times);
        fault = self.chance.into_iter().fold(fault, |fault, chance| fault.chance(chance, self.seed.unwrap_or(0)));
        if self.always { fault.always() } else { fault }.action(self.action.into())
    }
}

impl Controls {
    fn rule(&self, name: &str) -> Result<(u64, Rule), Problem> {
        let found = name.parse().ok().and_then(|id| Some((id, lock(&self.rules).by_id.get(&id)?.clone())));
        found.ok_or_else(|| Problem::not_found("rule", name))
    }
}

fn describe(id: u64, rule: &Rule) -> Reply {
    Ok(Json(json!({ "id": id, "hits": rule.hits() })))
}

pub async fn add(State(controls): Shared, body: Result<Body<NewRule>, Problem>) -> Reply {
    let (theirs, ours) =
        ("invalid type: unit variant, expected newtype variant", r#"it needs a value, as in {"error": ...},"#);
    let Body(new) = body.map_err(|problem| problem.reworded(theirs, ours))?;
    new.check().map_err(|problem| Problem::bad_request(format_args!("in the body: {problem}")))?;
    let rules = &mut *lock(&controls.rules);
    if rules.by_id.len() >= MOST_RULES {
        let message = format_args!("there are {MOST_RULES} rules, which is the limit; delete some, or reset");
        return Err(Problem::new(StatusCode::CONFLICT, message));
    }
    rules.last_id += 1;
    describe(rules.last_id, rules.by_id.entry(rules.last_id).or_insert(new.install(&controls.cluster)))
}

pub async fn show(State(controls): Shared, Name(name): Name, Query(waiting): Query<Waiting>) -> Reply {
    let (id, rule) = controls.rule(&name)?;
    waiting.until(|hits| rule.wait_for_hits(hits)).await?;
    describe(id, &rule)
}

pub async fn release(State(controls): Shared, Name(name): Name, _: Body<NoFields>) -> Reply {
    let (id, rule) = controls.rule(&name)?;
    rule.release();
    describe(id, &rule)
}

pub async fn remove(State(controls): Shared, Name(name): Name) -> Reply {
    let (id, rule) = controls.rule(&name)?;
    rule.remove();
    lock(&controls.rules).by_id.remove(&id);
    describe(id, &rule)
}

pub async fn clear(State(controls): Shared) -> Reply {
    controls.cluster.clear_faults();
    lock(&controls.rules).forget_all();
    done()
}
