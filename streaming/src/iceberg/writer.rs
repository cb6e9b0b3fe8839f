//! The Iceberg sink. A batch is one snapshot, which names the query and the batch.
//!
//! The check that the table lacks the batch is made on the very version that the commit then replaces, so it holds for
//! a retry, for a commit whose outcome was not known, and for an old run of the query that is still alive.

use std::{collections::HashMap, time::Duration};

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use iceberg::TableUpdate;
use iceberg::spec::{DataFile, Operation, TableMetadata};
use tokio::time::Instant;

use super::catalog::{Commit, Table, Tables, table_name};
use super::{Catalog, create, data, snapshot::NextSnapshot};
use crate::sink::{Opening, Staged, Writer, check_names};
use crate::{Error, OutputMode, Result, checkpoint::foreign, options::Options, plan::Lanes};

/// Spark's keys in a snapshot's summary, so that either engine can go on from the other.
const QUERY_ID: &str = "spark.sql.streaming.queryId";
const EPOCH_ID: &str = "spark.sql.streaming.epochId";
const COMMIT_PATIENCE: Duration = Duration::from_secs(120);

pub struct IcebergWriter {
    tables: Box<dyn Tables>,
    table: Table,
    query_id: String,
    schema: SchemaRef,
    replaces_rows: bool,
}

/// The table property that keeps a query's last batch after its snapshots have expired.
fn marker_property(query_id: &str) -> String {
    format!("ottla.last-batch.{query_id}")
}

fn last_batch(metadata: &TableMetadata, query_id: &str) -> Option<u64> {
    let ancestors = std::iter::successors(metadata.current_snapshot(), |child| {
        metadata.snapshot_by_id(child.parent_snapshot_id()?)
    });
    let mut summaries =
        ancestors.take(metadata.snapshots().len()).map(|snapshot| &snapshot.summary().additional_properties);
    let in_snapshot = summaries
        .find(|summary| summary.get(QUERY_ID).is_some_and(|id| id == query_id))
        .and_then(|summary| summary.get(EPOCH_ID));
    [in_snapshot, metadata.properties().get(&marker_property(query_id))]
        .into_iter()
        .filter_map(|batch| batch?.parse().ok())
        .max()
}

impl IcebergWriter {
    pub async fn open(
        catalog: &Catalog,
        name: &str,
        mut options: Options,
        partition_by: &[String],
        opening: Opening<'_>,
    ) -> Result<Self> {
        let (name, properties) = (table_name(name)?, options.with_prefix("table."));
        options.finish("the Iceberg sink")?;
        check_names(&opening.schema)?;
        let tables = catalog.connect().await?;
        let mut table = tables.load(&name, None).await?;
        if table.is_none() && opening.is_resuming {
            return Err(foreign(&format!("sink: there is no table {name} in {catalog}")));
        } else if table.is_none() {
            tables.create(&name, create::creation(&name, &opening.schema, partition_by, properties)?).await?;
            table = tables.load(&name, None).await?;
        }
        let table = table.ok_or_else(|| Error::storage(format!("the table {name} was created, and is not there")))?;
        data::columns_for(&table, &opening.schema)?;
        let wanted = create::partition_spec(table.metadata.current_schema(), partition_by)?;
        let transforms = |spec: &iceberg::spec::PartitionSpec| {
            spec.fields().iter().map(|field| (field.source_id, field.transform)).collect::<Vec<_>>()
        };
        if !partition_by.is_empty() && transforms(&wanted) != transforms(table.metadata.default_partition_spec()) {
            tracing::warn!("the table {name} exists and is partitioned in another way, which is kept");
        }
        let replaces_rows = opening.mode == OutputMode::Complete;
        Ok(Self { tables, table, query_id: opening.query_id.to_string(), schema: opening.schema, replaces_rows })
    }

    async fn reload(&mut self) -> Result<()> {
        let table = self.tables.load(&self.table.name, Some(&self.table)).await?;
        let table = table.filter(|table| table.metadata.uuid() == self.table.metadata.uuid());
        self.table = table.ok_or_else(|| Error::storage(format!("the table {} has been dropped", self.table.name)))?;
        Ok(())
    }

    async fn try_commit(
        &mut self,
        batch: u64,
        files: &[DataFile],
        spec_id: i32,
        tried: &mut Vec<i64>,
    ) -> Result<Commit> {
        let mut snapshot = NextSnapshot::of(&self.table).await?;
        tried.push(snapshot.id);
        if self.replaces_rows {
            snapshot.clear().await?;
        }
        snapshot.add(files, spec_id).await?;
        let summary =
            [(QUERY_ID, self.query_id.clone()), (EPOCH_ID, batch.to_string()), ("engine-name", "ottla".to_owned())];
        let operation = if self.replaces_rows { Operation::Overwrite } else { Operation::Append };
        let (requirements, mut updates) =
            snapshot.finish(operation, summary.map(|(key, value)| (key.to_owned(), value)).into()).await?;
        updates.push(TableUpdate::SetProperties {
            updates: HashMap::from([(marker_property(&self.query_id), batch.to_string())]),
        });
        self.tables.commit(&self.table, requirements, updates).await
    }

    /// The files are never deleted here, since a commit that seemed to fail may have landed.
    async fn commit(&mut self, batch: u64, files: &[DataFile], spec_id: i32) -> Result<()> {
        let (deadline, mut pause) = (Instant::now() + COMMIT_PATIENCE, Duration::from_millis(4));
        let mut tried = Vec::new();
        loop {
            match last_batch(&self.table.metadata, &self.query_id) {
                _ if tried.iter().any(|id| self.table.metadata.snapshot_by_id(*id).is_some()) => return Ok(()),
                Some(last) if last >= batch => {
                    return Err(Error::checkpoint(format!(
                        "another run of this query has written batch {last} to {}",
                        self.table.name
                    )));
                }
                _ => {}
            }
            match self.try_commit(batch, files, spec_id, &mut tried).await? {
                Commit::Done(table) => {
                    self.table = table;
                    return Ok(());
                }
                Commit::Unsure(error) if Instant::now() >= deadline => {
                    return Err(error.context(format!("cannot commit to {}", self.table.name)));
                }
                Commit::Unsure(error) => tracing::debug!(%error, "trying a commit again"),
            }
            // At random, so that two writers do not keep meeting.
            tokio::time::sleep(pause.mul_f64(f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 255.0)).await;
            pause = (pause * 2).min(Duration::from_secs(2));
            self.reload().await?;
        }
    }
}

#[async_trait]
impl Writer for IcebergWriter {
    fn id(&self) -> Option<String> {
        Some(format!("the table with the id {}", self.table.metadata.uuid()))
    }

    fn last_batch(&self) -> Option<u64> {
        last_batch(&self.table.metadata, &self.query_id)
    }

    async fn write(&mut self, batch: u64, rows: Lanes, staged: Staged<'_>) -> Result<u64> {
        self.reload().await?;
        let (files, spec_id) =
            (data::write(&self.table, &self.schema, rows).await?, self.table.metadata.default_partition_spec_id());
        staged()?;
        // An empty batch has nothing that could be written twice.
        if !files.is_empty() || self.replaces_rows {
            self.commit(batch, &files, spec_id).await?;
        }
        Ok(files.iter().map(DataFile::record_count).sum())
    }
}
