"""What the processes of the sharing and swapping suites do, on vyre and in PyTorch alike."""

from __future__ import annotations

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from suites._remote import Remote, sleep_until, start_repeating, stop_repeating

CALL_SECONDS = 0.01
JITTER = 0.2  # Of the time between two calls, so that they meet every phase of a neighbour's step.
SPIN_SECONDS = 0.001
NEIGHBOUR_SIZES = {False: (8192, 1536), True: (32, 16)}  # Tokens and width, by `small`.
CONTEXT = 512


class Workload(ABC):
    def choose_attention(self, name: str | None = None) -> str | None:
        """Takes this back end of attention, or else finds the fastest. vyre has no choice."""
        return name

    def begin(self) -> None:  # noqa: B027 (most need nothing)
        """Comes before a run of steps."""

    @abstractmethod
    def step(self) -> None: ...

    @abstractmethod
    def end(self) -> Any:
        """Waits for the run's work, and gives a result that every run should agree with."""

    def take_steps(self, count: int) -> Any:
        self.begin()
        for _ in range(count):
            self.step()
        return self.end()

    def serve(self, count: int) -> tuple[list[tuple[float, float]], Any]:
        """Takes steps at a service's pace. Gives each one's start and end, and the result."""
        self.begin()
        due, spans, jitter = time.monotonic(), [], random.Random(0)
        for _ in range(count):
            due += CALL_SECONDS * jitter.uniform(1 - JITTER, 1 + JITTER)
            sleep_until(due - SPIN_SECONDS)
            while (began := time.monotonic()) < due:
                pass
            self.step()
            spans.append((began, time.monotonic()))
        return spans, self.end()


class Decoding(Workload):
    """Greedy decoding, in which the host reads each token before it asks for the next.

    A stream that has filled its context goes back to the end of its prompt, and so repeats itself.
    """

    def __init__(self, prompt: Sequence[int]) -> None:
        self.prompt = prompt
        self.made: list[int] = []

    @abstractmethod
    def prefill(self) -> None: ...

    @abstractmethod
    def decode(self, position: int) -> None:
        """Takes in the token at `position`, and picks the next."""

    @abstractmethod
    def read(self, position: int) -> int: ...

    def begin(self) -> None:
        self.prefill()
        self.made = [self.read(len(self.prompt))]
        self._first_token_at = time.monotonic()

    def step(self) -> None:
        position = len(self.prompt) + (len(self.made) - 1) % (CONTEXT - 1 - len(self.prompt))
        self.decode(position)
        self.made.append(self.read(position + 1))

    def end(self) -> list[int]:
        return self.made

    def reply(self, steps: int) -> tuple[float, list[int]]:
        """As take_steps(), but it also gives the moment at which the first token was read."""
        made = self.take_steps(steps)
        return self._first_token_at, made


def random_prompt(vocabulary: int, length: int) -> list[int]:
    return random.Random(length).choices(range(vocabulary), k=length)


def check_same_tokens(streams: Sequence[list[int]]) -> None:
    """Runs of one prompt may differ only in their lengths."""
    longest = max(streams, key=len)
    for stream in streams:
        if differing := [i for i, token in enumerate(stream) if token != longest[i]]:
            raise RuntimeError(f"two runs of one prompt differ, from token {differing[0]} on")


class Window(NamedTuple):
    began: float
    ended: float

    def rate(self, times: Sequence[float]) -> float:
        """Steps a second, given when each ended. One that crosses an edge counts in part."""
        first, last = np.interp(self, times, range(len(times)))
        return float(last - first) / (self.ended - self.began)


def time_steps(
    remotes: Sequence[Remote], seconds: float, *, stagger_seconds: float = 0, not_before: float = 0
) -> tuple[Window, float, list[Any]]:
    """A window in which all are under way, their steps a second in it, and each one's result."""
    start_repeating(remotes, stagger_seconds)
    sleep_until(not_before)
    began = time.monotonic()
    time.sleep(seconds)
    window = Window(began, time.monotonic())
    runs = stop_repeating(remotes)
    return window, sum(window.rate(times) for times, _ in runs), [result for _, result in runs]
