"""The seeds that random ops take when they are given none."""

from __future__ import annotations

import collections
import contextvars
import hashlib
import itertools
import operator
import os

from . import _graph
from ._errors import Error


class Seeds:
    """Each seed is a hash of a key and a count, so that threads need no lock."""

    def __init__(self, key: bytes) -> None:
        self.key, self.draws, self.forks = key, itertools.count(), 0
        self.unused: collections.deque[int] = collections.deque()  # They are taken first.

    def derive(self, purpose: str, count: int) -> bytes:
        return hashlib.sha256(self.key + f"/{purpose}/{count}".encode()).digest()


_seeds = Seeds(os.urandom(32))


def seed(value: int | None = None) -> None:
    """Makes the random ops that are given no seed repeat from run to run. None undoes that.

    A forked child gets numbers of its own, which repeat too.
    """
    global _seeds
    if (scope := _graph.scope.get()) and scope.proxies is not None:
        cause = "a traced function calls vyre.seed, which later calls would not do again"
        fix = "Call vyre.seed before the function, or give its random ops a seed."
        raise Error("E_ARGUMENT", cause, fix)
    try:
        key = os.urandom(32) if value is None else hex(operator.index(value)).encode()
    except TypeError:
        cause = f"a seed cannot be a {type(value).__name__}"
        raise Error("E_ARGUMENT", cause, "Give an integer, or None.") from None
    _seeds = Seeds(key)


class Draws:
    """Notes the seeds that this thread takes, so that a trace that is not run uses none up."""

    def __enter__(self) -> Draws:
        self.taken: list[tuple[Seeds, int]] = []
        self._token = _draws.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _draws.reset(self._token)

    def give_back(self) -> None:
        for seeds, value in reversed(self.taken):
            seeds.unused.appendleft(value)


_draws: contextvars.ContextVar[Draws | None] = contextvars.ContextVar("vyre.draws", default=None)


def fresh_seed(own: Seeds | None = None) -> int:
    """The next of the process's seeds, or of a sequence that the caller keeps."""
    seeds = own or _seeds
    try:
        value = seeds.unused.popleft()
    except IndexError:
        value = int.from_bytes(seeds.derive("draw", next(seeds.draws))[:8], "little") >> 1
    if draws := _draws.get():
        draws.taken.append((seeds, value))
    return value


def _count_fork() -> None:
    _seeds.forks += 1


def _start_child() -> None:
    global _seeds
    _seeds = Seeds(_seeds.derive("fork", _seeds.forks))


os.register_at_fork(before=_count_fork, after_in_child=_start_child)
