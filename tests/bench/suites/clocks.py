"""A burst of work after a pause, with the GPU's clocks held and without."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator

import numpy as np

import vyre
from harness import Bench
from rows import Row

BURSTS = 3
CALLS = 10


def _microseconds(bench: Bench, hold: str) -> float:
    side, pause = (64, 0.01) if bench.small else (2048, 4)
    host = np.random.default_rng(0).integers(-2, 3, (side, side)).astype(np.float32)
    with bench.start_daemon(f"[daemon]\nhold_clocks = {hold}\n") as daemon:
        vyre.connect(daemon.socket)
        x, square, times = vyre.array(host), vyre.jit(lambda x: x @ x), []
        assert np.array_equal(square(x).numpy(), host @ host), "the result is wrong"
        for _ in range(BURSTS):
            time.sleep(pause)
            began = time.perf_counter()
            for _ in range(CALLS):
                square(x).wait()
            times.append((time.perf_counter() - began) / CALLS)
    return statistics.median(times) * 1e6


def run(bench: Bench) -> Iterator[Row]:
    held, free = _microseconds(bench, "yes"), _microseconds(bench, "no")
    yield Row("an f32 matmul after a pause", held, "us", "hold_clocks = no", free)
