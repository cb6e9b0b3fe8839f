//! Checks a connection one layer at a time, and stops at the first that is broken.
//!
//! It commits nothing and creates no topic, though Kafka makes its own offsets topic when first asked for a coordinator.
//!
//! ```no_run
//! # async fn example() -> ottla::Result<()> {
//! use ottla::{Client, doctor::Doctor};
//!
//! let report = Doctor::new(Client::builder("kafka:9092")).topic("events").group("billing").run().await?;
//! assert!(report.passed(), "{report}");
//! # Ok(()) }
//! ```

mod prescribe;
mod reach;
mod records;
mod report;

use std::time::Duration;

pub use report::{Check, Layer, Report, Status};

use crate::{ClientBuilder, Result, security::Security};

/// The most that one layer may take. A new cluster needs a few seconds to make its offsets topic.
const LAYER_TIMEOUT: Duration = Duration::from_secs(20);

/// A checkup of one client's way to one cluster.
#[derive(Debug, Clone)]
#[must_use]
pub struct Doctor {
    builder: ClientBuilder,
    topic: Option<String>,
    group: Option<String>,
}

impl Doctor {
    /// A checkup with the addresses, network and settings of `client`.
    pub fn new(client: ClientBuilder) -> Self {
        let timeout = client.config().timeout.min(LAYER_TIMEOUT);
        let group = client.config().consumer.group.clone();
        Self { builder: client.bootstrap_wait(Duration::ZERO).timeout(timeout), topic: None, group }
    }

    /// Also checks that this topic exists, has leaders and has records.
    pub fn topic(mut self, topic: &str) -> Self {
        self.topic = Some(topic.to_owned());
        self
    }

    /// Checks this group's coordinator, and looks for records past its offsets.
    pub fn group(mut self, group: &str) -> Self {
        self.group = Some(group.to_owned());
        self
    }

    /// Runs the checks. What is wrong with the cluster is in the report; the error is for a bad setting.
    pub async fn run(self) -> Result<Report> {
        let security = self.builder.check()?;
        let mut report = Report::default();
        self.examine(&security, &mut report).await;
        Ok(report)
    }

    /// `None` as soon as a layer has failed.
    async fn examine(&self, security: &Security, report: &mut Report) -> Option<()> {
        let client = reach::bootstrap(&self.builder, security, report).await?;
        // Knowing some topics lets each new connection be checked against them.
        let topics = client.admin().topics().await.unwrap_or_default();
        reach::advertised(&self.builder, &client, report).await?;
        let topic = match &self.topic {
            Some(name) => Some(records::topic(&client, name, &topics, report).await?),
            None => None,
        };
        records::leaders(topic.as_ref(), &topics, report)?;
        let committed = records::coordinator(&client, self.group.as_deref(), report).await?;
        records::waiting(&client, topic.as_ref(), self.group.as_deref(), committed, report).await
    }
}
