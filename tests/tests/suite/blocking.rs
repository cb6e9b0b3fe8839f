//! The client with no async code.

use std::time::Duration;

use ottla::{ErrorKind, Start, blocking::Client};
use ottla_mock_broker::Cluster;
use ottla_tests::*;

#[test]
fn threads_produce_and_a_consumer_reads_and_commits() -> Outcome {
    let cluster = Cluster::start()?;
    let client = Client::connect(cluster.client_builder())?;
    client.wait(client.admin().create_topic("t"))?;
    let (producer, mut consumer) = (client.producer(|it| it), client.consumer(|it| it.group("g").subscribe(["t"])));
    // Each handle keeps the client's thread alive.
    drop(client);
    assert!(consumer.poll(Duration::from_millis(50))?.is_none());

    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..250).for_each(|n| drop(producer.send("t", "key", n.to_string()).unwrap())));
        }
    });
    // Nobody is calling the client now, and it still sends.
    cluster.wait_for_records("t", 1000).blocking()?;
    assert_eq!(producer.wait(producer.send("t", "key", "last")?)?.offset, 1000);
    producer.close()?;

    let mut count = 0;
    while count < 1001 {
        count += consumer.next_batch()?.unwrap().count();
    }
    consumer.seek(("t", 0), Start::Offset(1000))?;
    assert_eq!(consumer.poll(Duration::MAX)?.unwrap().count(), 1);
    consumer.close()?;
    assert_eq!(cluster.committed("g", "t", 0), Some(1001));
    Ok(())
}

#[test]
fn a_bad_setting_is_an_error() {
    assert_eq!(Client::connect(ottla::Client::builder("")).unwrap_err().kind(), ErrorKind::Config);
}
