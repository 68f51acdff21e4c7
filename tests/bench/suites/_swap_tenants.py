"""The swapping suite's cases with busy tenants, which write all their data in every step."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from harness import Bench
from rows import Row, Target, at_least
from suites import _swap_service
from suites._on_vyre import Counters
from suites._remote import Remote, group, start_repeating, stop_repeating
from suites._swap_daemon import (
    FIRST,
    GIB,
    HEAVY,
    MIB,
    NOTHING_HELD,
    SECOND,
    SwapDaemon,
    Tenant,
    limited_daemon,
    say,
)
from suites._workloads import Window, time_steps


class Plan(NamedTuple):
    memory: int
    swap: int
    alone_seconds: float
    equal_seconds: float
    weighted_seconds: float

    @property
    def working_set(self) -> int:
        return self.memory * 70 // 100


PLANS = {False: Plan(4 * GIB, 16 * GIB, 1, 5, 8), True: Plan(32 * MIB, GIB, 0.1, 0.3, 0.3)}


def whole_turns(window: Window, ours: Sequence[float], theirs: Sequence[float]) -> Window:
    """From the first of our turns that starts in the window to the last, given when steps ended.

    It is the window itself if fewer than two do.
    """
    steps = sorted([(end, True) for end in ours] + [(end, False) for end in theirs])
    starts = [
        end
        for (_, was_ours), (end, is_ours) in itertools.pairwise(steps)
        if is_ours and not was_ours and window.began <= end <= window.ended
    ]
    return Window(starts[0], starts[-1]) if len(starts) > 1 else window


def _take_turns(daemon: SwapDaemon, pair: Sequence[Remote], seconds: float) -> list[float]:
    """Each one's steps a second."""
    before = daemon.traffic()
    start_repeating(pair)
    began = time.monotonic()
    time.sleep(seconds)
    window = Window(began, time.monotonic())
    daemon.say_memory()
    ours, theirs = (times for times, _ in stop_repeating(pair))
    traffic = daemon.traffic().since(before)
    window = whole_turns(window, ours, theirs)
    rates = [window.rate(ours), window.rate(theirs)]
    say(
        f"turns: {rates[0]:,.1f} and {rates[1]:,.1f} steps a second for "
        f"{window.ended - window.began:.1f} s; {traffic}"
    )
    traffic.check()
    return rates


@contextlib.contextmanager
def _busy(remotes: Sequence[Remote]) -> Iterator[None]:
    start_repeating(remotes)
    yield
    stop_repeating(remotes)


def run(bench: Bench, wanted: Collection[str]) -> Iterator[Row]:
    plan = PLANS[bench.small]
    with limited_daemon(bench, plan.memory, plan.swap) as daemon:
        with group() as remotes:

            def start(tenant: Tenant) -> Remote:
                remotes.append(daemon.start(Counters, plan.working_set, tenant.user, tenant=tenant))
                remotes[-1].answer()
                say(f"the tenant {tenant.name} is ready, and has swapped {daemon.traffic(tenant)}")
                return remotes[-1]

            first = start(FIRST)
            _, alone, _ = time_steps([first], plan.alone_seconds)
            say(f"alone, it takes {alone:,.1f} steps a second")
            pair = [first, start(SECOND)]
            if "turns" in wanted:
                together = 100 * sum(_take_turns(daemon, pair, plan.equal_seconds)) / alone
                yield Row("turns: two together, of one alone", together, "%", target=at_least(70))
                yield Row("turns: one alone", 2 * plan.working_set * alone / 1e9, "GB/s")
                heavy, light = _take_turns(daemon, [start(HEAVY), first], plan.weighted_seconds)
                ratio = heavy / light
                yield Row("turns: steps, weighted 3 to 1", ratio, "to 1", target=Target(2.4, 3.6))
            if "service" in wanted:
                yield from _swap_service.run(daemon, bench.small, "busy tenants", _busy(pair))
            for remote in remotes:
                remote.call("check")
            daemon.traffic().check()
            say("the tenants' data is right")
        if "fits" in wanted:
            yield daemon.released("the busy tenants")


def fits(bench: Bench) -> Iterator[Row]:
    plan = PLANS[bench.small]
    # By default a CPU device has no swap, and so could not fail.
    config = f"[daemon]\nswap = {plan.swap // MIB}MiB\n" if bench.small else ""
    with bench.start_daemon(config) as plain, group() as remotes:
        daemon = SwapDaemon(plain)
        remotes.append(counters := daemon.start(Counters, plan.working_set, 0))
        counters.answer()
        time_steps([counters], plan.alone_seconds)
        counters.call("check")
        held = daemon.held_bytes()
        daemon.say_memory()
    yield Row("fits: held for swap while the data fits", held, "bytes", target=NOTHING_HELD)
