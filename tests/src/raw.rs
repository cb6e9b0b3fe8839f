//! A bare connection, for sending exactly the request that a test means to.

use bytes::Bytes;
use ottla::net::{Stream, read_frame};
use ottla_protocol::batch::{BatchBuilder, ProducerStamp};
use ottla_protocol::{
    AnyRequest, AnyResponse, ApiKey, Compression, Compressor, FrameBuffer, Request, RequestHeader, decode_any_response,
    decode_response, messages::*,
};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::Outcome;

pub struct Raw<S = TcpStream> {
    pub stream: S,
    frames: FrameBuffer,
}

impl Raw {
    /// Connects to the first of some addresses.
    pub async fn connect(addresses: &str) -> Outcome<Self> {
        let stream = TcpStream::connect(addresses.split(',').next().unwrap_or_default()).await?;
        stream.set_nodelay(true)?;
        Ok(Self::over(stream))
    }
}

impl<S: Stream> Raw<S> {
    pub fn over(stream: S) -> Self {
        Self { stream, frames: FrameBuffer::new(1 << 28) }
    }

    pub async fn send<R: Request>(&mut self, version: i16, request: &R) -> Outcome {
        self.send_any(version, &request.clone().into()).await
    }

    pub async fn send_any(&mut self, version: i16, request: &AnyRequest) -> Outcome {
        let header =
            RequestHeader { api: request.api(), version, correlation_id: 1, client_id: Some("raw".to_owned()) };
        Ok(self.stream.write_all_buf(&mut request.encode(&header)?).await?)
    }

    pub async fn receive_any(&mut self, api: ApiKey, version: i16) -> Outcome<AnyResponse> {
        Ok(decode_any_response(&read_frame(&mut self.stream, &mut self.frames).await?, api, version)?.1)
    }

    pub async fn receive<R: Request>(&mut self, version: i16) -> Outcome<R::Response> {
        Ok(decode_response::<R>(&read_frame(&mut self.stream, &mut self.frames).await?, version)?.1)
    }

    pub async fn call<R: Request>(&mut self, version: i16, request: R) -> Outcome<R::Response> {
        self.send(version, &request).await?;
        self.receive::<R>(version).await
    }

    pub async fn produce(&mut self, topic: &str, batch: impl Into<Bytes>) -> Outcome<PartitionProduceResponse> {
        Ok(self.call(9, produce(topic, -1, batch)).await?.responses.remove(0).partition_responses.remove(0))
    }

    pub async fn fetch(&mut self, request: FetchRequest) -> Outcome<Vec<FetchedPartition>> {
        Ok(self.call(12, request).await?.responses.remove(0).partitions)
    }
}

pub fn batch(values: &[&str], stamp: ProducerStamp, compression: Compression) -> Vec<u8> {
    let mut builder = BatchBuilder::new(Vec::new());
    values.iter().for_each(|value| builder.push(ottla::net::Clock::SYSTEM.now(), None, Some(value.as_bytes()), &[]));
    builder.finish(&mut Compressor::new(compression), stamp).expect("a small batch").into_inner()
}

pub fn plain(values: &[&str]) -> Vec<u8> {
    batch(values, ProducerStamp::NONE, Compression::None)
}

/// To partition 0.
pub fn produce(topic: &str, acks: i16, batch: impl Into<Bytes>) -> ProduceRequest {
    let partition_data = vec![PartitionProduceData { index: 0, records: Some(batch.into().into()) }];
    let topic_data = vec![TopicProduceData { name: topic.to_owned(), partition_data, ..Default::default() }];
    ProduceRequest { transactional_id: None, acks, timeout_ms: 10_000, topic_data }
}

/// From partition 0, with no wait.
pub fn fetch(topic: &str, fetch_offset: i64, partition_max_bytes: i32) -> FetchRequest {
    let partitions = vec![FetchPartition { fetch_offset, partition_max_bytes, ..Default::default() }];
    FetchRequest {
        min_bytes: 1,
        topics: vec![FetchTopic { topic: topic.to_owned(), partitions, ..Default::default() }],
        ..Default::default()
    }
}
