//! What one fetch brought for one partition, sifted down to the batches that the application should see.

use std::{collections::BTreeSet, ops::Range};

use bytes::Bytes;
use ottla_protocol::batch::{BatchError, Batches, Marker, RecordBatch};
use ottla_protocol::messages::AbortedTransaction;

/// It stays compressed and unchecked until it is read.
#[derive(Default)]
pub struct Chunk {
    pub bytes: Bytes,
    /// Where the batches to deliver lie in `bytes`.
    batches: Vec<Range<usize>>,
    /// Where the next fetch starts. Markers and aborted records move it too.
    pub next_offset: i64,
    /// The leader epoch of the batch before that.
    pub last_epoch: Option<i32>,
    /// Whether `bytes` is no longer part of a response.
    is_detached: bool,
}

impl Chunk {
    /// Keeps the batches that overlap `wanted`. The batches before a malformed one are kept, and it fails the next fetch.
    pub fn sift(
        bytes: Bytes,
        wanted: Range<i64>,
        mut aborted: Vec<AbortedTransaction>,
        check_crcs: bool,
    ) -> Result<Self, BatchError> {
        // Not every broker sorts them.
        aborted.sort_unstable_by_key(|transaction| std::cmp::Reverse(transaction.first_offset));
        let (mut aborting, mut batches, mut next_offset) = (BTreeSet::new(), Vec::new(), wanted.start);
        let (mut walk, mut last_epoch) = (Batches::new(&bytes), None);
        loop {
            let start = bytes.len() - walk.rest().len();
            let batch = match walk.next() {
                Some(Ok(batch)) => batch,
                Some(Err(error)) if next_offset == wanted.start => return Err(error),
                Some(Err(_)) | None => break,
            };
            if batch.base_offset() >= wanted.end {
                next_offset = next_offset.max(wanted.end);
                break;
            }
            while let Some(transaction) = aborted.pop_if(|transaction| transaction.first_offset < batch.next_offset()) {
                aborting.insert(transaction.producer_id);
            }
            let stamp = batch.stamp();
            let is_aborted = stamp.transactional && aborting.contains(&stamp.id);
            if batch.marker() == Some(Marker::Abort) {
                aborting.remove(&stamp.id);
            }
            if !batch.is_control() && !is_aborted && batch.record_count() != 0 && batch.next_offset() > next_offset {
                batches.push(start..start + batch.as_bytes().len());
            } else if check_crcs {
                // Damage to a header must not make records vanish, and nobody else will check this batch.
                batch.check_crc()?;
            }
            (next_offset, last_epoch) = (next_offset.max(batch.next_offset()), Some(batch.leader_epoch()));
        }
        Ok(Self { bytes, batches, next_offset, last_epoch, is_detached: false })
    }

    pub fn batch_count(&self) -> usize {
        self.batches.len()
    }

    /// A batch to deliver, and where it starts in `bytes`.
    pub fn batch(&self, index: usize) -> Option<(usize, RecordBatch<&[u8]>)> {
        let range = self.batches.get(index)?.clone();
        Some((range.start, Batches::new(&self.bytes[range]).next()?.ok()?))
    }

    /// Drops the batches before `index`, and copies the rest so that they do not keep a whole response in memory.
    pub fn detach_from(&mut self, index: usize) {
        self.batches.drain(..index);
        let (start, end) =
            (self.batches.first().map_or(0, |first| first.start), self.batches.last().map_or(0, |last| last.end));
        self.bytes = match std::mem::replace(&mut self.is_detached, true) {
            true => self.bytes.slice(start..end),
            false => Bytes::copy_from_slice(&self.bytes[start..end]),
        };
        self.batches.iter_mut().for_each(|range| *range = range.start - start..range.end - start);
    }
}
