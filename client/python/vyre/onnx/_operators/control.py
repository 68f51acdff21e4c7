"""Operators that run subgraphs. The client unrolls a loop, and its turns share their programs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper

import vyre

from ..._array import Array
from .._graph import Host, Input
from .._packing import held_as
from .._table import operator
from .common import axis_of, op

_Subgraphs = Sequence[Callable[..., list[Any]]]


@operator("If")
def choose(condition: Host, *, subgraphs: _Subgraphs) -> list[Array]:
    return subgraphs[0 if condition.item() else 1]()


def _empty_stack(item: Input) -> Array:
    """As in onnxruntime, a length that the model leaves open is 0."""
    shape = [length if isinstance(length, int) else 0 for length in item.shape or ()]
    return vyre.zeros((0, *shape), held_as(helper.tensor_dtype_to_np_dtype(item.type)))


def _stacked(turns: list[list[Array]], declared: list[Input]) -> list[Array]:
    """Each result of all the turns, along a new first axis."""
    if turns:
        return [vyre.stack(results) for results in zip(*turns, strict=True)]
    return list(map(_empty_stack, declared))


@operator("Loop", waits=True)
def loop(
    trips: int | None,
    condition: bool | None,
    *initial: Array,
    declared: list[Input],
    subgraphs: _Subgraphs,
) -> list[Array]:
    """`declared` has the types of the body's outputs."""
    (body,), state, turns = subgraphs, list(initial), []
    goes_on = condition is None or condition
    for i in itertools.count() if trips is None else range(trips):
        if not goes_on:
            break
        again, *results = body(np.array(i, np.int64), np.array(True), *state)
        goes_on, state = again.item(), results[: len(state)]
        turns.append(results[len(state) :])
    return state + _stacked(turns, declared[1 + len(state) :])


@operator("Scan", waits=True)
def scan(
    *operands: Array,
    num_scan_inputs: int,
    scan_input_axes: list[int] | None = None,
    scan_input_directions: list[int] | None = None,
    scan_output_axes: list[int] | None = None,
    scan_output_directions: list[int] | None = None,
    declared: list[Input],
    subgraphs: _Subgraphs,
) -> list[Array]:
    (body,), count = subgraphs, len(operands) - num_scan_inputs
    state, inputs = list(operands[:count]), operands[count:]
    axes = [
        axis_of(a, x.ndim)
        for a, x in zip(scan_input_axes or [0] * len(inputs), inputs, strict=True)
    ]
    lengths = {x.shape[axis] for x, axis in zip(inputs, axes, strict=True)}
    if len(lengths) != 1:
        raise ValueError(f"the axes that it scans have lengths of {sorted(lengths)}")
    (length,) = lengths
    scanned = list(zip(inputs, axes, scan_input_directions or [0] * len(inputs), strict=True))

    turns = []
    for i in range(length):
        # As a run-time index, and not a slice, the position leaves each turn the same program.
        items = [op("gather", x, -1 - i if back else i, axis=axis) for x, axis, back in scanned]
        results = body(*state, *items)
        state = results[:count]
        turns.append(results[count:])
    stacks = _stacked(turns, declared[count:])
    absent = [0] * len(stacks)
    rows = zip(stacks, scan_output_axes or absent, scan_output_directions or absent, strict=True)
    return state + [vyre.moveaxis(y[::-1] if back else y, 0, axis) for y, axis, back in rows]
