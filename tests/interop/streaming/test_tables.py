"""What ottla writes, as Spark and pyiceberg read it."""

import subprocess
import time

import pytest
from conftest import Topic, select
from pyiceberg.table import StaticTable
from real_kafka import QUICK_JVM, classpath

LINES = (
    "SELECT value.* FROM (SELECT from_csv(CAST(value AS STRING), 'id INT, name STRING, value INT') AS value FROM kafka)"
)
TYPED = (
    "SELECT e.* FROM (SELECT from_json(CAST(value AS STRING), 'id BIGINT, name STRING, at TIMESTAMP, day DATE, "
    "price DECIMAL(9,2), raw BINARY, n STRUCT<l: ARRAY<DOUBLE>, m: MAP<STRING, INT>>') AS e FROM kafka)"
)
RECORDS = [
    '{"id":1,"name":"a/b c%","at":"2026-08-08T23:59:59.5Z","day":"2026-08-08","price":1.5,"raw":"AAE=","n":{"l":[1.5,null],"m":{"k":1}}}',  # noqa: E501
    '{"id":2,"name":"é","at":"1969-12-31T23:00:00Z","price":-0.01,"n":{"l":[]}}',
    '{"id":3}',
]


def lines(ids):
    return [f"{id},metric_{id % 2 + 1},{id % 10}" for id in ids]


def in_pyiceberg(warehouse, table):
    folder = warehouse.joinpath(*table.split("."), "metadata")
    return StaticTable.from_metadata(str(folder / f"v{(folder / 'version-hint.text').read_text()}.metadata.json"))


def parsed_by_spark(spark):
    spark.createDataFrame([(record,) for record in RECORDS], "value STRING").createOrReplaceTempView("kafka")
    return spark.sql(TYPED)


def test_csv_lines_give_exactly_1000_rows_in_a_table_that_spark_made(kafka, spark, warehouse, tmp_path):
    """The lines come from Kafka's console producer, and the job is stopped once and killed once."""
    spark.sql("CREATE TABLE local.streaming.data_points (id INT, name STRING, value INT) USING iceberg")
    topic = Topic(kafka, "data-points")
    topic.send(["-1,before the start,0"])
    job = [
        "--sql",
        LINES,
        "--sink",
        "iceberg:streaming.data_points",
        "--warehouse",
        warehouse,
        "--checkpoint",
        tmp_path,
    ]
    tool = ["java", *QUICK_JVM, "-cp", classpath(), "org.apache.kafka.tools.ConsoleProducer"]
    with subprocess.Popen(
        [*tool, "--bootstrap-server", kafka, "--topic", topic.name], stdin=subprocess.PIPE, text=True
    ) as console:
        for ids, end in [(range(400), subprocess.Popen.terminate), (range(400, 1000), subprocess.Popen.kill)]:
            with subprocess.Popen(topic.command(*job, "--trigger", "1s"), stderr=subprocess.PIPE, text=True) as running:
                try:
                    assert running.stderr.readline().startswith("ready")
                    for line in lines(ids):
                        print(line, file=console.stdin, flush=True)
                        time.sleep(0.006)
                finally:
                    end(running)
            assert running.returncode == (0 if ids.start == 0 else -9)
    topic.drain(*job)

    tally = "SELECT count(*) AS n, count(DISTINCT id) AS ids, sum(value) AS total FROM {}streaming.data_points"
    assert spark.sql(tally.format("local.")).first().asDict() == {"n": 1000, "ids": 1000, "total": 4500}
    assert select("--warehouse", warehouse, tally.format("")) == [{"n": 1000, "ids": 1000, "total": 4500}]
    table = in_pyiceberg(warehouse, "streaming.data_points")
    assert sorted(table.scan().to_arrow()["id"].to_pylist()) == list(range(1000))
    assert len(table.snapshots()) > 2 and table.current_snapshot().summary["total-records"] == "1000"


@pytest.mark.parametrize("version", [None, 1, 2, 3])
def test_partitioned_tables_of_every_type(kafka, spark, warehouse, tmp_path, version):
    """With no version, ottla makes the table. Spark then writes to it, and ottla again."""
    name, transforms = f"db.typed_{version}".lower(), ["days(at)", "bucket(4, id)", "name"]
    expected = parsed_by_spark(spark)
    if version:
        partitioned = f"PARTITIONED BY ({', '.join(transforms)}) TBLPROPERTIES ('format-version'='{version}')"
        spark.sql(f"CREATE TABLE local.{name} ({expected.schema.toDDL()}) USING iceberg {partitioned}")
    topic = Topic(kafka, name)
    job = ["--sql", TYPED, "--sink", f"iceberg:{name}", "--warehouse", warehouse, "--checkpoint", tmp_path]
    job += [word for transform in transforms for word in ("--partition-by", transform)]
    topic.send(RECORDS)
    topic.drain(*job)
    expected.writeTo(f"local.{name}").append()
    topic.send(RECORDS)
    topic.drain(*job)

    rows = spark.table(f"local.{name}")
    assert rows.orderBy("id").collect() == [row for row in expected.orderBy("id").collect() for _ in range(3)]
    # Each of these passes over files by their partitions and bounds.
    for condition in ["at > '2026-08-08 12:00:00'", "id = 2", "name = 'a/b c%'", "name IS NULL", "price < 0"]:
        assert rows.where(condition).count() == 3, condition
    assert spark.table(f"local.{name}.partitions").count() == 3
    assert in_pyiceberg(warehouse, name).scan(row_filter="id = 2").to_arrow().num_rows == 3
    assert select("--warehouse", warehouse, f"SELECT count(n) AS n FROM {name}") == [{"n": 6}]


def test_complete_mode_replaces_a_tables_rows(kafka, spark, warehouse, tmp_path):
    topic = Topic(kafka, "words")
    topic.send(["a", "b", "a"])
    sql = "SELECT CAST(value AS STRING) AS word, count(*) AS n FROM kafka GROUP BY 1"
    options = ["--output-mode", "complete", "--option", "maxOffsetsPerTrigger=1", "--checkpoint", tmp_path]
    topic.drain("--sql", sql, "--sink", "iceberg:db.words", "--warehouse", warehouse, *options)
    assert dict(spark.table("local.db.words").collect()) == {"a": 2, "b": 1}
    assert in_pyiceberg(warehouse, "db.words").current_snapshot().summary["total-records"] == "2"


def test_spark_reads_the_parquet_files_that_the_log_names(kafka, spark, tmp_path):
    topic, folder = Topic(kafka, "files"), tmp_path / "out put"
    topic.send(RECORDS * 4)
    options = ["--option", "maxOffsetsPerTrigger=1", "--partition-by", "day", "--partition-by", "name"]
    topic.drain("--sql", TYPED, "--sink", f"parquet:{folder}", "--checkpoint", tmp_path / "c", *options)
    some = next(folder.rglob("*.parquet"))
    some.with_name("not-in-the-log.parquet").write_bytes(some.read_bytes())
    expected = parsed_by_spark(spark)
    rows = spark.read.parquet(str(folder)).select(expected.columns).orderBy("id").collect()
    assert rows == [row for row in expected.orderBy("id").collect() for _ in range(4)]
