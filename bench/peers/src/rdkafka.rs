use std::time::Duration;

use futures_util::StreamExt;
use job::{BATCH_BYTES, BUFFER_BYTES, Contender, Job, Outcome, PARTITIONS, REQUEST_BYTES, Role, Tally, Window};
use rdkafka::config::FromClientConfig;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, StreamConsumer};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryFuture, FutureProducer, FutureRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

pub struct Rdkafka;

fn config(job: &Job, own: &[(&str, &str)]) -> ClientConfig {
    let tls = job.ca.map(|ca| [("security.protocol", "SSL"), ("ssl.ca.location", ca)]);
    let all = own.iter().copied().chain([("bootstrap.servers", job.address)]).chain(tls.into_iter().flatten());
    all.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn producer<P: FromClientConfig>(job: &Job) -> Outcome<P> {
    let own = [
        ("enable.idempotence", "true"),
        ("partitioner", "murmur2_random"),
        ("linger.ms", &job.linger().as_millis().to_string()),
        ("batch.size", &BATCH_BYTES.to_string()),
        ("message.max.bytes", &REQUEST_BYTES.to_string()),
        ("compression.type", job.codec),
        ("queue.buffering.max.kbytes", &(BUFFER_BYTES / 1024).to_string()),
        ("delivery.report.only.error", &(job.role == Role::Produce).to_string()),
    ];
    Ok(config(job, &own).create()?)
}

/// It is never dropped, since closing is not part of the work.
fn consumer<C: FromClientConfig + Consumer>(job: &Job) -> Outcome<&'static C> {
    let own = [
        ("group.id", &*job.group),
        ("auto.offset.reset", "earliest"),
        ("enable.auto.commit", "false"),
        ("check.crcs", "true"),
        // By default it pauses for a second whenever its queue is full.
        ("fetch.queue.backoff.ms", "1"),
    ];
    let consumer: &C = Box::leak(Box::new(config(job, &own).create()?));
    if matches!(job.role, Role::Group | Role::Stream) {
        consumer.subscribe(&[job.topic])?;
    } else {
        let mut partitions = TopicPartitionList::new();
        for partition in 0..PARTITIONS {
            partitions.add_partition_offset(job.topic, partition, Offset::Offset(0))?;
        }
        consumer.assign(&partitions)?;
    }
    Ok(consumer)
}

fn send(producer: &FutureProducer, topic: &str, key: &[u8], value: &[u8]) -> Outcome<DeliveryFuture> {
    Ok(producer.send_result(FutureRecord::to(topic).key(key).payload(value)).map_err(|refused| refused.0)?)
}

async fn written(receipt: DeliveryFuture) -> Outcome {
    Ok(receipt.await?.map(drop).map_err(|failed| failed.0)?)
}

async fn produce_and_await(job: &Job) -> Outcome {
    let (producer, mut window) = (producer(job)?, Window::new(job.window()));
    for (key, value) in job.input() {
        if let Some(oldest) = window.push(send(&producer, job.topic, key, value)?) {
            written(oldest).await?;
        }
    }
    for receipt in window.rest() {
        written(receipt).await?;
    }
    Ok(())
}

impl Contender for Rdkafka {
    async fn produce(job: &Job) -> Outcome {
        if job.role == Role::Await {
            return produce_and_await(job).await;
        }
        let producer: BaseProducer = producer(job)?;
        // Its own blocking poll spins, so sleeping between polls costs it less.
        let breathe = || {
            producer.poll(Duration::ZERO);
            tokio::time::sleep(Duration::from_millis(1))
        };
        for (key, value) in job.input() {
            while producer.send(BaseRecord::to(job.topic).key(key).payload(value)).is_err() {
                breathe().await;
            }
        }
        while producer.in_flight_count() > 0 {
            breathe().await;
        }
        Ok(())
    }

    async fn consume(job: &Job, tally: &mut Tally) -> Outcome {
        if job.role == Role::Stream {
            let consumer = consumer::<StreamConsumer>(job)?;
            let mut messages = consumer.stream().take(job.records);
            while let Some(message) = messages.next().await {
                tally.add(message?.detach().payload());
            }
            return Ok(consumer.commit_consumer_state(CommitMode::Sync)?);
        }
        let consumer = consumer::<BaseConsumer>(job)?;
        for message in consumer.iter().take(job.records) {
            tally.add(message?.payload());
        }
        if job.role == Role::Group {
            consumer.commit_consumer_state(CommitMode::Sync)?;
        }
        Ok(())
    }

    async fn echo(job: &Job) -> Outcome {
        let (producer, consumer) = (producer(job)?, consumer::<StreamConsumer>(job)?);
        let send =
            async |key: &'static [u8], value: &'static [u8]| written(send(&producer, job.topic, key, value)?).await;
        job::round_trips(job, send, async |tally| Ok(consumer.recv().await.map(|it| tally.add(it.payload()))?)).await
    }
}
