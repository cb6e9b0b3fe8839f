//! The report of a batch, with the fields of Spark's `StreamingQueryProgress`.

use std::{collections::BTreeMap, fmt, time::Duration};

use chrono::{DateTime, SecondsFormat};
use serde::Serialize;
use tokio::time::Instant;

use super::{Batch, Engine};
use crate::source::{Offsets, ReadTally, Span};
use crate::state::BatchClock;

/// What a batch did. It displays as one line of JSON, in which the names are Spark's.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Progress {
    /// The query's id, which is kept from run to run.
    pub id: String,
    /// This run's id.
    pub run_id: String,
    /// The query's name.
    pub name: Option<String>,
    /// When the batch was planned, in ISO 8601.
    pub timestamp: String,
    /// The batch's number, from 0.
    pub batch_id: u64,
    /// How long it took, in milliseconds.
    pub batch_duration: u64,
    /// How many records it read.
    pub num_input_rows: u64,
    /// Those, over the time since the batch before.
    pub input_rows_per_second: f64,
    /// Those, over its own time.
    pub processed_rows_per_second: f64,
    /// How many of its records could not be parsed, or were not UTF-8. Spark has no such field.
    pub num_malformed_records: u64,
    /// How many rows had an event time too far ahead of the clock to move the watermark. Spark has no such field.
    pub num_rows_from_the_future: u64,
    /// Milliseconds for each step.
    pub duration_ms: BTreeMap<&'static str, u64>,
    /// The `watermark` that it ran under, and the `min`, `max` and `avg` of its event times, if it follows any.
    pub event_time: BTreeMap<&'static str, String>,
    /// One for each operator that keeps state.
    pub state_operators: Vec<StateProgress>,
    /// The Kafka source.
    pub sources: [SourceProgress; 1],
    /// The sink.
    pub sink: SinkProgress,
}

/// What a batch read. Offsets are by topic and then by partition.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SourceProgress {
    /// What it subscribes to.
    pub description: String,
    /// Where the batch started.
    pub start_offset: BTreeMap<String, BTreeMap<i32, i64>>,
    /// Where the next starts.
    pub end_offset: BTreeMap<String, BTreeMap<i32, i64>>,
    /// Where the partitions ended when it was planned.
    pub latest_offset: BTreeMap<String, BTreeMap<i32, i64>>,
    /// As in [`Progress`].
    pub num_input_rows: u64,
    /// As in [`Progress`].
    pub input_rows_per_second: f64,
    /// As in [`Progress`].
    pub processed_rows_per_second: f64,
    /// `minOffsetsBehindLatest`, `maxOffsetsBehindLatest` and `avgOffsetsBehindLatest`, as text.
    pub metrics: BTreeMap<&'static str, String>,
    /// How many offsets it left unread, in all. Spark has no such field.
    pub offsets_behind_latest: u64,
    /// What `failOnDataLoss=false` let it skip. Spark has no such field.
    pub data_loss: Vec<String>,
}

/// What a batch did to an operator's state.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StateProgress {
    /// `stateStoreSave` for an aggregate, and otherwise `dedupe` or `dedupeWithinWatermark`.
    pub operator_name: &'static str,
    /// How many keys it holds.
    pub num_rows_total: u64,
    /// How many were added or changed.
    pub num_rows_updated: u64,
    /// How many the watermark passed.
    pub num_rows_removed: u64,
    /// How many rows came too late. One that is in several windows counts for each that was closed.
    pub num_rows_dropped_by_watermark: u64,
    /// About how much memory the state takes.
    pub memory_used_bytes: u64,
    /// How long it took to save.
    pub commit_time_ms: u64,
}

/// What a batch wrote.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SinkProgress {
    /// Which sink it is.
    pub description: String,
    /// How many rows it was given. It is 0 for a batch that it already had.
    pub num_output_rows: u64,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

pub(super) struct Stopwatch {
    pub started: Instant,
    last: Instant,
    laps: BTreeMap<&'static str, Duration>,
}

impl Stopwatch {
    pub fn start() -> Self {
        let steps = ["latestOffset", "walCommit", "getBatch", "queryPlanning", "addBatch", "commitOffsets"];
        Self { started: Instant::now(), last: Instant::now(), laps: steps.map(|step| (step, Duration::ZERO)).into() }
    }

    /// Puts the time since the last lap down to `step`.
    pub fn lap(&mut self, step: &'static str) {
        *self.laps.entry(step).or_default() += std::mem::replace(&mut self.last, Instant::now()).elapsed();
    }
}

fn iso(millis: i64) -> String {
    DateTime::from_timestamp_millis(millis)
        .map_or_else(|| millis.to_string(), |time| time.to_rfc3339_opts(SecondsFormat::Millis, true))
}

impl Engine {
    /// All but the state's part.
    pub(super) fn progress(
        &mut self,
        batch: &Batch,
        clock: &BatchClock,
        watermark_ms: i64,
        read: ReadTally,
        written: u64,
    ) -> Progress {
        let (spans, took, seen) = (&batch.planned.spans, batch.stopwatch.started.elapsed(), clock.seen.lock());
        let rate = |time: Duration| if time.is_zero() { 0.0 } else { read.rows as f64 / time.as_secs_f64() };
        let input_rate = rate(self.last_trigger.map_or(Duration::ZERO, |last| batch.stopwatch.started - last));
        let offsets = |offset: fn(&Span) -> i64| {
            spans.iter().map(|span| (span.partition.clone(), offset(span))).collect::<Offsets>().into()
        };
        let (lags, mut event_time) = (|| spans.iter().map(Span::lag), BTreeMap::new());
        if let Some((least, greatest)) = seen.range {
            let times = [("min", least), ("max", greatest), ("avg", (seen.sum / i128::from(seen.count)) as i64)];
            event_time.extend(times.map(|(name, micros)| (name, iso(micros.div_euclid(1000)))));
        }
        event_time.extend(self.job.delay.map(|_| ("watermark", iso(watermark_ms))));
        let source = SourceProgress {
            description: format!("Kafka[{}]", self.planner.subscription()),
            start_offset: offsets(|span| span.start),
            end_offset: offsets(|span| span.end),
            latest_offset: offsets(|span| span.latest),
            num_input_rows: read.rows,
            input_rows_per_second: input_rate,
            processed_rows_per_second: rate(took),
            metrics: BTreeMap::from([
                ("minOffsetsBehindLatest", lags().min().unwrap_or(0).to_string()),
                ("maxOffsetsBehindLatest", lags().max().unwrap_or(0).to_string()),
                ("avgOffsetsBehindLatest", format!("{:?}", lags().sum::<u64>() as f64 / spans.len().max(1) as f64)),
            ]),
            offsets_behind_latest: lags().sum(),
            data_loss: read.losses.clone(),
        };
        let laps = batch.stopwatch.laps.iter().map(|(step, time)| (*step, *time)).chain([("triggerExecution", took)]);
        Progress {
            id: self.shared.id.to_string(),
            run_id: self.shared.run_id.to_string(),
            name: self.shared.name.clone(),
            timestamp: iso(batch.timestamp_ms),
            batch_id: self.next_batch,
            batch_duration: took.as_millis() as u64,
            num_input_rows: read.rows,
            input_rows_per_second: input_rate,
            processed_rows_per_second: rate(took),
            num_malformed_records: self.job.malformed.end_batch(),
            num_rows_from_the_future: seen.future_rows,
            duration_ms: laps.map(|(step, time)| (step, time.as_millis() as u64)).collect(),
            event_time,
            state_operators: Vec::new(),
            sources: [source],
            sink: SinkProgress { description: self.sink_description.clone(), num_output_rows: written },
        }
    }
}
