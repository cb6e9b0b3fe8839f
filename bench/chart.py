#!/usr/bin/env python3
"""Draws docs/speed.svg from the tables of `bench/run` that are in docs/benchmarks.md."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
# A bar's label, the start of its row, and which of that row's bold ratios it shows.
BARS = [
    ("Produce 100 B, against the best client", "100B produce", 0),
    ("Consume 100 B", "100B consume", 0),
    ("Produce JSON with lz4", "lz4 produce", 0),
    ("Produce JSON with gzip", "gzip produce", 0),
    ("Produce 10 kB", "10kB produce", 0),
    ("Consume 10 kB", "10kB consume", 0),
    ("Broker in, against kfake and Kafka", "ottla over the better of", 0),
    ("Broker out", "ottla over the better of", 1),
    ("CSV to Iceberg, against Spark", "CSV to Iceberg", 0),
    ("JSON to Iceberg", "JSON to Iceberg", 0),
    ("Windowed totals", "JSON to windowed totals", 0),
]
LEFT, TOP, LINE, WIDTH = 280, 44, 26, 400


def main() -> None:
    rows = (DOCS / "benchmarks.md").read_text().splitlines()
    ratios = [
        float(re.findall(r"\*\*([\d.]+)x\*\*", next(row for row in rows if row.startswith(f"| {start}")))[place])
        for _, start, place in BARS
    ]
    unit, bottom = WIDTH / max(ratios), TOP + LINE * len(BARS)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {LEFT + WIDTH + 60} {bottom + 30}" '
        'font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="24" font-weight="bold">Records for each second of CPU, as a multiple of the best peer</text>',
    ]
    for place, ((label, _, _), ratio) in enumerate(zip(BARS, ratios, strict=True)):
        y, end = TOP + LINE * place, LEFT + ratio * unit
        parts += [
            f'<text x="{LEFT - 10}" y="{y + 14}" text-anchor="end">{label}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{end - LEFT:.0f}" height="18" fill="#2a6f97"/>',
            f'<text x="{max(end, LEFT + unit) + 6:.0f}" y="{y + 14}">{ratio}x</text>',
        ]
    parts += [
        f'<path d="M{LEFT + unit:.0f} {TOP - 6}V{bottom}" stroke="#e07a1f" stroke-width="2"/>',
        f'<text x="{LEFT + unit:.0f}" y="{bottom + 18}" text-anchor="middle">level</text>',
    ]
    (DOCS / "speed.svg").write_text("\n".join([*parts, "</svg>"]) + "\n")


if __name__ == "__main__":
    main()
