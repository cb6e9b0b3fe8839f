"""ottla's test broker beside kfake, krafka's and Apache Kafka."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from harness import (
    GO_PEERS,
    OTTLA,
    OTTLA_PEER,
    RUST_PEERS,
    Broker,
    Command,
    Kafka,
    columns,
    cpu_seconds,
    figures,
    heading,
    megabytes,
    real_kafka,
    row,
    serving,
    topic,
    write_values,
)

TEST_BROKERS: dict[str, Command] = {
    "ottla": [OTTLA, "broker", "--port", "0", "--topic", "t:6"],
    "kfake": [GO_PEERS, "serve", "t"],
    "krafka": [RUST_PEERS, "krafka", "serve", "t"],
}


@contextmanager
def with_topic(name: str, kafka: Kafka) -> Iterator[tuple[Broker, str]]:
    if name in TEST_BROKERS:
        with serving(*TEST_BROKERS[name]) as broker:
            yield broker, "t"
    else:
        with topic(kafka.address, "t") as created:
            yield kafka, created


def load(name: str, kafka: Kafka, records: int, values: Path) -> list[float]:
    """Millions of records in and out for each second of the broker's CPU, and the megabytes that holding them takes."""
    with with_topic(name, kafka) as (broker, loaded):

        def rate(role: str) -> float:
            before = cpu_seconds(broker.pid)
            figures(GO_PEERS, "franz-go", role, broker.address, loaded, records, values, "none")
            return records / (cpu_seconds(broker.pid) - before) / 1e6

        idle = megabytes(broker.pid)
        # krafka's sends a whole log in one frame, which no client takes.
        rates = [rate("produce"), rate("consume") if name != "krafka" else 0]
        if broker is kafka:
            return [*rates, sum(log.stat().st_size for log in kafka.folder.glob(f"kafka/*/{loaded}-*/*.log")) / 2**20]
        return [*rates, megabytes(broker.pid) - idle]


def compare_brokers(scale: float, rounds: int) -> None:
    names, records = [*TEST_BROKERS, "Apache Kafka"], int(3_000_000 * scale)
    with real_kafka() as kafka:
        values = write_values(kafka.folder, 100)
        for _ in range(2):
            load("Apache Kafka", kafka, records, values)  # It warms the JIT.
        runs = [[load(name, kafka, records, values) for name in names] for _ in range(rounds)]
    heading("Broker", "In: millions a CPU-second", "Out", "MB to hold them")
    ours, kfake, _, real = results = [[*map(median, columns(its))] for its in zip(*runs, strict=True)]
    for name, its_figures in zip(names, results, strict=True):
        row(name, *(figure or "" for figure in its_figures))
    ratios = (ours[column] / max(kfake[column], real[column]) for column in (0, 1))
    row("ottla over the better of kfake and Kafka", *(f"**{ratio:.1f}x**" for ratio in ratios), "")


def compare_small_tests(rounds: int) -> None:
    contenders: dict[str, Command] = {
        "ottla": [OTTLA_PEER, "test"],
        "krafka": [RUST_PEERS, "krafka", "test"],
        "franz-go on kfake": [GO_PEERS, "test"],
        "librdkafka on its mock": [RUST_PEERS, "rdkafka", "test"],
        "ottla, only starting and stopping a cluster": [OTTLA_PEER, "start"],
        "ottla, localhost in Docker and its fix": [OTTLA_PEER, "docker-test"],
    }
    runs = [[figures(*command)[0] for command in contenders.values()] for _ in range(rounds)]
    heading("A whole test", "Milliseconds")
    times = [median(seconds) * 1000 for seconds in columns(runs)]
    for name, milliseconds in zip(contenders, times, strict=True):
        row(name, milliseconds)
    row("The fastest peer over ottla", f"**{min(times[1:4]) / times[0]:.1f}x**")
