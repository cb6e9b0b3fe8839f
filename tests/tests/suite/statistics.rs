//! The statistics, beside what the broker saw.

use std::time::Duration;

use ottla::{ApiKey, ErrorCode};
use ottla_tests::*;

use crate::sim::Sim;

#[tokio::test(start_paused = true)]
async fn they_count_records_retries_time_and_lag() -> Outcome {
    let Sim { cluster, client, .. } = Sim::start(1, 1, &[]).await?;
    let (producer, values) = (client.producer(), numbers(0..100));
    let send = async || producer.send_all("t", values.iter().map(String::as_str)).await.and(producer.flush().await);
    send().await?;
    let before = client.statistics();

    cluster.fault(ApiKey::Produce).error(ErrorCode::NOT_ENOUGH_REPLICAS);
    cluster.fault(ApiKey::Produce).disconnect();
    cluster.fault(ApiKey::Produce).delay(Duration::from_millis(800));
    send().await?;
    cluster.fault(ApiKey::Produce).error(ErrorCode::INVALID_RECORD);
    assert!(send().await.is_err());

    let lately = client.statistics().since(&before);
    let counts = [lately.records_produced, lately.batches_produced, lately.records_failed, lately.batches_retried];
    assert_eq!(counts, [100, 1, 100, 2]);
    assert_eq!([lately.total(|it| it.disconnections), lately.total(|it| it.unanswered_requests)], [1, 1]);
    let latency = lately.latency(ApiKey::Produce);
    assert_eq!((latency.count(), latency.quantile(0.5).as_millis()), (3, 0));
    assert!((800..=900).contains(&latency.quantile(1.0).as_millis()), "{latency:?}");
    assert_eq!(lately.per_second(lately.records_produced), 100.0 / lately.elapsed.as_secs_f64());
    assert!((3000..5000).contains(&lately.total(|it| it.bytes_sent)), "{lately:#?}");

    let mut consumer = client.consumer().group("g").subscribe(["t"]);
    read(&mut consumer, 30).await?;
    consumer.commit().await?;
    let now = client.statistics();
    assert_eq!((now.records_fetched, now.total_lag(), now.lag[0].group.as_deref()), (200, 170, Some("g")));
    read(&mut consumer, 170).await?;
    assert!(tokio::time::timeout(Duration::from_millis(10), consumer.next_batch()).await.is_err());
    assert_eq!((client.statistics().total_lag(), client.statistics().lag[0].position), (0, 200));
    consumer.close().await?;
    assert_eq!((client.statistics().lag.len(), client.statistics().records_fetched), (0, 200));
    Ok(())
}
