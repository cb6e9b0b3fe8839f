//! Reading the records of a batch.

use std::fmt;

use super::{BatchError, Headers, varint};

/// One record, borrowed from its batch.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordView<'a> {
    /// Its place in the partition.
    pub offset: i64,
    /// Milliseconds since 1970: the producer's, or the broker's if the topic uses `LogAppendTime`.
    pub timestamp: i64,
    /// Whether the timestamp is the broker's.
    pub has_log_append_time: bool,
    /// The key, or `None` if it is null.
    pub key: Option<&'a [u8]>,
    /// The value, or `None` for a tombstone.
    pub value: Option<&'a [u8]>,
    /// The headers.
    pub headers: Headers<'a>,
}

/// Shows only the sizes of the key and value, which are the user's data.
impl fmt::Debug for RecordView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordView")
            .field("offset", &self.offset)
            .field("timestamp", &self.timestamp)
            .field("key_bytes", &self.key.map(<[u8]>::len))
            .field("value_bytes", &self.value.map(<[u8]>::len))
            .field("headers", &self.headers)
            .finish()
    }
}

/// A place among a batch's records. It borrows nothing, so it can be kept beside the bytes that it walks.
#[derive(Debug, Clone, Copy, Default)]
pub struct RecordCursor {
    pub(super) base_offset: i64,
    pub(super) base_timestamp: i64,
    /// All ones when records carry their own time, and zero when the batch's time stands for all.
    pub(super) timestamp_delta_mask: i64,
    pub(super) records_left: u32,
    pub(super) position: usize,
    pub(super) end: usize,
}

impl RecordCursor {
    /// The same cursor, for when the batch's records lie `by` bytes further into a larger buffer.
    pub fn shifted(self, by: usize) -> Self {
        Self { position: self.position + by, end: self.end + by, ..self }
    }

    /// How many records the header promises from here on, capped by how many the bytes could hold.
    pub fn records_left(&self) -> usize {
        const SMALLEST_RECORD_BYTES: usize = 7;
        (self.records_left as usize).min((self.end - self.position) / SMALLEST_RECORD_BYTES)
    }

    /// Whether the batch has been read to its end, and held just what its header said.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.records_left == 0 && self.position == self.end
    }

    /// The next record from `bytes`. `None` is the end if [`is_finished`](Self::is_finished), and damage otherwise.
    #[inline(always)]
    pub fn next<'a>(&mut self, bytes: &'a [u8]) -> Option<RecordView<'a>> {
        let records_left = self.records_left.checked_sub(1)?;
        let mut rest = bytes.get(self.position..self.end)?;
        let (_attributes, mut body) = varint::take_bytes(&mut rest)??.split_first()?;
        let record = RecordView {
            timestamp: self.base_timestamp.wrapping_add(varint::take(&mut body)? & self.timestamp_delta_mask),
            has_log_append_time: self.timestamp_delta_mask == 0,
            offset: self.base_offset.wrapping_add(i32::try_from(varint::take(&mut body)?).ok()?.into()),
            key: varint::take_bytes(&mut body)?,
            value: varint::take_bytes(&mut body)?,
            headers: Headers::checked(body)?,
        };
        (self.records_left, self.position) = (records_left, self.end - rest.len());
        Some(record)
    }
}

/// The records of one batch. It ends after the first error.
#[derive(Clone)]
pub struct RecordIter<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) cursor: RecordCursor,
}

impl<'a> Iterator for RecordIter<'a> {
    type Item = Result<RecordView<'a>, BatchError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        match self.cursor.next(self.bytes) {
            Some(record) => Some(Ok(record)),
            None => (!std::mem::take(&mut self.cursor).is_finished()).then_some(Err(BatchError::Records)),
        }
    }
}

impl fmt::Debug for RecordIter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordIter").field("cursor", &self.cursor).finish_non_exhaustive()
    }
}
