"""Turns a graph into vyre's ops for one choice of input shapes, folding the shape arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, helper, numpy_helper

from .._array import Array, array
from .._creation import full, zeros
from .._errors import Error
from ._graph import Graph, Host, Node
from ._place import MEASURES, Placement
from ._table import OPERATORS

Value = Array | Host


def _on_device(value: Value) -> Array:
    """One number becomes a constant of the program, and so costs no buffer."""
    if isinstance(value, Array):
        return value
    if value.size > 1:
        return array(value)
    return (
        full(value.shape, value.item(), value.dtype)
        if value.size
        else zeros(value.shape, value.dtype)
    )


def _measure(node: Node, shape: tuple[int, ...]) -> Host:
    if node.operator == "Size":
        return np.array(math.prod(shape), np.int64)
    return np.array(shape[node.attributes.get("start") : node.attributes.get("end")], np.int64)


class Planner:
    """It keeps no part of the ModelProto, and so none of the weights' host memory."""

    def __init__(self, graph: Graph, placement: Placement) -> None:
        self._opset, self._outputs, self._makers = graph.opset, graph.outputs, graph.makers()
        self._known = set(placement.known)

    def plan(self, given: Mapping[str, Value]) -> list[Array]:
        """The outputs, from the inputs and constants. A branch that is not taken is left out."""
        values = dict(given)
        waiting = self._outputs[::-1]
        while waiting:
            if waiting[-1] in values:
                waiting.pop()
                continue
            node = self._makers[waiting[-1]]
            reads = node.inputs
            if node.operator == "If":
                condition = values.get(reads[0])
                reads = reads[:1] if condition is None else [reads[1 if condition.all() else 2]]
            if missing := [name for name in reads if name and name not in values]:
                waiting += reversed(missing)
                continue
            results = self._apply(node, [values[name] if name else None for name in reads])
            values.update(zip(node.outputs, results, strict=False))
        return [_on_device(values[name]) for name in self._outputs]

    def _apply(self, node: Node, inputs: list[Any]) -> Sequence[Value]:
        try:
            if node.operator == "If":
                return inputs
            if node.operator in MEASURES:
                return [_measure(node, inputs[0].shape)]
            if self._known.isdisjoint(node.outputs):
                results = self._emit(node, inputs, _on_device)
            elif OPERATORS[node.operator].on_host:
                results = self._emit(node, inputs, np.asarray)
            else:
                results = self._fold(node, inputs)
            if any(node.outputs[len(results) :]):
                raise ValueError(f"it has only {len(results)} results")
        except (Error, ArithmeticError, LookupError, TypeError, ValueError, RuntimeError) as error:
            shapes = ", ".join(str(list(x.shape)) for x in inputs if x is not None)
            place = f"the {node.operator} of {shapes} that makes {node.outputs[0]!r}"
            if isinstance(error, Error):
                raise Error(error.code, f"in {place}: {error.cause}", error.fix) from None
            fix = "Check the shapes of the model's inputs, and that node's operands."
            raise Error("E_SHAPE", f"in {place}: {error}", fix) from error
        return results

    def _emit(self, node: Node, inputs: list[Any], data: Callable[[Any], Value]) -> Sequence[Value]:
        entry = OPERATORS[node.operator]
        context = {"opset": self._opset, "outputs": len(node.outputs)}
        named = node.attributes | {k: v for k, v in context.items() if k in entry.parameters}
        operands = []
        for position, value in enumerate(inputs):
            if parameter := entry.input(position):
                convert = data if parameter.on_device else parameter.from_host
                operands.append(None if value is None else convert(value))
        results = entry.function(*operands, **named)
        return [results] if isinstance(results, Array | np.ndarray) else results

    def _fold(self, node: Node, inputs: list[Any]) -> Sequence[Value]:
        from onnx.reference import ReferenceEvaluator  # Slow to import, and not always needed.

        if node.operator == "CastLike":
            return [inputs[0].astype(inputs[1].dtype)]
        attributes = {
            name: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for name, value in node.attributes.items()
        }
        proto = helper.make_node(node.operator, node.inputs, node.outputs, **attributes)
        # Only in a graph does the evaluator heed the opset.
        evaluator = ReferenceEvaluator(GraphProto(node=[proto]), opsets={"": self._opset})
        results = evaluator.run(node.outputs, dict(zip(node.inputs, inputs, strict=True)))
        return [np.asarray(result) for result in results]
