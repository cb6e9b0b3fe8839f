"""Windows and de-duplication beside Spark's, batch for batch, on events that are out of order, late and malformed."""

import json
import random

import pytest
from conftest import Topic, drain_in_spark, select

EVENTS = "SELECT e.* FROM (SELECT from_json(CAST(value AS STRING), 'at TIMESTAMP, k STRING, n INT') AS e FROM kafka)"
TOTALS = "SELECT window.start, window.end, k, count(*) AS c, sum(n) AS s, max(n) AS m FROM events GROUP BY {}, k"
PER_BATCH = 100


@pytest.fixture(scope="module")
def topic(kafka):
    chance = random.Random(4)

    def event(index):
        # Halves of a second keep every time off the watermark, where the two differ by design.
        second = index // 2 - chance.choice([0, 0, 0, 1, 3, 8, 20, 70, 130]) + 600
        at = f"2026-08-08T12:{second // 60:02}:{second % 60:02}.{index:03}5Z"
        good = json.dumps({"at": at, "k": chance.choice(["a", "b", "c", None]), "n": chance.randrange(100)})
        return chance.choice(
            [good] * 20 + [good[:-5], good.replace("2026-", "soon"), good.replace('"n": ', '"n": 0.'), None]
        )

    events = Topic(kafka, "events")
    events.send(map(event, range(500)))
    return events


def from_ottla(topic, folder, sql, mode):
    """Each batch's rows go to Kafka, which takes every output mode."""
    output = Topic(topic.address, folder.name)
    as_json = f"WITH events AS ({EVENTS}) SELECT to_json(struct(*)) AS value FROM ({sql})"
    options = ["--option", f"maxOffsetsPerTrigger={PER_BATCH}", "--watermark", "at:10s", "--output-mode", mode]
    reports = topic.drain("--sql", as_json, *options, "--sink", f"kafka:{output.name}", "--checkpoint", folder / "c")
    sink = ["--sink", f"parquet:{folder}/out", "--checkpoint", folder / "copy"]
    output.drain("--sql", "SELECT offset, CAST(value AS STRING) FROM kafka", *sink)
    rows = iter(select("--table", f"t={folder}/out", "SELECT value FROM t ORDER BY offset"))
    return [sorted(next(rows)["value"] for _ in range(report["sink"]["numOutputRows"])) for report in reports]


def from_spark(spark, folder, frame, mode):
    batches = []
    writer = frame.selectExpr("to_json(struct(*))").writeStream.outputMode(mode)
    drain_in_spark(
        writer.foreachBatch(lambda rows, _: batches.append(sorted(row[0] for row in rows.collect()))), folder / "s"
    )
    return batches


def watermarked(spark, topic):
    topic.stream(spark, maxOffsetsPerTrigger=PER_BATCH)
    events = spark.sql(EVENTS).withWatermark("at", "10 seconds")
    events.createOrReplaceTempView("events")
    return events


@pytest.mark.parametrize(
    ("window", "mode"),
    [
        ("window(at, '30 seconds')", "append"),
        ("window(at, '30 seconds')", "update"),
        ("window(at, '1 minute', '25 seconds', '5 seconds')", "append"),
        ("window(at, '1 minute')", "complete"),
    ],
)
def test_windows(topic, spark, tmp_path, window, mode):
    watermarked(spark, topic)
    theirs = from_spark(spark, tmp_path, spark.sql(TOTALS.format(window)), mode)
    assert sum(map(len, theirs)) > 20
    assert from_ottla(topic, tmp_path, TOTALS.format(window), mode) == theirs


def test_deduplication_within_the_watermark(topic, spark, tmp_path):
    unique = watermarked(spark, topic).where("at IS NOT NULL").dropDuplicatesWithinWatermark(["n"])
    theirs = from_spark(spark, tmp_path, unique, "append")
    assert sum(map(len, theirs)) > 120
    ours = from_ottla(topic, tmp_path, "SELECT DISTINCT ON (n) at, k, n FROM events WHERE at IS NOT NULL", "append")
    assert ours == theirs
