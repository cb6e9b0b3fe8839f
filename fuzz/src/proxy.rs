//! Stands between a client and a simulated cluster, noting the requests and falsifying the answers.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::{io, ops::RangeInclusive, time::Duration};

use arbitrary::Unstructured;
use bytes::Bytes;
use ottla::net::{Clock, Network, Pending, Stream, read_frame};
use ottla_mock_broker::SimHost;
use ottla_protocol::fuzz::Generate;
use ottla_protocol::{AnyResponse, ApiKey, FrameBuffer, RequestHeader, decode_any_response, encode_response};
use tokio::{io::AsyncWriteExt, sync::Notify, time::sleep};

use crate::lab::FIRST_PORT;
use crate::mutation::with_size;

/// A broker that lies for ever can keep a client busy for ever, so a run ends after this many requests.
const MOST_REQUESTS: usize = 120;
const ROUND_TRIP: Duration = Duration::from_millis(10);
/// No scenario uses more.
const MOST_APIS: u8 = 13;

/// A change to some of the answers of one API.
#[derive(Debug)]
pub struct Lie {
    /// The API's place among those that the client has used, so that a rare one is picked as often as a common one.
    api: usize,
    /// Which of its answers, counted from 0.
    turns: RangeInclusive<usize>,
    kind: u8,
    noise: Vec<u8>,
}

impl Lie {
    pub const BYTES: usize = 32;

    pub fn new([api, turns, kind, noise @ ..]: &[u8; Self::BYTES]) -> Self {
        let first = turns.trailing_zeros() as usize;
        let turns = first..=if *turns >= 160 { usize::MAX } else { first };
        Self { api: (api % MOST_APIS).into(), turns, kind: kind % 64, noise: noise.to_vec() }
    }

    /// Takes and gives an answer with its size. `None` closes the connection.
    fn tell(&self, asked: &RequestHeader, mut answer: Bytes) -> Option<Bytes> {
        let (noise, version) = (&mut Unstructured::new(&self.noise), asked.version);
        let encode = |response: AnyResponse| encode_response(asked.correlation_id, version, &response).ok();
        match self.kind {
            0 => None,
            1 => Some(Bytes::new()),
            2 => Some(answer.repeat(2).into()),
            3 => Some(Bytes::copy_from_slice(&self.noise)),
            4 | 5 => answer.mutate(noise, version).ok().map(|()| answer),
            6 => Some(encode(AnyResponse::generate(noise, asked.api, version).ok()?)?.to_bytes()),
            _ => {
                let (_, mut response) =
                    decode_any_response(&answer.slice(answer.len().min(4)..), asked.api, version).ok()?;
                (0..=self.kind % 3).try_for_each(|_| response.mutate(noise, version)).ok()?;
                Some(encode(response)?.to_bytes())
            }
        }
    }
}

#[derive(Debug, Default)]
struct State {
    lies: Vec<Lie>,
    /// The APIs in the order of their first answers, each with how many it has had.
    answered: Vec<(ApiKey, usize)>,
    connections: u8,
    /// Each with its broker and its connection.
    requests: Vec<(u8, u8, Bytes)>,
}

#[derive(Debug, Clone, Default)]
pub struct Proxy {
    state: Arc<Mutex<State>>,
    tired: Arc<Notify>,
}

impl Proxy {
    pub fn new(lies: Vec<Lie>) -> Self {
        Self { state: Arc::new(Mutex::new(State { lies, ..State::default() })), ..Self::default() }
    }

    /// The network as `host` sees it, with every connection through this proxy.
    pub fn in_front_of(&self, host: &SimHost) -> impl Network {
        Proxied { proxy: self.clone(), host: host.clone() }
    }

    pub fn requests(&self) -> Vec<(u8, u8, Bytes)> {
        self.state.lock().unwrap().requests.clone()
    }

    /// Waits until there have been too many requests.
    pub async fn tired(&self) {
        self.tired.notified().await;
    }

    /// One request at a time, as a broker takes them.
    async fn relay(self, mut client: impl Stream, mut broker: impl Stream, node: u8) -> io::Result<()> {
        let (mut requests, mut answers) = (FrameBuffer::new(1 << 24), FrameBuffer::new(1 << 24));
        let connection = {
            let mut state = self.state.lock().unwrap();
            state.connections = state.connections.wrapping_add(1);
            state.connections
        };
        loop {
            let request = read_frame(&mut client, &mut requests).await?;
            self.note((node, connection, request.clone()));
            broker.write_all(&with_size(&request)).await?;
            let answer = with_size(&read_frame(&mut broker, &mut answers).await?).into();
            sleep(ROUND_TRIP).await;
            let answer = match RequestHeader::peek(&request) {
                Ok(header) => self.falsify(&header, answer),
                Err(_) => Some(answer),
            };
            client.write_all(&answer.ok_or(io::ErrorKind::ConnectionAborted)?).await?;
        }
    }

    fn note(&self, request: (u8, u8, Bytes)) {
        let requests = &mut self.state.lock().unwrap().requests;
        requests.push(request);
        if requests.len() >= MOST_REQUESTS {
            self.tired.notify_one();
        }
    }

    fn falsify(&self, asked: &RequestHeader, answer: Bytes) -> Option<Bytes> {
        let State { lies, answered, .. } = &mut *self.state.lock().unwrap();
        let api = answered.iter().position(|(api, _)| *api == asked.api).unwrap_or_else(|| {
            answered.push((asked.api, 0));
            answered.len() - 1
        });
        let turn = answered[api].1;
        answered[api].1 += 1;
        let mut due = lies.iter().filter(|lie| lie.api == api && lie.turns.contains(&turn));
        due.try_fold(answer, |answer, lie| lie.tell(asked, answer))
    }
}

#[derive(Debug)]
struct Proxied {
    proxy: Proxy,
    host: SimHost,
}

impl Network for Proxied {
    fn resolve<'a>(&'a self, name: &'a str) -> Pending<'a, Vec<IpAddr>> {
        self.host.resolve(name)
    }

    fn connect(&self, address: SocketAddr) -> Pending<'_, Box<dyn Stream>> {
        Box::pin(async move {
            let (broker, (near, far)) = (self.host.dial(address).await?, tokio::io::duplex(1 << 20));
            tokio::spawn(self.proxy.clone().relay(far, broker, u8::from(address.port() != FIRST_PORT)));
            Ok(Box::new(near) as Box<dyn Stream>)
        })
    }

    fn clock(&self) -> Clock {
        self.host.clock()
    }

    fn seed(&self) -> u64 {
        self.host.seed()
    }
}
