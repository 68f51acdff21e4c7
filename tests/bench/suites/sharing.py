"""Many processes on one device, beside a CUDA context each and MPS.

docs/benchmarks.md has the method. Models come first, and then tiny jobs.
"""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator

from harness import Bench
from rows import Row
from suites import _crowds, _neighbour, _remote
from suites._tiny_jobs import TinyJobs

Case = Callable[[], Iterator[Row]]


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
    failed = []
    for name, case in _cases(bench):
        try:
            if bench.wants(name):
                yield from case()
        except Exception:
            traceback.print_exc()
            failed.append(name)
    if failed:
        raise RuntimeError(f"these cases failed: {', '.join(failed)}")
