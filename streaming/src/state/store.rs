//! Rows by key, in memory. A batch costs in proportion to the keys that it touches, however many there are.

use std::{collections::BTreeMap, sync::Arc};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type, Schema, SchemaRef};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::HashMap;

use crate::{Error, Result, conform};

const ROWS_PER_BATCH: usize = 8192;
/// A key's share of the table and of the allocator's headers, roughly.
const OVERHEAD_BYTES: usize = 80;

/// What has happened to a store in one batch.
#[derive(Default)]
pub struct Changes {
    pub upserts: Vec<RecordBatch>,
    pub removed: u64,
    pub late: u64,
}

/// A row has keys, then values, and last the event time at which it expires, if it ever does.
pub struct Store {
    schema: SchemaRef,
    key_count: usize,
    keys: RowConverter,
    values: RowConverter,
    entries: HashMap<Arc<[u8]>, Box<[u8]>>,
    by_expiry: BTreeMap<i64, Vec<Arc<[u8]>>>,
    bytes: usize,
    pub changes: Changes,
}

impl Store {
    pub fn new(fields: &[FieldRef], key_count: usize) -> Result<Self> {
        let types: Vec<_> = fields.iter().map(|field| field.data_type().clone()).chain([DataType::Int64]).collect();
        let converter = |types: &[DataType]| {
            let converter = RowConverter::new(types.iter().cloned().map(SortField::new).collect());
            converter.map_err(|cause| Error::usage(format!("a stream's state cannot hold these columns: {cause}")))
        };
        let fields = types.iter().enumerate().map(|(index, of)| Field::new(index.to_string(), of.clone(), true));
        Ok(Self {
            schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
            key_count,
            keys: converter(&types[..key_count])?,
            values: converter(&types[key_count..])?,
            entries: HashMap::new(),
            by_expiry: BTreeMap::new(),
            bytes: 0,
            changes: Changes::default(),
        })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.len() * OVERHEAD_BYTES
    }

    /// Adds the rows, and says which of them it took. One whose key it has is taken only if `replaces`.
    pub fn put(&mut self, columns: Vec<ArrayRef>, replaces: bool) -> Result<BooleanArray> {
        let rows = RecordBatch::try_new(self.schema.clone(), columns)?;
        let (keys, values) = rows.columns().split_at(self.key_count);
        let (keys, values) = (self.keys.convert_columns(keys)?, self.values.convert_columns(values)?);
        let expiries = rows.column(rows.num_columns() - 1).as_primitive::<Int64Type>();
        let taken = datafusion::arrow::buffer::BooleanBuffer::collect_bool(rows.num_rows(), |row| {
            let expires = expiries.is_valid(row).then(|| expiries.value(row));
            self.put_one(keys.row(row).data(), values.row(row).data(), expires, replaces)
        });
        let taken = BooleanArray::new(taken, None);
        self.changes.upserts.push(filter_record_batch(&rows, &taken)?);
        Ok(taken)
    }

    fn put_one(&mut self, key: &[u8], value: &[u8], expires: Option<i64>, replaces: bool) -> bool {
        match self.entries.get_mut(key) {
            Some(_) if !replaces => return false,
            // A key's expiry does not change while it is here.
            Some(held) => self.bytes -= std::mem::replace(held, value.into()).len(),
            None => {
                let key = Arc::<[u8]>::from(key);
                expires.into_iter().for_each(|expires| self.by_expiry.entry(expires).or_default().push(key.clone()));
                self.bytes += key.len();
                self.entries.insert(key, value.into());
            }
        }
        self.bytes += value.len();
        true
    }

    /// The rows that it has for these keys.
    pub fn get(&self, keys: &[ArrayRef]) -> Result<Vec<RecordBatch>> {
        let keys = self.keys.convert_columns(keys)?;
        let found = keys.iter().filter_map(|key| self.entries.get_key_value(key.data()));
        self.to_batches(&found.map(|(key, value)| (&**key, &**value)).collect::<Vec<_>>())
    }

    /// Every row, in the order of the keys.
    pub fn all(&self) -> Result<Vec<RecordBatch>> {
        let mut rows: Vec<_> = self.entries.iter().map(|(key, value)| (&**key, &**value)).collect();
        rows.sort_unstable();
        self.to_batches(&rows)
    }

    /// Takes out the rows that expire at or before `watermark`, and gives them if they are wanted.
    pub fn evict(&mut self, watermark: i64, wants_rows: bool) -> Result<Vec<RecordBatch>> {
        let expired = self.by_expiry.extract_if(..=watermark, |_, _| true).flat_map(|(_, keys)| keys);
        let gone: Vec<_> = expired.filter_map(|key| self.entries.remove_entry(&key)).collect();
        self.bytes -= gone.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>();
        self.changes.removed += gone.len() as u64;
        let mut rows: Vec<_> = gone.iter().filter(|_| wants_rows).map(|(key, value)| (&**key, &**value)).collect();
        rows.sort_unstable();
        self.to_batches(&rows)
    }

    fn to_batches(&self, rows: &[(&[u8], &[u8])]) -> Result<Vec<RecordBatch>> {
        let (key_parser, value_parser) = (self.keys.parser(), self.values.parser());
        let batch = |rows: &[(&[u8], &[u8])]| {
            let keys = self.keys.convert_rows(rows.iter().map(|(key, _)| key_parser.parse(key)))?;
            let values = self.values.convert_rows(rows.iter().map(|(_, value)| value_parser.parse(value)))?;
            let columns = keys.iter().chain(&values).zip(self.schema.fields());
            let columns =
                columns.map(|(column, field)| conform::array(column, field.data_type())).collect::<Result<_>>()?;
            Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
        };
        rows.chunks(ROWS_PER_BATCH).map(batch).collect()
    }
}
