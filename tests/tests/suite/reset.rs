//! Putting a cluster back as it was at the start.

use std::time::Duration;

use ottla::{ErrorCode, Null};
use ottla_mock_broker::{ApiKey, Cluster, compose::Compose};
use ottla_protocol::acl::{Acl, Operation, ResourceType};
use ottla_protocol::messages::*;
use ottla_tests::{raw::Raw, *};

#[tokio::test]
async fn everything_is_as_it_was_at_the_start() -> Outcome {
    let cluster = Cluster::builder().brokers(3).topic_with("t", 3, &[("max.message.bytes", "1000")]).start()?;
    let state = || {
        let leaders = [0, 1, 2].map(|partition| cluster.leader("t", partition));
        (
            cluster.id(),
            cluster.listeners(),
            cluster.brokers(),
            cluster.topics(),
            cluster.offsets("t"),
            leaders,
            cluster.groups(),
        )
    };
    let at_first = state();
    let client = cluster.client().await?;
    client.producer().send("other", Null, "tea").await?.await?;
    let mut consumer = client.consumer().group("g").subscribe(["other"]);
    read(&mut consumer, 1).await?;
    consumer.close().await?;
    drop(client);
    cluster.seed("t", ["tea"])?;
    cluster.add_partitions("t", 1)?;
    cluster.add_broker()?;
    cluster.stop_broker(2)?;
    cluster.set_advertised(1, "PLAINTEXT", "127.0.0.1:1")?;
    cluster.advance_clock(Duration::from_secs(86_400));
    cluster.fault_any().always().disconnect();

    cluster.reset()?;
    assert_eq!(state(), at_first);
    assert!(cluster.requests_of(ApiKey::Produce).is_empty());
    let client = cluster.client().await?;
    assert_eq!(client.admin().cluster().await?.brokers.len(), 3);
    for partition in 0..3 {
        client.producer().send_message("t", ottla::Message::from("coffee").partition(partition)).await?.await?;
    }
    assert!(cluster.seed("t", [&[0; 2000]]).is_err());
    assert!(cluster.requests()[0].time <= ottla::net::Clock::SYSTEM.now());
    Ok(())
}

#[tokio::test]
async fn a_write_that_was_held_never_reaches_the_next_test() -> Outcome {
    let cluster = Cluster::builder().topic("t", 1).start()?;
    let (mut held, mut idle) =
        (Raw::connect(&cluster.bootstrap_servers()).await?, Raw::connect(&cluster.bootstrap_servers()).await?);
    let anonymous = InitProducerIdRequest { transactional_id: None, ..Default::default() };
    let first_id = idle.call(0, anonymous.clone()).await?.producer_id;
    let rule = cluster.fault(ApiKey::Produce).hold();
    held.send(9, &raw::produce("t", -1, raw::plain(&["late"]))).await?;
    rule.wait().await?;

    cluster.reset()?;
    assert!(held.receive::<ProduceRequest>(9).await.is_err());
    assert!(idle.call(0, ApiVersionsRequest::default()).await.is_err());
    assert_eq!((cluster.records("t").len(), cluster.requests().len()), (0, 0));
    let mut fresh = Raw::connect(&cluster.bootstrap_servers()).await?;
    assert!(fresh.call(0, anonymous).await?.producer_id > first_id);
    assert_eq!(fresh.produce("t", raw::plain(&["tea"])).await?.error_code, ErrorCode::NONE);
    Ok(())
}

#[tokio::test]
async fn the_first_users_and_acls_come_back() -> Outcome {
    let allow = |user| Acl::allow(user, Operation::All, ResourceType::Cluster, Acl::CLUSTER);
    let secured = Cluster::builder().listeners("SASL_PLAINTEXT://127.0.0.1:0").user("alice", "secret");
    let cluster =
        secured.set("sasl.enabled.mechanisms", "SCRAM-SHA-256").enforce_acls([allow("User:alice")]).start()?;
    cluster.client().await?.admin().create_acls([allow("User:bob")]).await.all()?;
    cluster.reset()?;
    assert_eq!(cluster.client().await?.admin().acls(Default::default()).await?, [allow("User:alice")].into());
    Ok(())
}

#[tokio::test]
async fn the_topics_that_an_image_creates_come_back() -> Outcome {
    let yaml = "services:
      zk: { image: zookeeper }
      kafka:
        image: wurstmeister/kafka
        environment: { KAFKA_ZOOKEEPER_CONNECT: 'zk:2181', KAFKA_ADVERTISED_HOST_NAME: kafka, KAFKA_CREATE_TOPICS: 't:2:1' }";
    let running = Compose::parse(yaml)?.start()?;
    running.cluster().delete_topic("t")?;
    running.cluster().reset()?;
    assert_eq!(running.cluster().offsets("t").len(), 2);
    Ok(())
}
