//! Starting a query, new or from its checkpoint. Every refusal comes before the checkpoint's logs or the sink change.

use datafusion::prelude::DataFrame;
use uuid::Uuid;

use super::progress::Stopwatch;
use super::{Batch, Engine, StreamingQuery, Trigger, handle::Shared, writer::Settings};
use crate::checkpoint::{Checkpoint, History, Identity, Version, foreign};
use crate::sink::{Opening, Sink};
use crate::source::{Mirror, Planner, Positions, Reader, Subscription};
use crate::{Error, Result, plan::Job, state::Watermark};

pub async fn start(frame: DataFrame, sink: Sink, settings: Settings) -> Result<StreamingQuery> {
    sink.check(settings.mode)?;
    let mut job = Job::compile(frame, settings.mode)?;
    job.prepare().await?;
    if sink.is_exactly_once() && settings.checkpoint.is_none() {
        return Err(Error::usage(format!(
            "the {} sink needs a checkpoint folder, or a restart would lose or repeat records",
            sink.kind()
        )));
    }
    let (mut checkpoint, history) = match &settings.checkpoint {
        Some(folder) => Checkpoint::open(folder, job.operators().count())
            .await
            .map(|(checkpoint, history)| (Some(checkpoint), history))?,
        None => (None, History::default()),
    };
    let client = job.source.client.clone().connect().await?;
    let mut identity = Identity {
        version: Version,
        name: settings.name.clone(),
        cluster_id: client.admin().cluster().await?.id,
        state: job.operators().map(|operator| operator.definition().to_owned()).collect(),
        sink_kind: sink.kind().to_owned(),
        sink_id: None,
        shard: job.source.subscription.shard,
        successors: Vec::new(),
    };
    check_query(&history, &identity, &job.source.subscription)?;
    if let (Some(checkpoint), Some((batch, ..))) = (&mut checkpoint, &history.committed) {
        for (index, operator) in job.operators().enumerate() {
            checkpoint.read_state(index, *batch, operator.store()).await?;
        }
    }

    let mut planner = Planner::new(client.clone(), job.source.clone());
    let positions = match (&history.committed, &history.first_offsets) {
        (Some((_, entry, _)), _) => entry.positions.clone(),
        (None, Some(offsets)) => Positions { ends: offsets.clone(), ..Positions::default() },
        (None, None) => Positions { ends: planner.first_offsets().await?, ..Positions::default() },
    };
    // A sink may remember the id, so it is kept first.
    let id = history.id.unwrap_or_else(Uuid::new_v4);
    if let Some(checkpoint) = checkpoint.as_ref().filter(|_| history.id.is_none()) {
        checkpoint.write_id(id).await?;
    }
    let (sink_description, needs_marker) = (sink.to_string(), sink.is_exactly_once());
    let opening = Opening {
        query_id: id,
        schema: job.schema.clone(),
        mode: settings.mode,
        is_resuming: history.last_logged().is_some(),
        next_batch: history.next_batch(),
        source: &job.source,
        source_client: &client,
    };
    let sink = sink.open(opening).await?;
    identity.sink_id = sink.id();
    check_sink(&history, &identity, sink.last_batch(), needs_marker)?;
    if let Some(checkpoint) = &checkpoint {
        if history.identity.as_ref() != Some(&identity) {
            checkpoint.write_identity(&identity).await?;
        }
        if history.committed.is_none() && history.first_offsets.is_none() {
            checkpoint.write_first_offsets(&positions.ends).await?;
        }
    }

    let mut engine = Engine {
        shared: Shared::new(id, settings.name.clone()),
        reader: Reader::new(&client, &job.source),
        mirror: job.source.mirror_group.clone().map(|group| Mirror::start(&client, group)),
        sink_has: sink.last_batch(),
        next_batch: history.next_batch(),
        conf: history
            .begun
            .iter()
            .chain(history.committed.iter().map(|(_, entry, _)| entry))
            .map(|entry| entry.conf.clone())
            .next()
            .unwrap_or_default(),
        watermark: watermark_of(&history),
        last_trigger: None,
        has_warned_of_future: false,
        settings,
        job,
        planner,
        sink,
        sink_description,
        checkpoint,
        positions,
    };
    let first = engine.first_batch(history).await?;
    Ok(StreamingQuery::spawn(engine, first))
}

fn check_query(history: &History, identity: &Identity, subscription: &Subscription) -> Result<()> {
    // Spark leaves a few files there when it fails on our state.
    let is_our_state = history.identity.as_ref().is_some_and(|old| !old.state.is_empty());
    if history.has_spark_state && !is_our_state {
        return Err(foreign("query: it holds Spark's state, which only Spark can read"));
    }
    match &history.identity {
        Some(old) if !old.successors.is_empty() => {
            return Err(Error::checkpoint(format!(
                "the checkpoint has been resharded into {}",
                old.successors.join(", ")
            )));
        }
        Some(old) => old.admit(identity)?,
        None if history.last_logged().is_some() && identity.shard.is_part() => {
            return Err(foreign(
                "query: it is not split, so run it here as it is once, and then use `ottla-stream reshard`",
            ));
        }
        None if history.last_logged().is_some() && !identity.state.is_empty() => {
            return Err(foreign("query: it has no state, and this one needs some"));
        }
        None => {}
    }
    let entries = history.begun.iter().chain(history.committed.iter().map(|(_, entry, _)| entry));
    let offsets =
        entries.flat_map(|entry| [&entry.positions.ends, &entry.positions.notes.dormant]).chain(&history.first_offsets);
    let topics: std::collections::BTreeSet<_> =
        offsets.flat_map(|offsets| offsets.keys()).map(|name| &*name.topic).collect();
    let is_open_ended = subscription.named.is_empty() && subscription.pattern.is_none();
    match topics.first() {
        Some(topic) if !is_open_ended && !topics.iter().any(|topic| subscription.has_topic(topic)) => {
            Err(foreign(&format!("query: it has read the topic {topic}, and none of {subscription}")))
        }
        _ => Ok(()),
    }
}

fn check_sink(history: &History, identity: &Identity, sink_has: Option<u64>, needs_marker: bool) -> Result<()> {
    match &history.identity {
        Some(old) => old.admit(identity)?,
        // Spark's sinks mark every batch, but for its Kafka sink, which has no marks.
        None if needs_marker && identity.sink_kind != "Kafka" && history.committed.is_some() && sink_has.is_none() => {
            return Err(foreign("sink: this one has none of its batches"));
        }
        None => {}
    }
    match sink_has.filter(|_| sink_has > history.last_logged()) {
        Some(batch) => Err(Error::checkpoint(format!(
            "the sink has batch {batch} of this query, which the checkpoint lacks: it is an old copy, or has lost files"
        ))),
        None => Ok(()),
    }
}

fn watermark_of(history: &History) -> Watermark {
    let Some((_, entry, commit)) = &history.committed else { return Watermark::default() };
    let current = history.begun.as_ref().map_or(commit.next_batch_watermark_ms, |begun| begun.watermark_ms);
    let notes = &commit.ottla;
    Watermark::new(
        current.max(entry.watermark_ms),
        entry.watermark_ms,
        notes.greatest_event_time_micros,
        notes.pending_event_time_micros,
    )
}

impl Engine {
    /// The batch that a crash cut short, or a new query's batch 0, which runs even if it is empty.
    async fn first_batch(&mut self, history: History) -> Result<Option<Batch>> {
        if self.settings.trigger == Trigger::AvailableNow {
            self.planner.freeze(history.begun.as_ref().map_or(&self.positions, |begun| &begun.positions)).await?;
        }
        if let Some(begun) = history.begun {
            let (stopwatch, is_read) = (Stopwatch::start(), self.must_read());
            let planned = self.planner.plan_again(&self.positions, begun.positions, is_read).await?;
            return Ok(Some(Batch { planned, timestamp_ms: begun.timestamp_ms, is_logged: true, stopwatch }));
        } else if self.next_batch > 0 {
            return Ok(None);
        }
        let mut batch = self.plan().await?;
        self.log(&mut batch).await.map(|()| Some(batch))
    }
}
