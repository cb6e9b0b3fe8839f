//! The input is a [`Setup`] and then the bytes that clients send to a broker.
//!
//! The four bytes of a request's correlation id are a pause before it, nothing, a broker and a connection. So one input
//! can be several members of a group, and can let their sessions run out.

use std::collections::{BTreeMap, VecDeque};
use std::{sync::LazyLock, time::Duration};

use arbitrary::Unstructured;
use bytes::Bytes;
use ottla::net::read_frame;
use ottla_mock_broker::sim::SimStream;
use ottla_protocol::messages::{ApiVersionsRequest, SaslHandshakeRequest};
use ottla_protocol::{ApiKey, Decompressor, FrameBuffer, Request, RequestHeader, decode_any_response, encode_request};
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};

use super::Target;
use crate::lab::{self, Lab, Setup};
use crate::mutation::{body, changed_request, for_each_version, new_request, with_size};
use crate::{proxy::Proxy, scenarios};

pub const TARGET: Target = Target { name: "connection", check, seeds, mutate: Some(mutate) };

const CORRELATION_ID: std::ops::Range<usize> = 4..8;
/// How long an answer is waited for before the next request goes.
const PATIENCE: Duration = Duration::from_millis(100);

/// Requests without their sizes.
type Frames = Vec<Vec<u8>>;

/// What our client sends in each scenario.
static SESSIONS: LazyLock<Vec<(Setup, Frames)>> = LazyLock::new(|| {
    let record = |(setup, scenario)| {
        lab::run(async {
            let (lab, proxy) = (Lab::start(setup), Proxy::new(Vec::new()));
            scenarios::play(scenario, &lab, &proxy).await;
            let route = |(broker, connection, frame): (u8, u8, Bytes)| {
                let mut frame = frame.to_vec();
                frame[CORRELATION_ID].copy_from_slice(&[0, 0, broker, connection]);
                frame
            };
            (setup, proxy.requests().into_iter().map(route).collect())
        })
    };
    scenarios::samples().map(record).collect()
});

fn join(setup: Setup, frames: &[Vec<u8>]) -> Vec<u8> {
    std::iter::once(setup.0).chain(frames.iter().flat_map(|frame| with_size(frame))).collect()
}

/// The whole frames, and what is left after them.
fn split(input: &[u8]) -> Option<(Setup, Frames, &[u8])> {
    let ((setup, mut rest), mut frames) = (input.split_first()?, Vec::new());
    while let Some((size, after)) = rest.split_first_chunk()
        && let Some((frame, after)) = after.split_at_checked(u32::from_be_bytes(*size) as usize)
    {
        frames.push(frame.to_vec());
        rest = after;
    }
    Some((Setup(*setup), frames, rest))
}

fn seeds() -> Vec<Vec<u8>> {
    let generated = for_each_version(new_request);
    let by_api = generated.chunk_by(|a, b| a[..2] == b[..2]).map(|frames| join(Setup::FULL, frames));
    SESSIONS.iter().map(|(setup, frames)| join(*setup, frames)).chain(by_api).collect()
}

fn mutate(input: &[u8], noise: &mut Unstructured) -> Option<Vec<u8>> {
    let (setup, mut frames, _) = split(input)?;
    // Several at once, since a run is slow and most changes do no harm.
    (0..noise.int_in_range(1..=6).ok()?).filter_map(|_| change(&mut frames, noise)).last()?;
    Some(join(setup, &frames))
}

fn change(frames: &mut Frames, noise: &mut Unstructured) -> Option<()> {
    let (index, other) = (noise.choose_index(frames.len()).ok()?, noise.choose_index(frames.len()).ok()?);
    match noise.int_in_range(0..=15).ok()? {
        0 => drop(frames.drain(index..other.max(index + 1))),
        1 => frames.swap(index, other),
        2 => frames.insert(other, frames[index].clone()),
        3 => frames.push(frames[index].clone()),
        4 => frames[index].get_mut(CORRELATION_ID)?[0] = noise.arbitrary().ok()?,
        5 | 6 => {
            let (_, session) = noise.choose(&SESSIONS).ok()?;
            frames.insert(index + 1, noise.choose(session).ok()?.clone());
        }
        7 => {
            let api = *noise.choose(ApiKey::ALL).ok()?;
            let version = noise.int_in_range(api.versions()).ok()?;
            frames.insert(index + 1, new_request(noise, api, version));
        }
        8 => frames.insert(index + 1, changed_request(&frames[index], noise)?),
        _ => frames[index] = changed_request(&frames[index], noise)?,
    }
    Some(())
}

struct Connection {
    stream: SimStream,
    frames: FrameBuffer,
    unanswered: VecDeque<RequestHeader>,
    /// After a handshake in version 0, the messages of a login have no header.
    may_be_bare: bool,
}

impl Connection {
    async fn open(lab: &Lab, broker: u8) -> Self {
        let (stream, frames) = (lab.dial(broker).await, FrameBuffer::new(256 << 20));
        Self { stream, frames, unanswered: VecDeque::new(), may_be_bare: false }
    }

    /// Sends a request and checks the answers that come. `None` if the broker has closed the connection.
    async fn send(mut self, frame: &[u8]) -> Option<Self> {
        if let Ok(mut header) = RequestHeader::peek(&Bytes::copy_from_slice(frame)) {
            // Each gets an id of its own, so that an answer names one request.
            header.correlation_id = self.unanswered.back().map_or(0, |last| last.correlation_id + 1);
            let frame =
                [&frame[..CORRELATION_ID.start], &header.correlation_id.to_be_bytes(), &frame[CORRELATION_ID.end..]];
            self.may_be_bare |= (header.api, header.version) == (SaslHandshakeRequest::API, 0);
            self.unanswered.push_back(header);
            self.stream.write_all(&with_size(&frame.concat())).await.ok()?;
        } else {
            self.stream.write_all(&with_size(frame)).await.ok()?;
        }
        while let Ok(answer) = timeout(PATIENCE, read_frame(&mut self.stream, &mut self.frames)).await {
            self.check(&answer.ok()?);
            if self.unanswered.is_empty() {
                break;
            }
        }
        Some(self)
    }

    /// Answers come in order and decode. Only a Produce request may go without one.
    fn check(&mut self, answer: &Bytes) {
        while let Some(header) = self.unanswered.pop_front() {
            if self.may_be_bare {
                return;
            } else if answer.starts_with(&header.correlation_id.to_be_bytes()) {
                return drop(decode_any_response(answer, header.api, header.version).unwrap());
            }
            assert_eq!(header.api, ApiKey::Produce, "a request was passed over");
        }
        assert!(self.may_be_bare, "an answer came that nobody asked for");
    }
}

fn check(input: &[u8]) {
    let Some((setup, frames, rest)) = split(input) else { return };
    lab::run(async {
        let (lab, mut connections) = (Lab::start(setup), BTreeMap::new());
        for frame in &frames {
            let [pause, _, broker, number] = frame.get(CORRELATION_ID).map_or([0; 4], |id| id.try_into().unwrap());
            if pause > 0 {
                sleep(Duration::from_millis(10 * u64::from(pause).pow(2))).await;
            }
            let connection = match connections.remove(&(broker, number)) {
                Some(connection) => connection,
                None => Connection::open(&lab, broker).await,
            };
            connections.extend(connection.send(frame).await.map(|open| ((broker, number), open)));
        }
        lab.dial(0).await.write_all(rest).await.unwrap();
        drop(connections);
        // Sessions, transactions and retention run out.
        lab.cluster.advance_clock(Duration::from_secs(3600));
        check_health(&lab).await;
    });
}

/// The broker still answers, and whatever it has stored can be read in order.
async fn check_health(lab: &Lab) {
    let header = RequestHeader::new::<ApiVersionsRequest>(0, 0, "");
    let request = body(&encode_request(&header, &ApiVersionsRequest::default()).unwrap());
    assert!(Connection::open(lab, 0).await.send(&request).await.is_some_and(|it| it.unanswered.is_empty()));

    for (name, _) in lab.cluster.topics().iter().flat_map(|topic| lab.cluster.offsets(topic)) {
        let (mut next_offset, mut scratch) = (0, Vec::new());
        for batch in lab.cluster.batches(&name.topic, name.partition) {
            assert_eq!(batch.check_crc(), Ok(()));
            for record in batch.records(&mut Decompressor::default(), &mut scratch).unwrap() {
                let offset = record.unwrap().offset;
                assert!((next_offset..batch.next_offset()).contains(&offset), "{name} has {offset} in {batch:?}");
                next_offset = offset + 1;
            }
        }
    }
}
