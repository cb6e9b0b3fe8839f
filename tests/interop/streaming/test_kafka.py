"""The examples, and the Kafka source and sink, on real Kafka."""

import random
import subprocess
import time

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from conftest import BUILT, Topic

PRINTED = {
    "docker_console": ["Batch: 0", "Batch: 1", "| COMPANY_001 | {", "| financial_events | 0         | 0 "],
    "csv_to_iceberg": ["| 1000     |"],
    "word_count": ["| be   | 2 |", "| not  | 1 |", "group words is at [2]", "group minutes is at [4]"],
    "new_topics": ["first in orders-eu", "first in orders-us", "first in refunds"],
}


@pytest.mark.parametrize("example", PRINTED)
@pytest.mark.parametrize("broker", ["embedded", "real"])
def test_an_example(kafka, example, broker):
    command = [BUILT / "examples" / example, *([kafka] if broker == "real" else [])]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=60).stdout
    assert all(text in printed for text in PRINTED[example]), printed


def committed_values(topic):
    consumer = Consumer({"bootstrap.servers": topic.address, "group.id": "unused", "enable.partition.eof": True})
    consumer.assign([TopicPartition(topic.name, 0, 0)])
    values = []
    while not (message := consumer.poll(30)).error():
        values.append(message.value().decode())
    assert message.error().code() == KafkaError._PARTITION_EOF
    return values


def test_a_copy_under_kills_has_each_committed_record_once(kafka, tmp_path):
    source, copy, chance = Topic(kafka, "source"), Topic(kafka, "copy"), random.Random(1)
    producer = Producer({"bootstrap.servers": kafka, "transactional.id": "source"})
    producer.init_transactions()
    for hundred in range(20):
        producer.begin_transaction()
        for id in range(hundred * 100, hundred * 100 + 100):
            producer.produce(source.name, str(id))
        producer.flush()
        producer.abort_transaction() if hundred % 4 == 1 else producer.commit_transaction()
    job = ["--sink", "kafka:copy", "--checkpoint", tmp_path, "--option", "maxOffsetsPerTrigger=25"]
    for _ in range(15):
        command = source.command(*job, "--option", "startingOffsets=earliest")
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as running:
            ready = running.stderr.readline()
            time.sleep(chance.uniform(0, 0.15))
            running.kill()
        assert ready.startswith("ready")
    source.drain(*job)
    assert committed_values(copy) == [str(id) for id in range(2000) if id // 100 % 4 != 1]


def test_deleted_records_and_a_recreated_topic_are_losses(kafka, tmp_path):
    topic, admin = Topic(kafka, "lossy"), AdminClient({"bootstrap.servers": kafka})
    job = ["--sink", "noop", "--checkpoint", tmp_path]

    def refusal():
        command = topic.command(*job, "--trigger", "available-now")
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stderr

    topic.drain(*job)
    topic.send("abcde")
    for done in admin.delete_records([TopicPartition(topic.name, 0, 3)]).values():
        done.result()
    assert "offsets 0 to 2 of lossy-0 were deleted" in refusal()
    assert topic.drain(*job, "--option", "failOnDataLoss=false")[0]["numInputRows"] == 2
    admin.delete_topics([topic.name])[topic.name].result()
    Topic(kafka, topic.name).send("abcdefg")
    assert "topic lossy was deleted and made again" in refusal()
    assert topic.drain(*job, "--option", "failOnDataLoss=false")[0]["numInputRows"] == 7
