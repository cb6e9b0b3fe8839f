//! A table's current snapshot, for SQL.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::{arrow::datatypes::SchemaRef, error::Result, physical_plan::ExecutionPlan};
use iceberg_datafusion::IcebergStaticTableProvider;

use super::table::Table;

#[derive(Debug)]
pub struct IcebergProvider {
    inner: IcebergStaticTableProvider,
    /// The crate passes over files that match, if they were written before a column's type was widened.
    may_skip_files: bool,
}

impl IcebergProvider {
    pub(super) async fn new(table: &Table) -> crate::Result<Self> {
        let inner = IcebergStaticTableProvider::try_new_from_table(table.for_reading()?).await?;
        Ok(Self { inner, may_skip_files: table.widened_fields().is_empty() })
    }
}

#[async_trait]
impl TableProvider for IcebergProvider {
    fn schema(&self) -> SchemaRef {
        self.inner.schema()
    }

    fn table_type(&self) -> TableType {
        self.inner.table_type()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        columns: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.inner.scan(state, columns, filters, limit).await
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        match self.may_skip_files {
            true => self.inner.supports_filters_pushdown(filters),
            false => Ok(vec![TableProviderFilterPushDown::Unsupported; filters.len()]),
        }
    }
}
