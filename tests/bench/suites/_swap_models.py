"""The swapping suite's cases with three Llamas, of which the daemon's `memory` holds one."""

from __future__ import annotations

import contextlib
import itertools
import statistics
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import llamas
from harness import Bench
from rows import Row, at_most, beside_peers, times_at_most
from suites import _swap_peers, _swap_service
from suites._on_vyre import Decoder
from suites._remote import Remote, group
from suites._swap_daemon import GIB, MIB, SwapDaemon, limited_daemon, say
from suites._workloads import check_same_tokens, random_prompt

MODELS = 3
PROMPT_TOKENS = 16
STEPS = 3  # After the first token.
TARGET_WITHOUT_PEERS = at_most(420)  # 1.3 times 16 GB, on a bus of 50 GB/s.


class Plan(NamedTuple):
    settings: dict[str, Any]
    memory: int
    swap: int
    warm_rounds: int
    rounds: int


WIDER = {"vocab_size": 1024, "hidden_size": 256, "intermediate_size": 2048, "num_hidden_layers": 5}
PLANS = {
    False: Plan(llamas.LLAMA3_8B, 20 * GIB, 60 * GIB, 2, 3),
    True: Plan(llamas.TINY | WIDER, 32 * MIB, GIB, 1, 1),
}


class Models:
    """Each is first asked before the next is made, and so before it has ever been swapped."""

    def __init__(self, daemon: SwapDaemon, settings: dict[str, Any], remotes: list[Remote]) -> None:
        prompt, streams = random_prompt(settings["vocab_size"], PROMPT_TOKENS), []
        for number in range(MODELS):
            remotes.append(model := daemon.start(Decoder, settings, prompt, None))
            model.answer()
            streams.append(model.call("take_steps", STEPS))
            say(f"model {number} is ready; so far {daemon.traffic()}")
        if len(set(map(tuple, streams))) < MODELS:
            raise RuntimeError(f"two models give the same tokens: {streams}")
        self._in_turn = itertools.cycle(zip(remotes, streams, strict=True))

    def ask_next(self) -> float:
        """The milliseconds to its first token."""
        model, wanted = next(self._in_turn)
        began = time.monotonic()
        first_token_at, made = model.call("reply", STEPS)
        check_same_tokens([wanted, made])
        return 1e3 * (first_token_at - began)


def _time_switches(daemon: SwapDaemon, models: Models, rounds: int) -> tuple[list[float], float]:
    """Each switch's milliseconds, and the mean of the bytes that they swapped."""
    before = daemon.traffic()
    times = [models.ask_next() for _ in range(rounds * MODELS)]
    traffic = daemon.traffic().since(before)
    inward, outward = (size / len(times) / 1e9 for size in traffic)
    listing = ", ".join(f"{each:,.0f}" for each in times)
    say(f"switch: {listing} ms; each swapped {inward:.3f} GB in and {outward:.3f} GB out")
    traffic.check()
    return times, inward + outward


def _median_rows(bench: Bench, plan: Plan, times: Sequence[float]) -> Iterator[Row]:
    peers = _swap_peers.measure(plan.settings) if bench.options.peers else {}
    against, target = (_swap_peers.BUS, times_at_most(1.3)) if peers else ("", TARGET_WITHOUT_PEERS)
    row = Row("switch: first token", statistics.median(times), "ms", against, None, target)
    return beside_peers(row, peers)


def run(bench: Bench, wanted: Collection[str]) -> Iterator[Row]:
    plan, times = PLANS[bench.small], None
    with limited_daemon(bench, plan.memory, plan.swap) as daemon:
        with group() as remotes:
            models = Models(daemon, plan.settings, remotes)
            warm: list[float] = []
            if "service" in wanted:
                first = contextlib.nullcontext(lambda: warm.append(models.ask_next()))
                yield from _swap_service.run(daemon, bench.small, "the first switch", first)
            warm += _time_switches(daemon, models, plan.warm_rounds)[0]
            if "switch" in wanted:
                times, swapped = _time_switches(daemon, models, plan.rounds)
                yield Row("switch: first token, at worst", max(times), "ms")
                yield Row("switch: first token, at worst while swap is pinned", max(warm), "ms")
                yield Row("switch: swapped by each", swapped, "GB")
            daemon.say_memory()
            if "service" in wanted:
                others = contextlib.nullcontext(models.ask_next)
                yield from _swap_service.run(daemon, bench.small, "models", others)
        if "fits" in wanted:
            yield daemon.released("the models")
    if times:  # The daemon has ended, so the peers have the host's memory to pin.
        yield from _median_rows(bench, plan, times)
