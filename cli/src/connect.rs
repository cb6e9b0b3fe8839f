//! The options that every client command has.

use std::{path::PathBuf, time::Duration};

use ottla::{Client, ClientBuilder};

/// Somebody is waiting at a prompt, so these are shorter than the library's.
const BOOTSTRAP_WAIT: Duration = Duration::from_secs(2);
const UNKNOWN_TOPIC_WAIT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connect {
    /// Bootstrap addresses [default: those in -F, then $KAFKA_BOOTSTRAP_SERVERS, then localhost:9092]
    #[arg(short, long = "bootstrap-server", value_name = "ADDR", global = true)]
    bootstrap: Option<String>,
    /// A client setting, by its Java or librdkafka name
    #[arg(short = 'X', value_name = "KEY=VALUE", value_parser = parse_pair, global = true)]
    client_settings: Vec<(String, String)>,
    /// A client.properties file, which -X and -b override
    #[arg(short = 'F', value_name = "FILE", global = true)]
    properties: Option<PathBuf>,
    /// Hash keys as librdkafka and kcat do, unless the settings name a partitioner
    #[arg(long, global = true)]
    librdkafka: bool,
}

impl Connect {
    pub fn builder(&self) -> ottla::Result<ClientBuilder> {
        let from_file = self.properties.iter().map(ottla::properties::read).collect::<Result<Vec<_>, _>>()?.concat();
        let given = self.bootstrap.iter().map(|bootstrap| ("bootstrap.servers".to_owned(), bootstrap.clone()));
        let settings: Vec<_> = from_file.into_iter().chain(self.client_settings.clone()).chain(given).collect();
        let is_given = settings.iter().any(|(key, _)| key == "bootstrap.servers");
        let fallback = std::env::var("KAFKA_BOOTSTRAP_SERVERS").ok().filter(|servers| !is_given && !servers.is_empty());
        let builder = Client::builder(fallback.as_deref().unwrap_or("localhost:9092"));
        let builder = builder.bootstrap_wait(BOOTSTRAP_WAIT).unknown_topic_wait(UNKNOWN_TOPIC_WAIT);
        Ok(if self.librdkafka { builder.set_all_librdkafka(settings) } else { builder.set_all(settings) })
    }

    pub async fn client(&self) -> ottla::Result<Client> {
        self.builder()?.connect().await
    }
}

pub fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}
