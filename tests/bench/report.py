"""Shows results as tables, and as JSON."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from rows import Row, Target

HEADINGS = ("", "vyre", "", "peer", "", "ratio", "target", "")
ALIGNMENTS = "<><><><<"
VERDICTS = {True: "met", False: "MISSED", None: ""}


@dataclass(frozen=True)
class Result:
    suite: str
    title: str
    testing: str
    rows: list[Row]
    seconds: float
    failure: str | None


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _target(target: Target | None) -> str:
    if target is None:
        return ""
    suffix = "x" if target.relative else ""
    if target.high is None:
        return f">= {number(target.low)}{suffix}"
    if target.low is None:
        return f"<= {number(target.high)}{suffix}"
    return f"{number(target.low)} to {number(target.high)}{suffix}"


def _cells(row: Row, *, repeats: bool, on_gpu: bool) -> tuple[str, ...]:
    ours = ("", "", "") if repeats else (row.name, number(row.vyre), row.unit)
    peer = number(row.peer) or ("-" if row.peer_name else "")
    ratio = "" if row.ratio is None else f"{number(row.ratio)}x"
    verdict = VERDICTS[row.met(on_gpu=on_gpu)]
    return (*ours, peer, row.peer_name, ratio, _target(row.target), verdict)


def table(result: Result, *, on_gpu: bool) -> str:
    grid: list[tuple[str, ...]] = [HEADINGS] if result.rows else []
    previous = None
    for row in result.rows:
        ours = (row.name, row.vyre, row.unit)
        grid.append(_cells(row, repeats=ours == previous, on_gpu=on_gpu))
        previous = ours
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]

    settings = f" with {result.testing}" if result.testing else ""
    lines = [f"{result.suite}{settings}: {result.title} ({result.seconds:.0f} s)"]
    for cells in grid:
        columns = zip(cells, ALIGNMENTS, widths, strict=True)
        lines.append("".join(f"  {cell:{side}{width}}" for cell, side, width in columns).rstrip())
    if result.failure:
        lines.append(f"  FAILED: {result.failure}")
    return "\n".join(lines)


def summary(results: list[Result], *, on_gpu: bool) -> str:
    verdicts = [row.met(on_gpu=on_gpu) for result in results for row in result.rows]
    text = f"Targets: {verdicts.count(True)} met, {verdicts.count(False)} missed."
    if not on_gpu:
        text += " The rest are judged only on a GPU, at full size."
    if failed := [result.suite for result in results if result.failure]:
        text += f" Failed: {', '.join(failed)}."
    return text


def as_json(result: Result, *, on_gpu: bool) -> dict[str, Any]:
    rows = [
        {**asdict(row), "ratio": row.ratio, "met": row.met(on_gpu=on_gpu)} for row in result.rows
    ]
    return {**asdict(result), "rows": rows}
