//! How values look on the wire, and the macro that declares a message.

mod decode;
mod encode;
#[macro_use]
mod message;
mod records;
mod types;
mod values;

pub use decode::{DecodeError, DecodeProblem, MAX_DECODED_BYTES};
pub(crate) use decode::{Decoder, Parsed, Stop};
pub use encode::EncodeError;
pub(crate) use encode::{Encoder, put_varint};
pub use records::Records;
pub use values::{Float, Secret};

/// A value with a wire form. Unreachable from outside the crate, which seals [`crate::Request`].
pub trait Wire: Sized {
    fn encode(&self, out: &mut Encoder);

    fn decode<'a>(input: &'a [u8], decoder: &Decoder) -> Parsed<'a, Self>;

    /// Only an `Option` can be null, and a field may allow that in just some versions.
    fn is_null(&self) -> bool {
        false
    }
}

/// How wide a length is in the versions before the flexible ones, where every length is a varint.
#[derive(Debug, Clone, Copy)]
pub enum Width {
    I16,
    I32,
}

/// Kafka refuses a longer string in every version.
const MAX_STRING_BYTES: usize = i16::MAX as usize;
