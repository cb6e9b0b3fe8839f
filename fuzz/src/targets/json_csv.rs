//! The input is lines: `json` or `csv` with options as `|name|value`, a schema, and then a record on each.

use std::sync::{Arc, LazyLock};

use arbitrary::Unstructured;
use ottla_streaming::datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use ottla_streaming::datafusion::common::DFSchema;
use ottla_streaming::datafusion::execution::context::ExecutionProps;
use ottla_streaming::datafusion::{physical_expr::create_physical_expr, prelude::*};
use ottla_streaming::functions::{from_csv_with, from_json, from_json_with, to_json};
use serde_json::Value;

use super::Target;
use crate::lab::shown;

pub const TARGET: Target =
    Target { name: "json_csv", check, seeds: || seeds().map(Vec::from).collect(), mutate: Some(mutate) };

static WORDS: LazyLock<Vec<&str>> = LazyLock::new(|| seeds().flat_map(|seed| seed.split(SEPARATORS)).collect());
const SEPARATORS: [char; 4] = ['\n', ',', '|', '"'];

fn seeds() -> impl Iterator<Item = &'static str> {
    include_str!("../../samples/records.txt").split("\n\n")
}

/// Puts a word of the seeds in the place of one of the input's.
fn mutate(input: &[u8], noise: &mut Unstructured) -> Option<Vec<u8>> {
    let text = str::from_utf8(input).ok().filter(|_| noise.ratio(1, 4).unwrap_or(false))?;
    let (before, after) = text.split_at_checked(noise.choose_index(text.len()).ok()?)?;
    let (start, end) = (before.rfind(SEPARATORS)? + 1, after.find(SEPARATORS).unwrap_or(after.len()));
    Some([&before[..start], noise.choose(&WORDS).ok()?, &after[end..]].concat().into())
}

/// Calls a function on the column `it`, with no query around it.
fn evaluate(call: &Expr, column: ArrayRef) -> Option<ArrayRef> {
    let rows = RecordBatch::try_from_iter([("it", column)]).unwrap();
    let schema = DFSchema::try_from(rows.schema()).unwrap();
    let function = shown(create_physical_expr(call, &schema, &ExecutionProps::new()))?;
    let output = shown(function.evaluate(&rows))?.into_array(rows.num_rows()).unwrap();
    output.to_data().validate_full().unwrap();
    assert_eq!(output.len(), rows.num_rows());
    Some(output)
}

fn texts(records: &[&str]) -> ArrayRef {
    Arc::new(StringArray::from(records.to_vec()))
}

fn as_json(column: ArrayRef) -> Vec<Option<String>> {
    let json = evaluate(&to_json(col("it")), column).expect("whatever was parsed can be written");
    json.as_string::<i32>().iter().map(|text| text.map(String::from)).collect()
}

fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let lines: Vec<_> = text.split('\n').collect();
    let [head, schema, records @ ..] = &lines[..] else { return };
    let words: Vec<_> = head.split('|').collect();
    let options: Vec<_> = words[1..].as_chunks().0.iter().map(|[name, value]| (*name, *value)).collect();
    let parse = if words[0] == "csv" { from_csv_with } else { from_json_with };
    let call = parse(col("it"), schema, &options);
    let Some(together) = evaluate(&call, texts(records)).map(as_json) else { return };

    // A record that is cut short or malformed leaves nothing behind for the next.
    let backwards: Vec<_> = records.iter().rev().copied().collect();
    assert!(as_json(evaluate(&call, texts(&backwards)).unwrap()).iter().rev().eq(&together));
    for json in together.iter().flatten() {
        serde_json::from_str::<Value>(json).unwrap();
    }
    if words[0] != "csv" {
        agrees_with_serde(records);
    }
}

/// A string column keeps any JSON value, so an object that `serde_json` accepts must come back with its meaning.
fn agrees_with_serde(records: &[&str]) {
    let is_object = |record: &&str| serde_json::from_str::<Value>(record).is_ok_and(|value| value.is_object());
    let objects: Vec<_> = records.iter().copied().filter(is_object).collect();
    let wrapped: Vec<_> = objects.iter().map(|object| format!(r#"{{"whole":{object}}}"#)).collect();
    let parsed = evaluate(&from_json(col("it"), "whole STRING"), Arc::new(StringArray::from(wrapped))).unwrap();
    for (object, ours) in objects.iter().zip(parsed.as_struct().column(0).as_string::<i32>()) {
        let read = |text| serde_json::from_str::<Value>(text).unwrap();
        assert_eq!(ours.map(read), Some(read(object)));
    }
}
