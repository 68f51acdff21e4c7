"""Repeats a call of a traced function or a program without working it out again.

A call on the same regions as an earlier one has the same recording, and passes the same checks, for
as long as no step has been made and no job has failed. That halves what Python adds to a replay.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._array import Array
from ._calls import Shape
from ._client import Client, Region
from ._graph import Node, clock
from ._jobs import Job
from ._launch import Binding
from ._numbers import is_number

_MOST_CALLS = 64
_MOST_RESULT_SETS = 4
_NOT_BY_IDENTITY = (Array, np.ndarray, dict, list, tuple)

MISSED = object()
_new = object.__new__


class Result:
    """Memory for one result, which is used again once the node that it was given to has gone."""

    __slots__ = ("holder", "region", "shape", "type")

    def __init__(self, type_: int, shape: Shape, region: Region) -> None:
        self.type, self.shape, self.region = type_, shape, region
        self.holder: Callable[[], Node | None] = lambda: None

    def give(self, job: Job) -> Array:
        region = self.region
        region.origin = region.job = job
        # Calling the array's constructor would add a twentieth to Python's part of a replay.
        node, array = Node(self.type, self.shape, region), _new(Array)
        array._node, array._trace = node, None
        self.holder = weakref.ref(node)
        return array


class Results(list[Result]):
    """Those of one call. Unlike a plain list, it can be referred to weakly."""


_NO_RESULTS = Results()


class ResultSets:
    """Results are written over those of an earlier call that nobody holds any longer, so that a
    loop binds the same few regions again and again, and each choice of them is recorded."""

    def __init__(self, outputs: Sequence[tuple[int, Shape, int]]) -> None:
        self._outputs = outputs  # Each one's type, shape and bytes.
        self._sets: list[Results] = []

    def clear(self) -> None:
        self._sets.clear()

    def free(self, client: Client) -> Results:
        for results in self._sets:
            for result in results:
                region = result.region
                if result.holder() is not None or not region.writable or region.origin.error:
                    break
            else:
                return results
        # The memory of a failed call may never have been allocated.
        sound = [s for s in self._sets if not any(r.region.origin.error for r in s)]
        self._sets = sound[1 - _MOST_RESULT_SETS :]
        outputs = self._outputs
        results = Results(Result(type_, shape, client.allocate(n)) for type_, shape, n in outputs)
        self._sets.append(results)
        return results


class Shortcut:
    """What a call did. It keeps none of the memory of its arguments and results alive."""

    __slots__ = (
        "assemble",
        "binding",
        "captured",
        "holds",
        "is_needed",
        "objects",
        "pack",
        "results",
        "state",
        "written",
    )

    def __init__(
        self,
        binding: Binding,
        pack: Callable[[list[Any]], bytes | None],  # From the numbers, if they fit, to cells.
        written: Sequence[int],  # Of the arrays among the arguments.
        assemble: Callable[[list[Array], list[Array], list[Array]], Any],  # As a trace's.
    ) -> None:
        self.binding = weakref.ref(binding)
        self.pack, self.written, self.assemble = pack, written, assemble
        self.objects: list[Any] = []  # Its key has their ids.
        self.add_trace(None, [], (), _NO_RESULTS)

    def add_trace(
        self,
        holds: Callable[[], bool] | None,  # Whether the values from outside are the same.
        captured: list[Array],
        state: Sequence[Region],
        results: Results,
    ) -> None:
        self.holds, self.captured, self.state = holds, captured, state
        self.results = weakref.ref(results)
        self.is_needed = bool(state or self.written) or len(results) > 1


class Shortcuts:
    """A function's recent calls on plain arrays and numbers. Callers hold the client's lock.

    With `by_value`, a call repeats another only if its numbers are equal too.
    """

    def __init__(self, *, by_value: bool) -> None:
        self._by_value = by_value
        self._calls: dict[tuple[Any, ...], list[Shortcut]] = {}
        self._client: Client | None = None
        self._epoch = -1
        self.missed: tuple[Any, ...] | None = None  # The latest call, if it can be remembered.
        self._missed_objects: list[Any] = []

    def clear(self) -> None:
        self._calls.clear()

    def remember(self, shortcut: Shortcut) -> None:
        """Is told what the call that has just missed did."""
        if self.missed is not None:
            if len(self._calls) >= _MOST_CALLS:
                self.clear()
            shortcut.objects, self._missed_objects = self._missed_objects, []
            alive = [s for s in self._calls.get(self.missed, ()) if s.binding()]
            self._calls[self.missed] = [*alive, shortcut]

    def repeat(self, client: Client, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Makes the call and gives its result, or else gives MISSED."""
        self.missed = None
        if self._epoch != (epoch := clock.now + client.jobs.failures) or self._client is not client:
            self._epoch, self._client = epoch, client
            self.clear()
            return MISSED
        key: list[Any] = [*kwargs]
        arrays, numbers, objects = [], [], []
        for x in (*args, *kwargs.values()) if kwargs else args:
            kind = type(x)
            if kind is Array and (region := x._node.region) and region.client is client:
                region.job.is_needed = True
                key.append(region.serial)
                arrays.append(x)
            elif kind is float or kind is int or is_number(x):
                key.append(repr(x).encode() if self._by_value else kind)
                numbers.append(x)
            elif self._by_value or isinstance(x, _NOT_BY_IDENTITY):
                return MISSED
            else:
                key.append(-id(x))
                objects.append(x)

        for shortcut in self._calls.get(call := tuple(key), ()):
            binding, results = shortcut.binding(), shortcut.results()
            if binding is None or results is None:
                continue
            for result in results:
                if result.holder() is not None:
                    break
            else:
                if shortcut.holds and not shortcut.holds():
                    continue
                if (cells := shortcut.pack(numbers)) is None:
                    continue
                job = binding.replay(cells)
                if shortcut.is_needed:
                    job.is_needed = True
                    for region in shortcut.state:
                        region.job = job
                    for i in shortcut.written:
                        arrays[i]._node.region.job = job
                outputs = []
                for result in results:
                    outputs.append(result.give(job))
                return shortcut.assemble(arrays, shortcut.captured, outputs)
        self.missed, self._missed_objects = call, objects
        return MISSED
