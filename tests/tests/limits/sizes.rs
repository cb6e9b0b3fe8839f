//! Frames, what they decode and decompress to, and how many there may be of each thing.

use bytes::Bytes;
use ottla::{Client, admin::NewTopic};
use ottla_protocol::messages::*;
use ottla_protocol::{Compression, Compressor, DecodeProblem, Decompressor, decode_request};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

async fn is_closed(raw: &mut Raw<SimStream>) -> bool {
    matches!(tokio::time::timeout(Duration::from_secs(5), raw.stream.read(&mut [0])).await, Ok(Ok(0)))
}

#[test]
fn a_request_takes_memory_as_it_arrives_and_may_be_100_mib() {
    let bench = Bench::new();
    let _cluster = bench.start(Cluster::builder());
    for (declared, is_refused) in [(100 * MIB, false), (100 * MIB + 1, true)] {
        bench.run(128 << 10, async {
            let mut raw = bench.connect().await?;
            raw.stream.write_u32(declared as u32).await?;
            raw.stream.write_all(&[0; 1000]).await?;
            assert_eq!(is_closed(&mut raw).await, is_refused);
            Ok(())
        });
    }
}

#[test]
fn a_response_takes_memory_as_it_arrives_and_may_be_256_mib() {
    for (declared, is_refused) in [(256 * MIB, false), (256 * MIB + 1, true)] {
        let bench = Bench::new();
        let cluster = bench.start(Cluster::builder());
        let mut listener = bench.host.listen(([127, 0, 0, 1], 9000)).unwrap();
        let error = bench.run(MIB, async {
            // It passes on the handshake and the first metadata, and then answers with a size alone.
            let answer = async {
                let (mut near, mut far) = (listener.accept().await, bench.connect().await?.stream);
                let mut bytes = [0; 4096];
                for _ in 0..2 {
                    let count = near.read(&mut bytes).await?;
                    far.write_all(&bytes[..count]).await?;
                    let count = far.read(&mut bytes).await?;
                    near.write_all(&bytes[..count]).await?;
                }
                near.read_u8().await?;
                near.write_u32(declared as u32).await?;
                std::future::pending().await
            };
            let ask = async {
                let builder = Client::builder("127.0.0.1:9000").network(bench.host.clone());
                let client = builder.timeout(Duration::from_millis(1)).connect().await?;
                Ok(client.admin().topics().await.unwrap_err())
            };
            tokio::select! {
                biased;
                outcome = answer => outcome,
                outcome = ask => outcome,
            }
        });
        assert_eq!(error.to_string().contains("the limit is 268435456"), is_refused, "{error}");
        drop(cluster);
    }
}

/// Metadata v0, which declares so many topics and has so many with an empty name.
fn metadata_frame(declared: u32, present: usize) -> Bytes {
    [&[0, 3, 0, 0, 0, 0, 0, 1, 0, 0], &declared.to_be_bytes()[..], &vec![0; 2 * present]].concat().into()
}

#[test]
fn a_message_decodes_to_256_mib_at_most_and_a_count_alone_takes_nothing() {
    let too_many = 256 * MIB / size_of::<MetadataRequestTopic>() + 1;
    for (frame, problem) in [
        (metadata_frame(1 << 30, 10), DecodeProblem::Length(1 << 30)),
        (metadata_frame(too_many as u32, too_many), DecodeProblem::TooLarge),
    ] {
        assert_eq!(within(1024, || decode_request(&frame)).0.unwrap_err().problem, problem);
    }
}

#[test]
fn a_batch_decompresses_to_128_mib_at_most() {
    for codec in [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd] {
        let mut piece = vec![0; MIB];
        Compressor::new(codec).compress_tail(&mut piece, 0).unwrap();
        // Compressing it all would take long. An LZ4 frame has 7 bytes before its blocks and 4 after them, and the
        // other codecs' streams may be joined end to end.
        let (head, tail) = if codec == Compression::Lz4 { (7, piece.len() - 4) } else { (0, piece.len()) };
        let stream = [&piece[..head], &piece[head..tail].repeat(1024), &piece[tail..]].concat();
        let (outcome, _) = within(400 * MIB, || Decompressor::default().decompress(codec, &stream, &mut Vec::new()));
        assert_says(outcome.unwrap_err(), "past the limit of 134217728 bytes");
    }
}

#[test]
fn partitions_come_10_000_at_once_and_a_million_in_all() {
    let bench = Bench::new();
    let cluster = bench.start(Cluster::builder());
    bench.run(4 * MIB, async {
        let by_hand = NewTopic::new("t").replicas(vec![[1]; 10_001]);
        assert_says(cluster.client().await?.admin().create_topic(by_hand).await.unwrap_err(), "at most 10000");
        assert_says(cluster.create_topic("t", i32::MAX).unwrap_err(), "at most 10000");
        Ok(())
    });
    within(512 * MIB, || (0..100).for_each(|n| cluster.create_topic(&n.to_string(), 10_000).unwrap()));
    assert_says(cluster.create_topic("t", 1).unwrap_err(), "at most 1000000 partitions");
    assert_says(cluster.add_partitions("0", 1).unwrap_err(), "at most 1000000 partitions");
    cluster.delete_topic("0").unwrap();
    cluster.create_topic("t", 1).unwrap();
}

#[test]
fn a_cluster_neither_starts_with_nor_grows_past_1000_brokers() {
    assert_says(Cluster::builder().brokers(1001).start().unwrap_err(), "1 to 1000");
    let bench = Bench::new();
    let (cluster, _) = within(16 * MIB, || bench.start(Cluster::builder().brokers(1000)));
    assert_says(cluster.add_broker().unwrap_err(), "1 to 1000");
}

#[test]
fn a_connection_past_the_limit_is_closed_until_another_ends() {
    let bench = Bench::new();
    let _cluster = bench.start(Cluster::builder().connection_limit(2));
    bench.run(MIB, async {
        let (first, mut second) = (bench.connect().await?, bench.connect().await?);
        assert!(is_closed(&mut bench.connect().await?).await);
        second.call(0, ApiVersionsRequest::default()).await?;
        drop(first);
        settle().await;
        bench.connect().await?.call(0, ApiVersionsRequest::default()).await.map(drop)
    });
}

#[test]
fn the_request_log_keeps_the_latest_10_000_within_4_mib() {
    let bench = Bench::new();
    let cluster = bench.start(Cluster::builder());
    let send = async |count: usize, bytes: usize| {
        let mut raw = bench.connect().await?;
        for _ in 0..count {
            raw.call(0, HeartbeatRequest { group_id: "g".repeat(bytes), ..Default::default() }).await?;
        }
        raw.call(0, ApiVersionsRequest::default()).await?;
        let kept = cluster.requests();
        assert_eq!(kept.last().unwrap().api, ottla_protocol::ApiKey::ApiVersions);
        Ok(kept.len())
    };
    assert_eq!(bench.run(5 * MIB, send(500, 32_000)), 1 + 4 * MIB / 32_021);
    assert_eq!(bench.run(6 * MIB, send(10_100, 1)), 10_000);
}
