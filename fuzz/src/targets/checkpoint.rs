//! The input is the text files of a checkpoint, with `~` between them. A query is resumed from them, or they are resharded.
//!
//! Its second byte picks the number of the later batch. The files are written to a temporary folder. The Arrow data of the state files is what
//! a real run wrote, under a header from the input whose checksum is made to match.

use std::{fs, path::Path, sync::LazyLock, time::Duration};

use arbitrary::Unstructured;
use ottla_streaming::datafusion::prelude::DataFrame;
use ottla_streaming::{OutputMode, Result, Session, Sink, Streaming, Trigger, reshard};
use serde_json::Value;

use super::Target;
use crate::lab::{self, Lab, Setup, shown};

pub const TARGET: Target = Target { name: "checkpoint", check, seeds, mutate: Some(mutate) };

const NAMES: [&str; 9] = [
    "metadata",
    "ottla/query.json",
    "sources/0/0",
    "offsets/0",
    "commits/0",
    "offsets/1",
    "commits/1",
    "ottla/state/0/0",
    "ottla/state/0/1",
];

/// What is done with the checkpoint. It is the first byte of the input.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Reshard,
    Copy,
    Count,
}

const USES: [Use; 3] = [Use::Reshard, Use::Copy, Use::Count];

/// The numbers that the later batch may have in the files' names.
const LATER_BATCHES: [u64; 6] = [1, 2, 100, 1 << 40, i64::MAX as u64, u64::MAX];

/// For each use, the files that two real batches leave.
static GENUINE: LazyLock<[[Vec<u8>; NAMES.len()]; 3]> = LazyLock::new(|| {
    USES.map(|to| {
        let folder = tempfile::tempdir().unwrap();
        lab::run(resume(folder.path(), to, &[])).unwrap();
        NAMES.map(|name| fs::read(folder.path().join(name)).unwrap_or_default())
    })
});

static SESSION: LazyLock<Session> = LazyLock::new(Session::new);

/// A state file's header and its Arrow data. Any other file is all header.
fn halves<'a>(name: &str, file: &'a [u8]) -> (&'a [u8], &'a [u8]) {
    let line = file.iter().position(|byte| *byte == b'\n').filter(|_| name.contains("state"));
    line.map_or((file, &[]), |end| (&file[..end], &file[end + 1..]))
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (files, index) in GENUINE.iter().zip(0..) {
        // A crash leaves the last batch without its commit, and Spark writes no `query.json`.
        for missing in ["", "commits/1", "ottla/query.json"] {
            let texts =
                NAMES.iter().zip(files).map(|(name, file)| if *name == missing { &[] } else { halves(name, file).0 });
            seeds.push([vec![index, 0], Vec::from_iter(texts).join(&b'~')].concat());
        }
    }
    seeds
}

/// Renumbers the later batch, or replaces a value so that the JSON stays whole.
fn mutate(input: &[u8], noise: &mut Unstructured) -> Option<Vec<u8>> {
    const NUMBERS: [&str; 9] = [
        "0",
        "1",
        "3",
        "-1",
        "2147483647",
        "4294967295",
        "9223372036854775807",
        "-9223372036854775808",
        "253402300800000",
    ];
    const OTHERS: [&str; 3] = [r#"{"a":{"0":1,"7":9}}"#, r#"{"a":{"1":-9223372036854775808,"-1":0}}"#, r#"{"a":9}"#];
    if noise.ratio(1, 10).ok()? {
        return Some([input.get(..1)?, &[noise.int_in_range(0..=5).ok()?], input.get(2..)?].concat());
    }
    let text = str::from_utf8(input).ok()?;
    let values: Vec<_> = text.match_indices("\":").map(|(place, _)| place + 2).collect();
    let (before, after) = text.split_at(*noise.choose(&values).ok()?);
    let (value, rest) = match after.strip_prefix("{}") {
        Some(rest) => (noise.choose(&OTHERS), rest),
        None if after.starts_with(['{', '[', '"']) => return None,
        None => (noise.choose(&NUMBERS), &after[after.find([',', '}'])?..]),
    };
    Some([before, value.ok()?, rest].concat().into())
}

fn with_matching_checksum(header: &[u8], data: &[u8]) -> Option<Vec<u8>> {
    let mut header: Value = serde_json::from_slice(header).ok()?;
    let (base, watermark) = (header.get("base")?.as_u64()?, header.get("watermarkMicros")?.as_i64()?);
    header["crc32c"] = crc_fast::crc32_iscsi(&[&base.to_be_bytes(), &watermark.to_be_bytes(), data].concat()).into();
    Some([header.to_string().as_bytes(), b"\n", data].concat())
}

fn check(input: &[u8]) {
    let [index, later, texts @ ..] = input else { return };
    let later = format!("/{}", LATER_BATCHES[usize::from(*later) % LATER_BATCHES.len()]);
    let (index, root) = (usize::from(*index) % USES.len(), tempfile::tempdir().unwrap());
    let [given, second, third] = ["given", "second", "third"].map(|name| root.path().join(name));
    for ((name, text), genuine) in NAMES.iter().zip(texts.split(|byte| *byte == b'~')).zip(&GENUINE[index]) {
        let (path, state) =
            (given.join(name.replace("/1", &later)), with_matching_checksum(text, halves(name, genuine).1));
        if !text.is_empty() {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, state.as_deref().unwrap_or(text)).unwrap();
        }
    }
    lab::run(async {
        if USES[index] != Use::Reshard {
            shown(resume(&given, USES[index], &["one more"]).await);
        } else if shown(reshard(&[&given], &[&second]).await).is_some() {
            // What was read and written can be read again, and gives the same offsets.
            reshard(&[&second], &[&third]).await.unwrap();
            assert_eq!(fs::read(second.join("sources/0/0")).unwrap(), fs::read(third.join("sources/0/0")).unwrap());
        }
    });
}

async fn query(lab: &Lab, to: Use) -> Result<DataFrame> {
    let options = [("subscribe", "a"), ("startingOffsets", "earliest"), ("maxOffsetsPerTrigger", "4")];
    let records = SESSION.read_stream().client(lab.client()).options(options).load()?;
    if to != Use::Count {
        return Ok(records);
    }
    SESSION.create_view("timed", records.with_watermark("timestamp", "1 minute")?)?;
    SESSION.sql("SELECT count(*) FROM timed GROUP BY window(timestamp, '1 minute')").await
}

async fn resume(folder: &Path, to: Use, new_records: &[&str]) -> Result<()> {
    let lab = Lab::start(Setup(0));
    lab.cluster.seed("a", new_records.iter().copied()).unwrap();
    let writer = query(&lab, to).await?.write_stream().output_mode(OutputMode::Update).sink(Sink::noop());
    let running = writer.checkpoint(folder).trigger(Trigger::AvailableNow).start().await?;
    tokio::time::timeout(Duration::from_secs(3600), running.await_termination()).await.expect("the query never ended")
}
