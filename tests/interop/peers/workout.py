"""The Python clients' workouts, which tests/workouts.rs describes."""

import asyncio
import sys
from typing import Any

import aiokafka.admin
import confluent_kafka.admin
import kafka

TOPICS = {"work": 4, "ledger": 1}


def lines() -> list[bytes]:
    return sys.stdin.buffer.read().split()


def transact(producer: Any, send: Any) -> None:
    producer.init_transactions()
    for value, end in ((b"no", producer.abort_transaction), (b"yes", producer.commit_transaction)):
        producer.begin_transaction()
        send("ledger", value)
        producer.flush()
        end()


def with_confluent_kafka(action: str, servers: str) -> None:
    library: Any = confluent_kafka
    settings = {"bootstrap.servers": servers}
    admin = library.admin.AdminClient(settings)
    if action == "create":
        for made in admin.create_topics([library.admin.NewTopic(*topic, 3) for topic in TOPICS.items()]).values():
            made.result()
    elif action == "write":
        producer = library.Producer(settings)
        for line in lines():
            producer.produce("work", line, line)
        producer.flush()
    elif action == "member":
        consumer = library.Consumer(settings | {"group.id": "team", "auto.offset.reset": "earliest"})
        consumer.subscribe(["work"])
        while True:
            if message := consumer.poll(1):
                print(message.value().decode(), flush=True)
                consumer.commit(message, asynchronous=False)
    else:
        admin.delete_topics(["work"])["work"].result()
        producer = library.Producer(settings | {"transactional.id": "x"})
        transact(producer, producer.produce)


def with_kafka_python(action: str, servers: str) -> None:
    settings = {"bootstrap_servers": servers.split(",")}
    if action == "create":
        topics = {name: {"num_partitions": count, "replication_factor": 3} for name, count in TOPICS.items()}
        kafka.KafkaAdminClient(**settings).create_topics(topics)
    elif action == "write":
        producer = kafka.KafkaProducer(**settings)
        for line in lines():
            producer.send("work", line, line)
        producer.flush()
    elif action == "member":
        consumer = kafka.KafkaConsumer("work", group_id="team", auto_offset_reset="earliest", **settings)
        for message in consumer:
            print(message.value.decode(), flush=True)
            consumer.commit()
    else:
        kafka.KafkaAdminClient(**settings).delete_topics(["work"])
        producer = kafka.KafkaProducer(transactional_id="x", **settings)
        transact(producer, producer.send)


async def with_aiokafka(action: str, servers: str) -> None:
    settings = {"bootstrap_servers": servers.split(",")}
    admin = aiokafka.admin.AIOKafkaAdminClient(**settings)
    await admin.start()
    if action == "create":
        await admin.create_topics([aiokafka.admin.NewTopic(*topic, 3) for topic in TOPICS.items()])
    elif action == "write":
        async with aiokafka.AIOKafkaProducer(**settings) as producer:
            for line in lines():
                await producer.send("work", line, line)
    elif action == "member":
        consumer = aiokafka.AIOKafkaConsumer("work", group_id="team", auto_offset_reset="earliest", **settings)
        await consumer.start()
        async for message in consumer:
            print(message.value.decode(), flush=True)
            await consumer.commit()
    else:
        await admin.delete_topics(["work"])
        async with aiokafka.AIOKafkaProducer(transactional_id="x", **settings) as producer:
            for value, end in ((b"no", producer.abort_transaction), (b"yes", producer.commit_transaction)):
                await producer.begin_transaction()
                await producer.send_and_wait("ledger", value)
                await end()
    await admin.close()


if __name__ == "__main__":
    match sys.argv[1]:
        case "confluent-kafka":
            with_confluent_kafka(*sys.argv[2:])
        case "kafka-python":
            with_kafka_python(*sys.argv[2:])
        case _:
            asyncio.run(with_aiokafka(*sys.argv[2:]))
