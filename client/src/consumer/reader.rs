//! The application's side of a consumer: it checks and decompresses fetched batches, and keeps its place among them.

use std::sync::{Arc, OnceLock, atomic::Ordering};
use std::task::{Context, Poll, ready};
use std::{future::poll_fn, pin::pin};

use bytes::Bytes;
use ottla_protocol::batch::{BatchError, RecordCursor};
use ottla_protocol::{Compression, Decompressor};

use super::state::{State, Turn};
use super::{Batch, ConsumerConfig, OwnedRecord, Record, Shared, lanes::LaneId, owned::Marks, tenure::Change};
use crate::{Result, TopicPartition};

/// How much is made ready at once: little enough to be still in cache when it is read.
const SHELF_BYTES: usize = 192 << 10;
/// On one thread the next fetch moves only when we yield, so we do after reading this much.
const YIELD_AFTER_BYTES: usize = 1 << 20;

/// Some batches of one partition, checked and decompressed. Owned records share it.
pub struct Shelf {
    pub partition: TopicPartition,
    fetched: Bytes,
    inflated: Vec<u8>,
    is_inflated: bool,
    cursors: Vec<RecordCursor>,
    pub record_count: usize,
    pub log_end: i64,
    pub tracks_owned: bool,
    pub marks: OnceLock<Arc<Marks>>,
}

impl Shelf {
    fn empty(tracks_owned: bool) -> Arc<Self> {
        Arc::new(Self {
            partition: TopicPartition::new("", 0),
            fetched: Bytes::new(),
            inflated: Vec::new(),
            is_inflated: false,
            cursors: Vec::new(),
            record_count: 0,
            log_end: 0,
            tracks_owned,
            marks: OnceLock::new(),
        })
    }

    /// What the cursors walk.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        if self.is_inflated { &self.inflated } else { &self.fetched }
    }
}

/// How far a shelf has been read.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub cursor: RecordCursor,
    next_cursor: usize,
    pub records_read: usize,
    /// The offset after the last record read.
    pub position: i64,
}

impl Place {
    /// `None` at the shelf's end, and at a record that cannot be read.
    pub fn move_to_next_batch(&mut self, shelf: &Shelf) -> Option<()> {
        self.cursor = *shelf.cursors.get(self.next_cursor).filter(|_| self.cursor.is_finished())?;
        self.next_cursor += 1;
        Some(())
    }

    /// Moves up to the first record at or after the position, and says whether there is one.
    fn find_record(&mut self, shelf: &Shelf) -> Result<bool, BatchError> {
        loop {
            let mut ahead = self.cursor;
            match ahead.next(shelf.bytes()) {
                Some(record) if record.offset >= self.position => return Ok(true),
                Some(_) => self.cursor = ahead,
                None if !ahead.is_finished() => return Err(BatchError::Records),
                None if self.move_to_next_batch(shelf).is_none() => return Ok(false),
                None => {}
            }
        }
    }
}

/// What a reader has for the application.
pub enum Next {
    Records,
    Change(Change),
    End,
}

pub struct Reader {
    /// Set if it reads one partition only.
    lane: Option<LaneId>,
    /// The partition that it has delivered from since the application last confirmed.
    unconfirmed: Option<TopicPartition>,
    /// Whether it has lent a batch since then. Owned records speak for themselves.
    has_lent: bool,
    /// The last of the calls to every reader that it has answered.
    answered: u64,
    /// The chunk being read, and which of its batches are on the shelf.
    turn: Option<(Turn, std::ops::Range<usize>)>,
    shelf: Arc<Shelf>,
    place: Place,
    decompressor: Decompressor,
    check_crcs: bool,
    read_since_yield: usize,
}

impl Reader {
    pub fn new(config: &ConsumerConfig, lane: Option<LaneId>) -> Self {
        let tracks_owned = config.group.is_some() || lane.is_some();
        Self {
            lane,
            unconfirmed: None,
            has_lent: false,
            answered: 0,
            turn: None,
            shelf: Shelf::empty(tracks_owned),
            place: Place::default(),
            decompressor: Decompressor::default(),
            check_crcs: config.check_crcs,
            read_since_yield: 0,
        }
    }

    /// The spell of the partition that it is reading.
    pub fn tenure(&self) -> u64 {
        self.turn.as_ref().map_or(0, |(turn, _)| turn.tenure)
    }

    pub fn lend(&mut self, most_records: usize) -> Batch<'_> {
        self.has_lent = true;
        self.batch(most_records)
    }

    #[inline]
    fn batch(&mut self, most_records: usize) -> Batch<'_> {
        Batch { shelf: &self.shelf, bytes: self.shelf.bytes(), place: &mut self.place, allowance: most_records.max(1) }
    }

    pub(super) async fn next_batch(&mut self, shared: &Shared) -> Result<Option<Batch<'_>>> {
        let next = poll_fn(|context| self.poll_next(shared, false, context)).await?;
        Ok(matches!(next, Next::Records).then(|| self.lend(shared.config.max_batch_records)))
    }

    #[inline]
    pub(super) fn record_in_hand(&mut self, shared: &Shared) -> Option<OwnedRecord> {
        let is_called = self.answered != shared.calls_to_readers.load(Ordering::Relaxed);
        if is_called { None } else { self.batch(1).next().map(Record::into_owned) }
    }

    /// It takes the lock only for a new shelf, or when every reader has been called.
    #[inline]
    pub(super) fn poll_record(
        &mut self,
        shared: &Shared,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<OwnedRecord>>> {
        loop {
            if let Some(record) = self.record_in_hand(shared) {
                return Poll::Ready(Ok(Some(record)));
            }
            if !matches!(ready!(self.poll_next(shared, false, context))?, Next::Records) {
                return Poll::Ready(Ok(None));
            }
        }
    }

    /// Tells the state what has been read, and lets go of the chunk if it is finished, void or paused.
    pub fn settle(&mut self, state: &mut State) {
        self.report(state, true);
    }

    /// As [`settle`](Self::settle), and lets go of the chunk in any case.
    pub fn put_back(&mut self, state: &mut State) {
        self.report(state, false);
    }

    /// As [`settle`](Self::settle), and what has been read counts as processed.
    pub fn confirm(&mut self, state: &mut State) {
        self.has_lent = false;
        self.settle(state);
        self.unconfirmed.take().inspect(|partition| state.confirm(partition));
    }

    fn report(&mut self, state: &mut State, keeps_chunk: bool) {
        let Some((turn, shelved)) = &self.turn else { return };
        let is_finished = shelved.end == turn.chunk.batch_count() && self.place.find_record(&self.shelf) == Ok(false);
        let position = if is_finished { turn.chunk.next_offset } else { self.place.position };
        let may_go_on = state.record_progress(turn, position, self.shelf.marks.get()) && keeps_chunk;
        if self.has_lent {
            self.unconfirmed = Some(turn.partition.clone());
        } else {
            state.confirm(&turn.partition);
        }
        if let Some((turn, shelved)) = self.turn.take_if(|_| is_finished || !may_go_on) {
            state.end_turn(turn, (!is_finished).then_some(shelved.start));
            self.clear_shelf();
        }
    }

    /// Everything that needs the lock. `None` if there is a chunk to read, or a yield is due before the next.
    fn poll_state(
        &mut self,
        state: &mut State,
        wants_changes: bool,
        context: &Context<'_>,
    ) -> Poll<Result<Option<Next>>> {
        self.confirm(state);
        if let Some(lane) = &self.lane {
            state.note_lane_poll(lane);
        } else if let Some(change) = state.note_poll(wants_changes) {
            return Poll::Ready(Ok(Some(Next::Change(change))));
        }
        if self.turn.is_some() || self.read_since_yield >= YIELD_AFTER_BYTES {
            return Poll::Ready(Ok(None));
        }
        let turn = match &self.lane {
            Some(lane) => state.poll_lane(lane, context),
            None => state.poll_turn(context),
        };
        let Some(turn) = ready!(turn)? else { return Poll::Ready(Ok(Some(Next::End))) };
        self.place.position = turn.position;
        self.read_since_yield += turn.chunk.bytes.len();
        self.turn = Some((turn, 0..0));
        Poll::Ready(Ok(None))
    }

    pub(super) fn poll_next(
        &mut self,
        shared: &Shared,
        wants_changes: bool,
        context: &mut Context<'_>,
    ) -> Poll<Result<Next>> {
        loop {
            self.answered = shared.calls_to_readers.load(Ordering::Acquire);
            if let Some(next) = ready!(shared.update(|state| self.poll_state(state, wants_changes, context)))? {
                return Poll::Ready(Ok(next));
            }
            if self.turn.is_none() {
                self.read_since_yield = 0;
                ready!(pin!(tokio::task::yield_now()).poll(context));
                continue;
            }
            match self
                .place
                .find_record(&self.shelf)
                .and_then(|found| if found { Ok(true) } else { self.stock_shelf() })
            {
                Ok(true) => return Poll::Ready(Ok(Next::Records)),
                Ok(false) => {}
                Err(damage) => {
                    let Some((turn, _)) = self.turn.take() else { continue };
                    self.clear_shelf();
                    return Poll::Ready(Err(shared.update(|state| state.reject(turn, &damage))));
                }
            }
        }
    }

    /// Empties the shelf, keeping its buffers unless owned records still need them.
    fn clear_shelf(&mut self) {
        self.place = Place { position: self.place.position, ..Place::default() };
        if Arc::strong_count(&self.shelf) > 1 {
            self.shelf = Shelf::empty(self.shelf.tracks_owned);
        }
        let Some(shelf) = Arc::get_mut(&mut self.shelf) else { return };
        (shelf.fetched, shelf.record_count) = (Bytes::new(), 0);
        shelf.cursors.clear();
        shelf.inflated.clear();
        shelf.inflated.shrink_to(16 * SHELF_BYTES);
        shelf.marks.take();
    }

    /// Puts the chunk's next batches on the shelf, and says whether they have a record to deliver.
    fn stock_shelf(&mut self) -> Result<bool, BatchError> {
        self.clear_shelf();
        let (Some((turn, shelved)), Some(shelf)) = (&mut self.turn, Arc::get_mut(&mut self.shelf)) else {
            return Ok(false);
        };
        (shelf.partition, shelf.log_end, shelf.fetched) =
            (turn.partition.clone(), turn.log_end, turn.chunk.bytes.clone());
        let mut size = 0;
        *shelved = shelved.end..shelved.end;
        while let Some((start, batch)) = turn.chunk.batch(shelved.end).filter(|_| size < SHELF_BYTES) {
            let is_compressed = batch.compression() != Ok(Compression::None);
            if shelf.cursors.is_empty() {
                shelf.is_inflated = is_compressed;
            } else if shelf.is_inflated != is_compressed {
                break;
            }
            let checked = if self.check_crcs { batch.check_crc() } else { Ok(()) };
            let cursor = checked.and_then(|()| match is_compressed {
                true => batch.inflate(&mut self.decompressor, &mut shelf.inflated),
                false => Ok(batch.cursor().shifted(start)),
            });
            let cursor = match cursor {
                Ok(cursor) => cursor,
                // The good batches before it are delivered first.
                Err(_) if !shelf.cursors.is_empty() => break,
                Err(damage) => return Err(damage),
            };
            size = if is_compressed { shelf.inflated.len() } else { size + batch.as_bytes().len() };
            shelf.record_count += cursor.records_left();
            shelf.cursors.push(cursor);
            shelved.end += 1;
        }
        self.place.find_record(&self.shelf)
    }
}
