"""ottla alone, used in the less usual ways, at one size and at ten times that. The broker is ottla's."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

from commands import digest, timed
from harness import OTTLA, OTTLA_PEER, Broker, Command, columns, cpu_seconds, event, figures, heading, row, serving

LIBRARY = [
    *("six partitions", "one partition", "100 partitions", "100 topics", "null keys", "three headers", "send_all"),
    *("one record a batch", "one record a batch, 100 partitions", "transactions of 1,000", "a pipeline"),
    *("eight tasks", "blocking", "20 ms round trips", "10 members", "10 members, KIP-848", "100 simulation seeds"),
]

# Wall and CPU seconds to write, the same to read, and peak megabytes. A case of one step has no reading.
Case = Callable[[Broker, int], list[float]]


def library(name: str) -> Case:
    return lambda broker, scale: figures(OTTLA_PEER, "wide", broker.address, name, scale)


def command_line(*options: str) -> Case:
    def run(broker: Broker, scale: int) -> list[float]:
        place: Command = ["-b", broker.address, "-t", "lines"]
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            lines, copy = Path(folder, "lines"), Path(folder, "copy")
            lines.write_text("".join(f"user-{n}|{event(n)}\n" for n in range(10_000)) * 10 * scale)
            seconds = timed([OTTLA, "produce", *place, "-K", "|", "-H", "source=file", lines], copy)
            seconds += timed([OTTLA, "consume", *place, "-e", *options], copy)
            if "--json" in options:
                records = map(json.loads, copy.read_text().splitlines())
                copy.write_text("".join(f"{record['key']}|{record['value']}\n" for record in records))
            if digest(copy) != digest(lines):
                raise SystemExit("ottla did not give back what it was given")
        return [*seconds, 0]

    return run


def compose_file(_: Broker, scale: int) -> list[float]:
    broker = {"KAFKA_NODE_ID": 1, "KAFKA_PROCESS_ROLES": "broker,controller"}
    broker |= {"KAFKA_LISTENERS": "INSIDE://:29092,OUTSIDE://:9092,CONTROLLER://:9093"}
    broker |= {"KAFKA_ADVERTISED_LISTENERS": "INSIDE://kafka:29092,OUTSIDE://localhost:9092"}
    broker |= {"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT"}
    broker |= {"KAFKA_INTER_BROKER_LISTENER_NAME": "INSIDE", "KAFKA_CONTROLLER_LISTENER_NAMES": "CONTROLLER"}
    broker |= {"KAFKA_CONTROLLER_QUORUM_VOTERS": "1@kafka:9093", "KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR": 1}
    broker |= {"KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR": 1, "KAFKA_TRANSACTION_STATE_LOG_MIN_ISR": 1}
    services: dict[str, object] = {"kafka": {"image": "apache/kafka", "ports": ["9092:9092"], "environment": broker}}
    client = {"image": "example/app", "environment": {"KAFKA_BOOTSTRAP_SERVERS": "kafka:29092"}}
    services |= {f"app-{n}": client for n in range(100 * scale)}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "compose.yml")
        file.write_text(json.dumps({"services": services}, indent=2))
        return [*timed([OTTLA, "doctor", "--compose", file], Path(folder, "report")), 0]


CASES = {name: library(name) for name in LIBRARY} | {
    "the command, keys and a header": command_line("-K", "|"),
    "the command, in a group": command_line("-K", "|", "-g", "readers"),
    "the command, as JSON": command_line("--json"),
    "a Compose file of 100 services": compose_file,
}


def run(case: Case, scale: int) -> list[float]:
    with serving(OTTLA, "broker", "--port", "0") as broker:
        *seconds, peak = case(broker, scale)
        seconds += [0, 0] if len(seconds) == 2 else []
        return [*(1000 * time for time in [*seconds, cpu_seconds(broker.pid)]), peak]


def go_wide(names: list[str] | None, rounds: int) -> None:
    heading("Case", "Write, ms", "Its CPU", "Read, ms", "Its CPU", "The broker's CPU", "Peak MB")
    for name, case in CASES.items():
        if not names or name in names:
            sizes = [map(median, columns([run(case, scale) for _ in range(rounds)])) for scale in (1, 10)]
            row(name, *(f"{small:,.0f} → {large:,.0f}" if large else "" for small, large in zip(*sizes, strict=True)))
