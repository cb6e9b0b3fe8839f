//! Whole tests, from starting a broker to stopping it.

use job::Outcome;
use ottla::Client;
use ottla_mock_broker::{Cluster, SimNetwork};

pub async fn send_read_commit() -> Outcome {
    let cluster = Cluster::builder().topic("t", 1).start()?;
    let client = cluster.client().await?;
    client.producer().send("t", "k", "v").await?.await?;
    let mut consumer = client.consumer().group("g").subscribe(["t"]);
    consumer.next_record().await?.ok_or("no record")?.done();
    consumer.commit().await?;
    Ok(consumer.close().await?)
}

/// A container cannot read from a broker that advertises localhost, and can from one that advertises its name.
pub async fn localhost_in_docker() -> Outcome {
    for (advertised, works) in [("PLAINTEXT://localhost:9092", false), ("PLAINTEXT://kafka:9092", true)] {
        let docker = SimNetwork::new();
        let cluster = Cluster::builder().on(docker.container("kafka")).advertised_listeners(advertised).start()?;
        cluster.seed("t", ["v"])?;
        let job = Client::builder("kafka:9092").network(docker.container("spark")).connect().await?;
        if job.consumer().subscribe(["t"]).next_batch().await.is_ok() != works {
            return Err(format!("the wrong outcome with {advertised}").into());
        }
    }
    Ok(())
}

pub async fn start_and_stop() -> Outcome {
    Ok(Cluster::builder().topic("t", 1).start().map(drop)?)
}
