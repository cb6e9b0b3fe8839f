//! Makes values that are valid at a given version from arbitrary bytes.

use arbitrary::{Result, Unstructured};
use bytes::Bytes;

use crate::{ErrorCode, Float, Records, Secret, Uuid};

pub trait Generate: Sized {
    fn generate(source: &mut Unstructured, version: i16) -> Result<Self>;

    fn generate_field(source: &mut Unstructured, version: i16, _nullable: bool) -> Result<Self> {
        Self::generate(source, version)
    }
}

macro_rules! generate_from {
    ($($type:ty: $make:expr;)*) => {$(
        impl Generate for $type {
            fn generate(source: &mut Unstructured, _: i16) -> Result<Self> {
                $make(source)
            }
        }
    )*};
}

generate_from! {
    bool: Unstructured::arbitrary;
    i8: Unstructured::arbitrary;
    i16: Unstructured::arbitrary;
    i32: Unstructured::arbitrary;
    i64: Unstructured::arbitrary;
    ErrorCode: |source: &mut Unstructured| source.arbitrary().map(ErrorCode);
    Uuid: |source: &mut Unstructured| source.arbitrary().map(Uuid);
    String: |source| Ok(short_bytes(source)?.iter().copied().map(char::from).collect());
    Bytes: |source| Ok(Bytes::copy_from_slice(short_bytes(source)?));
    Secret: |source| Ok(Secret(Bytes::copy_from_slice(short_bytes(source)?)));
    Float: |source: &mut Unstructured| source.arbitrary().map(Float);
    Records: |source| Ok(Bytes::copy_from_slice(short_bytes(source)?).into());
}

/// Long enough, at times, to need a second byte for its length.
fn short_bytes<'a>(source: &mut Unstructured<'a>) -> Result<&'a [u8]> {
    let most = if source.ratio(1, 8)? { 200 } else { 8 };
    let length = source.int_in_range(0..=most)?;
    source.bytes(length.min(source.len()))
}

impl<T: Generate> Generate for Vec<T> {
    fn generate(source: &mut Unstructured, version: i16) -> Result<Self> {
        (0..source.int_in_range(0..=3)?).map(|_| T::generate(source, version)).collect()
    }
}

impl<T: Generate> Generate for Option<T> {
    fn generate(source: &mut Unstructured, version: i16) -> Result<Self> {
        Self::generate_field(source, version, true)
    }

    fn generate_field(source: &mut Unstructured, version: i16, nullable: bool) -> Result<Self> {
        if nullable && source.ratio(1, 4)? { Ok(None) } else { T::generate(source, version).map(Some) }
    }
}
