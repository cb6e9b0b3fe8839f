//! What a run has learnt from its answers, so that one script fits brokers that hand out different ids.

use std::collections::BTreeMap;

use ottla::net::Clock;
use ottla_protocol::{AnyResponse, Uuid, messages::ProduceResponse};

use super::script::Step;

/// Every name that a run makes up starts with this.
pub const RUN_MARK: &str = "zqzq";
const DAY: i64 = 86_400_000;

#[derive(Default)]
pub struct Memory {
    pub prefix: String,
    /// The time that records' timestamps count from.
    pub epoch: i64,
    /// The fetch session's id.
    pub session: i32,
    topics: BTreeMap<String, Uuid>,
    /// Each member's id and generation, by its group and its name in the script.
    members: BTreeMap<(String, String), (String, i32)>,
    producers: BTreeMap<String, (i64, i16)>,
    sequences: BTreeMap<((i64, i16), Uuid, i32), i32>,
    aliases: BTreeMap<&'static str, Vec<String>>,
}

impl Memory {
    pub fn new(run: u64) -> Self {
        Self { prefix: format!("{RUN_MARK}{run:x}-"), epoch: Clock::SYSTEM.now() - DAY, ..Self::default() }
    }

    /// A name of this run's own, or after a quote, the name as it stands.
    pub fn name(&self, name: &str) -> String {
        name.strip_prefix('\'').map_or_else(|| format!("{}{name}", self.prefix), String::from)
    }

    /// Numbers ids in the order in which they are first seen.
    pub fn alias(&mut self, kind: &'static str, id: &str) -> String {
        let seen = self.aliases.entry(kind).or_default();
        let index = seen.iter().position(|known| known == id).unwrap_or_else(|| {
            seen.push(id.to_owned());
            seen.len() - 1
        });
        format!("{kind}{}", index + 1)
    }

    /// A number, unless it is a time that the script or the broker's clock gave.
    pub fn time(&self, number: i64) -> String {
        match number.saturating_sub(self.epoch) {
            since if (DAY..DAY + 600_000).contains(&since) => "now".to_owned(),
            since if (0..9 * DAY).contains(&since) => format!("T{since}"),
            _ => number.to_string(),
        }
    }

    pub fn topic_id(&self, name: &str) -> Uuid {
        self.topics
            .get(name)
            .copied()
            .unwrap_or_else(|| Uuid(name.bytes().last().map_or(0, |byte| u128::from(byte) << 8)))
    }

    fn member_key(step: &Step) -> (String, String) {
        (step.text("g", "g").to_owned(), step.text("m", "a").to_owned())
    }

    pub fn member(&self, step: &Step) -> (String, i32) {
        let (id, generation) = self.members.get(&Self::member_key(step)).cloned().unwrap_or((String::new(), -1));
        (step.text("id", &id).to_owned(), step.number("gen", generation) + step.number("dgen", 0))
    }

    pub fn producer(&self, step: &Step) -> (i64, i16) {
        let (id, epoch) = self.producers.get(step.text("by", "p")).copied().unwrap_or((9_000_000, 0));
        (step.number("pid", id), step.number("epoch", epoch) + step.number("depoch", 0))
    }

    fn sequence_key(&self, step: &Step) -> ((i64, i16), Uuid, i32) {
        (self.producer(step), self.topic_id(&self.name(step.text("t", "t"))), step.list("p", "0")[0])
    }

    pub fn sequence(&self, step: &Step) -> i32 {
        step.number("seq", self.sequences.get(&self.sequence_key(step)).copied().unwrap_or(0)) + step.number("dseq", 0)
    }

    pub fn learn(&mut self, step: &Step, response: &AnyResponse) {
        let mut hold = |holder| self.producers.insert(step.text("by", "p").to_owned(), holder);
        match response {
            AnyResponse::InitProducerId(it) if it.error_code.is_ok() => drop(hold((it.producer_id, it.producer_epoch))),
            AnyResponse::EndTxn(it) if it.error_code.is_ok() && it.producer_id >= 0 => {
                hold((it.producer_id, it.producer_epoch));
            }
            AnyResponse::Produce(it) if step.has("by") && is_accepted(it) => {
                let next = self.sequence(step).wrapping_add(step.number("n", 1)) & i32::MAX;
                let known = self.sequences.entry(self.sequence_key(step)).or_default();
                *known = next.max(*known);
            }
            AnyResponse::CreateTopics(it) if !step.has("validate") => {
                let made = it.topics.iter().filter(|topic| !topic.topic_id.is_none());
                self.topics.extend(made.map(|topic| (topic.name.clone(), topic.topic_id)));
            }
            AnyResponse::Fetch(it) if it.session_id != 0 => self.session = it.session_id,
            AnyResponse::JoinGroup(it) if !it.member_id.is_empty() && !step.has("id") || it.error_code.is_ok() => {
                self.members.insert(Self::member_key(step), (it.member_id.clone(), it.generation_id));
            }
            AnyResponse::ConsumerGroupHeartbeat(it) if it.error_code.is_ok() => {
                let id = it.member_id.clone().unwrap_or_default();
                self.members.insert(Self::member_key(step), (id, it.member_epoch));
            }
            _ => {}
        }
    }
}

fn is_accepted(response: &ProduceResponse) -> bool {
    response.responses.iter().flat_map(|topic| &topic.partition_responses).all(|it| it.error_code.is_ok())
}
