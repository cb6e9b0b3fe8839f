//! A request's circumstances, and what can come of it.

use std::net::IpAddr;

use ottla_protocol::{AnyResponse, ApiKey, ErrorCode};

pub type ConnectionId = u64;

/// The topic and partition that a fault rule is about. What it does not name, it covers.
#[derive(Debug, Default)]
pub struct Scope {
    pub topic: Option<String>,
    pub partition: Option<i32>,
}

impl Scope {
    pub fn is_everything(&self) -> bool {
        self.topic.is_none() && self.partition.is_none()
    }

    /// `partition` is `None` for a request about the whole topic.
    pub fn covers(&self, topic: &str, partition: Option<i32>) -> bool {
        self.topic.as_deref().is_none_or(|own| own == topic)
            && self.partition.zip(partition).is_none_or(|(own, other)| own == other)
    }
}

/// An error that a fault rule puts in a request's way.
#[derive(Debug, Clone, Copy)]
pub struct Injected<'a> {
    pub code: ErrorCode,
    pub scope: &'a Scope,
    pub after_write: bool,
}

/// Who is asking, and when.
#[derive(Debug, Clone, Copy)]
pub struct Call<'a> {
    pub connection: ConnectionId,
    pub broker: i32,
    pub listener: &'a str,
    pub is_controller: bool,
    pub client_id: &'a str,
    pub client_ip: IpAddr,
    pub principal: &'a str,
    pub api: ApiKey,
    pub version: i16,
    /// Milliseconds since 1970.
    pub now: i64,
    /// When the request was first handled, and whether that is now. One that was told to wait is handled again.
    pub since: i64,
    pub is_first: bool,
    pub injected: Option<Injected<'a>>,
}

impl Call<'_> {
    fn fault_if(&self, applies: impl FnOnce(&Injected) -> bool) -> Result<(), ErrorCode> {
        self.injected.filter(applies).map_or(Ok(()), |injected| Err(injected.code))
    }

    /// An error that is injected into the request as a whole.
    pub fn fault(&self) -> Result<(), ErrorCode> {
        self.fault_if(|injected| !injected.after_write && injected.scope.is_everything())
    }

    /// An error that is injected into the part of the request about a partition, or about a whole topic.
    pub fn fault_in(&self, topic: &str, partition: Option<i32>) -> Result<(), ErrorCode> {
        self.fault_if(|injected| {
            !injected.after_write
                && injected.scope.covers(topic, partition)
                && (partition.is_some() || injected.scope.partition.is_none())
        })
    }

    pub fn fault_after_write(&self, topic: &str, partition: i32) -> Result<(), ErrorCode> {
        self.fault_if(|injected| injected.after_write && injected.scope.covers(topic, Some(partition)))
    }
}

pub enum Reply {
    Send(AnyResponse),
    Nothing,
    /// Kafka's answer to what it cannot answer.
    Close(&'static str),
    /// Ask again at this time, or when the connection is among the woken.
    Wait(i64),
    /// The response will be among the machine's replies.
    Later,
}

impl<T: Into<AnyResponse>> From<T> for Reply {
    fn from(response: T) -> Self {
        Self::Send(response.into())
    }
}
