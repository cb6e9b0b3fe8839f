//! Plays one situation to a broker.

use std::{collections::BTreeMap, time::Duration};

use ottla_protocol::{AnyResponse, ApiKey, messages::DescribeClientQuotasResponse};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::script::{Situation, Step, Version};
use super::{answer, memory::Memory, requests::request};
use crate::raw::Raw;

/// Long enough for a request that gets no answer yet to have reached its group.
const ARRIVAL: Duration = Duration::from_millis(400);
const PATIENCE: Duration = Duration::from_secs(30);

/// Kafka checks transactional writes in batches, and words every refusal in a batch for the version of the first.
static VERIFYING: Mutex<()> = Mutex::const_new(());

pub struct Player {
    address: String,
    memory: Memory,
    /// Each member has its own, since a connection serves one request at a time.
    connections: BTreeMap<String, Raw>,
    barriers: u32,
}

impl Player {
    pub fn new(address: &str, run: u64) -> Self {
        Self { address: address.to_owned(), memory: Memory::new(run), connections: BTreeMap::new(), barriers: 0 }
    }

    /// The answer to each step.
    pub async fn play(&mut self, situation: &Situation, each: Option<i16>) -> Vec<String> {
        let mut answers = Vec::new();
        for step in &situation.steps {
            let version = match (step.version, each) {
                (Version::Fixed(version), _) | (Version::Each, Some(version)) => version,
                _ => *step.api.versions().end(),
            };
            sleep(Duration::from_millis(step.number("after", 0))).await;
            let is_verified = step.api == ApiKey::TxnOffsetCommit || (step.api == ApiKey::Produce && step.has("x"));
            let _turn = if is_verified { Some(VERIFYING.lock().await) } else { None };
            answers.push(match self.exchange(step, version).await {
                Ok(response) => {
                    self.memory.learn(step, &response);
                    self.settle(step).await;
                    answer::describe(&response, step, &mut self.memory)
                }
                Err(instead) => instead.to_owned(),
            });
        }
        answers
    }

    async fn exchange(&mut self, step: &Step, version: i16) -> Result<AnyResponse, &'static str> {
        let member = step.text("m", "a");
        let mut raw = match self.connections.remove(member) {
            Some(raw) => raw,
            None => Raw::connect(&self.address).await.expect("the broker listens"),
        };
        if !step.has("answer") {
            raw.send_any(version, &request(step, &self.memory)).await.expect(&step.text);
        }
        let outcome =
            match timeout(if step.has("waits") { ARRIVAL } else { PATIENCE }, raw.receive_any(step.api, version)).await
            {
                Ok(Ok(response)) => Ok(response),
                Ok(Err(error)) if error.is::<std::io::Error>() => return Err("closed"),
                Ok(Err(error)) => panic!("{}: {error}", step.text),
                Err(_) => Err("no answer"),
            };
        self.connections.insert(member.to_owned(), raw);
        outcome
    }

    /// A request of the player's own, which is not compared.
    async fn ask(&mut self, text: &str) -> AnyResponse {
        let step = &Situation::parse_all(&format!("own: {text} m=player"))[0].steps[0];
        self.exchange(step, *step.api.versions().end()).await.expect(text)
    }

    async fn ask_until(&mut self, text: &str, is_done: impl Fn(&AnyResponse) -> bool) {
        let asking = async {
            while !is_done(&self.ask(text).await) {
                sleep(Duration::from_millis(3)).await;
            }
        };
        timeout(PATIENCE, asking).await.expect(text);
    }

    /// Makes the internal topics, and waits until each of their partitions has been loaded.
    pub async fn warm_up(&mut self) {
        let is_ready = |response: &AnyResponse| !format!("{response:?}").contains("COORDINATOR");
        for text in ["FindCoordinator", "FindCoordinator type=1", "InitProducerId x=null", "DescribeGroups g=a,b,c"] {
            self.ask_until(text, is_ready).await;
        }
        self.ask_until("DescribeTransactions x=a,b,c", is_ready).await;
    }

    /// Kafka finishes some things after it has answered.
    async fn settle(&mut self, step: &Step) {
        use ApiKey::*;
        match step.api {
            EndTxn | InitProducerId => {
                let describe = format!("DescribeTransactions x={}", step.text("x", "x"));
                self.ask_until(&describe, |response| !format!("{response:?}").contains("Prepare")).await;
            }
            CreateTopics
            | DeleteTopics
            | CreatePartitions
            | AlterConfigs
            | IncrementalAlterConfigs
            | CreateAcls
            | DeleteAcls
            | AlterClientQuotas
            | AlterUserScramCredentials
            | AlterPartitionReassignments => self.barrier().await,
            Metadata if step.has("create") => {
                sleep(ARRIVAL).await;
                self.barrier().await;
            }
            _ => {}
        }
    }

    /// A broker shows a change of metadata before it has acted on it, but has acted by the time that it shows the next.
    async fn barrier(&mut self) {
        for _ in 0..2 {
            self.barriers += 1;
            let mark = f64::from(self.barriers);
            self.ask(&format!("AlterClientQuotas u=barrier to={mark}")).await;
            self.ask_until("DescribeClientQuotas u=barrier", |response| {
                matches!(response, AnyResponse::DescribeClientQuotas(DescribeClientQuotasResponse { entries: Some(entries), .. })
                    if entries.iter().flat_map(|entry| &entry.values).any(|quota| quota.value.0 == mark))
            })
            .await;
        }
    }
}
