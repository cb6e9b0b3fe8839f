//! Choosing the Parquet columns that get no dictionary.

use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::parquet::{file::properties::WriterPropertiesBuilder, schema::types::ColumnPath};

const SAMPLE_ROWS: std::ops::RangeInclusive<usize> = 2048..=4096;

/// For a column of ids, a dictionary takes half of the writer's time before it fills up and is given up. The first rows
/// of a file show which columns are like that.
pub fn suited_to(mut properties: WriterPropertiesBuilder, first: &RecordBatch) -> WriterPropertiesBuilder {
    let rows = first.num_rows().min(*SAMPLE_ROWS.end());
    for (field, column) in
        first.schema_ref().fields().iter().zip(first.columns()).filter(|_| SAMPLE_ROWS.contains(&rows))
    {
        let mut hashes = vec![0; rows];
        if !field.data_type().is_nested()
            && create_hashes([column.slice(0, rows)], &RandomState::default(), &mut hashes).is_ok()
        {
            hashes.sort_unstable();
            hashes.dedup();
            if hashes.len() * 100 > rows * 99 {
                properties =
                    properties.set_column_dictionary_enabled(ColumnPath::new(vec![field.name().clone()]), false);
            }
        }
    }
    properties
}
