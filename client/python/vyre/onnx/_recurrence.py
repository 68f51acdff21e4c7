"""Says which shapes of a model's inputs deserve a plan, which costs far more than one run without.

So lengths that change in every run make no plans, and displace none.
"""

from __future__ import annotations

import collections
import itertools
import threading
from collections.abc import Hashable, Iterator

from .._launch import cached

_FIRST_PLANS = 4  # So many shapes get a plan in their first run.
_RUNS_BEFORE_A_PLAN = 2  # Any other has this many runs without one.


class Recurrence:
    """It remembers `limit` shapes that have plans, and as many that do not."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._planned = collections.OrderedDict[Hashable, bool]()
        self._runs = collections.OrderedDict[Hashable, Iterator[int]]()
        self._lock = threading.Lock()

    def deserves_plan(self, shapes: Hashable) -> bool:
        with self._lock:
            if shapes not in self._planned and len(self._planned) >= min(_FIRST_PLANS, self._limit):
                runs = cached(self._runs, self._limit, shapes, itertools.count)
                if next(runs) < _RUNS_BEFORE_A_PLAN:
                    return False
                del self._runs[shapes]
            return cached(self._planned, self._limit, shapes, lambda: True)
