"""What Secured.java does, with librdkafka."""

import sys
import time
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

# The codes that librdkafka gives a failure of TLS, a refused login and a refusal by an ACL.
REFUSALS = ("_SSL", "_AUTHENTICATION", "TOPIC_AUTHORIZATION_FAILED")


def exchange(settings: dict[str, Any], topic: str, count: int) -> None:
    errors: list[KafkaError] = []

    def note(error: KafkaError | None, _: object = None) -> None:
        # Under TLS 1.3, the alert that refuses a client's certificate counts as a broken connection.
        if error and (error.name() in REFUSALS or " alert " in error.str()):
            errors.append(error)

    producer = Producer(settings | {"error_cb": note, "log_level": 0})
    for _ in range(count):
        producer.produce(topic, b"x" * 100_000, on_delivery=note)
        while producer.flush(0.1) and not errors:
            pass
        if errors:
            producer.purge()
            raise KafkaException(errors[0])
        time.sleep(0.1)
    consumer = Consumer(settings | {"group.id": topic, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 50})
    consumer.subscribe([topic])
    for message in consumer.consume(count):
        if message.error():
            raise KafkaException(message.error())
    consumer.close()


def main() -> None:
    count, *files = sys.argv[1:]
    for file in map(Path, files):
        try:
            exchange(dict(line.split("=", 1) for line in file.read_text().splitlines()), file.name, int(count))
            print("ok")
        except KafkaException as refusal:
            print(refusal)


if __name__ == "__main__":
    main()
