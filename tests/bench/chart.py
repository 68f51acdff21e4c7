"""Draws the sharing suite's results as an SVG chart: chart.py bench.json > docs/sharing.svg"""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

from report import number
from rows import Row

# By the name of their rows.
PANELS = {
    "service: p99 beside training": "An encoder beside a training job, 99th percentile",
    "decoder: keeps beside training": "A 135M Llama decoding beside a training job",
    "8B: 8 processes together": "Eight processes decoding an 8B Llama",
    "8B: 32 processes together": "Thirty-two processes decoding an 8B Llama",
    "eight such clients: together": "Eight processes, one tiny job at a time each",
    "tiny job by a neighbour: p99": "A tiny job beside a 4 ms kernel, 99th percentile",
}
UNITS = {
    "ms": "ms; less is better",
    "%": "% of its speed alone; more is better",
    "tokens/s": "tokens/s together; more is better",
    "jobs/s": "jobs/s; more is better",
    "us": "µs; less is better",
}
COLUMN, MARGIN, LABEL, BAR, LINE = 420, 20, 110, 210, 24
OURS, THEIRS, INK, FAINT = "#1f6feb", "#afb8c1", "#1f2328", "#59636e"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style and " " + style}>{escape(words)}</text>'


def bars_of(rows: list[Row]) -> dict[str, float]:
    return {"vyre": rows[0].vyre} | {row.peer_name: row.peer for row in rows if row.peer}


def panel(rows: list[Row], x: int, y: int) -> Iterator[str]:
    yield text(x, y, PANELS[rows[0].name], 'font-weight="600"')
    yield text(x, y + 17, UNITS[rows[0].unit], f'fill="{FAINT}" font-size="12"')
    bars = bars_of(rows)
    for i, (name, value) in enumerate(bars.items()):
        top, width = y + 28 + i * LINE, max(BAR * value / max(bars.values()), 1)
        yield text(x, top + 13, name)
        yield (
            f'<rect x="{x + LABEL}" y="{top}" width="{width:.1f}" height="17" rx="2" '
            f'fill="{THEIRS if i else OURS}"/>'
        )
        yield text(x + LABEL + width + 6, top + 13, number(value))


def chart(device: str, panels: list[list[Row]]) -> str:
    shapes: list[str] = []
    y = MARGIN + 12
    for first in range(0, len(panels), 2):
        pair = panels[first : first + 2]
        for column, rows in enumerate(pair):
            shapes += panel(rows, MARGIN + column * COLUMN, y)
        y += 58 + LINE * max(len(bars_of(rows)) for rows in pair)
    caption = f"Measured by ./dev bench sharing on {device}"
    shapes.append(text(MARGIN, y - 6, caption, f'fill="{FAINT}" font-size="12"'))
    width, height = MARGIN + 2 * COLUMN, y + 10
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="{INK}">'
    )
    ground = f'<rect width="{width}" height="{height}" rx="8" fill="#fff"/>'
    return "\n".join([head, f"<title>{escape(caption)}</title>", ground, *shapes, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="what ./dev bench --json wrote")
    path = parser.parse_args().results
    record = json.loads(path.read_text())
    run: Any = next((r["rows"] for r in record["results"] if r["suite"] == "sharing"), [])
    rows = [Row.from_json({k: v for k, v in r.items() if k not in ("ratio", "met")}) for r in run]
    panels = [found for name in PANELS if (found := [row for row in rows if row.name == name])]
    if not panels:
        sys.exit(f"{path} has none of the rows that are drawn\nFix: Run ./dev bench sharing.")
    print(chart(record["device"]["name"], panels))


if __name__ == "__main__":
    main()
