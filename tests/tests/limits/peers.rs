//! A slow or silent peer stalls nobody else.

use ottla::{Message, Null};
use ottla_protocol::{ApiKey, messages::*};
use ottla_tests::{raw, read_text};
use tokio::{io::AsyncWriteExt, time::Instant};

use super::*;

/// On a paused clock, work takes no time and only waiting does.
const NO_WAIT: Duration = Duration::from_millis(500);

#[test]
fn clients_that_stop_halfway_delay_no_other_and_hold_little() {
    let bench = Bench::new();
    let listeners = Cluster::builder().listeners("PLAINTEXT://127.0.0.1:9092,SSL://127.0.0.1:9093");
    let cluster = bench.start(listeners.topic("large", 1).topic("t", 1));
    cluster.seed("large", [&vec![0; 500_000]]).unwrap();
    bench.run(4 * MIB, async {
        let _silent = bench.connect().await?;
        let _before_its_handshake = bench.host.dial(([127, 0, 0, 1], 9093).into()).await?;
        let mut mid_frame = bench.connect().await?;
        mid_frame.stream.write_all(&[0, 0, 0, 50, 0, 3]).await?;
        let mut waiting = bench.connect().await?;
        waiting.send(12, &FetchRequest { max_wait_ms: i32::MAX, ..raw::fetch("large", 1, 1) }).await?;
        // It asks for 500 MB, and reads none of it.
        let mut deaf = bench.connect().await?;
        for _ in 0..1000 {
            deaf.send(12, &raw::fetch("large", 0, 1)).await?;
        }
        settle().await;
        assert!(cluster.requests_of(ApiKey::Fetch).len() < 10);

        let (start, client) = (Instant::now(), cluster.client().await?);
        client.producer().send("t", Null, "tea").await?.await?;
        assert_eq!(read_text(&mut client.consumer().group("g").subscribe(["t"]), 1).await?, ["tea"]);
        assert!(start.elapsed() < NO_WAIT);
        Ok(())
    });
}

#[test]
fn a_silent_broker_delays_only_its_own_partitions() {
    let bench = Bench::new();
    let cluster = bench.start(Cluster::builder().brokers(2).topic("t", 2));
    assert_eq!([0, 1].map(|partition| cluster.leader("t", partition)), [Some(1), Some(2)]);
    let rules = [ApiKey::Produce, ApiKey::Fetch].map(|api| cluster.fault(api).broker(2).always().silence());
    bench.run(2 * MIB, async {
        let (start, client) = (Instant::now(), cluster.client().await?);
        let (producer, mut consumer) = (client.producer(), client.consumer().assign(["t"]));
        for value in ["tea", "coffee"] {
            producer.send_message("t", Message::from("lost").partition(1)).await?;
            for rule in &rules {
                rule.wait().await?;
            }
            producer.send_message("t", Message::from(value).partition(0)).await?.await?;
            assert_eq!(read_text(&mut consumer, 1).await?, [value]);
        }
        assert!(start.elapsed() < NO_WAIT);
        Ok(())
    });
}
