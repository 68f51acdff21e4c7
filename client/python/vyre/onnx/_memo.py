"""Remembers what a group of steps came to, for each choice of its inputs' shapes.

A model's layers repeat, and most of their shapes do not follow the length that varies. So a new
length works out part of one layer, and repeats the recorded ops of all the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from .. import _graph as lazy
from .._array import Array, node_of
from .._client import current
from .._evaluate import bound_depth
from .._flow import is_differentiating
from .._registry import Memo
from ._apply import Value
from ._graph import Frozen

_Function = Callable[[list[Value]], list[Value]]

_MOST_BYTES = 4096  # Of a value on the host, or of an upload, that an entry may keep.


class _Recording(NamedTuple):
    recipe: lazy.Recipe  # Its inputs are the arrays among the arguments, and then the others.
    others: list[lazy.Node]  # Numbers and uploads.
    results: list[Frozen | None]  # None stands for the recipe's next.

    def repeat(self, arrays: list[lazy.Node]) -> list[Value]:
        nodes = arrays + self.others
        node_at = nodes.__getitem__
        for formula, operands in self.recipe.calls:
            nodes += formula.apply([*map(node_at, operands)])
        made = map(Array, bound_depth([*map(node_at, self.recipe.results)]))
        return [result or next(made) for result in self.results]


def _record(function: _Function, inputs: list[Value]) -> _Recording:
    with lazy.Scope.nested().entered():
        given = [
            Array(lazy.Node(x._node.type, x.shape)) if isinstance(x, Array) else x for x in inputs
        ]
        first = [node_of(x) for x in given if isinstance(x, Array)]
        results = function(given)
        # As an alias, a number or an upload is not itself given out, and so stays as it is.
        made = [node_of(x) for x in results if isinstance(x, Array)]
        made = [node if node.step or node in first else lazy.alias(node) for node in made]
    recipe, leaves = lazy.linearize(lazy.steps_behind(made), made, first)
    on_host = [x if isinstance(x, tuple) else None for x in results]
    return _Recording(recipe, leaves[len(first) :], on_host)


def _is_small(inputs: list[Value], recording: _Recording) -> bool:
    sizes = [len(x[2]) for x in (*inputs, *recording.results) if isinstance(x, tuple)]
    return max([0, *sizes, *(node.nbytes for node in recording.others)]) <= _MOST_BYTES


class GroupMemo:
    def __init__(self) -> None:
        self._recordings = Memo[_Recording]()
        self._made_on: object = None

    def forget_lost(self) -> None:
        """An upload is lost with its connection, and may have failed."""
        client = current()
        if self._made_on != (now := (client, client.jobs.failures)):
            self._recordings.clear()
            self._made_on = now

    def call(self, kind: Hashable, function: _Function, inputs: list[Value]) -> list[Value]:
        """What the function gives. Functions of one kind must give the same for the same inputs."""
        parts: list[Any] = [kind, is_differentiating()]  # A gradient unrolls loops.
        arrays = []
        for x in inputs:
            if isinstance(x, Array):
                arrays.append(node := node_of(x))
                parts.append(node.spec)
            elif isinstance(x, list):
                return function(inputs)
            else:
                parts.append(x)
        if not (recording := self._recordings.get(key := tuple(parts))):
            recording = _record(function, inputs)
            if _is_small(inputs, recording):
                self._recordings.note(key, recording)
        return recording.repeat(arrays)
