"""The sharing suite's `8B`: crowds of processes that decode from one copy of a Llama's weights."""

from __future__ import annotations

import functools
import importlib.util
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import llamas
from harness import Bench
from rows import Row, at_least
from suites._cuda import CONTEXTS, MPS
from suites._on_torch import Owner
from suites._remote import Remote, group, has_torch
from suites._sides import Figure, Side, compare
from suites._workloads import check_same_tokens, random_prompt, time_steps

TARGETS = {1: at_least(172), 8: at_least(700), 32: at_least(2000)}
PUBLICATION = "llama"
DECODED_ALONE = 3  # How many of the prompts.


class Plan(NamedTuple):
    settings: dict[str, Any]
    crowds: Sequence[int]
    prompt_lengths: range
    stagger_seconds: float
    warm_seconds: float  # vyre's, which compiles meanwhile. A peer takes a tenth.
    seconds: float

    def prompts(self) -> list[list[int]]:
        """A stride that is prime to the count of lengths spreads them over every crowd."""
        lengths, vocabulary = self.prompt_lengths, self.settings["vocab_size"]
        chosen = (lengths[i * 89 % len(lengths)] for i in range(max(self.crowds)))
        return [random_prompt(vocabulary, length) for length in chosen]


FULL = Plan(llamas.LLAMA3_8B, list(TARGETS), range(20, 251), 0.3, 2.5, 2)
SMALL = Plan(llamas.TINY, [1, DECODED_ALONE], range(5, 16), 0.03, 0.1, 0.1)


def _figure(crowd: int) -> str:
    return f"{crowd} processes together" if crowd > 1 else "one process"


def _share(side: Side, owner: Remote, count: int) -> list[str | bytes]:
    """What each of so many decoders needs to reach the weights."""
    if side.is_vyre:
        owner.call("publish", PUBLICATION)
        return [PUBLICATION] * count
    return [owner.call("share") for _ in range(count)]


def _prepare(side: Side, decoders: Sequence[Remote]) -> None:
    """The first tries the back ends of attention while the others are idle, and chooses for all."""
    for decoder in decoders:
        decoder.answer()
    if back_end := decoders[0].call("choose_attention"):
        side.say(back_end)
        for decoder in decoders[1:]:
            decoder.ask("choose_attention", back_end)
        for decoder in decoders[1:]:
            decoder.answer()


def _race(side: Side, plan: Plan, crowd: Sequence[Remote]) -> Iterator[list[list[int]]]:
    """Times the crowd after a round to warm up. Gives each round's streams."""

    def merged() -> int | None:
        return side.daemon_jobs().get("merged") if side.daemon_jobs else None

    round_of = functools.partial(time_steps, crowd, stagger_seconds=plan.stagger_seconds)
    _, warm_rate, streams = round_of(plan.warm_seconds / (1 if side.is_vyre else 10))
    yield streams
    before = merged()
    _, rate, streams = round_of(plan.seconds)
    yield streams
    side.note(_figure(len(crowd)), rate)
    if side.is_vyre:
        after = merged()
        change = "not counted" if before is None or after is None else f"+{after - before:,}"
        made = sum(map(len, streams))
        side.say(f"jobs.merged {change} for {made:,} tokens; {warm_rate:,.0f} a second in warm-up")


def _check_alone(decoders: Sequence[Remote], runs: Sequence[list[list[int]]]) -> None:
    """`runs` has each decoder's streams. The first decoder's include those of the crowd of one."""
    for decoder, streams in zip(decoders[1:DECODED_ALONE], runs[1:], strict=False):
        streams.append(decoder.call("take_steps", max(map(len, streams)) - 1))
    for streams in runs:
        check_same_tokens(streams)


def _measure(plan: Plan, side: Side) -> None:
    began, prompts = time.monotonic(), plan.prompts()
    runs: list[list[list[int]]] = [[] for _ in prompts]
    with group() as owners, group() as decoders:  # The weights' owner ends last.
        owners.append(owner := side.start(Owner, plan.settings))
        owner.answer()
        handles = _share(side, owner, len(prompts))
        side.say(f"the weights are shared after {time.monotonic() - began:.1f} s")
        for prompt, shared in zip(prompts, handles, strict=True):
            decoders.append(side.start(side.workloads.Decoder, plan.settings, prompt, shared))
        _prepare(side, decoders)
        side.say(f"{len(decoders)} processes are ready after {time.monotonic() - began:.1f} s")
        for crowd in plan.crowds:
            for streams in _race(side, plan, decoders[:crowd]):
                for earlier, stream in zip(runs, streams, strict=False):
                    earlier.append(stream)
        if side.is_vyre:
            behind = owner.call("check", prompts[0], max(runs[0], key=len))
            _check_alone(decoders, runs)
        else:
            behind = decoders[0].call("check")
        side.say(f"the worst choice is {behind:.2f} behind")


def run(bench: Bench) -> Iterator[Row]:
    if not has_torch() or not importlib.util.find_spec("ml_dtypes"):
        print("  8B: this case needs torch and ml_dtypes.", flush=True)
        return
    plan = SMALL if bench.small else FULL
    figures = {_figure(crowd): Figure("tokens/s", TARGETS.get(crowd)) for crowd in plan.crowds}
    measure = functools.partial(_measure, plan)
    yield from compare(bench, "8B", measure, figures, peers=(CONTEXTS, MPS))
