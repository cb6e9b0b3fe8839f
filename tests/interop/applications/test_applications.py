"""Kafka's own tools, Kafka Streams and Spark, unchanged, on our broker."""

import json
import os
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pyspark
import pytest
import real_spark
from real_kafka import CURRENT, QUICK_JVM, classpath, jars

HERE = Path(__file__).parent
OTTLA = HERE.parents[2] / "target/debug/ottla"
JAVA = ["java", *QUICK_JVM, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp"]


def run(*command, text=""):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Broker:
    def __init__(self, servers):
        self.servers = servers

    def ottla(self, line, text=""):
        return run(OTTLA, *line.split(), "-b", self.servers, text=text)

    def tool(self, line, text=""):
        name, *arguments = line.split()
        tool = f"org.apache.kafka.tools.{name}"
        return " ".join(
            run(*JAVA, classpath(), tool, *arguments, "--bootstrap-server", self.servers, text=text).split()
        )


@pytest.fixture
def broker():
    with running(OTTLA, "broker", "--port", "0") as process:
        yield Broker(process.stdout.readline().strip().removeprefix("bootstrap.servers="))


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    session = real_spark.session(tmp_path_factory.mktemp("warehouse"))
    yield session
    session.stop()


def eventually(expected, look):
    deadline = time.monotonic() + 90
    while (seen := look()) != expected and time.monotonic() < deadline:
        time.sleep(0.3)
    assert seen == expected


def test_tools(broker):
    broker.tool("TopicCommand --create --topic t --partitions 1 --config retention.ms=99000000")
    broker.tool("ConsoleProducer --topic t", "a\nb\nc\n")
    assert broker.tool("consumer.ConsoleConsumer --topic t --group g --from-beginning --max-messages 2") == "a b"
    assert "g t 0 2 3 1" in broker.tool("consumer.group.ConsumerGroupCommand --describe --group g")
    broker.tool("consumer.group.ConsumerGroupCommand --reset-offsets --group g --topic t --to-offset 1 --execute")
    assert broker.tool("consumer.ConsoleConsumer --topic t --group g --max-messages 1") == "b"
    broker.tool("ConfigCommand --alter --topic t --add-config compression.type=lz4")
    assert "compression.type=lz4" in broker.tool("TopicCommand --describe --topic t")
    sent = broker.tool("ProducerPerformance --topic t --num-records 20000 --record-size 100 --throughput -1")
    assert "20000 records sent" in sent
    assert ", 20003, " in broker.tool("ConsumerPerformance --topic t --num-records 20003")
    assert broker.tool("GetOffsetShell --topic t") == "t:0:20003"


def test_streams_counts_exactly_once_across_a_crash(broker, tmp_path):
    libraries = f"{classpath()}:{jars(f'streams-{CURRENT}', [f'org.apache.kafka:kafka-streams:{CURRENT}'])}/*"
    broker.ottla("topics create lines --partitions 2")
    broker.ottla("topics create counts")
    text = "".join(f"w{n % 7} w{n % 3} all\n" for n in range(300))

    def counts():
        records = map(json.loads, broker.ottla("consume -t counts --from earliest --until-end --json").splitlines())
        return {record["key"]: int(record["value"]) for record in records}

    # The second life has an empty folder, so it restores its counts from the changelog.
    for life in (1, 2):
        broker.ottla("produce -t lines", text)
        with running(*JAVA, libraries, HERE / "WordCount.java", broker.servers, tmp_path / str(life)):
            eventually(Counter((text * life).split()), counts)


def stream(spark, broker, **options):
    return spark.readStream.format("kafka").options(**options, **{"kafka.bootstrap.servers": broker.servers}).load()


def test_spark_parses_an_event_sent_to_an_empty_topic(spark, broker):
    broker.ottla("topics create financial_events")
    event = "from_json(CAST(value AS STRING), 'company_id STRING, reporting_date DATE').reporting_date"
    rows = stream(spark, broker, subscribe="financial_events").selectExpr("string(key)", "offset", f"string({event})")
    query = rows.writeStream.format("memory").queryName("events").start()
    query.processAllAvailable()
    broker.ottla("produce -t financial_events -K |", 'COMPANY_001|{"company_id":"1","reporting_date":"2026-08-08"}\n')
    eventually([("COMPANY_001", 0, "2026-08-08")], lambda: spark.table("events").collect())
    query.stop()


def test_spark_appends_csv_to_iceberg_across_a_restart(spark, broker, tmp_path):
    broker.ottla("topics create metrics")
    spark.sql("CREATE TABLE local.streaming.data_points (id INT, name STRING, value INT) USING iceberg")
    rows = stream(spark, broker, subscribe="metrics")
    rows = rows.selectExpr("from_csv(string(value), 'id INT, name STRING, value INT') AS value").select("value.*")
    for first in (0, 500):
        query = rows.writeStream.option("checkpointLocation", str(tmp_path)).toTable("local.streaming.data_points")
        query.processAllAvailable()
        broker.ottla("produce -t metrics", "".join(f"{n},metric_1,6\n" for n in range(first, first + 500)))
        count = "SELECT count(*), count(DISTINCT id) FROM local.streaming.data_points"
        eventually([(first + 500, first + 500)], lambda count=count: spark.sql(count).collect())
        query.stop()


def test_spark_takes_up_topics_that_appear(spark, broker):
    broker.ottla("topics create in-a")
    rows = stream(spark, broker, subscribePattern="in-.*").selectExpr("topic", "string(value)")
    query = rows.writeStream.format("memory").queryName("arrivals").start()
    query.processAllAvailable()
    for topic in ("in-a", "other", "in-b"):
        broker.ottla(f"produce -t {topic}", "first\n")
    eventually([("in-a", "first"), ("in-b", "first")], lambda: sorted(spark.table("arrivals").collect()))
    query.stop()


def test_a_dstream_in_a_group_prints_what_comes_after_its_start(broker, tmp_path):
    version = pyspark.__version__
    added = jars(f"dstream-{version}", [f"org.apache.spark:spark-streaming-kafka-0-10_2.13:{version}"])
    own = [str(jar) for jar in added.iterdir() if "kafka" in jar.name]
    libraries = ":".join([f"{Path(pyspark.__file__).parent}/jars/*", *own, str(tmp_path)])
    run("javac", "-proc:none", "-cp", libraries, "-d", tmp_path, HERE / "PrintEachSecond.java")
    broker.ottla("produce -t mytopic", "before\n")
    opens = [f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("sun.nio.ch", "java.nio", "java.lang.invoke")]
    command = [JAVA[0], *opens, *JAVA[1:], libraries, "PrintEachSecond", broker.servers]
    with running("timeout", "90", *command, env=os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"}) as job:
        lines = (line.strip() for line in job.stdout if line.strip() and not line.startswith("---"))
        assert next(lines).startswith("Time:")
        broker.ottla("produce -t mytopic", "after\n")
        assert next(line for line in lines if not line.startswith("Time:")) == "after"
