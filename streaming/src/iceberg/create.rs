//! A new table, from a query's columns.

use std::collections::HashMap;

use datafusion::arrow::datatypes::Schema as ArrowSchema;
use iceberg::spec::{FormatVersion, PartitionSpec, Schema, Transform};
use iceberg::{TableCreation, TableIdent, arrow::arrow_schema_to_schema_auto_assign_ids};

use crate::{Error, Result, error::suggestion, options::choose};

pub fn creation(
    name: &TableIdent,
    columns: &ArrowSchema,
    partition_by: &[String],
    properties: Vec<(String, String)>,
) -> Result<TableCreation> {
    let schema = arrow_schema_to_schema_auto_assign_ids(columns).map_err(|cause| Error::usage(cause.message()))?;
    // A table that does not say is taken by Java's writers to want gzip.
    let mut all = HashMap::from([("write.parquet.compression-codec".to_owned(), "zstd".to_owned())]);
    all.extend(properties);
    let creation =
        TableCreation::builder().name(name.name.clone()).partition_spec(partition_spec(&schema, partition_by)?);
    Ok(creation.schema(schema).properties(all).format_version(FormatVersion::V2).build())
}

/// Each is a column, or as Spark writes a transform: `days(at)`, `bucket(16, id)`.
pub fn partition_spec(schema: &Schema, partition_by: &[String]) -> Result<PartitionSpec> {
    let mut spec = PartitionSpec::builder(schema.clone());
    for text in partition_by {
        let refuse = |cause: &str| Error::usage(format!("cannot partition by `{text}`: {cause}"));
        let (column, transform, suffix) = parse(text.trim()).map_err(|cause| refuse(&cause))?;
        let field = schema.field_by_name(column).or_else(|| schema.field_by_name_case_insensitive(column));
        let Some(column) = field.and_then(|field| schema.name_by_field_id(field.id)) else {
            let hint = suggestion(column, schema.as_struct().fields().iter().map(|field| &field.name));
            return Err(refuse(&format!("the query has no such column{hint}")));
        };
        spec = spec
            .add_partition_field(column, format!("{column}{suffix}"), transform)
            .map_err(|cause| refuse(cause.message()))?;
    }
    Ok(spec.build()?)
}

/// The column, the transform, and what Java adds to the column's name for it.
fn parse(text: &str) -> Result<(&str, Transform, &'static str), String> {
    let Some((function, arguments)) = text.strip_suffix(')').and_then(|call| call.split_once('(')) else {
        return Ok((text, Transform::Identity, ""));
    };
    let (numbers, columns): (Vec<_>, Vec<_>) =
        arguments.split(',').map(str::trim).partition(|argument| argument.parse::<u32>().is_ok());
    let number = numbers
        .first()
        .and_then(|number| number.parse::<i32>().ok())
        .filter(|number| *number > 0)
        .map(|number| number as u32);
    let transforms = [
        ("year", (Some(Transform::Year), "_year")),
        ("month", (Some(Transform::Month), "_month")),
        ("day", (Some(Transform::Day), "_day")),
        ("hour", (Some(Transform::Hour), "_hour")),
        ("bucket", (number.map(Transform::Bucket), "_bucket")),
        ("truncate", (number.map(Transform::Truncate), "_trunc")),
    ];
    match (choose(function.trim().trim_end_matches(['s', 'S']), &transforms)?, &columns[..]) {
        ((Some(transform), suffix), [column]) => Ok((column, transform, suffix)),
        _ => Err("write it as days(at), bucket(16, id) or truncate(4, name)".to_owned()),
    }
}
