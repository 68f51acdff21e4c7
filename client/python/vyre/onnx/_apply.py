"""Applies one kind of node to values, and remembers what that came to for each choice of shapes.

A model's layers repeat, and most of their shapes do not follow the length that varies. So a new
length works out few formulas, and repeats the recorded steps of the rest.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto, helper, numpy_helper

from .. import _graph as lazy
from .. import _types
from .._array import Array, array, node_of
from .._c import lib
from .._creation import full, zeros
from .._evaluate import bound_depth
from .._flow import is_differentiating
from .._registry import Memo
from ._graph import Frozen, Host, Node, freeze, thaw
from ._place import MEASURES
from ._table import OPERATORS

Value = Array | Frozen | list[Array]  # On the device, on the host, or a sequence.

_MOST_REMEMBERED_BYTES = 4096  # Of the host's values, for one entry.


def to_device(value: Value) -> Any:
    """One number costs no buffer."""
    if not isinstance(value, tuple):
        return value
    host = thaw(value)
    if host.size > 1:
        return array(host)
    return full(host.shape, host.item(), host.dtype) if host.size else zeros(host.shape, host.dtype)


def _emit_constant(builder: int, _values: list[int], type_: int, cell: int) -> list[int]:
    return [lib.vyre_const(builder, type_, cell)]


def _as_constant(value: Value) -> Any:
    """Outside a plan a number is a run-time scalar, for which the compiler cannot simplify."""
    if not isinstance(value, tuple) or math.prod(value[1]) != 1:
        return to_device(value)
    type_ = _types.of(value[0])
    (node,) = lazy.defer((_emit_constant, type_, _types.cell(type_, thaw(value).item())), [])
    return Array(node).reshape(value[1])


class _Recording(NamedTuple):
    """The steps that a node made of its arrays, and the numbers or uploads that they also read."""

    recipe: lazy.Recipe
    others: list[lazy.Node]

    def repeat(self, arrays: list[lazy.Node]) -> list[Value]:
        nodes = arrays + self.others
        for formula, operands in self.recipe.calls:
            nodes += formula.apply([nodes[i] for i in operands])
        return list(map(Array, bound_depth([nodes[i] for i in self.recipe.results])))


class Applier:
    """For nodes that differ only in their values. `constant` says which inputs are constants."""

    def __init__(
        self, node: Node, opset: int, folds: bool, constant: Sequence[bool], memo: Memo[Any]
    ) -> None:
        self._node, self._opset, self._folds, self._memo = node, opset, folds, memo
        self._converters = [_as_constant if each else to_device for each in constant]
        self._identity = object()  # The memo must not refer to this, or they would form a cycle.

    def __call__(self, inputs: list[Any]) -> Sequence[Value]:
        """An input that the host needs is Frozen, and an absent one is None."""
        key: list[Any] = [self._identity, is_differentiating()]  # A gradient unrolls loops.
        arrays = []
        for x in inputs:
            if isinstance(x, Array):
                arrays.append(node := node_of(x))
                key.append(node.spec)
            elif isinstance(x, list):
                is_measure = self._node.operator in MEASURES
                return [freeze(np.array(len(x), np.int64))] if is_measure else self.emit(inputs)
            else:
                key.append(x)
        if (found := self._memo.get(frozen := tuple(key))) is None:
            found, may_keep = self._work_out(inputs)
            if may_keep and _is_small(inputs):
                self._memo.note(frozen, found)
        results: Sequence[Value] = found.repeat(arrays) if type(found) is _Recording else found
        return results

    def _work_out(self, inputs: list[Any]) -> tuple[Any, bool]:
        """Results or a recording, and whether that will do for the same inputs again."""
        if self._node.operator in MEASURES:
            return [freeze(self._measure(*inputs))], True
        if self._folds:
            results = [freeze(np.asarray(x)) for x in self._fold(inputs)]
            return results, _is_small(results)
        entry = OPERATORS[self._node.operator]
        if entry.is_random or entry.makes_sequence:
            return self.emit(inputs), False
        recording = self._record(inputs)
        count = len(inputs) - sum(not isinstance(x, Array) for x in inputs)
        gives_number = any(0 <= i - count < len(recording.others) for i in recording.recipe.results)
        return recording, not gives_number and all(x.cell is not None for x in recording.others)

    def _record(self, inputs: list[Any]) -> _Recording:
        outer = lazy.scope.get()
        with lazy.Scope(outer.proxies if outer else None).entered():
            given = [
                Array(lazy.Node(x._node.type, x.shape)) if isinstance(x, Array) else x
                for x in inputs
            ]
            first = [node_of(x) for x in given if isinstance(x, Array)]
            results = [node_of(x) for x in self.emit(given)]
        recipe, leaves = lazy.linearize(lazy.steps_behind(results), results, first)
        return _Recording(recipe, leaves[len(first) :])

    def emit(self, inputs: list[Any], **more: Any) -> Sequence[Any]:
        """Calls the operator's formula, and remembers nothing."""
        return self._call(inputs, self._converters, more)

    def _call(
        self, inputs: list[Any], converters: Sequence[Callable[[Any], Any]], more: dict[str, Any]
    ) -> Sequence[Any]:
        entry = OPERATORS[self._node.operator]
        context = {"opset": self._opset, "outputs": len(self._node.outputs)}
        named = self._node.attributes | {k: v for k, v in context.items() if k in entry.parameters}
        operands = []
        for position, value in enumerate(inputs):
            if not (parameter := entry.input(position)):
                continue
            if value is not None:
                is_data = parameter.on_device
                value = converters[position](value) if is_data else parameter.from_host(thaw(value))
            operands.append(value)
        results = entry.function(*operands, **named, **more)
        return [results] if isinstance(results, Array | np.ndarray | np.generic) else results

    def _measure(self, value: Array | Frozen) -> Host:
        shape = value.shape if isinstance(value, Array) else value[1]
        if self._node.operator == "Size":
            return np.array(math.prod(shape), np.int64)
        start, end = map(self._node.attributes.get, ("start", "end"))
        return np.array(shape[start:end], np.int64)

    def _fold(self, inputs: list[Any]) -> Sequence[Any]:
        if OPERATORS[self._node.operator].on_host:
            return self._call(inputs, [thaw] * len(inputs), {})
        values = {f"x{i}": thaw(x) for i, x in enumerate(inputs) if x is not None}
        return list(self._evaluator.run(None, values))

    @functools.cached_property
    def _evaluator(self) -> Any:
        from onnx.reference import ReferenceEvaluator  # Slow to import, and not always needed.

        node = self._node
        attributes = {
            name: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for name, value in node.attributes.items()
        }
        inputs = [name and f"x{i}" for i, name in enumerate(node.inputs)]
        outputs = [f"y{i}" for i in range(len(node.outputs))]
        # Only in a graph does the evaluator heed the opset.
        graph = GraphProto(
            node=[helper.make_node(node.operator, inputs, outputs, **attributes)],
            output=map(helper.make_empty_tensor_value_info, outputs),
        )
        return ReferenceEvaluator(graph, opsets={"": self._opset})


def _is_small(values: Sequence[Any]) -> bool:
    return sum(len(x[2]) for x in values if isinstance(x, tuple)) <= _MOST_REMEMBERED_BYTES
