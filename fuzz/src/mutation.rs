//! Making and changing inputs by their structure, which reaches far deeper than changing bytes does.

use arbitrary::Unstructured;
use bytes::Bytes;
use ottla_protocol::{AnyRequest, ApiKey, Frame, RequestHeader, decode_request};

/// Lends random bytes, which are the same for the same seed.
pub fn with_noise<T>(seed: u64, choose: impl FnOnce(&mut Unstructured) -> T) -> T {
    let mut noise = [0; 512];
    fastrand::Rng::with_seed(seed).fill(&mut noise);
    choose(&mut Unstructured::new(&noise))
}

/// One value for each version of each API.
pub fn for_each_version<T>(make: impl Fn(&mut Unstructured, ApiKey, i16) -> T) -> Vec<T> {
    let pairs = ApiKey::ALL.iter().flat_map(|api| api.versions().map(|version| (*api, version)));
    pairs.zip(0..).map(|((api, version), seed)| with_noise(seed, |noise| make(noise, api, version))).collect()
}

/// A frame without its size.
pub fn body(frame: &Frame) -> Bytes {
    frame.to_bytes().slice(4..)
}

pub fn with_size(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

pub fn new_request(noise: &mut Unstructured, api: ApiKey, version: i16) -> Vec<u8> {
    let header = RequestHeader { api, version, correlation_id: 0, client_id: None };
    body(&AnyRequest::generate(noise, api, version).unwrap().encode(&header).unwrap()).into()
}

/// The request with one field changed, or in another version. `None` if it does not decode.
pub fn changed_request(frame: &[u8], noise: &mut Unstructured) -> Option<Vec<u8>> {
    let (mut header, mut request) = decode_request(&Bytes::copy_from_slice(frame)).ok()?;
    if noise.ratio(1, 8).ok()? {
        header.version = noise.int_in_range(header.api.versions()).ok()?;
    } else {
        request.mutate(noise, header.version).ok()?;
    }
    Some(body(&request.encode(&header).ok()?).into())
}

/// The text with a line of `others` put in, or with one of its lines or one of its values replaced.
pub fn changed_lines(text: &[u8], others: &[&str], separator: char, noise: &mut Unstructured) -> Option<Vec<u8>> {
    const EXTREMES: [&str; 10] =
        ["", "0", "-1", "1", "65535", "2147483647", "-2147483648", "9223372036854775807", "true", "é"];
    let mut lines: Vec<_> = str::from_utf8(text).ok()?.split('\n').map(String::from).collect();
    let (place, other) = (noise.choose_index(lines.len()).ok()?, *noise.choose(others).ok()?);
    let key = lines[place].split(separator).next()?.to_owned();
    let space = if separator == ':' { " " } else { "" };
    match noise.int_in_range(0..=4).ok()? {
        0 => drop(lines.remove(place)),
        1 => lines[place] = format!("{key}{separator}{space}{}", noise.choose(&EXTREMES).ok()?),
        2 => lines[place] = format!("{key}{separator}{}", other.split_once(separator)?.1),
        _ => lines.insert(place, other.to_owned()),
    }
    Some(lines.join("\n").into())
}
