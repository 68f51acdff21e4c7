"""A new process's first result, and a new program's first run."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator

from harness import Bench
from rows import Row, at_most

from . import _cuda
from ._processes import resident_bytes
from ._workers import Contender


def first_result(contender: Contender, runs: int) -> tuple[float, float]:
    """The medians of milliseconds and resident MiB. One more run comes first, to fill caches."""
    times, sizes = [], []
    for _ in range(1 + runs):
        began = time.monotonic_ns()
        with contender.worker() as worker:
            worker.tell("load 0 1 1")
            times.append((worker.hear()["checked_ns"] - began) / 1e6)
            sizes.append(resident_bytes(worker.process.pid) / 2**20)
    return statistics.median(times[1:]), statistics.median(sizes[1:])


def run(bench: Bench) -> Iterator[Row]:
    if bench.wants("program"):
        runs = 3 if bench.small else 10
        times = bench.figures("bench-first-run", 1 + runs, daemon=bench.daemon)["ms"]
        if bench.daemon.status()["pipelines"]["compiled"] < len(times):
            raise RuntimeError("some programs were not new to the daemon")
        name = "a new elementwise program's first run"
        yield Row(f"{name}: median", statistics.median(times[1:]), "ms", target=at_most(50))
        yield Row(f"{name}: slowest", max(times[1:]), "ms")
        yield Row(f"{name}: on a new daemon", times[0], "ms")

    if bench.wants("process"):
        vyre = Contender(bench.programs / "bench-vyre", bench.daemon.environment, bench.small)
        milliseconds, size = first_result(vyre, 5 if bench.small else 50)
        theirs: tuple[float | None, float | None] = (None, None)
        if cuda := _cuda.own_contexts(bench):
            with _cuda.optional("CUDA"):
                theirs = first_result(cuda, 2)
        name = "a new process's first result"
        yield Row(f"{name}: time", milliseconds, "ms", "CUDA", theirs[0], at_most(5))
        yield Row(f"{name}: resident", size, "MiB", "CUDA", theirs[1], at_most(5))
