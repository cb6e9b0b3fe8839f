use std::{sync::Arc, time::Duration};

use job::{BATCH_BYTES, BUFFER_BYTES, Contender, Job, Outcome, Role, Tally};
use partitionline::{AutoOffsetReset, Compression, Consumer, ConsumerConfig, ConsumerGroup, ConsumerRecords};
use partitionline::{Error, ProduceRecord, Producer, ProducerConfig, TlsConfig};

pub struct Partitionline;

fn tls(job: &Job) -> Outcome<Option<TlsConfig>> {
    Ok(job.ca.map(std::fs::read).transpose()?.map(|ca| TlsConfig::default().ca_pem(ca)))
}

async fn producer(job: &Job) -> Outcome<Producer> {
    let mut config = ProducerConfig::bootstrap([job.address]);
    (config.enable_idempotence, config.linger, config.buffer_memory) = (true, job.linger(), BUFFER_BYTES);
    (config.batch_bytes, config.batch_records, config.tls) = (BATCH_BYTES, 1 << 15, tls(job)?);
    config.compression = match job.codec {
        "none" => Compression::None,
        "gzip" => Compression::Gzip,
        "snappy" => Compression::Snappy,
        "lz4" => Compression::Lz4,
        other => return Err(format!("it has no {other}").into()),
    };
    Ok(Producer::new(config).await?)
}

fn consumer_config(job: &Job) -> Outcome<ConsumerConfig> {
    let mut config = ConsumerConfig::bootstrap([job.address]).auto_offset_reset(AutoOffsetReset::Earliest);
    (config.max_partition_fetch_bytes, config.tls) = (1 << 20, tls(job)?);
    Ok(config)
}

async fn consumer(job: &Job) -> Outcome<Consumer> {
    let mut consumer = Consumer::new(consumer_config(job)?).await?;
    consumer.assign_topic(job.topic, 0).await?;
    Ok(consumer)
}

fn count(records: ConsumerRecords, tally: &mut Tally) {
    records.into_iter().for_each(|record| tally.add(record.value.as_deref()));
}

impl Contender for Partitionline {
    async fn produce(job: &Job) -> Outcome {
        let (producer, topic) = (producer(job).await?, Arc::<str>::from(job.topic));
        let record =
            |(key, value): (&'static [u8], &'static [u8])| ProduceRecord::to(topic.clone()).key(key).value(value);
        if job.role == Role::Await {
            // Only a bulk send gives many acknowledgements.
            let mut input = job.input();
            for _ in 0..job.records.div_ceil(job.window()) {
                producer.send_all(input.by_ref().take(job.window()).map(record)).await?;
            }
            return Ok(());
        }
        for pair in job.input() {
            while let Err(error) = producer.try_send(record(pair)) {
                if !matches!(error, Error::QueueFull) {
                    return Err(error.into());
                }
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
        Ok(producer.flush().await?)
    }

    async fn consume(job: &Job, tally: &mut Tally) -> Outcome {
        if job.role == Role::Consume {
            let mut consumer = consumer(job).await?;
            while tally.wants_more() {
                count(consumer.fetch().await?, tally);
            }
            return Ok(());
        }
        let mut member = ConsumerGroup::join(consumer_config(job)?, &job.group, job.topic).await?;
        while tally.wants_more() {
            count(member.poll().await?, tally);
        }
        Ok(member.commit().await?)
    }

    async fn echo(job: &Job) -> Outcome {
        let (producer, mut consumer) = (producer(job).await?, consumer(job).await?);
        let send = async |key: &'static [u8], value: &'static [u8]| {
            Ok(producer.send(ProduceRecord::to(job.topic).key(key).value(value)).await.map(drop)?)
        };
        job::round_trips(job, send, async |tally| Ok(consumer.fetch().await.map(|records| count(records, tally))?))
            .await
    }
}
