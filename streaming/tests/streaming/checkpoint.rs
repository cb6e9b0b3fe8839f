//! The checkpoint's format, and what it refuses.

use std::fs;

use ottla_streaming::{CommitStep, OutputMode};

use super::*;

const COUNTS: &str = "SELECT key, count(*) FROM kafka GROUP BY key";

/// It has committed batches 0 to 2.
async fn counted() -> Lab {
    let lab = Lab::new(1);
    for value in ["a", "b", "c"] {
        lab.cluster.seed("in", [(value, value)]).unwrap();
        count(&lab, COUNTS, OutputMode::Update).await.unwrap();
    }
    lab
}

async fn count(lab: &Lab, sql: &str, mode: OutputMode) -> ottla_streaming::Result<Ran> {
    to_memory(lab.writer(&[], sql, Sink::noop()).await?.output_mode(mode)).await
}

#[tokio::test]
async fn the_files_are_sparks() -> Outcome {
    let lab = Lab::new(2);
    lab.send(["a", "b"]);
    let id = lab.run(&[], VALUES).await?.reports.remove(0).id;
    let files = files_in(&lab.path("checkpoint"));
    assert_eq!(
        files.keys().collect::<Vec<_>>(),
        ["commits/0", "metadata", "offsets/0", "ottla/lock", "ottla/query.json", "sources/0/0"]
    );
    let text = |name: &str| String::from_utf8_lossy(&files[name]).into_owned();
    assert_eq!(text("metadata"), format!(r#"{{"id":"{id}"}}"#));
    assert_eq!(text("sources/0/0"), "\0v1\n{\"in\":{\"0\":0,\"1\":0}}");
    assert!(text("commits/0").starts_with("v1\n{\"nextBatchWatermarkMs\":0,\"ottla\":{\"version\":1,"));
    assert!(text("offsets/0").starts_with("v1\n{\"batchWatermarkMs\":0,\"batchTimestampMs\":"));
    assert!(text("offsets/0").ends_with("}\n{\"in\":{\"0\":2,\"1\":0}}"));
    Ok(())
}

#[tokio::test]
async fn a_checkpoint_that_spark_left_in_mid_batch_is_taken_up() -> Outcome {
    let lab = Lab::new(1);
    lab.send(numbers(0..5));
    let header =
        r#"{"batchWatermarkMs":0,"batchTimestampMs":1786190400000,"conf":{"spark.sql.shuffle.partitions":"2"}}"#;
    let files = [
        ("metadata", r#"{"id":"5f2c1c0e-6d0b-4c55-9a53-0d6f3f1e2a10"}"#.to_owned()),
        ("offsets/6", format!("v1\n{header}\n{{\"in\":{{\"0\":1}}}}")),
        ("commits/6", "\u{feff}v1\r\n{\"nextBatchWatermarkMs\":0}\r\n".to_owned()),
        ("offsets/7", format!("v1\n{header}\n{{\"in\":{{\"0\":3}}}}")),
        ("commits/.7.crc", "stale".to_owned()),
    ];
    for (name, text) in files {
        let path = lab.path("checkpoint").join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text))?;
    }
    assert_fails(count(&lab, COUNTS, OutputMode::Update).await, ErrorKind::Checkpoint, "it has no state");
    let ran = lab.run(&[], "SELECT offset, now() = TIMESTAMP '2026-08-08 12:00:00' FROM kafka").await?;
    assert_eq!(ran.rows, ["1|true", "2|true", "3|false", "4|false"]);
    assert!(
        fs::read_to_string(lab.path("checkpoint/offsets/8"))?
            .contains(r#""conf":{"spark.sql.shuffle.partitions":"2"}"#)
    );
    assert!(!lab.path("checkpoint/commits/.7.crc").exists());

    fs::create_dir_all(lab.path("checkpoint/state/0"))
        .and_then(|()| fs::write(lab.path("checkpoint/state/0/1.delta"), ""))?;
    assert_fails(lab.run(&[], VALUES).await, ErrorKind::Checkpoint, "Spark's state");
    Ok(())
}

#[tokio::test]
async fn a_second_writer_is_refused_until_the_first_has_stopped() -> Outcome {
    let lab = Lab::new(1);
    let first = lab.writer(&[], VALUES, Sink::memory(&MemorySink::new())).await?.start().await?;
    assert_fails(lab.run(&[], VALUES).await, ErrorKind::Checkpoint, "in use by another query");
    first.stop().await?;
    lab.send(["a"]);
    assert_eq!(lab.run(&[], VALUES).await?.rows, ["a"]);
    Ok(())
}

#[tokio::test]
async fn damage_is_named_and_nothing_is_changed() -> Outcome {
    type Harm = fn(Vec<u8>) -> Option<Vec<u8>>;
    let (lab, removed, emptied): (_, Harm, Harm) = (counted().await, |_| None, |_| Some(Vec::new()));
    fn replaced(bytes: Vec<u8>, old: &str, new: &str) -> Option<Vec<u8>> {
        Some(String::from_utf8_lossy(&bytes).replacen(old, new, 1).into_bytes())
    }
    let cases: [(&str, Harm, &str); 10] = [
        ("metadata", removed, "metadata: it is missing"),
        ("offsets/2", removed, "offsets/2: it is missing"),
        ("offsets/2", emptied, "offsets/2: it is empty"),
        ("offsets/2", |bytes| Some(bytes[..bytes.len() - 2].to_vec()), "offsets/2: EOF"),
        ("offsets/2", |bytes| replaced(bytes, "v1", "v2"), "Spark's format v2"),
        ("commits/2", |bytes| Some(bytes[..3].to_vec()), "commits/2: it is cut off"),
        ("ottla/query.json", |bytes| replaced(bytes, "\"version\":1", "\"version\":2"), "needs a newer ottla"),
        ("ottla/state/0/2", removed, "state/0/2: it is missing"),
        ("ottla/state/0/0", emptied, "state/0/0"),
        ("ottla/state/0/1", |bytes| Some([&bytes[..bytes.len() - 20], &[1; 20]].concat()), "its checksum is wrong"),
    ];
    lab.cluster.seed("in", [("a", "again")])?;
    for (name, harm, words) in cases {
        let path = lab.path("checkpoint").join(name);
        let whole = fs::read(&path)?;
        harm(whole.clone()).map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes))?;
        let before = files_in(&lab.path("checkpoint"));
        assert_fails(count(&lab, COUNTS, OutputMode::Update).await, ErrorKind::Checkpoint, words);
        assert_eq!(files_in(&lab.path("checkpoint")), before);
        fs::write(path, whole)?;
    }
    assert_eq!(count(&lab, COUNTS, OutputMode::Update).await?.rows, ["YQ==|2"]);
    Ok(())
}

#[tokio::test]
async fn another_querys_checkpoint_is_refused_and_an_edited_query_goes_on() -> Outcome {
    let (lab, update) = (counted().await, OutputMode::Update);
    let before = files_in(&lab.path("checkpoint"));
    for (sql, mode) in
        [("SELECT value, count(*) FROM kafka GROUP BY value", update), (COUNTS, OutputMode::Complete), (VALUES, update)]
    {
        assert_fails(
            count(&lab, sql, mode).await,
            ErrorKind::Checkpoint,
            "another query: its state holds [count(1)] grouped by [key]",
        );
    }
    lab.send_to("other", 0, ["x"]);
    let other_topic = lab.writer(&[("subscribe", "other")], COUNTS, Sink::noop()).await?;
    assert_fails(to_memory(other_topic.output_mode(update)).await, ErrorKind::Checkpoint, "has read the topic in");
    let other_cluster = Lab::new(1);
    let elsewhere = other_cluster.writer(&[], COUNTS, Sink::noop()).await?.checkpoint(lab.path("checkpoint"));
    assert_fails(to_memory(elsewhere.output_mode(update)).await, ErrorKind::Checkpoint, "it reads the Kafka cluster");
    let other_sink = lab.writer(&[], COUNTS, Sink::console()).await?;
    assert_fails(
        to_end(other_sink.output_mode(update)).await,
        ErrorKind::Checkpoint,
        "another sink: it writes to memory, and not console",
    );
    assert_eq!(files_in(&lab.path("checkpoint")), before);

    lab.cluster.seed("in", [("a", "again"), ("b", "skip")])?;
    let edited = "SELECT CAST(k.key AS STRING), count(*) * 10 AS n FROM kafka k WHERE CAST(value AS STRING) <> 'skip' GROUP BY k.key";
    assert_eq!(count(&lab, edited, update).await?.rows, ["a|20"]);
    Ok(())
}

#[tokio::test]
async fn a_checkpoint_and_its_sink_are_checked_against_each_other() -> Outcome {
    let sinks: [fn(&Lab, &str) -> Sink; 3] = [
        |lab, name| Sink::parquet(lab.path(name)),
        |lab, name| Sink::iceberg(&lab.warehouse(), &format!("db.{name}")),
        |_, name| Sink::kafka(name),
    ];
    for sink in sinks {
        let lab = Lab::new(1);
        let run = async |name, checkpoint| {
            to_end(lab.writer(&[], VALUES, sink(&lab, name)).await?.checkpoint(lab.path(checkpoint))).await
        };
        lab.send(["a"]);
        run("out", "checkpoint").await?;
        copy_folder(&lab.path("checkpoint"), &lab.path("backup"));
        lab.send(["b"]);
        run("out", "checkpoint").await?;

        assert_fails(run("new", "checkpoint").await, ErrorKind::Checkpoint, "belongs to another sink");
        assert!(!lab.path("new").exists() && !lab.path("warehouse/db/new").exists());
        assert_fails(run("out", "backup").await, ErrorKind::Checkpoint, "the sink has batch 1 of this query");
        // Spark would skip the batches whose numbers the folder already has.
        if lab.path("out").exists() {
            assert_fails(run("out", "fresh").await, ErrorKind::Checkpoint, "holds the output of another query");
        }
        let unkept = lab.frame(&[], VALUES).await?.write_stream().sink(sink(&lab, "out"));
        assert_fails(unkept.start().await, ErrorKind::Usage, "needs a checkpoint");
    }
    Ok(())
}

#[tokio::test]
async fn the_start_offsets_outlive_a_crash_before_the_first_batch() -> Outcome {
    let (lab, latest) = (Lab::new(1), [("startingOffsets", "latest")]);
    lab.send(["before"]);
    let crashing = lab.writer(&latest, VALUES, Sink::noop()).await?.fail_after(0, CommitStep::OffsetsLogged);
    assert_fails(to_memory(crashing).await, ErrorKind::Execution, "asked for");
    lab.send(["after"]);
    assert_eq!(lab.run(&latest, VALUES).await?.rows, ["after"]);
    Ok(())
}

fn edit(lab: &Lab, name: &str, old: &str, new: &str) -> Outcome {
    let path = lab.path("checkpoint").join(name);
    let text = fs::read_to_string(&path)?;
    assert!(text.contains(old), "{text}");
    Ok(fs::write(path, text.replace(old, new))?)
}

#[tokio::test]
async fn a_query_with_no_watermark_ends_on_a_checkpoint_whose_watermark_had_moved() -> Outcome {
    let lab = Lab::new(1);
    lab.send(["a"]);
    lab.run(&[], VALUES).await?;
    edit(&lab, "commits/0", r#""nextBatchWatermarkMs":0"#, r#""nextBatchWatermarkMs":1000"#)?;
    let bounded = lab.writer(&[], VALUES, Sink::noop()).await?.fail_after(2, CommitStep::OffsetsLogged);
    assert_eq!(to_memory(bounded).await?.reports.len(), 1);
    Ok(())
}

/// Leaves batch 0, and a copy of it under another number.
async fn with_a_later_batch(number: u64) -> Outcome<Lab> {
    let lab = Lab::new(1);
    lab.send(["a"]);
    lab.run(&[], VALUES).await?;
    for log in ["checkpoint/offsets", "checkpoint/commits"] {
        fs::copy(lab.path(log).join("0"), lab.path(log).join(number.to_string()))?;
    }
    lab.send(["b"]);
    Ok(lab)
}

#[tokio::test]
async fn a_file_far_older_than_the_rest_is_purged_without_counting_up_from_it() -> Outcome {
    let lab = with_a_later_batch(1 << 40).await?;
    assert_eq!(lab.run(&[], VALUES).await?.rows, ["b"]);
    assert_eq!(
        Vec::from_iter(files_in(&lab.path("checkpoint/offsets")).into_keys()),
        ["1099511627776", "1099511627777"]
    );
    Ok(())
}

#[tokio::test]
async fn numbers_that_no_run_writes_are_damage() -> Outcome {
    let lab = with_a_later_batch(u64::MAX).await?;
    assert_fails(lab.run(&[], VALUES).await, ErrorKind::Checkpoint, "no batch can follow it");

    for note in ["starts", "dormant"] {
        let lab = with_a_later_batch(1).await?;
        edit(
            &lab,
            "offsets/1",
            &format!(r#""{note}":"#),
            &format!(r#""{note}":{{"in":{{"0":{}}}}},"was":"#, i64::MIN),
        )?;
        assert_fails(lab.run(&[], VALUES).await, ErrorKind::Checkpoint, "offsets/1: an offset is below zero");
    }

    // Batch 2 holds every row, and so is its own base.
    let lab = Lab::new(1);
    for _ in 0..3 {
        lab.send(["a"]);
        count(&lab, COUNTS, OutputMode::Update).await?;
    }
    fs::copy(lab.path("checkpoint/ottla/state/0/2"), lab.path("checkpoint/ottla/state/0/1"))?;
    fs::remove_file(lab.path("checkpoint/commits/2"))?;
    assert_fails(count(&lab, COUNTS, OutputMode::Update).await, ErrorKind::Checkpoint, "it builds on a later batch");
    Ok(())
}
