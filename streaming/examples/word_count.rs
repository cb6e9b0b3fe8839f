//! Two jobs print a running count of a topic's words, and its records by the minute. A consumer group shows their lag.
//!
//! It runs on an embedded broker, or on the cluster whose bootstrap address is its argument.

use std::time::Duration;

use ottla::{Client, NewTopic, Null};
use ottla_mock_broker::Cluster;
use ottla_streaming::{OutputMode, Session, Streaming, Trigger};

const WORDS: &str = "SELECT word, count(*) AS n FROM (SELECT explode(split(CAST(value AS STRING), ' ')) AS word FROM kafka) GROUP BY word";
const MINUTES: &str =
    "SELECT window.start, window.end, count(*) AS n FROM kafka GROUP BY window(timestamp, '1 minute')";

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let embedded = Cluster::start()?;
    let bootstrap = std::env::args().nth(1).unwrap_or_else(|| embedded.bootstrap_servers());
    let client = Client::builder(&bootstrap).connect().await?;
    client.admin().create_topic(NewTopic::new("mytopic").partitions(1)).await?;

    for (group, sql) in [("words", WORDS), ("minutes", MINUTES)] {
        let session = Session::new();
        let options = [("kafka.bootstrap.servers", &*bootstrap), ("subscribe", "mytopic"), ("mirrorGroup", group)];
        session.read_stream().options(options).load()?;
        let writer = session.sql(sql).await?.write_stream().output_mode(OutputMode::Complete);
        let query = writer.trigger(Trigger::Interval(Duration::from_secs(1))).start().await?;
        for line in ["to be or", "not to be"] {
            client.producer().send("mytopic", Null, line).await?.await?;
            query.process_all_available().await?;
        }
        query.stop().await?;
        println!(
            "group {group} is at {:?}\n",
            client.admin().committed(group).await?.into_values().collect::<Vec<_>>()
        );
    }
    Ok(())
}
