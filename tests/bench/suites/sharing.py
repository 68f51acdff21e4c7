"""Many processes on one device, beside a CUDA context each and MPS.

docs/benchmarks.md has the method. Models come first, and then tiny jobs.
"""

from __future__ import annotations

from collections.abc import Iterator

from harness import Bench, Case, run_cases
from rows import Row
from suites import _crowds, _neighbour, _remote
from suites._tiny_jobs import TinyJobs


def _cases(bench: Bench) -> Iterator[tuple[str, Case]]:
    models: dict[str, Case] = {
        "service": lambda: _neighbour.service(bench),
        "decoder": lambda: _neighbour.decoder(bench),
        "8B": lambda: _crowds.run(bench),
    }
    if bench.wants("8B") or (bench.options.peers and any(map(bench.wants, models))):
        _remote.preload_torch()
    yield from models.items()
    tiny = TinyJobs(bench)
    tiny.measure_cuda()
    yield from tiny.cases().items()


def run(bench: Bench) -> Iterator[Row]:
    return run_cases((name, case) for name, case in _cases(bench) if bench.wants(name))
