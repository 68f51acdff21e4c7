"""Turns one call of a Python function into a program, and runs that on other arguments."""

from __future__ import annotations

import dataclasses
import re
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _c, _evaluate, _graph, _transfer, _tree, _types
from ._array import Array, node_of
from ._client import Client, Region
from ._errors import Error
from ._graph import Input, Node, Scope, clock
from ._launch import Launcher
from ._shortcuts import Result, Results, Shortcut, Shortcuts

# Results are written over those of an earlier call that nobody holds any longer, so that a loop
# binds the same few regions again and again, and each choice of them is recorded.
_MOST_RESULT_SETS = 4


@dataclasses.dataclass(frozen=True)
class _Slot:
    """In what a function returns, stands for the array with this number."""

    number: int


class _Variable(NamedTuple):
    """An array or number from outside the function, and what stands for it inside."""

    source: Any
    initial: Node
    proxy: Array

    @property
    def is_written(self) -> bool:
        return self.proxy._node is not self.initial and not self.initial.weak


def _stand_in(source: Any) -> _Variable:
    if isinstance(source, Array):
        node = Node(source._node.type, source.shape)
    elif isinstance(source, np.ndarray):
        node = Node(_types.of(source.dtype), source.shape)
    else:
        node = Node(_types.F32 if isinstance(source, float) else _types.I64, ())
        node.weak = True
    return _Variable(source, node, Array(node))


def _input(node: Node, written: set[Node]) -> Input:
    if node.weak or node.cell is not None:
        return Input(_c.BY_VALUE, node.type, (), node.cell)
    return Input(_c.INOUT if node in written else _c.IN, node.type, node.shape)


class Trace:
    """A function's program for one choice of types and shapes. Callers hold the client's lock.

    `call` calls the function with stand-ins for `arrays` and for `numbers`.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        call: Callable[[list[Array], list[Array]], Any],
        arrays: Sequence[Any],
        numbers: Sequence[Any],
    ) -> None:
        proxies: dict[int, Any] = {}
        try:
            with Scope(proxies).entered():
                given, scalars = list(map(_stand_in, arrays)), list(map(_stand_in, numbers))
                result = call([v.proxy for v in given], [v.proxy for v in scalars])
                for x in _tree.leaves(result):
                    if isinstance(x, Array):
                        node_of(x)  # Captures one that is returned untouched.
            captured = [_Variable(*entry) for entry in proxies.values()]
        finally:
            proxies.clear()

        variables = given + captured
        written = [v for v in variables if v.is_written]
        if any(isinstance(v.source, np.ndarray) for v in written):
            cause = f"{name} updates a NumPy array in place, but is given only a copy of it"
            raise Error("E_ARGUMENT", cause, "Pass an array made with vyre.array.")
        outputs = self._place_results(result, given, captured)
        results = [v.proxy._node for v in written] + outputs
        first = [v.initial for v in variables + scalars]
        recipe, leaves = _graph.linearize(_graph.steps_behind(results), results, first)
        constants = [node for node in leaves[len(first) :] if node.cell is None]
        if not all(node.region for node in constants):
            raise _evaluate.no_value()
        updated = {v.initial for v in written}
        label = re.sub(r"\W", "_", name, flags=re.ASCII)[:64]
        program = _graph.build(label, recipe, [_input(node, updated) for node in leaves])

        self.launcher = Launcher(client, program, fixed_at=len(given))
        self._cells = struct.Struct(
            "=" + "".join("f4x" if type(x) is float else "q" for x in numbers)
        )
        self._written = [i for i, v in enumerate(given) if v.is_written]
        self._captured: list[Array] = [v.source for v in captured]
        self._captured_written: list[Array] = [v.source for v in captured if v.is_written]
        self._constants = [node.region for node in constants if node.region]
        self._outputs = [(node.type, node.shape, node.nbytes) for node in outputs]
        self._checked_at = -1
        self._fixed: set[Region] = set()
        self._state: list[Region] = []
        self._uploads: dict[int, Region] = {}
        self._result_sets: list[Results] = []
        self.bytes_per_call = sum(node.nbytes for node in outputs) + sum(
            v.initial.nbytes for v in given if isinstance(v.source, np.ndarray)
        )

    def _place_results(
        self, result: Any, given: list[_Variable], captured: list[_Variable]
    ) -> list[Node]:
        """Numbers the returned arrays after the arguments and the captured ones, which are
        returned as themselves, and gives the nodes of the rest."""
        slots = {id(v.proxy): i for i, v in enumerate(given) if isinstance(v.source, Array)}
        slots |= {id(v.source): i for i, v in enumerate(captured, len(given))}
        outputs: list[Node] = []

        def slot(x: Any) -> Any:
            if not isinstance(x, Array):
                return x
            if id(x) not in slots:
                slots[id(x)] = len(given) + len(captured) + len(outputs)
                outputs.append(x._node)
            return _Slot(slots[id(x)])

        self._result = _tree.map_leaves(slot, result)
        self._returns_one_output = isinstance(result, Array) and bool(outputs)
        return outputs

    def release(self) -> None:
        """Frees the memory that is only kept for the next call."""
        self._result_sets.clear()
        self._uploads.clear()

    def __call__(self, arrays: list[Any], numbers: list[Any], shortcuts: Shortcuts) -> Any:
        try:
            cells = self._cells.pack(*numbers)
        except (OverflowError, struct.error):
            types = (_types.F32 if type(x) is float else _types.I64 for x in numbers)
            cells = struct.pack(f"{len(numbers)}Q", *map(_types.cell, types, numbers))
        regions: list[Any] = [x._node.region if type(x) is Array else None for x in arrays]
        if None in regions:
            self._store_arguments(arrays, regions)
        # No captured array can have changed, or gained a reader, unless some step was made.
        client = self.launcher.client
        if self._checked_at != (now := clock.now + client.failures):
            self._bind_captured()
            self._checked_at = now
        if client.failures:
            client.check(regions)
        if self._written or self._state:
            self._claim_arguments(arrays, regions)

        results = self._free_results()
        job, binding = self.launcher.replay(regions + [r.region for r in results], cells)
        for region in self._state + [regions[i] for i in self._written]:
            region.job = job
        if binding and shortcuts.missed is not None:
            did = self._cells.pack, self._written, self._assemble, self._state, results
            shortcuts.remember(Shortcut(binding, *did))
        return self._assemble(arrays, [result.give(job) for result in results])

    def _assemble(self, arrays: list[Array], outputs: list[Array]) -> Any:
        """What the function returns."""
        if self._returns_one_output:
            return outputs[0]
        if self._result is None:
            return None
        every = arrays + self._captured + outputs
        return _tree.map_leaves(lambda x: every[x.number] if type(x) is _Slot else x, self._result)

    def _store_arguments(self, arrays: list[Any], regions: list[Any]) -> None:
        _evaluate.evaluate([x._node for x in arrays if type(x) is Array])
        for i, x in enumerate(arrays):
            if type(x) is Array:
                regions[i] = x._node.region
                continue
            host = _types.host_data(x)
            if i not in self._uploads:
                self._uploads[i] = self.launcher.client.allocate(host.nbytes)
            regions[i] = self._uploads[i]
            _transfer.upload(regions[i], host)

    def _bind_captured(self) -> None:
        regions = _evaluate.evaluate([x._node for x in self._captured]) + self._constants
        self.launcher.client.check(regions)
        self._state = [_evaluate.claim(x._node) for x in self._captured_written]
        self.launcher.fix(regions)
        self._fixed = set(regions)

    def _claim_arguments(self, arrays: list[Any], regions: list[Any]) -> None:
        if len(set(regions)) < len(regions) or not self._fixed.isdisjoint(regions):
            for region in self._state + [regions[i] for i in self._written]:
                if regions.count(region) + (region in self._fixed) > 1:
                    cause = "an array that a traced function updates reaches it in two ways"
                    raise Error("E_ARGUMENT", cause, "Pass it once, or pass a copy() of it.")
        for i in self._written:
            if arrays[i]._node.readers or not (regions[i].is_state and regions[i].writable):
                _evaluate.claim(arrays[i]._node)

    def _free_results(self) -> Results:
        for results in self._result_sets:
            for result in results:
                if result.holder() is not None or not result.region.writable:
                    break
            else:
                return results
        allocate = self.launcher.client.allocate
        results = Results(Result(t, shape, allocate(size)) for t, shape, size in self._outputs)
        self._result_sets.append(results)
        del self._result_sets[:-_MOST_RESULT_SETS]
        return results
