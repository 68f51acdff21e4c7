"""The swapping suite's `service`: a resident model alone, and then while others swap."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from rows import Row, at_most
from suites import _on_vyre
from suites._neighbour import SERVICE_CALLS, check_close
from suites._remote import ANSWER_SECONDS, Remote, group
from suites._swap_daemon import SERVICE, SwapDaemon, say

PERCENTILES = {"p50": 50, "p99": 99, "maximum": 100}
ATTEMPTS = {False: 1, True: 100}  # By `small`, where a run of calls can be shorter than a turn.

# The others are busy within the block. If they need driving, it gives the call that does so.
Others = AbstractContextManager[Callable[[], object] | None]


def _serve(
    service: Remote, small: bool, drive: Callable[[], object] | None = None
) -> tuple[dict[str, float], Any]:
    """The calls' percentiles in milliseconds, and the result."""
    warm, calls = SERVICE_CALLS[small]
    deadline = time.monotonic() + ANSWER_SECONDS
    service.ask("serve", warm + calls)
    while drive and not service.has_answered() and time.monotonic() < deadline:
        drive()
    spans, result = service.answer()
    times = 1e3 * np.diff(spans[warm:])
    return {name: float(np.percentile(times, p)) for name, p in PERCENTILES.items()}, result


def run(daemon: SwapDaemon, small: bool, whom: str, others: Others) -> Iterator[Row]:
    case = f"service beside {whom}"
    with group() as remotes:
        remotes.append(service := daemon.start(_on_vyre.Service, small, tenant=SERVICE))
        service.answer()
        alone, wanted = _serve(service, small)
        own_before = daemon.traffic(SERVICE)
        with others as drive:
            for _ in range(ATTEMPTS[small]):
                before = daemon.traffic()
                beside, result = _serve(service, small, drive)
                check_close("service", result, wanted)
                if (traffic := daemon.traffic().since(before)).inward:
                    break
        own = daemon.traffic(SERVICE).since(own_before)
    for name in PERCENTILES:
        say(f"{case}: {name} {beside[name]:.3f} ms, and {alone[name]:.3f} ms alone")
    say(f"{case}: all swapped {traffic}, and the service {own}")
    traffic.check()
    yield Row(f"{case}: p99 added", beside["p99"] - alone["p99"], "ms", target=at_most(0.5))
    for name in PERCENTILES:
        yield Row(f"{case}: {name}", beside[name], "ms", "alone", alone[name])
    yield Row(f"{case}: swapped meanwhile", sum(traffic) / 1e9, "GB")
    yield Row(f"{case}: its own data swapped in", own.inward, "bytes")
