"""More data than fits: models asked in turn, busy tenants, and a service beside them.

docs/benchmarks.md has the method. The cases share two set-ups, each with a daemon of its own.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator

from harness import Bench, Case, run_cases
from rows import Row
from suites import _remote, _swap_models, _swap_tenants


def _cases(bench: Bench) -> Iterator[tuple[str, Case]]:
    wanted = set(filter(bench.wants, ("switch", "turns", "service", "fits")))
    if os.geteuid() != 0 and wanted - {"switch"}:
        print("Every case but switch needs root, to act as several users.", file=sys.stderr)
        wanted &= {"switch"}
    if "switch" in wanted and bench.options.peers:
        _remote.preload_torch()
    if "fits" in wanted:
        yield "fits", lambda: _swap_tenants.fits(bench)
    if wanted & {"turns", "service", "fits"}:
        yield "busy tenants", lambda: _swap_tenants.run(bench, wanted)
    if wanted & {"switch", "service"}:
        yield "models", lambda: _swap_models.run(bench, wanted)


def run(bench: Bench) -> Iterator[Row]:
    return run_cases(_cases(bench))
