"""A sweep over the shapes of real models, to find those at which vyre is slow."""

from __future__ import annotations

import importlib.util
import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from daemon import Daemon, stop
from harness import HERE, Bench
from rows import Row, times_at_least
from suites import _shape_tables as tables
from suites._compare import Case, Comparison

TARGET = 0.25
ROUND_SECONDS = 0.004
WORST = 20
COMPILING_PROCESSES = 12
COMPILING_SECONDS = 60  # After PyTorch is imported. What is left is compiled in its turn.
SMALL_STEP = 13  # Unless --only is given, a small run takes one case in this many.


def all_cases(small: bool) -> list[Case]:
    """With `small`, a case has its full name, and far smaller sizes."""

    def each(shapes: Sequence[Any], dtypes: Sequence[str]) -> Iterator[tuple[Any, str, str]]:
        for shape, dtype in zip(shapes, itertools.cycle(dtypes)):
            yield shape.shrunk() if small else shape, f"{shape}, {dtype}", dtype

    halves = "f16", "bf16"
    forward = [*tables.MATMULS, *tables.CONVS, *tables.POOLS_AND_NORMS]
    cases = [shape.case(name, dtype) for shape, name, dtype in each(forward, halves)]
    cases += [shape.case(name, dtype) for shape, name, dtype in each(tables.IN_F32, ["f32"])]
    for shape, name, dtype in each(tables.CONV_GRADIENTS, halves):
        for i, argument in enumerate(("x", "w")):
            cases.append(shape.gradient_case(f"{name}, gradient of {argument}", dtype, i))
    cases += [shape.case(name, dtype) for shape, name, dtype in each(tables.ATTENTION, halves)]
    for shape, name, dtype in each(tables.ATTENTION_GRADIENTS, halves):
        cases.append(shape.gradient_case(f"{name}, gradients", dtype))
    return cases


def _compile_ahead(
    stack: ExitStack, daemon: Daemon, numbers: Sequence[int], small: bool
) -> list[subprocess.Popen[bytes]]:
    """A connection compiles one program at a time, so the cases are dealt to several."""
    count, processes = min(len(numbers), 2 if small else COMPILING_PROCESSES), []
    command = [sys.executable, str(HERE / "compile_shapes.py"), "small" if small else "full"]
    for i in range(count):
        share = map(str, numbers[i::count])
        processes.append(subprocess.Popen([*command, *share], env=daemon.environment))
        stack.callback(stop, processes[-1])
    return processes


def _await(processes: Sequence[subprocess.Popen[bytes]]) -> None:
    deadline = time.monotonic() + COMPILING_SECONDS
    while time.monotonic() < deadline and any(each.poll() is None for each in processes):
        time.sleep(0.05)


def _family(row: Row) -> str:
    return row.name.split()[0] + (", gradients" if "gradient" in row.name else "")


def _summary(rows: Sequence[Row]) -> Iterator[Row]:
    ratios = {row: row.ratio for row in rows if row.ratio}
    for family in sorted(set(map(_family, ratios))):
        found = [ratio for row, ratio in ratios.items() if _family(row) == family]
        name = f"{family}: geometric mean of {len(found)}"
        yield Row(name, statistics.geometric_mean(found), "x PyTorch")
    for row in sorted(ratios, key=lambda row: ratios[row])[:WORST]:
        yield replace(row, name=f"worst: {row.name}", target=None)


def run(bench: Bench) -> Iterator[Row]:
    if not importlib.util.find_spec("torch"):
        print("  This suite needs torch.", flush=True)
        return
    cases = all_cases(bench.small)
    numbers = [i for i, case in enumerate(cases) if bench.wants(case.name)]
    if bench.small and not bench.options.only:
        numbers = numbers[::SMALL_STEP]
    # A case keeps its result's memory on the device, so each is dropped when it has run.
    pending = [cases[i] for i in numbers]
    del cases
    processes: list[subprocess.Popen[bytes]] = []
    rows = []
    with ExitStack() as compiling:

        def meanwhile(daemon: Daemon) -> None:
            processes.extend(_compile_ahead(compiling, daemon, numbers, bench.small))

        with Comparison(bench, round_seconds=ROUND_SECONDS, meanwhile=meanwhile) as comparison:
            _await(processes)
            compiling.close()
            while pending:
                if outcome := comparison.run(pending.pop(0)):
                    rows.append(outcome.row(times_at_least(TARGET)))
                    yield rows[-1]
            yield from _summary(rows)
            comparison.finish()
