//! A job in a container prints the events that a program on the host sends.
//!
//! With no argument, the host and the containers are simulated, and the job first fails as it does when Kafka advertises
//! `localhost`. With a bootstrap address, it runs on that cluster.

use ottla::{Client, ClientBuilder, NewTopic};
use ottla_mock_broker::{Cluster, SimNetwork};
use ottla_streaming::{Session, Sink, Streaming, StreamingQuery};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const EVENT: &str = r#"{"company_id":"COMPANY_001","company_name":"Acme","report_type":"10-K","reporting_date":"2026-08-08","event_id":"e1","source":"filings"}"#;

async fn start(client: ClientBuilder) -> ottla_streaming::Result<StreamingQuery> {
    let session = Session::new();
    session.read_stream().client(client).option("subscribe", "financial_events").load()?;
    let sql = "SELECT CAST(key AS STRING) AS key, CAST(value AS STRING) AS value, topic, partition, offset, timestamp FROM kafka";
    session.sql(sql).await?.write_stream().sink(Sink::console()).start().await
}

async fn send_and_print(producer: ClientBuilder, job: ClientBuilder) -> Outcome {
    let client = producer.connect().await?;
    client.admin().create_topic(NewTopic::new("financial_events").partitions(1)).await?;
    let query = start(job).await?;
    query.process_all_available().await?;
    client.producer().send("financial_events", "COMPANY_001", EVENT).await?.await?;
    query.process_all_available().await?;
    Ok(query.stop().await?)
}

#[tokio::main]
async fn main() -> Outcome {
    if let Some(bootstrap) = std::env::args().nth(1) {
        return send_and_print(Client::builder(&bootstrap), Client::builder(&bootstrap)).await;
    }
    let docker = SimNetwork::new();
    let container = docker.container("kafka").publish(9092, 9092);
    let kafka = || Cluster::builder().on(container.clone());
    let in_container = |bootstrap| Client::builder(bootstrap).network(docker.container("job"));

    let broken = kafka().advertised_listeners("PLAINTEXT://localhost:9092").topic("financial_events", 1).start()?;
    let error = start(in_container("kafka:9092")).await.err().ok_or("the job reached a broker that it should not")?;
    println!("With one listener, the job fails:\n{error}\n\nWith a second listener for the containers:");
    drop(broken);

    let _fixed = kafka()
        .listeners("HOST://:9092,DOCKER://:29092")
        .advertised_listeners("HOST://localhost:9092,DOCKER://kafka:29092")
        .set("listener.security.protocol.map", "HOST:PLAINTEXT,DOCKER:PLAINTEXT")
        .set("inter.broker.listener.name", "DOCKER")
        .start()?;
    send_and_print(Client::builder("localhost:9092").network(docker.host()), in_container("kafka:29092")).await
}
