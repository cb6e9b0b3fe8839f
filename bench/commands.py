"""`ottla produce` and `ottla consume` beside kcat, against real Kafka."""

import os
import subprocess
import time
from pathlib import Path
from statistics import median

from harness import OTTLA, Command, columns, heading, real_kafka, row, topic


def timed(command: Command, output: Path) -> list[float]:
    """The wall and CPU seconds of a command that prints to a file."""
    with output.open("w") as out:
        started = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=out).pid, 0)
        seconds = time.perf_counter() - started
    if status:
        raise SystemExit(f"{command} failed")
    return [seconds, usage.ru_utime + usage.ru_stime]


def digest(path: Path) -> int:
    """Of a file's lines, in any order."""
    with path.open("rb") as lines:
        return sum(map(hash, lines))


def round_trip(name: str, address: str, lines: Path, expected: int) -> list[float]:
    """Lines go from a file to a topic, and from there to another file, which must have them all."""
    with topic(address, name) as written:
        place: Command = ["-b", address, "-t", written]
        produce: Command = [OTTLA, "produce", *place, lines]
        consume: Command = [OTTLA, "consume", *place, "-e"]
        if name == "kcat":
            produce = ["kcat", *place, "-q", "-P", "-X", "enable.idempotence=true", "-l", lines]
            consume = ["kcat", *place, "-q", "-C", "-e", "-X", "check.crcs=true", "-X", "fetch.wait.max.ms=10"]
            consume += ["-X", "queued.min.messages=10000000"]
        copy = lines.with_name("copy")
        seconds = timed(produce, copy) + timed(consume, copy)
    if digest(copy) != expected:
        raise SystemExit(f"{name} did not give back what it was given")
    return seconds


def compare_commands(scale: float, rounds: int) -> None:
    heading("Lines of 100 bytes", "ottla, ms", "kcat", "Ratio", "ottla, ms of CPU", "kcat", "Ratio")
    with real_kafka() as kafka:
        for count in (int(3_000_000 * scale), 100):
            lines = kafka.folder / "lines"
            lines.write_text("".join(f"{number:0100}\n" for number in range(count)))
            expected = digest(lines)
            # The first two turns warm the broker.
            turns = [
                [round_trip(name, kafka.address, lines, expected) for name in ("ottla", "kcat")]
                for _ in range(rounds + 2)
            ]
            ours, theirs = ([median(times) for times in columns(its)] for its in zip(*turns[2:], strict=True))
            cells = [(a * 1000, b * 1000, f"**{b / a:.1f}x**") for a, b in zip(ours, theirs, strict=True)]
            row(f"Produce {count:,}", *cells[0], *cells[1])
            row(f"Consume {count:,}", *cells[2], *cells[3])
