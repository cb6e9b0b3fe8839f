"""One real Kafka and one Spark for all the tests. Each test has topics and folders of its own."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import real_spark
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from real_kafka import Cluster

BUILT = Path(__file__).resolve().parents[3] / "target/debug"


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("kafka") / "cluster")
    try:
        yield cluster.start()
    finally:
        cluster.stop()


@pytest.fixture(scope="session")
def warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("warehouse")


@pytest.fixture(scope="session")
def spark(warehouse):
    session = real_spark.session(warehouse)
    yield session
    session.stop()


class Topic:
    def __init__(self, address, name, partitions=1):
        self.address, self.name = address, name
        admin = AdminClient({"bootstrap.servers": address})
        admin.create_topics([NewTopic(name, partitions)])[name].result()

    def send(self, values, partition=0):
        producer = Producer({"bootstrap.servers": self.address, "enable.idempotence": True})
        for value in values:
            producer.produce(self.name, value, partition=partition)
        assert producer.flush(30) == 0

    def command(self, *arguments):
        return [BUILT / "ottla-stream", "run", "-b", self.address, "--subscribe", self.name, *arguments]

    def drain(self, *arguments, env=None):
        """Runs ottla to the topic's end, and gives its progress reports."""
        to_the_end = ["--option", "startingOffsets=earliest", "--trigger", "available-now", "--progress", "-"]
        done = subprocess.run(
            self.command(*to_the_end, *arguments), capture_output=True, text=True, timeout=120, env=env
        )
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stderr.splitlines() if line.startswith("{")]

    def stream(self, spark, **options):
        """The topic as a stream in Spark, which its SQL knows as `kafka`."""
        options |= {"kafka.bootstrap.servers": self.address, "kafka.isolation.level": "read_committed"}
        reader = spark.readStream.format("kafka").options(subscribe=self.name, startingOffsets="earliest", **options)
        frame = reader.load()
        frame.createOrReplaceTempView("kafka")
        return frame


def drain_in_spark(writer, checkpoint):
    query = writer.option("checkpointLocation", str(checkpoint)).trigger(availableNow=True).start()
    assert query.awaitTermination(300)


def select(*arguments, env=None):
    """The rows that `ottla-stream sql` gives."""
    command = [BUILT / "ottla-stream", "sql", "--json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=env)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.split("\n") if line]


@contextmanager
def server(command, port, log):
    """Runs a command for the length of the block, which starts once its port is open."""
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, cwd=log.parent) as process:
        try:
            deadline = time.monotonic() + 120
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield
        finally:
            process.kill()
