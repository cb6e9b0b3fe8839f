//! Ten times as many cost about ten times as much. `--nocapture` prints the figures.

use ottla::consumer::GroupProtocol;
use ottla::{Message, Null};
use ottla_protocol::messages::*;
use ottla_tests::{numbers, raw, read};

use super::*;

/// Does `work` for a tenth of `count` and for all of it, each time within so many bytes apiece.
#[track_caller]
fn assert_linear(what: &str, count: usize, bytes_each: usize, work: impl AsyncFn(&Bench, usize) -> Outcome) {
    let [few, many] = [count / 10, count].map(|count| {
        let bench = Bench::new();
        let (_, cost) = bench.measure(MIB + count * bytes_each, work(&bench, count));
        let (allocations, peak) = (cost.count_total, cost.bytes_max as f64 / MIB as f64);
        println!("{count} {what}: {allocations} allocations, {peak:.1} MiB at the peak");
        bench.runtime.block_on(async { settle().await });
        assert_eq!(bench.runtime.metrics().num_alive_tasks(), 0, "a task has outlived its owner");
        cost
    });
    assert!(many.count_total <= 12 * few.count_total, "{few:?} {many:?}");
    // A buffer that doubles may be caught just before it does, or just after.
    assert!(many.bytes_total <= 15 * few.bytes_total, "{few:?} {many:?}");
}

fn with_topics(bench: &Bench, names: &[String]) -> Cluster {
    // Batches that are made by hand have today's time, and the network's clock is behind that.
    let builder = Cluster::builder().set("log.message.timestamp.after.max.ms", i64::MAX);
    bench.start(names.iter().fold(builder, |builder, name| builder.topic(name, 1)))
}

#[test]
fn connections() {
    assert_linear("connections", 1000, 32 << 10, async |bench, count| {
        let (topics, mut waiting) = (numbers(0..count), Vec::new());
        let (_cluster, mut writer) = (with_topics(bench, &topics), bench.connect().await?);
        for topic in &topics {
            let mut raw = bench.connect().await?;
            raw.send(12, &FetchRequest { max_wait_ms: i32::MAX, ..raw::fetch(topic, 0, 1000) }).await?;
            waiting.push(raw);
        }
        settle().await;
        for (topic, raw) in topics.iter().zip(&mut waiting) {
            writer.produce(topic, raw::plain(&["tea"])).await?;
            assert_eq!(raw.receive::<FetchRequest>(12).await?.responses[0].partitions[0].high_watermark, 1);
        }
        Ok(())
    });
}

/// Reads so many records in a group, commits and leaves.
async fn read_in_group(client: &ottla::Client, group: &str, topics: &[String], count: usize) -> Outcome {
    let mut consumer = client.consumer().group(group).subscribe(topics);
    assert_eq!(read(&mut consumer, count).await?.len(), count);
    Ok(consumer.close().await?)
}

#[test]
fn partitions() {
    assert_linear("partitions", 10_000, 8 << 10, async |bench, count| {
        let cluster = bench.start(Cluster::builder().brokers(3).topic("t", count as i32));
        let client = cluster.client().await?;
        let producer = client.producer();
        for partition in 0..count as i32 {
            producer.send_message("t", Message::from("tea").partition(partition)).await?;
        }
        producer.flush().await?;
        cluster.stop_broker(2)?;
        read_in_group(&client, "g", &["t".to_owned()], count).await?;
        assert_eq!(cluster.committed("g", "t", count as i32 - 1), Some(1));
        Ok(())
    });
}

#[test]
fn topics() {
    assert_linear("topics", 2000, 16 << 10, async |bench, count| {
        let topics = numbers(0..count);
        let cluster = with_topics(bench, &topics);
        let client = cluster.client().await?;
        let producer = client.producer();
        for topic in &topics {
            producer.send(topic, Null, "tea").await?;
        }
        producer.flush().await?;
        read_in_group(&client, "g", &topics, count).await?;
        assert_eq!(cluster.committed("g", &topics[count - 1], 0), Some(1));
        Ok(())
    });
}

#[test]
fn groups() {
    assert_linear("groups", 1000, 256 << 10, async |bench, count| {
        let (names, mut consumers) = (numbers(0..count), Vec::new());
        let cluster = with_topics(bench, &names);
        let client = cluster.client().await?;
        for (name, protocol) in names.iter().zip([GroupProtocol::Classic, GroupProtocol::Consumer].iter().cycle()) {
            cluster.seed(name, ["tea"])?;
            consumers.push(client.consumer().group(name).protocol(*protocol).subscribe([name]));
        }
        for consumer in &mut consumers {
            read(consumer, 1).await?;
        }
        assert!(names.iter().all(|name| cluster.group(name).unwrap().members.len() == 1));
        for closed in futures_util::future::join_all(consumers.into_iter().map(ottla::Consumer::close)).await {
            closed?;
        }
        assert!(names.iter().all(|name| cluster.committed(name, name, 0) == Some(1)));

        // Changing one partition or topic is no business of the other groups'.
        client.admin().delete_records(names.iter().map(|name| ((name, 0), 1))).await.all()?;
        client.admin().delete_topics(&names).await.all()?;
        assert!(names.iter().all(|name| cluster.committed(name, name, 0).is_none()));
        Ok(())
    });
}

#[test]
fn clusters() {
    assert_linear("clusters", 1000, 64 << 10, async |bench, count| {
        let clusters: Vec<_> = (0..count).map(|_| bench.start(Cluster::builder().port(0))).collect();
        for cluster in &clusters {
            cluster.client().await?.producer().send("t", Null, "tea").await?.await?;
        }
        assert!(clusters.iter().all(|cluster| cluster.records("t").len() == 1));
        Ok(())
    });
}
