//! The zigzag varints inside records. These run several times for each record, so they are plain slice code.

use crate::wire::put_varint;

#[inline]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline]
pub fn size(value: i64) -> usize {
    // Seven bits to a byte, rounded up: 9/64 is close enough to 1/7 over 64 bits.
    ((zigzag(value) | 1).ilog2() as usize * 9 + 73) / 64
}

#[inline]
pub fn put(out: &mut Vec<u8>, value: i64) {
    put_varint(out, zigzag(value));
}

#[inline(always)]
pub fn take(input: &mut &[u8]) -> Option<i64> {
    let value = match **input {
        [low @ ..0x80, ref rest @ ..] => {
            *input = rest;
            u64::from(low)
        }
        [low, high @ ..0x80, ref rest @ ..] => {
            *input = rest;
            u64::from(low & 0x7f) | u64::from(high) << 7
        }
        _ => {
            let (value, rest) = take_long(input)?;
            *input = rest;
            value
        }
    };
    Some((value >> 1) as i64 ^ -((value & 1) as i64))
}

fn take_long(input: &[u8]) -> Option<(u64, &[u8])> {
    let mut value = 0;
    for (index, byte) in input.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            return Some((value, &input[index + 1..]));
        }
    }
    None
}

/// The size of bytes with their length in front.
#[inline]
pub fn bytes_size(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| size(bytes.len() as i64) + bytes.len())
}

#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}

/// The outer `None` means malformed, and the inner one null.
#[inline(always)]
pub fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match take(input)? {
        -0x8000_0000..0 => Some(None),
        length => input.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}
