//! A streaming query as stages with no state, which DataFusion runs anew for each batch, and the operators between them
//! that keep state: at most one de-duplication, and then at most one aggregate.

mod compile;
mod describe;
mod mark;
mod sharding;
mod stage;
mod stateful;

use datafusion::arrow::{datatypes::SchemaRef, record_batch::RecordBatch};
use datafusion::{common::runtime::SpawnedTask, execution::SessionState};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};

pub use mark::Mark;
pub use stage::{Stage, lanes_exec};

use crate::state::{BatchClock, Operator};
use crate::{Result, conform, functions::Malformed, source};

pub type Lane = BoxStream<'static, Result<RecordBatch>>;
/// A batch's rows, in streams that can run side by side.
pub type Lanes = Vec<Lane>;

pub struct Job {
    pub source: source::Settings,
    pub malformed: Malformed,
    /// The watermark's delay in microseconds, if some operator uses it.
    pub delay: Option<i64>,
    /// The result's columns, in Spark's types.
    pub schema: SchemaRef,
    state: SessionState,
    first: Stage,
    steps: Vec<(Box<dyn Operator>, Stage)>,
}

impl Job {
    pub fn operators(&self) -> impl Iterator<Item = &dyn Operator> {
        self.steps.iter().map(|(operator, _)| &**operator)
    }

    /// Reads the static tables, and plans each stage over no rows, so that what DataFusion finds only then is found
    /// before the query starts.
    pub async fn prepare(&mut self) -> Result<()> {
        self.state.mark_start_execution();
        for stage in [&mut self.first].into_iter().chain(self.steps.iter_mut().map(|(_, stage)| stage)) {
            stage.hold_static_tables(&self.state).await?;
            stage.run(&self.state, |_| Vec::new()).await.map_err(crate::Error::usage)?;
        }
        Ok(())
    }

    /// The state has taken in the batch once the result has been read to its end.
    pub async fn run(
        &mut self,
        read: impl FnOnce(SchemaRef) -> Lanes + Send + 'static,
        clock: &BatchClock,
        planned: impl FnOnce(),
    ) -> Result<Lanes> {
        // So that `now()` is the same when a batch is run again.
        self.state.execution_props_mut().query_execution_start_time =
            chrono::DateTime::from_timestamp_millis(clock.now_ms);
        let mut lanes = self.first.run(&self.state, read).await?;
        planned();
        for (operator, stage) in &self.steps {
            let output = operator.process(lanes, clock, self.state.task_ctx()).await?;
            lanes = stage.run(&self.state, |schema| conformed(output, &schema)).await?;
        }
        Ok(conformed(lanes, &self.schema))
    }
}

pub fn conformed(lanes: Lanes, schema: &SchemaRef) -> Lanes {
    let conform = |lane: Lane| {
        let schema = schema.clone();
        let filled = lane.try_filter(|rows| std::future::ready(rows.num_rows() > 0));
        filled.map(move |rows| conform::batch(&rows?, &schema)).boxed()
    };
    lanes.into_iter().map(conform).collect()
}

/// Gives each lane a task, and gives their outcomes in order. After a failure the other tasks are stopped.
pub async fn each_lane<T, F>(lanes: Lanes, work: impl Fn(Lane) -> F) -> Result<Vec<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let (mut tasks, mut outcomes) = (tokio::task::JoinSet::new(), Vec::new());
    for (index, lane) in lanes.into_iter().enumerate() {
        let work = work(lane);
        tasks.spawn(async move { work.await.map(|outcome| (index, outcome)) });
    }
    while let Some(outcome) = tasks.join_next().await {
        outcomes.push(outcome??);
    }
    outcomes.sort_by_key(|(index, _)| *index);
    Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
}

pub async fn collect(lanes: Lanes) -> Result<Vec<RecordBatch>> {
    Ok(each_lane(lanes, TryStreamExt::try_collect::<Vec<_>>).await?.concat())
}

/// Reads the lanes to their ends, and counts the rows.
pub async fn drain(lanes: Lanes) -> Result<u64> {
    let count = |lane: Lane| lane.try_fold(0, |count, rows| async move { Ok(count + rows.num_rows() as u64) });
    Ok(each_lane(lanes, count).await?.into_iter().sum())
}

/// The same lane, worked out by a task of its own one batch ahead of its reader.
pub fn ahead(lane: Lane) -> Lane {
    let next = |mut lane: Lane| SpawnedTask::spawn(async move { (lane.next().await, lane) });
    let step = move |task: SpawnedTask<(Option<Result<RecordBatch>>, Lane)>| async move {
        let (rows, lane) = task.await?;
        Ok(rows.transpose()?.map(|rows| (rows, next(lane))))
    };
    futures::stream::try_unfold(next(lane), step).boxed()
}
