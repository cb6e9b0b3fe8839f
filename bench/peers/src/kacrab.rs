use std::{sync::Arc, time::Duration};

use job::{BATCH_BYTES, Contender, Job, Outcome, PARTITIONS, REQUEST_BYTES, Role, Tally, Window};
use kacrab::producer::{Producer, ProducerRecord};
use kacrab::{common::TopicPartition, consumer::Consumer};

pub struct Kacrab;

fn settings(job: &Job, own: &[(&'static str, &str)]) -> Vec<(&'static str, String)> {
    let tls = job
        .ca
        .map(|ca| [("security.protocol", "SSL"), ("ssl.truststore.type", "PEM"), ("ssl.truststore.location", ca)]);
    let all = own.iter().copied().chain([("bootstrap.servers", job.address)]).chain(tls.into_iter().flatten());
    all.map(|(key, value)| (key, value.to_owned())).collect()
}

async fn producer(job: &Job) -> Outcome<Producer> {
    let own = [
        ("linger.ms", &*job.linger().as_millis().to_string()),
        ("batch.size", &BATCH_BYTES.to_string()),
        // It counts a request's size generously.
        ("max.request.size", &(2 * REQUEST_BYTES).to_string()),
        ("compression.type", job.codec),
    ];
    let producer = Producer::from_map(settings(job, &own)).await?;
    producer.partitions_for(job.topic).await?;
    Ok(producer)
}

async fn consumer(job: &Job) -> Outcome<Consumer> {
    let is_member = matches!(job.role, Role::Group | Role::Stream);
    let own = [
        ("auto.offset.reset", "earliest"),
        ("enable.auto.commit", "false"),
        ("max.poll.records", "10000"),
        ("group.id", &job.group),
    ];
    let mut consumer = Consumer::from_map(settings(job, &own[..3 + usize::from(is_member)])).await?;
    match is_member {
        true => consumer.subscribe([job.topic])?,
        false => consumer.assign((0..PARTITIONS).map(|partition| TopicPartition::new(job.topic, partition)))?,
    }
    Ok(consumer)
}

async fn poll(consumer: &mut Consumer, tally: &mut Tally) -> Outcome {
    for record in &consumer.poll(Duration::from_secs(1)).await? {
        tally.add(record.value.as_deref());
    }
    Ok(())
}

impl Contender for Kacrab {
    async fn produce(job: &Job) -> Outcome {
        // Its send cannot wait for memory, so one receipt in so many is always awaited.
        let (producer, topic, every) = (producer(job).await?, Arc::<str>::from(job.topic), job.window() / 8);
        let mut window = Window::new(if job.role == Role::Await { job.window() } else { 8 });
        for (n, (key, value)) in job.input().enumerate() {
            let receipt = producer.send(ProducerRecord::topic_key_value(topic.clone(), key, value))?;
            if n % every == 0 {
                tokio::task::yield_now().await;
            }
            if (job.role == Role::Await || n % every == 0)
                && let Some(oldest) = window.push(receipt)
            {
                oldest.await?;
            }
        }
        producer.flush().await?;
        for receipt in window.rest() {
            receipt.await?;
        }
        Ok(())
    }

    async fn consume(job: &Job, tally: &mut Tally) -> Outcome {
        let mut consumer = consumer(job).await?;
        while tally.wants_more() {
            poll(&mut consumer, tally).await?;
        }
        if job.role != Role::Consume {
            consumer.commit_sync().await?;
        }
        Ok(())
    }

    async fn echo(job: &Job) -> Outcome {
        let (producer, mut consumer) = (producer(job).await?, consumer(job).await?);
        let send = async |key: &'static [u8], value: &'static [u8]| {
            Ok(producer.send(ProducerRecord::topic_key_value(job.topic, key, value))?.await.map(drop)?)
        };
        job::round_trips(job, send, async |tally| poll(&mut consumer, tally).await).await
    }
}
