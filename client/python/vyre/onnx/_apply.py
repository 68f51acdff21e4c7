"""Applies a node to values: by its operator's formula, or on the host if it is shape arithmetic."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, helper, numpy_helper

from .. import _graph as lazy
from .. import _types
from .._array import Array, array
from .._creation import full, zeros
from ._graph import Frozen, Host, Node, freeze, thaw
from ._place import MEASURES
from ._table import OPERATORS

Value = Array | Frozen | list[Array]  # On the device, on the host, or a sequence.


def shape_of(value: Array | Frozen) -> tuple[int, ...]:
    return value.shape if isinstance(value, Array) else value[1]


def to_device(value: Value) -> Any:
    """One number costs no buffer."""
    if not isinstance(value, tuple):
        return value
    host = thaw(value)
    if host.size > 1:
        return array(host)
    return full(host.shape, host.item(), host.dtype) if host.size else zeros(host.shape, host.dtype)


def _as_constant(value: Value) -> Any:
    if not isinstance(value, tuple) or (host := thaw(value)).size != 1:
        return to_device(value)
    type_ = _types.of(host.dtype)
    return Array(lazy.constant(type_, _types.cell(type_, host.item()))).reshape(host.shape)


class Applier:
    """For nodes that differ only in their values. `constant` says which inputs are constants."""

    def __init__(self, node: Node, opset: int, folds: bool, constant: Sequence[bool]) -> None:
        self._node, self._opset, self._folds = node, opset, folds
        self._converters = [_as_constant if each else to_device for each in constant]

    def __call__(self, inputs: list[Any], **more: Any) -> Sequence[Value]:
        """An input that the host needs is Frozen, and an absent one is None."""
        if self._node.operator in MEASURES:
            return [freeze(self._measure(*inputs))]
        if self._folds and not self._node.control:
            return [freeze(np.asarray(x)) for x in self._fold(inputs)]
        return self._emit(inputs, self._converters, more)

    def _measure(self, value: Value) -> Host:
        if isinstance(value, list):
            return np.array(len(value), np.int64)
        if self._node.operator == "Size":
            return np.array(math.prod(shape_of(value)), np.int64)
        start, end = map(self._node.attributes.get, ("start", "end"))
        return np.array(shape_of(value)[start:end], np.int64)

    def _emit(
        self, inputs: list[Any], converters: Sequence[Callable[[Any], Any]], more: dict[str, Any]
    ) -> Sequence[Any]:
        entry = OPERATORS[self._node.operator]
        context = {"opset": self._opset, "outputs": len(self._node.outputs)}
        named = self._node.attributes | {k: v for k, v in context.items() if k in entry.parameters}
        operands = []
        for position, (value, convert) in enumerate(zip(inputs, converters, strict=True)):
            if not (parameter := entry.input(position)):
                continue
            if value is not None:
                value = convert(value) if parameter.on_device else parameter.from_host(thaw(value))
            operands.append(value)
        results = entry.function(*operands, **named, **more)
        return [results] if isinstance(results, Array | np.ndarray | np.generic) else results

    def _fold(self, inputs: list[Any]) -> Sequence[Any]:
        if OPERATORS[self._node.operator].on_host:
            return self._emit(inputs, [thaw] * len(inputs), {})
        values = {f"x{i}": thaw(x) for i, x in enumerate(inputs) if x is not None}
        divisor = values["x1"] if self._node.operator in ("Div", "Mod") else None
        if divisor is not None and divisor.dtype.kind in "iu" and not divisor.all():
            raise ZeroDivisionError("an integer is divided by 0")
        with np.errstate(all="ignore"):  # Floats give infinities and NaN, as on the device.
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
