//! The table of targets.

mod batch;
#[cfg(feature = "streaming")]
mod checkpoint;
mod codec;
// The streaming build's broker has TLS, and would read a key store that an input names.
#[cfg(not(feature = "streaming"))]
mod compose;
mod connection;
mod hostile_broker;
#[cfg(feature = "streaming")]
mod json_csv;
mod member;
mod properties;
mod request;
mod response;
mod sasl;

use arbitrary::Unstructured;

/// Changes an input by its structure. `None` leaves the change to libFuzzer.
type Mutate = fn(&[u8], &mut Unstructured) -> Option<Vec<u8>>;

pub struct Target {
    pub name: &'static str,
    /// Panics if the input shows a fault.
    pub check: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
    pub mutate: Option<Mutate>,
}

pub const ALL: &[Target] = &[
    request::TARGET,
    response::TARGET,
    batch::TARGET,
    codec::TARGET,
    member::TARGET,
    sasl::TARGET,
    properties::TARGET,
    #[cfg(not(feature = "streaming"))]
    compose::TARGET,
    connection::TARGET,
    hostile_broker::TARGET,
    #[cfg(feature = "streaming")]
    json_csv::TARGET,
    #[cfg(feature = "streaming")]
    checkpoint::TARGET,
];
