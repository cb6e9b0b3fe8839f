//! Each peer's client on its own test broker: start, send, read in a group, commit, stop.

use job::Outcome;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

pub async fn rdkafka() -> Outcome {
    let mock = rdkafka::mocking::MockCluster::new(1)?;
    mock.create_topic("t", 1, 1)?;
    let with = |settings: &[(&str, &str)]| -> rdkafka::ClientConfig {
        let servers = ("bootstrap.servers".to_owned(), mock.bootstrap_servers());
        settings.iter().map(|(key, value)| (key.to_string(), value.to_string())).chain([servers]).collect()
    };
    let sender = with(&[]).create::<BaseProducer>()?;
    sender.send(BaseRecord::to("t").key("k").payload("v")).map_err(|refused| refused.0)?;
    sender.flush(None)?;
    let member = with(&[("group.id", "g"), ("auto.offset.reset", "earliest")]).create::<BaseConsumer>()?;
    member.subscribe(&["t"])?;
    member.iter().next().ok_or("no record")??;
    Ok(member.commit_consumer_state(CommitMode::Sync)?)
}

pub async fn krafka() -> Outcome {
    let fake = krafka::testing::FakeBroker::start().await?;
    fake.create_topic("t", 1);
    let client = krafka::Kafka::builder(fake.bootstrap_servers()).connect().await?;
    let sender = client.producer().build().await?;
    let _receipt = sender.send(krafka::Record::new("t", "v").key("k")).await?;
    let from_the_start = krafka::consumer::AutoOffsetReset::Earliest;
    let member = client.consumer("g").auto_offset_reset(from_the_start).build().await?;
    member.subscribe(["t"]).await?;
    let _record = member.recv().await?.ok_or("no record")?;
    member.commit().await?;
    member.close().await?;
    Ok(())
}

pub async fn serve_krafka(topic: &str) -> Outcome {
    let fake = krafka::testing::FakeBroker::start().await?;
    fake.create_topic(topic, job::PARTITIONS);
    println!("bootstrap.servers={}", fake.bootstrap_servers());
    std::future::pending().await
}
