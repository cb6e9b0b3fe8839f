//! Posing as older releases, and upkeep on the cluster's clock.

use std::time::Duration;

use ottla::Message;
use ottla_mock_broker::{Cluster, KafkaVersion};
use ottla_protocol::{ApiKey, ErrorCode, messages::*};
use ottla_tests::{Outcome, raw::Raw, read_text};

#[tokio::test]
async fn a_cluster_serves_only_the_versions_of_its_release() -> Outcome {
    for (release, newest_fetch) in [("2.8", 12), ("3.9", 17), ("4.4", 18)] {
        let cluster = Cluster::builder().pose_as(release.parse()?).topic("t", 1).start()?;
        let client = cluster.client().await?;
        client.producer().send("t", "k", "v").await?.await?;
        assert_eq!(read_text(&mut client.consumer().assign(["t"]), 1).await?, ["v"]);
        assert_eq!(cluster.requests_of(ApiKey::Fetch)[0].version, newest_fetch);

        let mut raw = Raw::connect(&cluster.bootstrap_servers()).await?;
        let (name, is_old) = ("a".to_owned(), release != "4.4");
        let hello = ApiVersionsRequest {
            client_software_name: name.clone(),
            client_software_version: name,
            ..Default::default()
        };
        assert_eq!(raw.call(5, hello).await?.error_code == ErrorCode::UNSUPPORTED_VERSION, is_old);
        assert_eq!(raw.call(13, MetadataRequest::default()).await.is_err(), is_old);
    }
    assert!("3.0".parse::<KafkaVersion>().unwrap_err().to_string().contains("is not 2.8, 3.9 or 4.4"));
    Ok(())
}

#[test]
fn only_a_retention_that_was_set_drops_records() -> Outcome {
    let by_topic =
        Cluster::builder().topic("default", 1).topic_with("brief", 1, &[("retention.ms", "3600000")]).start()?;
    let by_broker = Cluster::builder().set("log.retention.hours", 1).topic("brief", 1).start()?;
    by_topic.seed("default", [Message::from("from 1970").timestamp(1)])?;
    for cluster in [&by_topic, &by_broker] {
        cluster.seed("brief", ["a", "b"])?;
        cluster.advance_clock(Duration::from_secs(50 * 60));
        assert_eq!(cluster.records("brief").len(), 2);
        cluster.advance_clock(Duration::from_secs(20 * 60));
        assert_eq!(Vec::from_iter(cluster.offsets("brief").into_values().map(|it| (it.start, it.end))), [(2, 2)]);
    }
    assert_eq!(by_topic.records("default").len(), 1);
    Ok(())
}
