//! The `kafka-protocol` crate, which is generated from Kafka's own schemas, as a second opinion.
//!
//! It allocates whatever a count declares, so it is given only what our decoder has accepted.

use std::fmt::Debug;

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::{self as theirs, RequestKind, ResponseKind};
use kafka_protocol::protocol::{Decodable, Encodable};
use ottla_protocol::ApiKey;

/// Whether the oracle can judge a message that is not in its shortest form.
///
/// It reads a tag that it knows without regard to the tag's size, and takes a struct for null unless its marker is 1.
/// Only these APIs have such fields.
pub fn judges_any_form(api: ApiKey, version: i16) -> bool {
    use ApiKey::*;
    let has_such_fields =
        matches!(api, Produce | Fetch | ApiVersions | CreateTopics | ConsumerGroupHeartbeat | DescribeTopicPartitions);
    !(has_such_fields && api.is_flexible(version))
}

/// What the oracle writes after it has read this request. `None` if it refuses it.
pub fn rewritten_request(mut frame: Bytes, api: ApiKey, version: i16) -> Option<Bytes> {
    let (api, mut out) = (theirs::ApiKey::try_from(api as i16).unwrap(), BytesMut::new());
    let size = frame.len();
    let header = rewrite::<theirs::RequestHeader>(&mut frame, api.request_header_version(version), &mut out)?;
    let message = RequestKind::decode(api, &mut frame, version).ok()?;
    message.encode(&mut out, version).ok()?;
    (out.len() == size || can_write(&(header, message))).then(|| out.freeze())
}

pub fn rewritten_response(mut frame: Bytes, api: ApiKey, version: i16) -> Option<Bytes> {
    let (api, mut out) = (theirs::ApiKey::try_from(api as i16).unwrap(), BytesMut::new());
    let size = frame.len();
    let header = rewrite::<theirs::ResponseHeader>(&mut frame, api.response_header_version(version), &mut out)?;
    let message = ResponseKind::decode(api, &mut frame, version).ok()?;
    message.encode(&mut out, version).ok()?;
    (out.len() == size || can_write(&(header, message))).then(|| out.freeze())
}

/// It holds a tag from 2^31 up as a negative number, and then counts the tag and leaves it out.
fn can_write(message: &impl Debug) -> bool {
    !format!("{message:?}").contains("unknown_tagged_fields: {-")
}

/// The same for a group member's data, which starts with its version.
pub fn rewritten_member_data<T: Decodable + Encodable>(data: &Bytes) -> Option<Bytes> {
    let version = data.first_chunk()?;
    let mut out = BytesMut::from(&version[..]);
    rewrite::<T>(&mut data.slice(2..), i16::from_be_bytes(*version), &mut out).map(|_| out.freeze())
}

fn rewrite<T: Decodable + Encodable>(input: &mut Bytes, version: i16, out: &mut BytesMut) -> Option<T> {
    T::decode(input, version).ok().filter(|value| value.encode(out, version).is_ok())
}
