"""A burst of work after a pause, with the GPU's clocks held and without; and a long pause."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator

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


def _watts() -> float:
    query = ["nvidia-smi", "--query-gpu=power.draw.instant", "--format=csv,noheader,nounits"]
    return sum(map(float, subprocess.check_output(query, timeout=20).split()))


def _slowest_call(call: Callable[[], object], seconds: float) -> float:
    slowest, end = 0.0, time.perf_counter() + seconds
    while (began := time.perf_counter()) < end:
        call()
        slowest = max(slowest, time.perf_counter() - began)
    return slowest


def _after_letting_go(bench: Bench) -> Iterator[Row]:
    """The daemon is set to let go after seconds, and not minutes."""
    idle, seconds = (0.05, 0.1) if bench.small else (3, 1)
    setting = f"clocks-idle-ms={idle * 1000:.0f}"
    testing = ",".join(filter(None, [os.environ.get("VYRE_TESTING"), setting]))
    has_meter = not bench.small and shutil.which("nvidia-smi")
    with bench.start_daemon(environment={"VYRE_TESTING": testing}) as daemon:
        vyre.connect(daemon.socket)
        x, double = vyre.array([1.0]), vyre.jit(lambda x: x * 2)
        assert double(x).tolist() == [2], "the result is wrong"
        usual = _slowest_call(lambda: double(x).wait(), seconds)
        time.sleep(idle / 2)
        held = _watts() if has_meter else None
        time.sleep(idle * 2.5)
        if has_meter:
            yield Row("power when idle for long", _watts(), "W", "with the clocks held", held)
        slowest = _slowest_call(lambda: double(x).wait(), seconds)
    yield Row("the slowest tiny job while it takes hold", slowest * 1e3, "ms", "held", usual * 1e3)


def run(bench: Bench) -> Iterator[Row]:
    held, free = _microseconds(bench, "yes"), _microseconds(bench, "no")
    yield Row("an f32 matmul after a pause", held, "us", "hold_clocks = no", free)
    yield from _after_letting_go(bench)
