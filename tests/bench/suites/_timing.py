"""Times rounds of queued calls."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable

ROUNDS = 5
ROUND_SECONDS = 0.015
MOST_CALLS_A_ROUND = 2000

Call = Callable[[], object]


def time_round(call: Call, wait: Call, count: int) -> float:
    """The seconds for each call."""
    wait()
    began = time.perf_counter()
    for _ in range(count):
        _latest = call()  # Held during the next call, as in y = f(x).
    wait()
    return (time.perf_counter() - began) / count


def seconds_a_call(call: Call, wait: Call, round_seconds: float = ROUND_SECONDS) -> float:
    """The median of rounds of queued calls. Finding how many fill a round also warms up."""
    count = 2
    for _ in range(2):
        count = min(math.ceil(round_seconds / time_round(call, wait, count)), MOST_CALLS_A_ROUND)
    return statistics.median(time_round(call, wait, count) for _ in range(ROUNDS))


def discarding(call: Call) -> Call:
    """vyre then writes every result to the same memory, so calls cannot overlap, as they cannot in
    a CUDA graph."""

    def discard() -> None:
        call()

    return discard


def waiting(call: Call, wait: Call) -> Call:
    """A call that ends when its work does."""

    def both() -> None:
        call()
        wait()

    return both
