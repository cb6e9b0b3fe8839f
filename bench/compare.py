"""Times ottla beside its peers. docs/benchmarks.md has the method and the current figures."""

import argparse
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from real_kafka import Cluster, classpath

TARGET = Path(__file__).resolve().parent / "target"
OTTLA = TARGET.parents[1] / "target/release/ottla"
RUST_PEERS = TARGET / "release/peers"
GO_PEERS = TARGET / "go-peers"
OTTLA_PEER = TARGET / "release/ottla-peer"
PARTITIONS = 6

Command = list[str | Path]


def output(*command: object) -> str:
    return subprocess.run(
        [str(part) for part in command], check=True, stdout=subprocess.PIPE, text=True, timeout=600
    ).stdout


def clients() -> dict[str, Command]:
    java: Command = [
        "java",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
        "-cp",
        f"{classpath()}:{TARGET}/java",
        "Bench",
    ]
    rust: dict[str, Command] = {name: [RUST_PEERS, name] for name in ("rdkafka", "kacrab", "krafka", "partitionline")}
    return {"ottla": [OTTLA_PEER], **rust, "franz-go": [GO_PEERS, "franz-go"], "Java": java}


@contextmanager
def real_kafka() -> Iterator[str]:
    """One node with its logs in memory, which gives deleted ones back at once."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as parent:
        cluster = Cluster(Path(parent, "kafka"))
        try:
            yield cluster.start(settings=["log.segment.delete.delay.ms=0", "log.initial.task.delay.ms=0"], quick=False)
        finally:
            cluster.stop()


def topics(address: str, *arguments: object) -> str:
    command = [str(part) for part in (OTTLA, "topics", "-b", address, *arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@contextmanager
def topic(address: str, name: str) -> Iterator[None]:
    topics(address, "create", name, "--partitions", PARTITIONS)
    topics(address, "describe", name)  # It returns once every leader answers.
    yield
    topics(address, "delete", name)


def stored_records(address: str, name: str) -> int:
    return sum(int(row.split()[-1]) for row in topics(address, "describe", name).splitlines()[1:])


def compare_clients(records: int, value_bytes: int, rounds: int, only: list[str] | None) -> None:
    contenders = {name: command for name, command in clients().items() if not only or name in only}
    seconds: dict[tuple[str, str], list[list[float]]] = defaultdict(list)
    with real_kafka() as address, topic(address, "input"):

        def run(command: Command, role: str, name: str) -> list[float]:
            return [float(number) for number in output(*command, role, address, name, records, value_bytes).split()]

        # A peer writes what everyone reads. This also warms the broker's JIT.
        run(clients()["franz-go"], "produce", "input")
        run(clients()["franz-go"], "consume", "input")
        for turn in range(rounds):
            for name, command in contenders.items():
                written = f"{name}-{turn}"
                with topic(address, written), topic(address, "warm-up"):
                    seconds["produce", name].append(run(command, "produce", written))
                    if (stored := stored_records(address, written)) != records:
                        raise SystemExit(f"{name} was to write {records} records, and the topic has {stored}")
                time.sleep(1)  # The broker is deleting the logs.
                seconds["consume", name].append(run(command, "consume", "input"))

    rates = {
        key: [records / median(column) / 1e6 for column in zip(*runs, strict=True)] for key, runs in seconds.items()
    }
    print(f"Millions of {value_bytes}-byte records; {records:,} a run; medians of {rounds}\n")
    print("| Client | Produce, a CPU-second | a second | Consume, a CPU-second | a second |\n|---|--:|--:|--:|--:|")
    cells = [(role, column) for role in ("produce", "consume") for column in (1, 0)]
    for name in contenders:
        print(f"| {name} |", " | ".join(f"{rates[role, name][column]:.3g}" for role, column in cells), "|")
    if "ottla" in contenders and (peers := [name for name in contenders if name != "ottla"]):
        ratios = (
            rates[role, "ottla"][column] / max(rates[role, peer][column] for peer in peers) for role, column in cells
        )
        print("| **ottla over the best peer** |", " | ".join(f"**{ratio:.1f}x**" for ratio in ratios), "|")


def compare_small_tests(rounds: int) -> None:
    contenders: dict[str, Command] = {
        "ottla": [OTTLA_PEER, "test"],
        "krafka": [RUST_PEERS, "krafka", "test"],
        "franz-go on kfake": [GO_PEERS, "test"],
        "librdkafka": [RUST_PEERS, "rdkafka", "test"],
        "ottla, localhost in Docker": [OTTLA_PEER, "docker-test"],
    }
    runs = [[float(output(*command)) for command in contenders.values()] for _ in range(rounds)]
    print("| Whole test | Milliseconds |\n|---|--:|")
    for name, seconds in zip(contenders, zip(*runs, strict=True), strict=True):
        print(f"| {name} | {median(seconds) * 1000:.2f} |")


def compare_commands(records: int, value_bytes: int, rounds: int) -> None:
    """Lines go from a file to a topic, and from there to another file, which must have them all."""
    seconds: dict[str, list[float]] = defaultdict(list)
    with real_kafka() as address, tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        lines, copy = Path(folder, "lines"), Path(folder, "copy")
        lines.write_text("".join(f"{number:0{value_bytes}}\n" for number in range(records)))
        for turn in range(rounds + 1):
            for name in ("ottla", "kcat"):
                place: Command = ["-b", address, "-t", f"{name}-{turn}"]
                kcat: Command = ["kcat", *place, "-q"]
                commands: dict[str, Command] = {
                    "ottla produce": [OTTLA, "produce", *place, lines],
                    "ottla consume": [OTTLA, "consume", *place, "-e"],
                    "kcat produce": [*kcat, "-P", "-X", "enable.idempotence=true", "-l", lines],
                    "kcat consume": [*kcat, "-C", "-e", "-X", "check.crcs=true", "-X", "fetch.wait.max.ms=10"]
                    + ["-X", "queued.min.messages=10000000"],
                }
                with topic(address, f"{name}-{turn}"):
                    for role in (f"{name} produce", f"{name} consume"):
                        with copy.open("w") as out:
                            started = time.perf_counter()
                            subprocess.run(commands[role], check=True, stdout=out)
                            seconds[role].append(time.perf_counter() - started)
                if copy.stat().st_size != lines.stat().st_size:
                    raise SystemExit(f"{name} did not give back what it was given")
    print(f"| {records:,} lines of {value_bytes} bytes | Milliseconds |\n|---|--:|")
    for role, times in seconds.items():
        print(f"| {role} | {median(times[1:]) * 1000:.0f} |")  # The first turn warms the broker.


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="bench/run", description=__doc__, epilog="`bench/run streaming` times streaming."
    )
    parser.add_argument("benchmark", nargs="?", choices=["clients", "tests", "commands"], default="clients")
    parser.add_argument("--records", type=int, default=5_000_000)
    parser.add_argument("--value-bytes", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="time only these")
    arguments = parser.parse_args()
    if arguments.benchmark == "tests":
        compare_small_tests(arguments.rounds)
    elif arguments.benchmark == "commands":
        compare_commands(arguments.records, arguments.value_bytes, arguments.rounds)
    else:
        compare_clients(arguments.records, arguments.value_bytes, arguments.rounds, arguments.only)


if __name__ == "__main__":
    main()
