//! The input is a request without its size.

use bytes::{BufMut, Bytes};
use ottla_protocol::{FrameBuffer, RequestHeader, decode_request};

use super::Target;
use crate::mutation::{body, changed_request, for_each_version, new_request, with_size};
use crate::oracle::{judges_any_form, rewritten_request};

pub const TARGET: Target =
    Target { name: "request", check, seeds: || for_each_version(new_request), mutate: Some(changed_request) };

fn check(input: &[u8]) {
    let frame = through_a_buffer(input);
    let decoded = match decode_request(&frame) {
        Ok(decoded) => decoded,
        Err(error) => return assert!(error.offset <= frame.len() && !error.to_string().is_empty()),
    };
    let (header @ RequestHeader { api, version, .. }, request) = &decoded;
    assert_eq!(RequestHeader::peek(&frame).as_ref(), Ok(header));

    let again = body(&request.encode(header).unwrap());
    assert_eq!(decode_request(&again).as_ref(), Ok(&decoded));
    assert_eq!(rewritten_request(again.clone(), *api, *version), Some(again), "{decoded:?}");
    if judges_any_form(*api, *version)
        && let Some(theirs) = rewritten_request(frame, *api, *version)
    {
        assert_eq!(decode_request(&theirs), Ok(decoded));
    }
}

/// Sends the frame twice, in reads of a size that it picks itself, and gives what comes out.
fn through_a_buffer(frame: &[u8]) -> Bytes {
    let (stream, step) = (with_size(frame).repeat(2), 1 << (3 + frame.last().unwrap_or(&0) % 12));
    let (mut buffer, mut rest, mut frames) = (FrameBuffer::new(frame.len()), &stream[..], Vec::new());
    while !rest.is_empty() {
        let mut space = buffer.space();
        let count = space.chunk_mut().len().min(step).min(rest.len());
        space.put_slice(rest.split_off(..count).unwrap());
        drop(space);
        frames.extend(std::iter::from_fn(|| buffer.next_frame().unwrap()).map(Vec::from));
    }
    assert_eq!(frames, [frame; 2]);
    frames.remove(0).into()
}
