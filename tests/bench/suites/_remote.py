"""Python objects in processes of their own, whose methods the suite calls with bounded waits."""

from __future__ import annotations

import contextlib
import gc
import importlib.util
import multiprocessing
import multiprocessing.forkserver
import os
import select
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any

from daemon import STOP_SECONDS

ANSWER_SECONDS = 90
FIRST_STEPS = 3  # After these, a process that repeats its step counts as under way.
_REPEAT = "repeat"


def has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None


def preload_torch() -> None:
    """Starts the fork server, which imports PyTorch meanwhile. It never initialises CUDA."""
    if has_torch():
        multiprocessing.set_forkserver_preload(["torch"])
        multiprocessing.forkserver.ensure_running()


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.monotonic()))


def _repeat(work: Any, suite: Connection, start: float) -> tuple[list[float], Any]:
    """Takes steps until the suite writes again. Gives the time of each one's end, and a result."""
    poller, times = select.poll(), []
    poller.register(suite, select.POLLIN)
    sleep_until(start)
    work.begin()
    while not poller.poll(0):
        work.step()
        times.append(time.monotonic())
        if len(times) == FIRST_STEPS:
            suite.send(None)
    result = work.end()
    suite.recv()
    return times, result


def _obey(suite: Connection, environment: Mapping[str, str]) -> None:
    # Before the first request imports NumPy, whose idle threads would crowd the cores.
    os.environ.update(environment, OPENBLAS_NUM_THREADS="1")
    with contextlib.suppress(EOFError, BrokenPipeError):
        make, arguments = suite.recv()
        work = make(*arguments)
        gc.collect()
        gc.freeze()  # A full collection over PyTorch's objects would stall a timed step.
        suite.send(None)
        while True:
            method, arguments = suite.recv()
            if method == _REPEAT:
                suite.send(_repeat(work, suite, *arguments))
            else:
                suite.send(getattr(work, method)(*arguments))


class Remote:
    """A process that holds `make(*arguments)`. Its first answer says that it has made that."""

    def __init__(
        self,
        make: Callable[..., object],
        arguments: Sequence[object],
        environment: Mapping[str, str],
        *,
        uses_torch: bool,
    ) -> None:
        context: Any = multiprocessing.get_context("forkserver" if uses_torch else "spawn")
        self._name = f"{make.__module__}.{make.__name__}"
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_obey, args=(theirs, dict(environment)), daemon=True)
        with theirs:
            self._process.start()
        self._connection.send((make, arguments))

    def ask(self, method: str, *arguments: object) -> None:
        self._connection.send((method, arguments))

    def has_answered(self) -> bool:
        return bool(self._connection.poll())

    def answer(self) -> Any:
        if not self._connection.poll(ANSWER_SECONDS):
            raise RuntimeError(f"{self._name} did not answer in {ANSWER_SECONDS} s")
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):
            raise RuntimeError(f"{self._name} ended; see its messages above") from None

    def call(self, method: str, *arguments: object) -> Any:
        self.ask(method, *arguments)
        return self.answer()

    def hang_up(self) -> None:
        self._connection.close()

    def reap(self, deadline: float) -> None:
        self._process.join(max(0, deadline - time.monotonic()))
        if self._process.is_alive():
            self._process.kill()
            self._process.join(STOP_SECONDS)


@contextlib.contextmanager
def group() -> Iterator[list[Remote]]:
    """A list for processes, which end side by side with the block."""
    remotes: list[Remote] = []
    try:
        yield remotes
    finally:
        for remote in remotes:
            remote.hang_up()
        deadline = time.monotonic() + 2 * STOP_SECONDS
        for remote in remotes:
            remote.reap(deadline)


def start_repeating(remotes: Sequence[Remote], stagger_seconds: float = 0) -> None:
    """Has each begin and take steps, one after another. Returns once all are under way."""
    now = time.monotonic()
    for i, remote in enumerate(remotes):
        remote.ask(_REPEAT, now + stagger_seconds * i / len(remotes))
    for remote in remotes:
        remote.answer()


def stop_repeating(remotes: Sequence[Remote]) -> list[tuple[list[float], Any]]:
    """For each, the times at which its steps ended, and its result."""
    for remote in remotes:
        remote.ask("stop")
    return [remote.answer() for remote in remotes]
