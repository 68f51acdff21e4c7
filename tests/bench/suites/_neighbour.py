"""The sharing suite's `service` and `decoder`: a model alone, and then beside a training job."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import llamas
from harness import Bench
from rows import Row, at_least, at_most, times_at_most
from suites._hosts import norm_error
from suites._remote import Remote, group, start_repeating, stop_repeating
from suites._sides import Figure, Side, compare
from suites._workloads import Window, check_same_tokens, random_prompt, time_steps

TOLERANCE = 0.01  # Between two runs of one model.
PROMPT_TOKENS = 64
SERVICE_CALLS = {False: (15, 300), True: (2, 10)}  # To warm up and to time, by `small`.
STEP_ALONE, KEEPS = "neighbour's step alone", "neighbour keeps"
SERVICE_FIGURES = {
    "p99 beside training": Figure("ms", times_at_most(0.5)),
    "p99 added by training": Figure("ms", at_most(0.35)),
    "p50 beside training": Figure("ms"),
    "p99 alone": Figure("ms"),
    "p50 alone": Figure("ms"),
    KEEPS: Figure("%", at_least(85)),
    STEP_ALONE: Figure("ms"),
}
DECODER_FIGURES = {
    "keeps beside training": Figure("%", at_least(80)),
    "rate beside training": Figure("tokens/s"),
    "rate alone": Figure("tokens/s"),
    KEEPS: Figure("%"),
    STEP_ALONE: Figure("ms"),
}


def check_close(name: str, got: Any, want: Any) -> None:
    if not (error := norm_error(np.float64(got), np.float64(want))) <= TOLERANCE:
        raise RuntimeError(f"the {name}'s result differs by {error:.1%} from its result alone")


class _Pair:
    """A model's process and its neighbour. Making this times the neighbour alone."""

    def __init__(self, side: Side, model: Remote, neighbour: Remote) -> None:
        self.model, self._side, self._neighbour = model, side, neighbour
        model.answer()
        forgotten = time.monotonic() + side.memory_seconds
        neighbour.answer()
        if back_end := model.call("choose_attention"):
            side.say(back_end)
        warm, seconds = (0, 0.1) if side.small else (0.3, 1)
        not_before = max(forgotten, time.monotonic() + warm)
        _, rate, (self._gradient,) = time_steps([neighbour], seconds, not_before=not_before)
        side.note(STEP_ALONE, 1e3 / rate)

    def start_neighbour(self) -> None:
        start_repeating([self._neighbour])

    def stop_neighbour(self, window: Window) -> None:
        """Notes its speed in the window in which the model was timed."""
        ((times, gradient),) = stop_repeating([self._neighbour])
        self._side.note(KEEPS, window.rate(times) * self._side.figures[STEP_ALONE] / 10)
        check_close("neighbour", gradient, self._gradient)


@contextlib.contextmanager
def _pair(side: Side, make: Any, *arguments: object) -> Iterator[_Pair]:
    with group() as both:
        both.append(side.start(make, *arguments))
        both.append(side.start(side.workloads.Neighbour, side.small, **side.neighbour_variables))
        yield _Pair(side, *both)


def _measure_service(side: Side) -> None:
    warm, calls = SERVICE_CALLS[side.small]

    def serve(model: Remote, how: str) -> tuple[Window, Any]:
        spans, result = model.call("serve", warm + calls)
        began, ended = np.array(spans[warm:]).T
        for percent in (50, 99):
            side.note(f"p{percent} {how}", 1e3 * float(np.percentile(ended - began, percent)))
        return Window(began[0], ended[-1]), result

    with _pair(side, side.workloads.Service, side.small) as pair:
        _, alone = serve(pair.model, "alone")
        pair.start_neighbour()
        window, beside = serve(pair.model, "beside training")
        pair.stop_neighbour(window)
    added = side.figures["p99 beside training"] - side.figures["p99 alone"]
    side.note("p99 added by training", added)
    check_close("service", beside, alone)


def _measure_decoder(side: Side) -> None:
    settings: dict[str, Any] = llamas.TINY if side.small else llamas.SMOLLM2_135M
    prompt = random_prompt(settings["vocab_size"], PROMPT_TOKENS)
    warm, seconds = (0, 0.1) if side.small else (0.2, 1.5)

    def decode(model: Remote, how: str) -> tuple[Window, list[int]]:
        window, rate, (made,) = time_steps([model], seconds, not_before=time.monotonic() + warm)
        side.note(f"rate {how}", rate)
        return window, made

    with _pair(side, side.workloads.Decoder, settings, prompt, None) as pair:
        _, alone = decode(pair.model, "alone")
        pair.start_neighbour()
        window, beside = decode(pair.model, "beside training")
        pair.stop_neighbour(window)
        kept = side.figures["rate beside training"] / side.figures["rate alone"]
        side.note("keeps beside training", 100 * kept)
        if side.is_vyre:
            check_same_tokens([alone, beside])
        else:
            side.say(f"the worst choice is {pair.model.call('check'):.2f} behind")


def service(bench: Bench) -> Iterator[Row]:
    return compare(bench, "service", _measure_service, SERVICE_FIGURES)


def decoder(bench: Bench) -> Iterator[Row]:
    config = "[tenant default]\npriority = high\n"  # The neighbour lowers its own.
    return compare(bench, "decoder", _measure_decoder, DECODER_FIGURES, config=config)
