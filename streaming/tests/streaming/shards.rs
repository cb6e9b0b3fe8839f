//! One job as several processes.

use ottla_streaming::{CommitStep, OutputMode, reshard};

use super::command::{Running, command, finish};
use super::iceberg::{TALLY, metadata, table};
use super::*;

fn send(lab: &Lab, ids: std::ops::Range<usize>) {
    (0..6).for_each(|partition| {
        lab.send_to("in", partition, ids.clone().filter(|id| id % 6 == partition as usize).map(|id| id.to_string()))
    });
}

/// The shard that is killed may have committed a batch that its checkpoint does not know of, and its snapshot expires.
#[tokio::test]
async fn three_shards_write_one_table_once_though_one_is_down_for_200_commits() -> Outcome {
    let lab = Lab::new(6);
    let words = |index: usize, more: &str| {
        format!(
            "run --subscribe in --shard {index}/3 --checkpoint c{index} --option startingOffsets=earliest
             --option maxOffsetsPerTrigger=2 --sink iceberg:db.t --warehouse warehouse --progress - {more} --sql"
        )
    };
    send(&lab, 0..630);
    let mut killed = Running::start(command(&lab, &words(0, ""), Some(IDS)));
    killed.wait_for("{");
    drop(killed);
    let crashing = lab.writer(&[("shard", "0/3"), ("maxOffsetsPerTrigger", "2")], IDS, table(&lab)).await?;
    assert_fails(
        to_end(crashing.checkpoint(lab.path("c0")).fail_after(30, CommitStep::SinkCommitted)).await,
        ErrorKind::Execution,
        "asked for",
    );

    let left_by_crashes = super::upkeep::unreferenced(&lab).await;
    let to_the_end = |index| finish(command(&lab, &words(index, "--trigger available-now"), Some(IDS)));
    let others = std::thread::scope(|scope| {
        [1, 2].map(|index| scope.spawn(move || to_the_end(index))).map(|other| other.join().unwrap())
    });
    assert!(
        others
            .iter()
            .all(|(status, _, err)| *status == 0 && err.matches("batchId").count() > 100 && !err.contains("WARN")),
        "{others:?}"
    );
    let id: Value = serde_json::from_slice(&std::fs::read(lab.path("c0/metadata"))?)?;
    assert!(!metadata(&lab)["snapshots"].to_string().contains(id["id"].as_str().unwrap()));

    assert_eq!(to_the_end(0).0, 0);
    assert_eq!(lab.select(TALLY).await, ["630|630"]);
    assert_eq!(super::upkeep::unreferenced(&lab).await, left_by_crashes);
    Ok(())
}

#[tokio::test]
async fn the_number_of_shards_changes_by_dealing_out_their_offsets() -> Outcome {
    let lab = Lab::new(6);
    let folder = |shard: &str| lab.path(&shard.replace('/', "-of-"));
    let run = async |shard: &str, checkpoint: &str| {
        to_end(lab.writer(&[("shard", shard)], IDS, table(&lab)).await?.checkpoint(folder(checkpoint))).await
    };
    let generations = [&["0/1"][..], &["0/3", "1/3", "2/3"], &["0/2", "1/2"]];
    let folders = generations.map(|shards| shards.iter().map(|shard| folder(shard)).collect::<Vec<_>>());
    for (round, shards) in generations.iter().enumerate() {
        send(&lab, round * 20..round * 20 + 20);
        for shard in *shards {
            run(shard, shard).await?;
        }
        match round {
            0 => assert_eq!(finish(command(&lab, "reshard --from 0-of-1 --to 0-of-3 1-of-3 2-of-3", None)).0, 0),
            1 => {
                assert_fails(run("0/2", "0/3").await, ErrorKind::Checkpoint, "belongs to shard 0/3, and not 0/2");
                assert_fails(
                    reshard(&folders[1][..2], &folders[2]).await,
                    ErrorKind::Checkpoint,
                    "every shard's checkpoint is needed",
                );
                assert_fails(reshard(&folders[1], &folders[0]).await, ErrorKind::Checkpoint, "already a checkpoint");
                reshard(&folders[1], &folders[2]).await?;
                // As after a crash half way.
                std::fs::remove_file(folder("1/2").join("commits/0"))?;
                reshard(&folders[1], &folders[2]).await?;
                assert_fails(run("1/3", "1/3").await, ErrorKind::Checkpoint, "has been resharded into");
            }
            _ => assert_eq!(lab.select(TALLY).await, ["60|60"]),
        }
    }
    send(&lab, 60..66);
    let crashing = lab.writer(&[("shard", "0/2")], IDS, table(&lab)).await?.checkpoint(folder("0/2"));
    assert!(to_end(crashing.fail_after(2, CommitStep::SinkCommitted)).await.is_err());
    assert_fails(reshard(&folders[2], &[folder("new")]).await, ErrorKind::Checkpoint, "did not stop cleanly");
    Ok(())
}

#[tokio::test]
async fn state_is_split_only_where_a_groups_rows_are_in_one_partition() -> Outcome {
    let lab = Lab::new(4);
    let run = async |shard: &str, topics, sql: &str, mode| {
        let writer = lab.writer(&[("shard", shard), ("subscribe", topics)], sql, Sink::noop()).await?;
        to_memory(writer.checkpoint(lab.path(&shard[..1])).output_mode(mode)).await
    };
    let by_key = "SELECT k, count(*) FROM (SELECT CAST(key AS STRING) AS k FROM kafka WHERE offset >= 0) t GROUP BY k";
    let wrong = [
        ("in", "SELECT value, count(*) FROM kafka GROUP BY value", OutputMode::Update),
        ("in", "SELECT count(*) FROM kafka", OutputMode::Update),
        ("in", "SELECT key, count(*) FROM (SELECT value AS key FROM kafka) GROUP BY key", OutputMode::Update),
        ("in", "SELECT DISTINCT substr(CAST(key AS STRING), 1, 1) FROM kafka", OutputMode::Append),
        ("in,other", by_key, OutputMode::Update),
        ("in", by_key, OutputMode::Complete),
    ];
    for (topics, sql, mode) in wrong {
        assert_fails(run("0/2", topics, sql, mode).await, ErrorKind::Usage, "split into shards");
    }
    assert_fails(run("2/2", "in", VALUES, OutputMode::Append).await, ErrorKind::Usage, "I counts from 0");

    lab.cluster.seed("in", "abcdefabca".split_inclusive(|_| true).map(|key| (key, "")))?;
    let halves = [
        run("0/2", "in", by_key, OutputMode::Update).await?.rows,
        run("1/2", "in", by_key, OutputMode::Update).await?.rows,
    ];
    assert!(halves.iter().all(|half| !half.is_empty()));
    assert_eq!(sorted(halves.concat()), ["a|3", "b|2", "c|2", "d|1", "e|1", "f|1"]);

    (0..4).for_each(|partition| lab.send_to("in", partition, ["no key"]));
    assert_fails(run("0/2", "in", by_key, OutputMode::Update).await, ErrorKind::Execution, "records that have no key");
    lab.cluster.add_partitions("in", 1)?;
    assert_fails(run("1/2", "in", by_key, OutputMode::Update).await, ErrorKind::Execution, "its keys have moved");
    Ok(())
}
