"""Says which shapes of a model's inputs deserve a plan.

Making one costs as much as some tens of runs save by it. So lengths that keep changing should make
no plans, and displace none.
"""

from __future__ import annotations

import collections
import itertools
import operator
import threading
from collections.abc import Hashable, Iterator, Sequence

from .._calls import Shape
from .._launch import cached

_FIRST_PLANS = 16  # Enough for inputs that are padded to a few lengths.
_MOST_PATIENCE = 32
_PATIENCE_AFTER_GROWTH = 4


def _has_grown(before: Sequence[Shape], now: Sequence[Shape]) -> bool:
    """By one along some axes, as a decoder's cache does in each step."""
    if list(map(len, before)) != list(map(len, now)):
        return False
    steps = map(operator.sub, itertools.chain(*now), itertools.chain(*before))
    return set(steps) - {0} == {1}


class Recurrence:
    """It remembers `limit` shapes that have plans, and as many that do not."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._planned = collections.OrderedDict[Hashable, bool]()
        self._runs = collections.OrderedDict[Hashable, Iterator[int]]()
        self._shapes: Sequence[Shape] = ()
        self._plans_made = 0
        self._patience = 0  # How often a shape runs without a plan, before it gets one.
        self._lock = threading.Lock()

    def deserves_plan(self, key: Hashable, shapes: Sequence[Shape]) -> bool:
        """Is told of each run. `key` has all that chooses a plan, the inputs' shapes included."""
        with self._lock:
            before, self._shapes = self._shapes, shapes
            if key not in self._planned and not self._has_recurred(key, _has_grown(before, shapes)):
                return False
            return cached(self._planned, self._limit, key, lambda: True)

    def _has_recurred(self, key: Hashable, has_grown: bool) -> bool:
        if has_grown:
            self._patience = max(self._patience, _PATIENCE_AFTER_GROWTH)
            return False
        if next(cached(self._runs, self._limit, key, itertools.count)) < self._patience:
            return False
        del self._runs[key]
        self._plans_made += 1
        if self._plans_made >= min(_FIRST_PLANS, self._limit):
            self._patience = min(self._patience + 1, _MOST_PATIENCE)
        return True
