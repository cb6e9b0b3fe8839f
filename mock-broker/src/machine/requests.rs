//! The log of requests that tests can read.

use std::{collections::VecDeque, sync::Arc};

use ottla_protocol::{AnyRequest, ApiKey};

/// The log keeps the latest requests, up to both of these limits.
const MOST_REQUESTS: usize = 10_000;
const MOST_BYTES: usize = 4 << 20;

/// A request that the cluster received.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SeenRequest {
    /// Its API.
    pub api: ApiKey,
    /// Its version.
    pub version: i16,
    /// The broker that got it.
    pub broker: i32,
    /// The listener that it came in on.
    pub listener: Arc<str>,
    /// The name that the client gave itself.
    pub client_id: Arc<str>,
    /// Whom the connection is from, such as `User:alice` or `User:ANONYMOUS`.
    pub principal: Arc<str>,
    /// When it came, in milliseconds since 1970.
    pub time: i64,
    /// Its fields. The record batches of a Produce request are left out, and `Debug` does not show a login's messages.
    pub request: Arc<AnyRequest>,
}

#[derive(Default)]
pub struct RequestLog {
    entries: VecDeque<(SeenRequest, usize)>,
    bytes: usize,
}

impl RequestLog {
    /// `size` is what it took on the wire, less record batches.
    pub fn push(&mut self, request: SeenRequest, size: usize) {
        self.entries.push_back((request, size));
        self.bytes += size;
        while self.entries.len() > MOST_REQUESTS || (self.bytes > MOST_BYTES && self.entries.len() > 1) {
            self.bytes -= self.entries.pop_front().map_or(0, |(_, size)| size);
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &SeenRequest> {
        self.entries.iter().map(|(request, _)| request)
    }
}
