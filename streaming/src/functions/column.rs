//! A column that is being parsed. Unlike Arrow's builders it can take rows back, which a malformed record needs.

use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::*;
use datafusion::arrow::error::ArrowError;

pub struct Column {
    data_type: DataType,
    rows: usize,
    /// Which rows are null, in order. Most are not.
    nulls: Vec<usize>,
    pub values: Values,
}

/// Whoever adds a value then calls [`Column::accept`].
pub enum Values {
    Booleans(Vec<bool>),
    /// With the least and the greatest that the type holds.
    Integers(Vec<i64>, i64, i64),
    Floats(Vec<f32>),
    Doubles(Vec<f64>),
    /// With the precision and the scale.
    Decimals(Vec<i128>, u8, i8),
    Dates(Vec<i32>),
    /// With whether they are instants, and not times on a wall.
    Timestamps(Vec<i64>, bool),
    Texts(Vec<i32>, Vec<u8>),
    Binaries(Vec<i32>, Vec<u8>),
    Struct(Members),
    List(Vec<i32>, Box<Column>),
    Map(Vec<i32>, Box<[Column; 2]>),
}

pub struct Members {
    pub names: Vec<Box<str>>,
    pub columns: Vec<Column>,
    /// Whether JSON needs no escape for any of the names.
    pub are_plain: bool,
    /// Positions in the order of their names.
    sorted: Vec<usize>,
}

impl Members {
    pub fn new(fields: &Fields, rows: usize) -> Self {
        let mut sorted: Vec<_> = (0..fields.len()).collect();
        sorted.sort_by_key(|index| fields[*index].name());
        Self {
            names: fields.iter().map(|field| field.name().as_str().into()).collect(),
            columns: fields.iter().map(|field| Column::new(field.data_type(), rows)).collect(),
            are_plain: !fields.iter().any(|field| field.name().contains(|c| matches!(c, '"' | '\\' | ..' '))),
            sorted,
        }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        Some(self.sorted[self.sorted.binary_search_by(|index| (*self.names[*index]).cmp(name)).ok()?])
    }

    pub fn truncate(&mut self, rows: usize) {
        self.columns.iter_mut().for_each(|column| column.truncate(rows));
    }

    /// Gives a null to each member that has fewer than `rows`.
    #[inline]
    pub fn pad(&mut self, rows: usize) {
        self.columns.iter_mut().filter(|column| column.len() < rows).for_each(Column::push_null);
    }

    pub fn finish(self) -> Result<Vec<ArrayRef>, ArrowError> {
        self.columns.into_iter().map(Column::finish).collect()
    }
}

impl Column {
    /// `data_type` is one that a schema string can give.
    pub fn new(data_type: &DataType, rows: usize) -> Self {
        let offsets = || {
            let mut offsets = Vec::with_capacity(rows + 1);
            offsets.push(0);
            offsets
        };
        let integers = |least: i64| Values::Integers(Vec::with_capacity(rows), least, -(least + 1));
        let values = match data_type {
            DataType::Boolean => Values::Booleans(Vec::with_capacity(rows)),
            DataType::Int8 => integers(i8::MIN.into()),
            DataType::Int16 => integers(i16::MIN.into()),
            DataType::Int32 => integers(i32::MIN.into()),
            DataType::Int64 => integers(i64::MIN),
            DataType::Float32 => Values::Floats(Vec::with_capacity(rows)),
            DataType::Float64 => Values::Doubles(Vec::with_capacity(rows)),
            DataType::Decimal128(precision, scale) => Values::Decimals(Vec::with_capacity(rows), *precision, *scale),
            DataType::Date32 => Values::Dates(Vec::with_capacity(rows)),
            DataType::Timestamp(_, zone) => Values::Timestamps(Vec::with_capacity(rows), zone.is_some()),
            DataType::Binary => Values::Binaries(offsets(), Vec::new()),
            DataType::Struct(fields) => Values::Struct(Members::new(fields, rows)),
            DataType::List(item) => Values::List(offsets(), Box::new(Self::new(item.data_type(), rows))),
            DataType::Map(entries, _) => {
                let side = |index: usize| match entries.data_type() {
                    DataType::Struct(pair) => Self::new(pair[index].data_type(), rows),
                    other => Self::new(other, rows),
                };
                Values::Map(offsets(), Box::new([side(0), side(1)]))
            }
            _ => Values::Texts(offsets(), Vec::with_capacity(rows * 8)),
        };
        Self { data_type: data_type.clone(), rows: 0, nulls: Vec::new(), values }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.rows
    }

    /// Ends a row with the value that was just added.
    #[inline(always)]
    pub fn accept(&mut self) {
        self.close_row();
        self.rows += 1;
    }

    #[inline(always)]
    fn close_row(&mut self) {
        // The input is one Arrow array, and `finish` checks that nothing has grown past an `i32`.
        match &mut self.values {
            Values::Texts(offsets, bytes) | Values::Binaries(offsets, bytes) => offsets.push(bytes.len() as i32),
            Values::List(offsets, items) => offsets.push(items.len() as i32),
            Values::Map(offsets, pair) => offsets.push(pair[0].len() as i32),
            _ => {}
        }
    }

    pub fn push_text(&mut self, text: &str) {
        if let Values::Texts(_, bytes) = &mut self.values {
            bytes.extend_from_slice(text.as_bytes());
        }
        self.accept();
    }

    /// Ends a row as null, and drops whatever was added for it.
    pub fn push_null(&mut self) {
        let rows = self.len();
        self.truncate(rows);
        match &mut self.values {
            Values::Booleans(values) => values.push(false),
            Values::Integers(values, ..) | Values::Timestamps(values, _) => values.push(0),
            Values::Floats(values) => values.push(0.0),
            Values::Doubles(values) => values.push(0.0),
            Values::Decimals(values, ..) => values.push(0),
            Values::Dates(values) => values.push(0),
            Values::Struct(members) => members.pad(rows + 1),
            _ => self.close_row(),
        }
        self.nulls.push(rows);
        self.rows += 1;
    }

    /// `rows` is no more than it has.
    pub fn truncate(&mut self, rows: usize) {
        let cut = |offsets: &mut Vec<i32>| {
            offsets.truncate(rows + 1);
            offsets[rows] as usize
        };
        self.rows = rows;
        while self.nulls.pop_if(|null| *null >= rows).is_some() {}
        match &mut self.values {
            Values::Booleans(values) => values.truncate(rows),
            Values::Integers(values, ..) | Values::Timestamps(values, _) => values.truncate(rows),
            Values::Floats(values) => values.truncate(rows),
            Values::Doubles(values) => values.truncate(rows),
            Values::Decimals(values, ..) => values.truncate(rows),
            Values::Dates(values) => values.truncate(rows),
            Values::Texts(offsets, bytes) | Values::Binaries(offsets, bytes) => bytes.truncate(cut(offsets)),
            Values::Struct(members) => members.truncate(rows),
            Values::List(offsets, items) => items.truncate(cut(offsets)),
            Values::Map(offsets, pair) => {
                let entries = cut(offsets);
                pair.iter_mut().for_each(|side| side.truncate(entries));
            }
        }
    }

    pub fn finish(self) -> Result<ArrayRef, ArrowError> {
        fn primitive<T: ArrowPrimitiveType>(
            values: Vec<T::Native>,
            nulls: Option<NullBuffer>,
            of: DataType,
        ) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(of))
        }
        let checked = |offsets: Vec<i32>, length: usize| match i32::try_from(length) {
            Ok(_) => Ok(OffsetBuffer::new(offsets.into())),
            Err(_) => Err(ArrowError::OffsetOverflowError(length)),
        };
        let (mut valid, rows) = (NullBufferBuilder::new(self.rows), self.rows);
        for null in self.nulls {
            valid.append_n_non_nulls(null - valid.len());
            valid.append_null();
        }
        valid.append_n_non_nulls(rows - valid.len());
        let (nulls, of) = (valid.finish(), self.data_type);
        Ok(match (self.values, &of) {
            (Values::Booleans(values), _) => Arc::new(BooleanArray::new(values.into(), nulls)),
            (Values::Integers(values, ..), DataType::Int8) => {
                primitive::<Int8Type>(values.iter().map(|value| *value as i8).collect(), nulls, of)
            }
            (Values::Integers(values, ..), DataType::Int16) => {
                primitive::<Int16Type>(values.iter().map(|value| *value as i16).collect(), nulls, of)
            }
            (Values::Integers(values, ..), DataType::Int32) => {
                primitive::<Int32Type>(values.iter().map(|value| *value as i32).collect(), nulls, of)
            }
            (Values::Integers(values, ..), _) => primitive::<Int64Type>(values, nulls, of),
            (Values::Floats(values), _) => primitive::<Float32Type>(values, nulls, of),
            (Values::Doubles(values), _) => primitive::<Float64Type>(values, nulls, of),
            (Values::Decimals(values, ..), _) => primitive::<Decimal128Type>(values, nulls, of),
            (Values::Dates(values), _) => primitive::<Date32Type>(values, nulls, of),
            (Values::Timestamps(values, _), _) => primitive::<TimestampMicrosecondType>(values, nulls, of),
            (Values::Texts(offsets, bytes), _) => {
                Arc::new(StringArray::try_new(checked(offsets, bytes.len())?, bytes.into(), nulls)?)
            }
            (Values::Binaries(offsets, bytes), _) => {
                Arc::new(BinaryArray::try_new(checked(offsets, bytes.len())?, bytes.into(), nulls)?)
            }
            (Values::Struct(members), DataType::Struct(fields)) => {
                Arc::new(StructArray::try_new_with_length(fields.clone(), members.finish()?, nulls, rows)?)
            }
            (Values::List(offsets, items), DataType::List(item)) => {
                Arc::new(ListArray::try_new(item.clone(), checked(offsets, items.len())?, items.finish()?, nulls)?)
            }
            (Values::Map(offsets, pair), DataType::Map(entry, _))
                if let DataType::Struct(fields) = entry.data_type() =>
            {
                let offsets = checked(offsets, pair[0].len())?;
                let sides = (*pair).into_iter().map(Self::finish).collect::<Result<_, _>>()?;
                let entries = StructArray::try_new(fields.clone(), sides, None)?;
                Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, false)?)
            }
            _ => return Err(ArrowError::SchemaError(format!("cannot parse into {of}"))),
        })
    }
}
