use std::time::Duration;

use futures_util::StreamExt;
use job::{BATCH_BYTES, BUFFER_BYTES, Contender, Job, Outcome, PARTITIONS, Role, Tally, Window};
use krafka::auth::{AuthConfig, TlsConfig};
use krafka::consumer::{AutoOffsetReset, Consumer};
use krafka::{Compression, Kafka, Record, producer::Producer};

pub struct Krafka;

async fn connect(job: &Job) -> Outcome<Kafka> {
    let tls = job.ca.map(|ca| AuthConfig::ssl(TlsConfig::default().with_ca_cert(ca)));
    Ok(tls.into_iter().fold(Kafka::builder(job.address), |builder, tls| builder.security(tls)).connect().await?)
}

async fn producer(job: &Job) -> Outcome<Producer> {
    let compression = match job.codec {
        "gzip" => Compression::Gzip,
        "snappy" => Compression::Snappy,
        "lz4" => Compression::Lz4,
        "zstd" => Compression::Zstd,
        _ => Compression::None,
    };
    let builder = connect(job).await?.producer().linger(job.linger()).compression(compression);
    Ok(builder.batch_size(BATCH_BYTES).buffer_memory(BUFFER_BYTES).build().await?)
}

async fn consumer(job: &Job) -> Outcome<Consumer> {
    let (kafka, is_member) = (connect(job).await?, matches!(job.role, Role::Group | Role::Stream));
    let builder = if is_member { kafka.consumer(&job.group) } else { kafka.consumer_without_group() };
    // With a small buffer it throws fetched records away, and fetches them again.
    let builder = builder.max_poll_records(10_000).max_buffered_records(1_000_000);
    let consumer = builder.auto_offset_reset(AutoOffsetReset::Earliest).build().await?;
    match is_member {
        true => consumer.subscribe([job.topic]).await?,
        false => consumer.assign(job.topic, (0..PARTITIONS).collect()).await?,
    }
    Ok(consumer)
}

async fn poll(consumer: &Consumer, tally: &mut Tally) -> Outcome {
    for record in consumer.poll(Duration::from_secs(1)).await? {
        tally.add(record.value.as_deref());
    }
    Ok(())
}

impl Contender for Krafka {
    async fn produce(job: &Job) -> Outcome {
        let (producer, mut window) = (producer(job).await?, Window::new(job.window()));
        for (key, value) in job.input() {
            let receipt = producer.enqueue(Record::new(job.topic, value).key(key)).await?;
            if job.role == Role::Await
                && let Some(oldest) = window.push(receipt)
            {
                let _written = oldest.await?;
            }
        }
        producer.flush().await?;
        for receipt in window.rest() {
            let _written = receipt.await?;
        }
        Ok(())
    }

    async fn consume(job: &Job, tally: &mut Tally) -> Outcome {
        let consumer = consumer(job).await?;
        if job.role == Role::Stream {
            let mut records = consumer.stream().take(job.records);
            while let Some(record) = records.next().await {
                tally.add(record?.value.as_deref());
            }
        }
        while tally.wants_more() {
            poll(&consumer, tally).await?;
        }
        if job.role != Role::Consume {
            consumer.commit().await?;
        }
        Ok(())
    }

    async fn echo(job: &Job) -> Outcome {
        let (producer, consumer) = (producer(job).await?, consumer(job).await?);
        let send = async |key: &'static [u8], value: &'static [u8]| {
            Ok(producer.send(Record::new(job.topic, value).key(key)).await.map(drop)?)
        };
        job::round_trips(job, send, async |tally| poll(&consumer, tally).await).await
    }
}
