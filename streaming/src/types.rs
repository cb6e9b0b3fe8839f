//! Spark's types as Arrow has them.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};

/// As the iceberg crate spells it, so that no cast is needed on the way into a table.
pub const UTC: &str = "+00:00";

pub fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()))
}

pub fn timestamp_without_zone() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, None)
}

pub fn element(of: DataType) -> FieldRef {
    Arc::new(Field::new_list_field(of, true))
}

pub fn map_entries(key: DataType, value: DataType) -> FieldRef {
    let pair = Fields::from(vec![Field::new("key", key, false), Field::new("value", value, true)]);
    Arc::new(Field::new("entries", DataType::Struct(pair), false))
}

/// The nearest type that Spark has. A time in nanoseconds with no zone, as DataFusion's functions give, counts as UTC.
pub fn nearest_in_spark(of: &DataType) -> DataType {
    use DataType::*;
    match of {
        Null | Utf8View | LargeUtf8 => Utf8,
        BinaryView | LargeBinary | FixedSizeBinary(_) => Binary,
        UInt8 | UInt16 => Int32,
        UInt32 | UInt64 => Int64,
        Float16 => Float32,
        Date64 => Date32,
        Timestamp(..) if *of != timestamp_without_zone() => timestamp(),
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Dictionary(_, values) => nearest_in_spark(values),
        List(item) | LargeList(item) | FixedSizeList(item, _) => List(element(nearest_in_spark(item.data_type()))),
        Struct(fields) => Struct(nearest_fields_in_spark(fields)),
        Map(entries, _) => match entries.data_type() {
            Struct(pair) if pair.len() == 2 => {
                Map(map_entries(nearest_in_spark(pair[0].data_type()), nearest_in_spark(pair[1].data_type())), false)
            }
            _ => of.clone(),
        },
        _ => of.clone(),
    }
}

pub fn nearest_fields_in_spark(fields: &Fields) -> Fields {
    fields.iter().map(|field| Field::new(field.name(), nearest_in_spark(field.data_type()), true)).collect()
}

/// The item whose name is `wanted`, or failing that is `wanted` in another letter case.
pub fn find_by_name<T>(items: impl IntoIterator<Item = T> + Clone, wanted: &str, name: fn(&T) -> &str) -> Option<T> {
    let lower = wanted.to_lowercase();
    let exact = items.clone().into_iter().find(|item| name(item) == wanted);
    exact.or_else(|| items.into_iter().find(|item| name(item).to_lowercase() == lower))
}

pub fn find_field<'a>(fields: &'a Fields, wanted: &str) -> Option<(usize, &'a FieldRef)> {
    find_by_name(fields.iter().enumerate(), wanted, |(_, field)| field.name())
}
