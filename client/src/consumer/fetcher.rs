//! The consumer's task: it sends the requests that the state wants, within the prefetch budget.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use ottla_protocol::{ErrorCode, messages::*};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use super::{Shared, fetch_session::FetchSession, jobs::Ask, partition::Health, partition::Need, state::State};
use crate::connection::{BrokerLinks, Terms};
use crate::retry::{Alarm, Pace};
use crate::{Error, OffsetAt, Result, TopicPartition, Uuid, coordinator::Mark};
use crate::{config::millis, discovery::TopicAnswer, offsets::Lookup};

/// A held fetch delays a partition that is resumed meanwhile, so it is held no longer than this while any is paused.
const HOLD_WHILE_PAUSED: Duration = Duration::from_millis(100);
/// The same for a stream that has no room, which will usually have some in a moment.
const HOLD_WHILE_FULL: Duration = Duration::from_millis(20);
/// Leaves room below the largest response that a connection accepts.
const LARGEST_FETCH_BYTES: usize = 128 << 20;

struct Fetch {
    asks: Vec<Ask>,
    max_bytes: usize,
    task: AbortHandle,
}

enum Outcome {
    /// With the names that were asked about, and whether every topic was listed too.
    Metadata(Vec<Arc<str>>, bool, Result<Vec<TopicAnswer>>),
    Committed(Vec<Ask>, Result<BTreeMap<TopicPartition, Mark>>),
    Offsets(i32, Vec<Ask>, Result<Vec<Result<i64>>>),
    Records(i32, Result<FetchResponse>),
}

pub struct Fetcher {
    shared: Arc<Shared>,
    links: BrokerLinks,
    tasks: JoinSet<Outcome>,
    /// By broker.
    fetches: BTreeMap<i32, Fetch>,
    sessions: BTreeMap<i32, FetchSession>,
    lookups: BTreeMap<i32, usize>,
    metadata_running: bool,
    metadata_pace: Pace,
    metadata_expires: Instant,
    listing: Health,
}

impl Fetcher {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self {
            links: BrokerLinks::new(&shared.client.discovery),
            tasks: JoinSet::new(),
            fetches: BTreeMap::new(),
            sessions: BTreeMap::new(),
            lookups: BTreeMap::new(),
            metadata_running: false,
            metadata_pace: Pace::default(),
            metadata_expires: Instant::now(),
            listing: Health::default(),
            shared,
        }
    }

    pub async fn run(mut self) {
        let (shared, mut finished) = (self.shared.clone(), None);
        loop {
            let (now, mut alarm) = (Instant::now(), Alarm::default());
            // The next fetch is queued before the reader is woken, so it is on its way while the reader works.
            shared.update(|state| {
                finished.take().into_iter().for_each(|(task, outcome)| self.apply(state, task, outcome, now));
                self.ask(state, now, &mut alarm);
            });
            tokio::select! {
                biased;
                Some(joined) = self.tasks.join_next_with_id() => finished = joined.ok(),
                () = shared.wake_fetcher.notified() => {}
                () = alarm.ring() => {}
            }
        }
    }

    fn ask(&mut self, state: &mut State, now: Instant, alarm: &mut Alarm) {
        let mut wanted = state.wanted(now, alarm);
        // A partition that has just been assigned or moved should not wait behind a fetch that is only being held.
        let mut abandoned_any = false;
        for (leader, _) in wanted.records.iter().filter(|(_, asks)| asks.iter().any(|ask| ask.is_new)) {
            if let Some((_, held)) =
                self.fetches.extract_if(leader..=leader, |_, fetch| !fetch.asks.iter().any(|ask| ask.is_behind)).next()
            {
                held.task.abort();
                self.links.close(*leader);
                self.sessions.entry(*leader).or_default().restart();
                state.set_busy(&held.asks, false);
                abandoned_any = true;
            }
        }
        if abandoned_any {
            wanted = state.wanted(now, alarm);
        }
        self.ask_metadata(state, now, alarm);
        self.ask_committed(state, wanted.committed);
        let lookups = wanted.offsets.into_iter().chain(wanted.epoch_ends);
        lookups.for_each(|(leader, asks)| self.ask_offsets(state, leader, asks));

        let config = &self.shared.config;
        let shorter = [wanted.any_paused.then_some(HOLD_WHILE_PAUSED), wanted.any_full.then_some(HOLD_WHILE_FULL)];
        let hold = shorter.into_iter().flatten().fold(config.fetch_max_wait, Duration::min);
        // Half the budget can be in flight while the other half is read.
        let leaders =
            self.fetches.len() + wanted.records.keys().filter(|leader| !self.fetches.contains_key(leader)).count();
        let share =
            (config.prefetch_bytes / 2 / leaders.max(1)).min(config.fetch_max_bytes).clamp(1, LARGEST_FETCH_BYTES);
        for (leader, asks) in wanted.records {
            // Partitions whose start is being looked up will be ready in a moment, and can join this fetch.
            let awaits_others =
                self.lookups.get(&leader).is_some_and(|running| *running > 0) && asks.iter().all(|ask| ask.is_new);
            if !self.fetches.contains_key(&leader) && !awaits_others {
                self.ask_records(state, leader, asks, share, hold);
            }
        }
    }

    fn ask_metadata(&mut self, state: &mut State, now: Instant, alarm: &mut Alarm) {
        let (has_expired, has_pattern) =
            (alarm.has_come(self.metadata_expires, now), state.subscription.pattern.is_some());
        let lists_all = has_pattern && (has_expired || state.subscription.listing_wanted);
        let is_wanted = lists_all || ((state.metadata_wanted || has_expired) && !state.topics.is_empty());
        // A new subscription is not a retry, and need not wait.
        let is_first =
            !state.is_subscription_resolved() && state.trouble().is_none() && self.listing.last_error.is_none();
        if !is_wanted || self.metadata_running || !(is_first || alarm.is_due(&self.metadata_pace, now)) {
            return;
        }
        let (shared, names): (_, Vec<_>) = (self.shared.clone(), state.topics.keys().cloned().collect());
        (self.metadata_running, state.metadata_wanted, state.subscription.listing_wanted) = (true, false, false);
        if lists_all || !has_pattern {
            let (max_age, is_subscribed) =
                (shared.client.config().metadata_max_age, !state.subscription.topics.is_empty());
            self.metadata_expires =
                now + if has_pattern || is_subscribed { max_age.min(shared.config.discover_every) } else { max_age };
        }
        self.tasks.spawn(async move {
            let asked = (!lists_all).then_some(&names[..]);
            let answers = shared.client.discovery.refresh(asked, shared.config.create_topics && !lists_all).await;
            Outcome::Metadata(names, lists_all, answers)
        });
    }

    fn apply_metadata(
        &mut self,
        state: &mut State,
        names: &[Arc<str>],
        listed: bool,
        answers: Result<Vec<TopicAnswer>>,
        now: Instant,
    ) {
        match answers {
            Ok(answers) if listed => {
                self.listing = Health::default();
                let is_listed = |name: &Arc<str>| answers.binary_search_by(|(other, _)| other.cmp(name)).is_ok();
                let gone: Vec<_> = names.iter().filter(|name| !is_listed(name)).collect();
                state.on_listing(answers, now);
                for name in gone {
                    state.on_topic(name, Err(Error::from(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION).in_topic(name)), now);
                }
            }
            Ok(answers) => answers.into_iter().for_each(|(name, answer)| state.on_topic(&name, answer, now)),
            Err(error) if listed => {
                self.listing.fail(error.context("cannot list the topics"), now, state.patience, &mut state.backoff);
                self.listing.unreported.take().into_iter().for_each(|error| state.report(error));
                (state.metadata_wanted, state.subscription.listing_wanted) = (true, true);
            }
            Err(error) => names.iter().for_each(|name| state.on_topic(name, Err(error.clone()), now)),
        }
        // Even a good answer may be the same stale one, so there is always a pause before the next.
        if !state.metadata_wanted {
            self.metadata_pace.succeeded();
        }
        self.metadata_pace.failed(now, &mut state.backoff);
        self.metadata_running = false;
    }

    fn ask_committed(&mut self, state: &mut State, asks: Vec<Ask>) {
        let Some(coordinator) = self.shared.coordinator.clone().filter(|_| !asks.is_empty()) else { return };
        state.set_busy(&asks, true);
        self.tasks.spawn(async move {
            let partitions: Vec<_> = asks.iter().map(|ask| ask.partition.clone()).collect();
            Outcome::Committed(asks, coordinator.committed(Some(&partitions)).await)
        });
    }

    fn ask_offsets(&mut self, state: &mut State, leader: i32, asks: Vec<Ask>) {
        state.set_busy(&asks, true);
        *self.lookups.entry(leader).or_default() += 1;
        let shared = self.shared.clone();
        self.tasks.spawn(async move {
            let epoch = |ask: &Ask| match ask.need {
                Need::EpochEnd(epoch) => Some((ask.partition.clone(), ask.leader_epoch, epoch)),
                _ => None,
            };
            if let Some(epochs) = asks.iter().map(epoch).collect::<Option<Vec<_>>>() {
                return Outcome::Offsets(leader, asks, shared.client.epoch_ends(leader, &epochs).await);
            }
            let lookup = |ask: &Ask| {
                let at = if let Need::Offset(at) = ask.need { at } else { OffsetAt::Latest };
                Lookup { partition: ask.partition.clone(), leader_epoch: ask.leader_epoch, at }
            };
            let lookups: Vec<_> = asks.iter().map(lookup).collect();
            Outcome::Offsets(leader, asks, shared.client.look_up_at(leader, &lookups, shared.config.isolation).await)
        });
    }

    fn ask_records(&mut self, state: &mut State, leader: i32, asks: Vec<Ask>, share: usize, hold: Duration) {
        let config = &self.shared.config;
        let partition_max_bytes = config.partition_fetch_bytes.clamp(1, share);
        let max_bytes = share.min(partition_max_bytes.saturating_mul(asks.len()));
        let in_flight: usize = self.fetches.values().map(|fetch| fetch.max_bytes).sum();
        let is_over_budget = state.buffered_bytes + in_flight + max_bytes > config.prefetch_bytes;
        // One answer for each partition keeps the reader busy until the next comes, and more would only go cold. A
        // partition's own stream does not read those arrivals, and must not wait for them to go.
        let has_enough = state.arrivals.len() > state.partitions.len() && asks.iter().all(|ask| ask.share.is_none());
        // What paused partitions hold must not stop the others, so with nothing to read there is always room.
        if has_enough || (is_over_budget && !state.arrivals.is_empty()) {
            state.awaiting_room = true;
            return;
        }
        let partitions = asks.iter().map(|ask| {
            let partition = FetchPartition {
                partition: ask.partition.partition,
                current_leader_epoch: ask.leader_epoch,
                fetch_offset: if let Need::Records(from) = ask.need { from } else { -1 },
                partition_max_bytes: ask.share.unwrap_or(usize::MAX).min(partition_max_bytes) as i32,
                ..Default::default()
            };
            ((ask.partition.topic.clone(), ask.topic_id), partition)
        });
        let session = self.sessions.entry(leader).or_default();
        // A partition that was moved to where it was would otherwise get no answer.
        if asks.iter().any(|ask| ask.is_new) {
            session.restart();
        }
        let request = FetchRequest {
            max_wait_ms: millis(hold),
            min_bytes: config.fetch_min_bytes.min(max_bytes) as i32,
            max_bytes: max_bytes as i32,
            isolation_level: config.isolation.level(),
            rack_id: config.rack.clone().unwrap_or_default(),
            ..session.request(partitions.collect())
        };
        state.set_busy(&asks, true);
        let call = self.links.to(leader).map(|link| link.call_with(request, Terms::held(hold)));
        let task = self.tasks.spawn(async move { Outcome::Records(leader, async { call?.await }.await) });
        self.fetches.insert(leader, Fetch { asks, max_bytes, task });
    }

    fn apply(&mut self, state: &mut State, task: tokio::task::Id, outcome: Outcome, now: Instant) {
        match outcome {
            Outcome::Metadata(names, listed, answers) => self.apply_metadata(state, &names, listed, answers, now),
            Outcome::Committed(asks, offsets) => {
                state.set_busy(&asks, false);
                asks.iter().for_each(|ask| match &offsets {
                    Ok(offsets) => state.on_committed(ask, offsets.get(&ask.partition).copied(), now),
                    Err(error) => state.on_failure(ask, error.clone(), now),
                });
            }
            Outcome::Offsets(leader, asks, offsets) => {
                *self.lookups.entry(leader).or_default() -= 1;
                state.set_busy(&asks, false);
                for (place, ask) in asks.iter().enumerate() {
                    match offsets.as_ref().map_err(Error::clone).and_then(|offsets| offsets[place].clone()) {
                        Ok(end) if matches!(ask.need, Need::EpochEnd(_)) => state.on_epoch_end(ask, end, now),
                        Ok(offset) => state.on_offset(ask, offset),
                        Err(error) => state.on_failure(ask, error, now),
                    }
                }
            }
            Outcome::Records(leader, response) => {
                // A fetch may have finished just as it was abandoned.
                if let Some((_, fetch)) =
                    self.fetches.extract_if(leader..=leader, |_, fetch| fetch.task.id() == task).next()
                {
                    let session = self.sessions.entry(leader).or_default();
                    let may_omit = session.is_incremental()
                        || response.as_ref().is_ok_and(|response| response.throttle_time_ms > 0);
                    state.set_busy(&fetch.asks, false);
                    if !session.on_response(&response) {
                        response.iter().for_each(|response| self.shared.client.meter().count_fetched(response));
                        apply_records(state, &fetch.asks, response, may_omit, now);
                    }
                }
            }
        }
    }
}

fn apply_records(state: &mut State, asks: &[Ask], response: Result<FetchResponse>, may_omit: bool, now: Instant) {
    let topics = match response.and_then(|response| Error::check(response.error_code).map(|()| response.responses)) {
        Ok(topics) => topics,
        Err(error) => return asks.iter().for_each(|ask| state.on_failure(ask, error.clone(), now)),
    };
    // A response names its topics either by name or by id, and leaves the other blank.
    let by_id = topics.iter().any(|topic| !topic.topic_id.is_none());
    let key = |ask: &'_ Ask| (if by_id { ask.topic_id } else { Uuid::NONE }, ask.partition.partition);
    let mut unanswered: BTreeMap<_, _> =
        asks.iter().map(|ask| ((if by_id { "" } else { &*ask.partition.topic }, key(ask)), ask)).collect();
    let (names, partitions): (Vec<_>, Vec<_>) =
        topics.into_iter().map(|topic| ((topic.topic, topic.topic_id), topic.partitions)).unzip();
    for ((name, id), partitions) in names.iter().zip(partitions) {
        for answer in partitions {
            if let Some(ask) = unanswered.remove(&(name, (*id, answer.partition_index))) {
                state.on_records(ask, answer, now);
            }
        }
    }
    for ask in unanswered.into_values() {
        if may_omit { state.on_quiet(ask) } else { state.on_failure(ask, Error::unanswered(), now) }
    }
}

/// The task may be dropped with its runtime, and a reader on another must not wait for ever.
impl Drop for Fetcher {
    fn drop(&mut self) {
        self.shared.update(|state| {
            if state.group.closing_since.is_none() {
                state.stop(Error::shut_down());
            }
        });
    }
}
