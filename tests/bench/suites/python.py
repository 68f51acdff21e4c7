"""What Python adds to a replayed call, to lazy ops, and to the start of a process."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import numpy as np

import vyre
from harness import Bench
from rows import Row, at_most

ROUNDS = 5
LAZY_OPS = 300
IMPORT = "import time, numpy; t = time.perf_counter(); import vyre; print(time.perf_counter() - t)"


@vyre.jit
def add(x: vyre.Array, n: int) -> vyre.Array:
    return x + n


def _call_microseconds(calls: int) -> float:
    """The median, from the call to the end of the wait, as bench-call takes it."""
    host = np.random.default_rng().integers(2**32, size=256, dtype=np.uint32)
    x, times = vyre.array(host), []
    for n in range(calls):
        began = time.perf_counter()
        y = add(x, n).wait()
        times.append(time.perf_counter() - began)
    assert np.array_equal(y.numpy(), host + np.uint32(calls - 1)), "the result is wrong"
    return statistics.median(times) * 1e6


def _lazy_microseconds(repeats: int) -> float:
    """The median for one op of a chain that is recorded, run and read, without tracing."""
    x, times = vyre.array(np.ones(64, np.float32)), []
    for _ in range(repeats):
        began, y = time.perf_counter(), x
        for _ in range(LAZY_OPS // 3):
            y = vyre.abs(y * 0.5 + x)
        values = y.numpy()
        times.append(time.perf_counter() - began)
    assert np.allclose(values, 2), "the result is wrong"
    return statistics.median(times) * 1e6 / LAZY_OPS


def run(bench: Bench) -> Iterator[Row]:
    calls = 100 if bench.small else 3000
    vyre.connect(bench.daemon.socket)
    python, c = [], []
    for _ in range(ROUNDS):
        python.append(_call_microseconds(calls))
        c.append(bench.figures("bench-call", calls, daemon=bench.daemon)["call_us"])
    ours, theirs = statistics.median(python), statistics.median(c)
    yield Row("a replayed call and its wait", ours, "us", "C", theirs)
    yield Row("more than from C", ours - theirs, "us", target=at_most(5))
    lazy = _lazy_microseconds(calls // 10)
    yield Row(f"one of {LAZY_OPS} lazy ops, with the read", lazy, "us", target=at_most(8))

    with tempfile.TemporaryDirectory() as folder:  # With cached bytecode, as when it is installed.
        variables = {**os.environ, "PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", IMPORT]
        imports = [subprocess.check_output(command, env=variables) for _ in range(ROUNDS)]
    yield Row("import vyre, after NumPy", statistics.median(map(float, imports)) * 1e3, "ms")
