"""Turns a block's steps into vyre's ops, and waits for the device where a shape depends on data."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _evaluate
from .. import _graph as lazy
from .._array import Array, node_of
from .._errors import Error
from ._apply import Value, shape_of, to_device
from ._graph import Frozen, Node, freeze, thaw
from ._memo import GroupMemo
from ._steps import Block, Group, Step

_WRONG_OPERANDS = (ArithmeticError, LookupError, TypeError, ValueError, RuntimeError)


class _Values(dict[str, Any]):
    """Those of one block that a later step reads. It looks up the rest in the block around it."""

    def __init__(self, outer: Mapping[str, Any]) -> None:
        self._outer = outer

    def __missing__(self, name: str) -> Any:
        return self._outer[name]

    def _pending(self) -> Iterator[lazy.Node]:
        """In place of a view, it has what is viewed."""
        items = (x for value in self.values() for x in (value if type(value) is list else [value]))
        for node in (node_of(x) for x in items if isinstance(x, Array)):
            while node.step and node.step.formula.is_view and node.step.inputs:
                node = node.step.inputs[0]
            if node.step:
                yield node
        if isinstance(self._outer, _Values):
            yield from self._outer._pending()

    def store(self, *more: Array) -> None:
        """Starts computing them all, so that the jobs after a wait repeat none of the work."""
        if not lazy.scope.get():
            _evaluate.evaluate([*map(node_of, more), *self._pending()])

    def read(self, value: Value) -> Frozen:
        if isinstance(value, tuple):
            return value
        if isinstance(value, list):
            raise TypeError("a sequence is given in place of a tensor")
        self.store(value)
        return freeze(value.numpy())


def _describe(value: Value) -> str:
    return f"a sequence of {len(value)}" if isinstance(value, list) else str(list(shape_of(value)))


def _is_of_operands(error: Error, step: Step) -> bool:
    """Otherwise it comes from a job that the step happened to wait for."""
    return not step.waits or error.code in ("E_ARGUMENT", "E_SHAPE", "E_TYPE")


def _located(error: Exception, node: Node, inputs: Sequence[Any]) -> Error:
    shapes = ", ".join(_describe(x) for x in inputs if x is not None)
    place = f"the {node.operator} of {shapes} that makes {node.outputs[0]!r}"
    if isinstance(error, _evaluate.NoValueError):
        cause = f"{place} waits for data, and so cannot be part of a traced function"
        return Error("E_ARGUMENT", cause, "Call the model outside vyre.jit and vyre.explain.")
    if isinstance(error, Error):
        return Error(error.code, f"in {place}: {error.cause}", error.fix)
    fix = "Check the shapes of the model's inputs, and that node's operands."
    return Error("E_SHAPE", f"in {place}: {error}", fix)


class Planner:
    def __init__(self, constants: Mapping[str, Value]) -> None:
        self._constants = {**constants, "": None}
        self._memo = GroupMemo()

    def plan(
        self, block: Block, given: Mapping[str, Value], arguments: Sequence[Value] = ()
    ) -> list[Value]:
        """The block's results, from the model's inputs and the block's own."""
        self._memo.forget_lost()
        values = _Values(self._constants)
        values.update(given)
        return self._run(block, values, arguments)

    def _run(self, block: Block, values: _Values, arguments: Sequence[Value]) -> list[Value]:
        values.update(zip(block.parameters, arguments, strict=True))
        for step in block.steps:
            if isinstance(step, Group):
                work_out = functools.partial(self._run_group, step)
                results = self._memo.call(step.kind, work_out, [values[x] for x in step.reads])
                values.update(zip(step.outputs, results, strict=True))
            else:
                self._run_step(step, values)
            for name in step.drops:
                del values[name]
        return [values[name] for name in block.results]

    def _run_group(self, group: Group, inputs: list[Value]) -> list[Value]:
        block = Block(group.reads, group.steps, group.outputs)
        return self._run(block, _Values(self._constants), inputs)

    def _run_step(self, step: Step, values: _Values) -> None:
        inputs = [values[name] for name in step.node.inputs]
        try:
            results = self._apply(step, inputs, values)
            if any(step.outputs[len(results) :]):
                raise ValueError(f"it has only {len(results)} results")
        except (Error, *_WRONG_OPERANDS) as error:
            if isinstance(error, Error) and not _is_of_operands(error, step):
                raise
            raise _located(error, step.node, inputs) from error
        values.update((name, x) for name, x in zip(step.outputs, results, strict=False) if name)

    def _apply(self, step: Step, inputs: list[Any], values: _Values) -> Sequence[Value]:
        if step.waits:
            pairs = zip(inputs, step.on_host, strict=True)
            inputs = [values.read(x) if needed and x is not None else x for x, needed in pairs]
        if step.blocks:
            calls = [functools.partial(self._call, step, block, values) for block in step.blocks]
            return step.apply(inputs, subgraphs=calls)
        if step.waits:
            values.store()
        return step.apply(inputs)

    def _call(self, step: Step, block: Block, outer: _Values, *arguments: Any) -> list[Any]:
        """Runs a subgraph. A Loop's count and conditions are NumPy's arrays."""
        given = [freeze(x) if isinstance(x, np.ndarray) else x for x in arguments]
        pairs = zip(block.parameters, given, strict=True)
        given = [x if name in block.known else to_device(x) for name, x in pairs]
        results = self._run(block, values := _Values(outer), given)
        if step.node.operator == "Loop":
            return [thaw(values.read(results[0])), *map(to_device, results[1:])]
        return results if step.node.operator == "If" else list(map(to_device, results))
