//! The input is an API's key and version, a byte each, and then a response without its size.

use arbitrary::Unstructured;
use bytes::Bytes;
use ottla_protocol::{AnyResponse, ApiKey, DecodeError, ErrorCode, decode_any_response};
use ottla_protocol::{encode_response, encode_response_with_unknown_tags};

use super::Target;
use crate::mutation::{body, for_each_version};
use crate::oracle::{judges_any_form, rewritten_response};

pub const TARGET: Target = Target { name: "response", check, seeds, mutate: Some(mutate) };

fn split(input: &[u8]) -> Option<(ApiKey, i16, Bytes)> {
    let ([key, version], frame) = input.split_first_chunk()?;
    Some((ApiKey::from_code((*key).into())?, (*version).into(), Bytes::copy_from_slice(frame)))
}

fn join(version: i16, response: &AnyResponse) -> Option<Vec<u8>> {
    Some([&[response.api() as u8, version as u8], &body(&encode_response(1, version, response).ok()?)[..]].concat())
}

fn seeds() -> Vec<Vec<u8>> {
    for_each_version(|noise, api, version| join(version, &AnyResponse::generate(noise, api, version).unwrap()).unwrap())
}

fn mutate(input: &[u8], noise: &mut Unstructured) -> Option<Vec<u8>> {
    let (api, version, frame) = split(input)?;
    let (_, mut response) = decode_any_response(&frame, api, version).ok()?;
    response.mutate(noise, version).ok()?;
    join(version, &response)
}

fn check(input: &[u8]) {
    let Some((api, asked, frame)) = split(input) else { return };
    let decode = |frame: &Bytes| -> Result<_, DecodeError> { decode_any_response(frame, api, asked) };
    let decoded = match decode(&frame) {
        Ok(decoded) => decoded,
        Err(error) => return assert!(error.offset <= frame.len() && !error.to_string().is_empty()),
    };
    let (correlation_id, response) = &decoded;
    let is_refusal =
        matches!(response, AnyResponse::ApiVersions(it) if it.error_code == ErrorCode::UNSUPPORTED_VERSION);
    let version = if is_refusal { 0 } else { asked };

    for encode in [encode_response, encode_response_with_unknown_tags] {
        let again = body(&encode(*correlation_id, version, response).unwrap());
        assert_eq!(decode(&again).as_ref(), Ok(&decoded));
        assert_eq!(rewritten_response(again.clone(), api, version), Some(again), "{decoded:?}");
    }
    if judges_any_form(api, version)
        && let Some(theirs) = rewritten_response(frame, api, version)
    {
        assert_eq!(decode(&theirs), Ok(decoded));
    }
}
