//! What a consumer is assigned and has fetched. This half is what the application does to it; [`super::jobs`] has the
//! fetcher's half. Neither does I/O.

use std::collections::{BTreeMap, VecDeque};
use std::task::{Context, Poll, Waker};
use std::{sync::Arc, time::Duration};

use ottla_protocol::batch::BatchError;
use tokio::time::Instant;

use super::partition::{Health, Partition, Standing};
use super::{Assignment, ConsumerConfig, Start, chunk::Chunk, owned::Marks};
use super::{subscription::Subscription, tenure::GroupState};
use crate::{Error, ErrorKind, Result, TopicInfo, TopicPartition, config::Config, retry::Backoff};

#[derive(Default)]
pub struct Topic {
    pub info: Option<Arc<TopicInfo>>,
    /// Set when every partition is wanted.
    pub whole: Option<Whole>,
    /// How many partitions it had when the consumer first looked.
    pub first_count: Option<usize>,
    pub health: Health,
}

pub struct Whole {
    pub start: Option<Start>,
    /// How many partitions have been taken up, so that one that was unassigned stays so.
    pub taken: usize,
}

/// A chunk that a reader has taken.
pub struct Turn {
    pub partition: TopicPartition,
    pub generation: u64,
    pub tenure: u64,
    pub position: i64,
    pub log_end: i64,
    pub chunk: Chunk,
}

/// Who is to be woken once the lock is released.
#[derive(Default)]
pub struct News {
    pub fetcher: bool,
    pub member: bool,
    /// The consumer's own reader.
    pub reader: bool,
    /// Every reader, even one that is in the middle of a chunk.
    pub readers: bool,
    pub wakers: Vec<Waker>,
}

pub struct State {
    pub config: ConsumerConfig,
    pub patience: Duration,
    pub unknown_topic_wait: Duration,
    /// How long to stay with a follower before asking the leader again.
    pub follower_lease: Duration,
    pub backoff: Backoff,
    pub topics: BTreeMap<Arc<str>, Topic>,
    pub partitions: BTreeMap<TopicPartition, Partition>,
    /// Partitions with a chunk or an error to deliver, in order of arrival. An entry may have gone stale.
    pub arrivals: VecDeque<TopicPartition>,
    /// Whether some topic may have an error to deliver.
    pub topic_failed: bool,
    pub buffered_bytes: usize,
    pub metadata_wanted: bool,
    /// A fetch is being held back until more has been read.
    pub awaiting_room: bool,
    pub subscription: Subscription,
    /// Changes when a topic appears or changes in size.
    pub counts_version: u64,
    pub group: GroupState,
    /// Why nothing more will be read.
    pub stopped: Option<Error>,
    counter: u64,
    reader: Option<Waker>,
    pub news: News,
}

impl State {
    pub fn new(config: ConsumerConfig, client: &Config, backoff: Backoff) -> Self {
        Self {
            config,
            patience: client.timeout,
            unknown_topic_wait: client.unknown_topic_wait,
            follower_lease: client.metadata_max_age,
            backoff,
            topics: BTreeMap::new(),
            partitions: BTreeMap::new(),
            arrivals: VecDeque::new(),
            topic_failed: false,
            buffered_bytes: 0,
            metadata_wanted: false,
            awaiting_room: false,
            subscription: Subscription::default(),
            counts_version: 0,
            group: GroupState::default(),
            stopped: None,
            counter: 0,
            reader: None,
            news: News::default(),
        }
    }

    /// The news, and the consumer's own reader if that is to be woken.
    pub fn take_news(&mut self) -> (News, Option<Waker>) {
        let mut news = std::mem::take(&mut self.news);
        if news.readers {
            let lanes = self.partitions.values_mut().filter_map(|partition| partition.tenure.lane.as_mut());
            news.wakers.extend(lanes.filter_map(|lane| lane.waker.take()));
        }
        let reader = self.reader.take_if(|_| news.reader || news.readers);
        (news, reader)
    }

    /// An error of the group's, for the application's next read.
    pub fn report(&mut self, error: Error) {
        (self.group.unreported, self.news.reader) = (Some(error), true);
    }

    pub fn stop(&mut self, error: Error) {
        self.group.commits.drain(..).for_each(|commit| commit.finish(Err(error.clone())));
        self.stopped.get_or_insert(error);
        (self.news.readers, self.news.member) = (true, true);
    }

    /// A number larger than any given before.
    pub fn tick(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub fn assign(&mut self, Assignment { topic: name, partition, start }: Assignment) {
        let topic = self.topics.entry(name.clone()).or_default();
        self.metadata_wanted |= topic.info.is_none() || partition.is_none();
        self.news.fetcher = true;
        match partition {
            Some(partition) => self.add_partition(TopicPartition::new(name, partition), start),
            None => drop(topic.whole.get_or_insert(Whole { start, taken: 0 })),
        }
    }

    /// `chosen` wins over a committed offset, which wins over the configured start.
    pub fn add_partition(&mut self, name: TopicPartition, chosen: Option<Start>) {
        if let Some(held) = self.partitions.get_mut(&name) {
            held.tenure.successor = held.is_leaving().then_some(chosen);
            return;
        }
        // Everything in a partition that appears later is new, wherever the consumer started in the others.
        let first_count = self.topics.get(&name.topic).and_then(|topic| topic.first_count);
        let is_late = first_count.is_some_and(|count| name.partition as usize >= count);
        let fallback = if is_late { Some(Start::Earliest) } else { self.config.start };
        let standing = match chosen {
            Some(start) => start.into(),
            None if self.config.group.is_some() => Standing::AwaitingCommitted(fallback),
            None => fallback.unwrap_or(Start::Earliest).into(),
        };
        let generation = self.tick();
        self.partitions.insert(name, Partition::new(generation, standing));
        self.note_change();
    }

    pub fn partitions_of(&self, topic: &Arc<str>) -> impl Iterator<Item = &TopicPartition> {
        let end = |partition| TopicPartition::new(topic.clone(), partition);
        self.partitions.range(end(i32::MIN)..=end(i32::MAX)).map(|(name, _)| name)
    }

    /// What the group gave is the group's to take.
    pub fn unassign(&mut self, Assignment { topic, partition, .. }: &Assignment) {
        let names: Vec<_> = match partition {
            Some(partition) => vec![TopicPartition::new(topic.clone(), *partition)],
            None => self.partitions_of(topic).cloned().collect(),
        };
        for name in names {
            self.partitions.entry(name.clone()).and_modify(|partition| partition.tenure.successor = None);
            let gone = self.partitions.extract_if(&name..=&name, |_, partition| !partition.tenure.from_group).next();
            let Some((_, mut gone)) = gone else { continue };
            self.news.wakers.extend(gone.tenure.lane.take().and_then(|lane| lane.waker));
            self.release(gone.drop_chunks());
        }
        if let Some(topic) = self.topics.get_mut(topic).filter(|_| partition.is_none()) {
            topic.whole = None;
        }
        self.forget_if_unused(topic);
        self.news.readers = true;
    }

    pub fn forget_if_unused(&mut self, topic: &Arc<str>) {
        let is_whole = self.topics.get(topic).is_some_and(|topic| topic.whole.is_some());
        if !is_whole && !self.subscription.topics.contains(topic) && self.partitions_of(topic).next().is_none() {
            self.topics.remove(topic);
        }
    }

    /// A partition of a topic that was assigned whole may be named before the topic's metadata is here.
    fn assigned(&mut self, name: &TopicPartition) -> Result<&mut Partition> {
        if let Some(Topic { whole: Some(Whole { start, taken: 0 }), .. }) = self.topics.get(&name.topic) {
            self.add_partition(name.clone(), *start);
        }
        (self.news.fetcher, self.news.readers) = (true, true);
        self.partitions.get_mut(name).ok_or_else(|| {
            Error::new(ErrorKind::Usage, "the consumer is not assigned this partition").in_partition(name)
        })
    }

    pub fn seek(&mut self, name: &TopicPartition, to: Start) -> Result<()> {
        self.assigned(name)?;
        self.move_to(name, to);
        Ok(())
    }

    pub fn move_to(&mut self, name: &TopicPartition, to: Start) {
        let generation = self.tick();
        let Some(partition) = self.partitions.get_mut(name) else { return };
        let info = self.topics.get(&name.topic).and_then(|topic| topic.info.as_deref());
        let end = partition.end.filter(|_| !info.is_some_and(|info| partition.predates(info)));
        let (tenure, paused) = (std::mem::take(&mut partition.tenure), partition.paused);
        let freed =
            std::mem::replace(partition, Partition { tenure, paused, end, ..Partition::new(generation, to.into()) })
                .buffered_bytes();
        self.release(freed);
        (self.news.fetcher, self.news.member) = (true, true);
    }

    pub fn move_end(&mut self, name: &TopicPartition, end: i64) -> Result<()> {
        if !self.config.until_end {
            return Err(Error::new(ErrorKind::Usage, "only a consumer that was built with until_end has an end"));
        }
        self.assigned(name).map(|partition| partition.end = Some(end))
    }

    pub fn set_paused(&mut self, name: &TopicPartition, paused: bool) -> Result<()> {
        let partition = self.assigned(name)?;
        if std::mem::replace(&mut partition.paused, paused) == paused {
            return Ok(());
        }
        if paused {
            let before = partition.buffered_bytes();
            partition.chunks.iter_mut().for_each(|chunk| chunk.detach_from(0));
            let freed = before - partition.buffered_bytes();
            self.arrivals.retain(|arrival| arrival != name);
            self.release(freed);
        } else {
            self.announce_waiting(name);
        }
        Ok(())
    }

    pub fn announce_waiting(&mut self, name: &TopicPartition) {
        let waiting =
            |partition: &Partition| partition.chunks.len() + usize::from(partition.health.unreported.is_some());
        (0..self.partitions.get(name).map_or(0, waiting)).for_each(|_| self.announce(name));
    }

    /// Tells whoever reads the partition that it has one more chunk or an error.
    pub fn announce(&mut self, name: &TopicPartition) {
        let Some(partition) = self.partitions.get_mut(name).filter(|partition| !partition.paused) else { return };
        match &mut partition.tenure.lane {
            Some(lane) => self.news.wakers.extend(lane.waker.take()),
            None => {
                self.arrivals.push_back(name.clone());
                self.news.reader = true;
            }
        }
    }

    pub fn release(&mut self, bytes: usize) {
        self.buffered_bytes -= bytes;
        self.news.fetcher |= std::mem::take(&mut self.awaiting_room);
    }

    /// The next chunk, or `None` at the end. The waker is stored under the same lock, so no arrival is missed.
    pub fn poll_turn(&mut self, context: &Context<'_>) -> Poll<Result<Option<Turn>>> {
        self.take_shared_error()?;
        while let Some(name) = self.arrivals.pop_front() {
            if let Some(next) = self.partitions.get_mut(&name).and_then(|partition| partition.take_turn(&name)) {
                return Poll::Ready(next.map(Some));
            }
        }
        // The fetcher may be waiting for stale entries to go.
        self.release(0);
        if self.is_finished() { Poll::Ready(Ok(None)) } else { self.wait(context) }
    }

    /// With `until_end`, whether everything that is not paused has been read.
    pub fn is_finished(&self) -> bool {
        let is_read = |partition: &Partition| !partition.is_leaving() && (partition.paused || partition.is_finished());
        self.config.until_end && self.knows_every_partition() && self.partitions.values().all(is_read)
    }

    pub fn poll_positions(&mut self, context: &Context<'_>) -> Poll<Result<BTreeMap<TopicPartition, i64>>> {
        self.take_shared_error()?;
        // A hand-over waits for the application, which must not wait for it in turn.
        let (mut positions, mut is_complete) =
            (BTreeMap::new(), self.knows_every_partition() || self.is_handing_over());
        for (name, partition) in &mut self.partitions {
            match partition.position().filter(|_| partition.end.is_some() || !self.config.until_end) {
                Some(position) => drop(positions.insert(name.clone(), position)),
                None if partition.is_leaving() => {}
                None => {
                    is_complete = false;
                    partition.health.unreported.take().map_or(Ok(()), |error| Err(error.in_partition(name)))?;
                }
            }
        }
        if is_complete { Poll::Ready(Ok(positions)) } else { self.wait(context) }
    }

    pub fn wait<T>(&mut self, context: &Context<'_>) -> Poll<T> {
        self.reader = Some(context.waker().clone());
        Poll::Pending
    }

    fn knows_every_partition(&self) -> bool {
        let awaits_group = self.config.group.is_some() && !self.subscription.topics.is_empty() && !self.group.is_placed;
        let is_taken = |name: &Arc<str>, topic: &Topic| match &topic.whole {
            Some(whole) => whole.taken > 0,
            None => topic.info.is_some() || !self.subscription.topics.contains(name),
        };
        !awaits_group
            && self.is_subscription_resolved()
            && self.topics.iter().all(|(name, topic)| is_taken(name, topic))
    }

    /// An error that belongs to no one partition.
    pub fn take_shared_error(&mut self) -> Result<()> {
        let of_topic = self
            .topic_failed
            .then(|| self.topics.values_mut().find_map(|topic| topic.health.unreported.take()))
            .flatten();
        self.topic_failed = of_topic.is_some();
        self.stopped.clone().or(of_topic).or_else(|| self.group.unreported.take()).map_or(Ok(()), Err)
    }

    /// Some error that is being retried.
    pub fn trouble(&self) -> Option<Error> {
        let topics = self.topics.values().map(|topic| &topic.health);
        let mut healths = topics.chain(self.partitions.values().map(|partition| &partition.health));
        self.group.trouble.clone().or_else(|| healths.find_map(|health| health.last_error.clone()))
    }

    fn current(&mut self, turn: &Turn) -> Option<&mut Partition> {
        self.partitions.get_mut(&turn.partition).filter(|partition| partition.generation == turn.generation)
    }

    /// Counts the records before `reached` as delivered, and says whether the reader may go on with this chunk.
    pub fn record_progress(&mut self, turn: &Turn, reached: i64, marks: Option<&Arc<Marks>>) -> bool {
        let is_stopped = self.stopped.is_some() || self.group.closing_since.is_some();
        let Some(partition) = self.current(turn) else { return false };
        if let Standing::At { position, .. } = &mut partition.standing
            && reached > *position
        {
            partition.unconfirmed_from.get_or_insert(std::mem::replace(position, reached));
        }
        marks.into_iter().for_each(|marks| partition.owned.watch(marks));
        !partition.paused && !partition.is_leaving() && !is_stopped
    }

    /// Counts what has been delivered as processed, apart from owned records that are not done.
    pub fn confirm(&mut self, name: &TopicPartition) {
        if let Some(partition) = self.partitions.get_mut(name) {
            partition.unconfirmed_from = None;
            self.news.member |= partition.is_leaving();
        }
    }

    /// Takes a chunk back from a reader. The batches from `unread` on, if any, wait for the next.
    pub fn end_turn(&mut self, mut turn: Turn, unread: Option<usize>) {
        let mut freed = turn.chunk.bytes.len();
        if let Some(partition) = self.current(&turn) {
            partition.in_hand = false;
            if let Some(unread) = unread.filter(|_| !partition.is_leaving()) {
                turn.chunk.detach_from(unread);
                freed -= turn.chunk.bytes.len();
                partition.chunks.push_front(turn.chunk);
                self.announce(&turn.partition);
            }
        }
        self.release(freed);
    }

    /// A chunk cannot be read past the position. It is fetched again, in case the damage was done on the way.
    pub fn reject(&mut self, turn: Turn, damage: &BatchError) -> Error {
        let at = self.current(&turn).and_then(|partition| partition.position());
        self.release(turn.chunk.bytes.len());
        if at.is_some() {
            self.fetch_again(&turn.partition, Instant::now());
        }
        unreadable(at.unwrap_or(turn.position), damage).in_partition(&turn.partition)
    }

    /// Drops what was fetched past the position.
    pub fn fetch_again(&mut self, name: &TopicPartition, now: Instant) {
        let generation = self.tick();
        let Some(partition) = self.partitions.get_mut(name) else { return };
        let Some(position) = partition.position() else { return };
        (partition.generation, partition.standing) = (generation, Start::Offset(position).into());
        (partition.busy, partition.in_hand, partition.fetched_epoch) = (false, false, -1);
        partition.health.pace.failed(now, &mut self.backoff);
        let freed = partition.drop_chunks();
        self.release(freed);
        (self.news.fetcher, self.news.member) = (true, true);
    }
}

pub fn unreadable(offset: i64, damage: &BatchError) -> Error {
    Error::new(ErrorKind::Protocol, format!("cannot read the batch at offset {offset}: {damage}"))
        .with_hint("if this repeats, seek past it")
}
