"""Operators that run subgraphs. The client unrolls a loop, and its turns share their programs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import vyre

from ..._array import Array
from .._graph import Host
from .._table import operator
from .common import axis_of, op

_Subgraphs = Sequence[Callable[..., list[Any]]]


@operator("If")
def choose(condition: Host, *, subgraphs: _Subgraphs) -> list[Array]:
    return subgraphs[0 if condition.item() else 1]()


def _stacked(turns: list[list[Array]], probe: Callable[[], list[Array]]) -> list[Array]:
    """Each result of all the turns, along a new first axis. Without any, `probe` gives shapes."""
    if turns:
        return [vyre.stack(results) for results in zip(*turns, strict=True)]
    return [vyre.zeros((0, *x.shape), x.dtype) for x in probe()]


@operator("Loop", waits=True)
def loop(
    trips: int | None, condition: bool | None, *initial: Array, subgraphs: _Subgraphs, outputs: int
) -> list[Array]:
    (body,), state, turns = subgraphs, list(initial), []

    def turn(i: int) -> tuple[bool, list[Array], list[Array]]:
        goes_on, *results = body(np.array(i, np.int64), np.array(True), *state)
        return goes_on.item(), results[: len(state)], results[len(state) :]

    goes_on = condition is None or condition
    for i in itertools.count() if trips is None else range(trips):
        if not goes_on:
            break
        goes_on, state, results = turn(i)
        turns.append(results)
    return state + (_stacked(turns, lambda: turn(0)[2]) if outputs > len(state) else [])


@operator("Scan", waits=True)
def scan(
    *operands: Array,
    num_scan_inputs: int,
    scan_input_axes: list[int] | None = None,
    scan_input_directions: list[int] | None = None,
    scan_output_axes: list[int] | None = None,
    scan_output_directions: list[int] | None = None,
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

    def turn(i: int) -> tuple[list[Array], list[Array]]:
        # As a run-time index, and not a slice, the position leaves each turn the same program.
        items = [op("gather", x, -1 - i if back else i, axis=axis) for x, axis, back in scanned]
        results = body(*state, *items)
        return results[:count], results[count:]

    turns = []
    for i in range(length):
        state, results = turn(i)
        turns.append(results)
    stacks = _stacked(turns, lambda: turn(0)[1])
    absent = [0] * len(stacks)
    rows = zip(stacks, scan_output_axes or absent, scan_output_directions or absent, strict=True)
    return state + [vyre.moveaxis(y[::-1] if back else y, 0, axis) for y, axis, back in rows]
