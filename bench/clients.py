"""ottla beside six other clients, against real Kafka."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from statistics import median

from harness import (
    GO_PEERS,
    OTTLA_PEER,
    RUST_PEERS,
    TARGET,
    Command,
    Kafka,
    columns,
    figures,
    heading,
    real_kafka,
    rounded,
    row,
    topic,
    write_values,
)
from real_kafka import classpath

# A peer that is this many times worse than another in every figure of the first round is not run again.
OUT_OF_REACH = 1.4


@dataclass
class Case:
    name: str
    records: int
    value_bytes: int | None
    roles: tuple[str, ...] = ("produce", "consume")
    codec: str = "none"
    has_tls: bool = False


CASES = [
    Case("10B", 3_000_000, 10),
    Case("100B", 3_000_000, 100, ("produce", "consume", "await", "group", "stream")),
    Case("200B", 2_000_000, 200),
    Case("1kB", 500_000, 1000),
    Case("10kB", 60_000, 10_000),
    Case("1MB", 600, 1_000_000),
    Case("lz4", 1_000_000, None, codec="lz4"),
    Case("snappy", 1_000_000, None, codec="snappy"),
    Case("gzip", 500_000, None, codec="gzip"),
    Case("zstd", 1_000_000, None, codec="zstd"),
    Case("TLS", 400_000, 1000, has_tls=True),
]
LATENCY = Case("latency", 6000, 100, ("latency",))


def clients(case: Case, only: list[str] | None) -> dict[str, Command]:
    java: Command = ["java", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", f"{classpath()}:{TARGET}/java"]
    rust: dict[str, Command] = {name: [RUST_PEERS, name] for name in ("rdkafka", "kacrab", "krafka", "partitionline")}
    if case.codec == "zstd":
        del rust["partitionline"]
    everyone: dict[str, Command] = {"ottla": [OTTLA_PEER], **rust}
    everyone |= {"franz-go": [GO_PEERS, "franz-go"], "Java": [*java, "Bench"]}
    return {name: command for name, command in everyone.items() if not only or name in only or name == "ottla"}


def race(names: list[str], run: Callable[[str], list[float]], rounds: int) -> dict[str, list[float]]:
    """Runs each in turn, and gives the medians of their figures, in all of which less is better."""
    runs = {name: [run(name)] for name in names}
    best = [min(column) for column in columns(runs[name][0] for name in names[1:])]
    close = [name for name in names[1:] if any(a < b * OUT_OF_REACH for a, b in zip(runs[name][0], best, strict=True))]
    for _ in range(rounds - 1):
        for name in [names[0], *close]:
            runs[name].append(run(name))
    return {name: [median(column) for column in columns(its)] for name, its in runs.items()}


class Track:
    """One case's topic to read, which a peer has written, and a fresh topic for each write."""

    def __init__(self, kafka: Kafka, case: Case, scale: float, only: list[str] | None, source: str) -> None:
        self.kafka, self.clients, self.source = kafka, clients(case, only), source
        self.records = max(100, int(case.records * scale))
        self.address = kafka.tls_address if case.has_tls else kafka.address
        self.rest: list[object] = [self.records, write_values(kafka.folder, case.value_bytes), case.codec]
        self.rest += [kafka.ca] if case.has_tls else []
        # kacrab cannot read franz-go's lz4. This also warms the broker's JIT.
        writer = clients(case, None)["rdkafka" if case.codec == "lz4" else "franz-go"]
        for role in ("produce", "consume"):
            figures(*writer, role, self.address, source, *self.rest)

    def run(self, name: str, role: str) -> list[float]:
        if role in ("consume", "group", "stream"):
            return figures(*self.clients[name], role, self.address, self.source, *self.rest)
        warm_up = topic(self.kafka.address, "warm-up") if name == "Java" else nullcontext()
        with topic(self.kafka.address, "written") as written, warm_up:
            result = figures(*self.clients[name], role, self.address, written, *self.rest)
            figures(OTTLA_PEER, "check", role, self.address, written, *self.rest)
        time.sleep(0.5)  # The broker is deleting the logs.
        return result

    def race(self, role: str, rounds: int) -> dict[str, list[float]]:
        # Memory would keep the smallest peer in the race for latency.
        keep = 4 if role == "latency" else 3
        return race(list(self.clients), lambda name: self.run(name, role)[:keep], rounds)


def against_best(results: dict[str, list[float]], column: int, show: Callable[[float], float]) -> list[str | float]:
    """ottla's figure, the best peer's, and how many times better ours is."""
    ours, best = results["ottla"][column], min(list(results)[1:], key=lambda name: results[name][column])
    theirs = results[best][column]
    return [show(ours), f"{rounded(show(theirs))} {best}", f"**{theirs / ours:.1f}x**"]


def compare_clients(names: list[str] | None, scale: float, rounds: int, only: list[str] | None) -> None:
    with real_kafka() as kafka:
        titles = ("Thousands a CPU-second", "Thousands a second", "Peak MB")
        heading("Work", *(cell for title in titles for cell in (title, "Best peer", "Ratio")))
        for case in (case for case in CASES if not names or case.name in names):
            with topic(kafka.address, "source") as source:
                track = Track(kafka, case, scale, only, source)

                def rate(seconds: float, records: int = track.records) -> float:
                    return records / seconds / 1000

                for role in case.roles:
                    results = track.race(role, rounds)
                    cpu, wall = (against_best(results, column, rate) for column in (1, 0))
                    row(f"{case.name} {role}", *cpu, *wall, *against_best(results, 2, float))
        if not names or LATENCY.name in names:
            with topic(kafka.address, "source") as source:
                results = Track(kafka, LATENCY, scale, only, source).race("latency", rounds)
            heading("One record", "Microseconds", "Best peer", "Ratio")
            titles_of_times = (f"To its {end}, p{n}" for end in ("acknowledgement", "receipt") for n in (50, 99))
            for column, title in enumerate(titles_of_times):
                row(title, *against_best(results, column, lambda seconds: seconds * 1e6))
