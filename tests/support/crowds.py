"""Runs a model from several processes at once, until the daemon has merged their jobs."""

from __future__ import annotations

import multiprocessing
import time
from collections.abc import Callable
from multiprocessing.synchronize import Event
from typing import Any

import numpy as np

import vyre

SECONDS = 200
ENOUGH = 12

# Given a process's number, this loads a model. Its result runs that, on inputs of that process.
Loader = Callable[[int], Callable[[], Any]]


def merged_jobs() -> int:
    return int(vyre.status()["jobs"]["merged"])


def _repeat(run: Callable[[], Any], alone: Any) -> None:
    np.testing.assert_array_equal(run(), alone, strict=True)


def _keep_running(load: Loader, go: Event, ready: Event, stop: Event) -> None:
    run = load(1)
    alone = run()
    ready.set()
    go.wait(SECONDS)
    while not stop.is_set():
        _repeat(run, alone)


def assert_merges_with_the_same_bits(load: Loader) -> None:
    """This process and another each compare every result with the one that they had alone."""
    run = load(0)
    alone = run()
    context = multiprocessing.get_context("spawn")
    go, ready, stop = context.Event(), context.Event(), context.Event()
    other = context.Process(target=_keep_running, args=(load, go, ready, stop))
    other.start()
    try:
        deadline = time.monotonic() + SECONDS
        while not ready.wait(0.05):
            assert other.is_alive()
        enough = merged_jobs() + ENOUGH
        go.set()
        while merged_jobs() < enough:
            assert time.monotonic() < deadline, "the jobs were not merged"
            assert other.is_alive()
            _repeat(run, alone)
    finally:
        stop.set()
        other.join(SECONDS)
        other.kill()
    assert other.exitcode == 0
