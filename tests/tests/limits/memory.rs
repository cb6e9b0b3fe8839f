//! The broker, the producer and the consumer each keep to their memory settings.

use ottla::{Compression, Null};

use super::*;

#[test]
fn a_broker_holds_about_its_limit_whatever_the_batches() {
    let recompressed = [("compression.type", "snappy")];
    for (size, settings) in [(1, &[][..]), (100_000, &[]), (100_000, &recompressed)] {
        let (bench, value) = (Bench::new(), vec![0; size]);
        let cluster = bench.start(Cluster::builder().memory_limit(MIB).topic_with("t", 1, settings));
        let fill = || (0u32..).find_map(|key| cluster.seed("t", [(&key.to_be_bytes(), &value)]).err()).unwrap();
        assert_says(within(2 * MIB, fill).0, "memory limit of 1048576 bytes");
        // No key is there twice, so this rewrites every batch.
        within(2 * MIB, || cluster.compact("t", 0).unwrap());
    }
}

#[test]
fn a_producer_whose_broker_is_gone_keeps_to_its_buffer() {
    const BUFFER: usize = 2 * MIB;
    for (partitions, size, compression) in
        [(1, 100, Compression::None), (1000, 100, Compression::None), (3, 100_000, Compression::Snappy)]
    {
        let (bench, value) = (Bench::new(), vec![0; size]);
        let cluster = bench.start(Cluster::builder().topic("t", partitions));
        let producer = bench.run(4 * MIB, async {
            let producer = cluster.client().await?.producer_builder().buffer_memory(BUFFER).compression(compression);
            let producer = producer.max_block(Duration::from_secs(2)).build();
            producer.send("t", Null, "first").await?.await?;
            Ok(producer)
        });
        cluster.stop_broker(1).unwrap();
        let error = bench.run(BUFFER + (256 << 10) + (2 << 10) * partitions as usize, async {
            settle().await;
            for key in 0..u32::MAX {
                if let Err(error) = producer.send("t", key.to_be_bytes(), &value).await {
                    return Ok(error);
                }
            }
            unreachable!()
        });
        assert_says(error, "buffer.memory");
    }
}

#[test]
fn a_consumer_that_is_not_polled_keeps_to_its_prefetch() {
    const PREFETCH: usize = 2 * MIB;
    for (brokers, partitions, polls) in [(1, 1, 0), (3, 300, 0), (3, 300, 1)] {
        let (bench, value) = (Bench::new(), vec![0; 10_000]);
        let cluster = bench.start(Cluster::builder().brokers(brokers).topic("t", partitions));
        cluster.seed("t", (0..3000).map(|n| ottla::Message::from(&value).partition(n % partitions))).unwrap();
        // While a response is on its way, the simulated network has a copy of it.
        let (_consumer, cost) = bench.measure(PREFETCH * 5 / 2, async {
            let client = cluster.client().await?;
            let mut consumer = client.consumer().group("g").prefetch_bytes(PREFETCH).subscribe(["t"]);
            for _ in 0..polls {
                consumer.next_batch().await?;
            }
            tokio::time::sleep(Duration::from_secs(60)).await;
            Ok(consumer)
        });
        assert!((PREFETCH / 2..2 * PREFETCH).contains(&(cost.bytes_current as usize)), "{cost:?}");
    }
}
