"""One job goes from ottla to Spark and back, on one checkpoint and one output."""

import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow.dataset
import pytest
from confluent_kafka import Producer
from conftest import BUILT, Topic, drain_in_spark, select
from pyspark.errors import StreamingQueryException
from test_tables import LINES, in_pyiceberg, lines


def as_arrow(frame):
    return pyarrow.Table.from_pylist([row.asDict() for row in frame.collect()])


def last_in(log):
    return max(int(file.name) for file in log.iterdir() if file.name.isdigit())


@pytest.mark.parametrize("sink", ["iceberg", "parquet"])
def test_a_job_goes_back_and_forth_through_crashes(kafka, spark, warehouse, tmp_path, sink):
    topic, checkpoint, files = Topic(kafka, f"hand-over-{sink}", 2), tmp_path / "c", tmp_path / "out"
    producer, committed = Producer({"bootstrap.servers": kafka, "transactional.id": topic.name}), []
    producer.init_transactions()

    def send():
        for ids, end in [
            ([-1] * 5, producer.abort_transaction),
            (range(len(committed), len(committed) + 40), producer.commit_transaction),
        ]:
            producer.begin_transaction()
            for index, line in enumerate(lines(ids)):
                producer.produce(topic.name, line, partition=index % 2)
            producer.flush()
            end()
        committed.extend(ids)

    job = ["--sql", LINES, "--checkpoint", checkpoint, "--option", "maxOffsetsPerTrigger=8"]
    job += (
        ["--sink", "iceberg:db.hand_over", "--warehouse", warehouse]
        if sink == "iceberg"
        else ["--sink", f"parquet:{files}"]
    )

    def in_spark():
        topic.stream(spark, maxOffsetsPerTrigger=20)
        path = "local.db.hand_over" if sink == "iceberg" else str(files)
        drain_in_spark(spark.sql(LINES).writeStream.format(sink).option("path", path), checkpoint)

    def killed_in_mid_batch():
        """Tries until it dies with a batch logged and not committed."""
        chance = random.Random(len(committed))
        for _ in range(50):
            with subprocess.Popen(topic.command(*job, "--progress", "-"), stderr=subprocess.PIPE, text=True) as running:
                assert any(line.startswith("{") for line in running.stderr)
                time.sleep(chance.uniform(0, 0.03))
                running.kill()
            if last_in(checkpoint / "offsets") > last_in(checkpoint / "commits"):
                return
            send()
        raise AssertionError("no kill came in mid-batch")

    def dying_after_the_sink_commits(engine):
        def run():
            engine()
            (checkpoint / "commits" / str(last_in(checkpoint / "commits"))).unlink()

        return run

    def in_ottla():
        topic.drain(*job)

    turns = [in_ottla, in_spark, killed_in_mid_batch, in_spark, dying_after_the_sink_commits(in_ottla)]
    turns += [dying_after_the_sink_commits(in_spark), killed_in_mid_batch, in_spark, in_ottla]
    for turn in turns:
        send()
        turn()
    # The last transaction's markers may have come after that run began.
    in_ottla()

    if sink == "iceberg":
        readers = [
            as_arrow(spark.table("local.db.hand_over")),
            in_pyiceberg(warehouse, "db.hand_over").scan().to_arrow(),
        ]
    else:
        readers = [as_arrow(spark.read.parquet(str(files))), pyarrow.dataset.dataset(files).to_table()]
    for table in readers:
        assert sorted(table["id"].to_pylist()) == committed


def test_each_engine_refuses_the_others_state(kafka, spark, tmp_path):
    topic, counts = Topic(kafka, "stateful"), "SELECT value, count(*) AS n FROM kafka GROUP BY value"
    topic.send("ab")
    job = ["--sql", counts, "--output-mode", "complete", "--sink", "noop", "--trigger", "available-now", "--checkpoint"]

    def in_spark(checkpoint):
        topic.stream(spark)
        drain_in_spark(spark.sql(counts).writeStream.format("noop").outputMode("complete"), checkpoint)

    in_spark(tmp_path / "spark")
    refused = subprocess.run(topic.command(*job, tmp_path / "spark"), capture_output=True, text=True, timeout=60)
    assert refused.returncode == 1 and "it holds Spark's state" in refused.stderr

    topic.drain(*job[:6], "--checkpoint", tmp_path / "ottla")
    topic.send("c")
    with pytest.raises(StreamingQueryException, match="(?i)state"):
        in_spark(tmp_path / "ottla")
    # Spark has begun a batch and committed none, so ottla can go on.
    assert topic.drain(*job[:6], "--checkpoint", tmp_path / "ottla")[0]["sink"]["numOutputRows"] == 3


def test_upkeep_of_a_table_that_spark_wrote_keeps_its_rows_and_its_job(kafka, spark, warehouse, tmp_path):
    """The columns have changed meanwhile, and a stopped Spark job still has to find its last batch."""
    name, theirs, ours = "db.shared", Topic(kafka, "by-spark"), Topic(kafka, "by-ottla")
    layout = "PARTITIONED BY (bucket(2, id)) TBLPROPERTIES ('history.expire.min-snapshots-to-keep'='2')"
    spark.sql(f"CREATE TABLE local.{name} (gone INT, id INT, title STRING) USING iceberg {layout}")
    spark.sql(f"INSERT INTO local.{name} VALUES (7, -1, 'first'), (7, -2, 'second')")
    for change in ["DROP COLUMN gone", "RENAME COLUMN title TO name", "ADD COLUMN value INT"]:
        spark.sql(f"ALTER TABLE local.{name} {change}")

    def in_spark():
        theirs.stream(spark, maxOffsetsPerTrigger=5)
        drain_in_spark(
            spark.sql(LINES)
            .writeStream.format("iceberg")
            .options(path=f"local.{name}", **{"distribution-mode": "none", "fanout-enabled": "true"}),
            tmp_path / "s",
        )

    theirs.send(lines(range(10)))
    in_spark()
    (tmp_path / "s/commits/1").unlink()
    (tmp_path / "s/commits/.1.crc").unlink()
    ours.send(lines(range(10, 50)))
    sink = ["--sink", f"iceberg:{name}", "--warehouse", warehouse, "--checkpoint", tmp_path / "o"]
    ours.drain("--sql", LINES, *sink, "--option", "maxOffsetsPerTrigger=1")
    assert "compacted" in maintain(warehouse, name)
    in_spark()

    assert spark.table(f"local.{name}.files").count() == 2
    rows = spark.table(f"local.{name}").orderBy("id").collect()
    assert [row.id for row in rows] == list(range(-2, 50)) and tuple(rows[0]) == (-2, "second", None)
    first = spark.table(f"local.{name}.snapshots").orderBy("committed_at").first().snapshot_id
    assert spark.sql(f"SELECT sum(gone) FROM local.{name} VERSION AS OF {first}").first()[0] == 14

    spark.sql(f"ALTER TABLE local.{name} SET TBLPROPERTIES ('write.delete.mode'='merge-on-read')")
    spark.sql(f"DELETE FROM local.{name} WHERE id = 3")
    assert maintain(warehouse, name) == "the table is left alone, since it has delete files\n"
    ours.send(lines([50]))
    ours.drain("--sql", LINES, *sink)
    assert spark.table(f"local.{name}").count() == 52


def maintain(warehouse, name):
    command = [
        BUILT / "ottla-stream",
        "maintain",
        "--warehouse",
        warehouse,
        name,
        "--grace-period",
        "0s",
        "--orphan-age",
        "0s",
    ]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout


def test_three_shards_write_one_table_though_one_is_killed(kafka, spark, warehouse, tmp_path):
    topic = Topic(kafka, "sharded", 3)
    for partition in range(3):
        topic.send(lines(range(partition, 330, 3)), partition)

    def job(index):
        sink = ["--sink", "iceberg:db.sharded", "--warehouse", warehouse, "--checkpoint", tmp_path / str(index)]
        return ["--sql", LINES, "--shard", f"{index}/3", "--option", "maxOffsetsPerTrigger=1", *sink]

    first = topic.command(*job(0), "--option", "startingOffsets=earliest", "--progress", "-")
    with subprocess.Popen(first, stderr=subprocess.PIPE, text=True) as running:
        assert any('"batchId":5,' in line for line in running.stderr)
        running.kill()
    with ThreadPoolExecutor() as pool:
        assert sum(pool.map(lambda index: len(topic.drain(*job(index))), [1, 2])) == 220
    topic.drain(*job(0))
    assert sorted(as_arrow(spark.table("local.db.sharded"))["id"].to_pylist()) == list(range(330))
    assert select("--warehouse", warehouse, "SELECT count(*) AS n FROM db.sharded") == [{"n": 330}]
