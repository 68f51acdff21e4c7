"""Operators that read or write where their data says."""

from __future__ import annotations

import math
from typing import Literal

import vyre

from ..._array import Array
from .._table import operator
from .common import axis_of, op, positions

_Reduction = Literal["none", "add"]


def _flat(coordinates: list[Array], shape: tuple[int, ...]) -> Array:
    """One index into the merged leading axes, which is out of range if any coordinate is."""
    flat, inside = vyre.zeros((), "i32"), vyre.ones((), "bool")
    for at, length in zip(coordinates, shape[: len(coordinates)], strict=True):
        inside = inside & (at >= -length) & (at < length)
        flat = flat * length + op("where", at < 0, at + length, at).astype("i32")
    return op("where", inside, flat, math.prod(shape[: len(coordinates)]))


def _merged(x: Array, count: int) -> Array:
    return x.reshape(math.prod(x.shape[:count]), *x.shape[count:])


def _read(x: Array, coordinates: list[Array]) -> Array:
    return op("gather", _merged(x, len(coordinates)), _flat(coordinates, x.shape))


def _write(x: Array, coordinates: list[Array], updates: Array, reduction: _Reduction) -> Array:
    rows, at = _merged(x, len(coordinates)), _flat(coordinates, x.shape)
    if reduction == "add":
        return op("scatter_add", rows, at, updates).reshape(x.shape)
    rows[at] = updates
    return rows.reshape(x.shape)


def _beside(x: Array, indices: Array, axis: int) -> list[Array]:
    """The coordinates of each index's own place, but for one axis, where it is the index."""
    coordinates = [positions(length, i, x.ndim) for i, length in enumerate(indices.shape)]
    coordinates[axis_of(axis, x.ndim)] = indices
    return coordinates


def _columns(indices: Array) -> list[Array]:
    return [indices[..., i] for i in range(indices.shape[-1])]


@operator("Gather")
def gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return op("gather", x, indices, axis=axis)


@operator("GatherElements")
def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return _read(x, _beside(x, indices, axis))


@operator("GatherND")
def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    batch = [positions(x.shape[axis], axis, indices.ndim - 1) for axis in range(batch_dims)]
    return _read(x, batch + _columns(indices))


@operator("ScatterElements", "Scatter")
def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: _Reduction = "none"
) -> Array:
    return _write(x, _beside(x, indices, axis), updates, reduction)


@operator("ScatterND")
def scatter_nd(
    x: Array, indices: Array, updates: Array, *, reduction: _Reduction = "none"
) -> Array:
    return _write(x, _columns(indices), updates, reduction)


@operator("OneHot")
def one_hot(indices: Array, depth: float, values: Array, *, axis: int = -1) -> Array:
    axis, count = axis_of(axis, indices.ndim + 1), int(depth)
    at = indices.astype("i64").reshape(*indices.shape[:axis], 1, *indices.shape[axis:])
    hot = op("where", at < 0, at + count, at) == positions(count, axis, at.ndim)
    return op("where", hot, values[1], values[0])
