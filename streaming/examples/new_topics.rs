//! A job takes up topics that appear while it runs, by a pattern and by name, and misses none of their records.
//!
//! It runs on an embedded broker, or on the cluster whose bootstrap address is its argument.

use ottla::{Client, NewTopic, Null};
use ottla_mock_broker::Cluster;
use ottla_streaming::{Session, Streaming};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let embedded = Cluster::start()?;
    let bootstrap = std::env::args().nth(1).unwrap_or_else(|| embedded.bootstrap_servers());
    let client = Client::builder(&bootstrap).connect().await?;

    let session = Session::new();
    session
        .read_stream()
        .option("kafka.bootstrap.servers", &bootstrap)
        .option("subscribePattern", "^orders-")
        .load()?;
    let sql = "SELECT topic, offset, CAST(value AS STRING) FROM kafka";
    let query = session.sql(sql).await?.write_stream().start().await?;

    for topic in ["orders-eu", "orders-us", "refunds"] {
        client.admin().create_topic(NewTopic::new(topic)).await?;
        client.producer().send(topic, Null, format!("first in {topic}")).await?.await?;
    }
    query.process_all_available().await?;

    // The name could come from a configuration service.
    query.add_topics(["refunds"])?;
    query.process_all_available().await?;
    Ok(query.stop().await?)
}
