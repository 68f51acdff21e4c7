"""Operators that read or write where their data says."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

from ... import _indexing
from ..._array import Array, node_of, requiring
from ..._creation import ones_like
from .._table import operator
from .common import along, axis_of, is_float, op, positions

_Reduction = Literal["none", "add", "mul", "max", "min", "mean"]


def _read(name: str, x: Array, key: Sequence[Array | slice]) -> Array:
    """x[key], with the operator's name in the error for an index out of range."""
    entries = [node_of(entry) if isinstance(entry, Array) else entry for entry in key]
    return Array(_indexing.get(node_of(x), entries, name))


def _write(
    name: str, x: Array, coordinates: list[Array], updates: Array, reduction: _Reduction
) -> Array:
    if x.dtype.kind == "b" and reduction != "none":
        return _write(name, x.astype("i32"), coordinates, updates.astype("i32"), reduction) > 0
    lengths = x.shape[: len(coordinates)]
    key = [_indexing.checked(node_of(at), x.shape, i, name) for i, at in enumerate(coordinates)]
    rows = x.reshape(math.prod(lengths), *x.shape[len(key) :])
    at = Array(_indexing.flat_index(key, lengths))
    if reduction == "mean":  # Of the updates and of x.
        wide = "f32" if is_float(x) else "i64"
        total, count = (
            op("scatter_add", a.astype(wide), at, b.astype(wide))
            for a, b in ((rows, updates), (ones_like(rows), ones_like(updates)))
        )
        return (total / count if is_float(x) else total // count).astype(x.dtype).reshape(x.shape)
    if reduction in ("none", "add"):
        library_name = "scatter_add" if reduction == "add" else "scatter"
        return op(library_name, rows, at, updates).reshape(x.shape)
    return op("scatter_reduce", rows, at, updates, reduce=reduction).reshape(x.shape)


def _beside(x: Array, indices: Array, axis: int) -> list[Array]:
    """The coordinates of each index's own place, but for one axis, where it is the index."""
    coordinates = [positions(length, i, x.ndim) for i, length in enumerate(indices.shape)]
    coordinates[axis_of(axis, x.ndim)] = indices
    return coordinates


def _columns(indices: Array) -> list[Array]:
    return [indices[..., i] for i in range(indices.shape[-1])]


@operator("Gather")
def gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return _read("Gather", x, [*[slice(None)] * axis_of(axis, x.ndim), indices])


@operator("GatherElements")
def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return _read("GatherElements", x, _beside(x, indices, axis))


@operator("GatherND")
def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    batch = [positions(x.shape[axis], axis, indices.ndim - 1) for axis in range(batch_dims)]
    return _read("GatherND", x, batch + _columns(indices))


@operator("ScatterElements", "Scatter")
def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: _Reduction = "none"
) -> Array:
    return _write("ScatterElements", x, _beside(x, indices, axis), updates, reduction)


@operator("ScatterND")
def scatter_nd(
    x: Array, indices: Array, updates: Array, *, reduction: _Reduction = "none"
) -> Array:
    return _write("ScatterND", x, _columns(indices), updates, reduction)


@operator("TensorScatter")
def tensor_scatter(
    cache: Array,
    update: Array,
    starts: Array | None = None,
    *,
    axis: int = -2,
    mode: Literal["circular", "linear"] = "linear",
) -> Array:
    """Writes each sequence's update into its cache, from its own start."""
    axis = axis_of(axis, cache.ndim)
    room, length = cache.shape[axis], update.shape[axis]
    ahead = positions(room, axis, cache.ndim).astype("i64")
    if starts is not None:
        if mode == "linear":
            fits = (starts >= 0) & (starts <= room - length)
            starts = requiring(starts, fits, "TensorScatter, whose updates must fit its cache")
        ahead = (ahead - along(starts, 0, cache.ndim)) % room
    if not length:
        return cache
    sources = op("broadcast", op("minimum", ahead, length - 1), shape=cache.shape)
    return op("where", ahead < length, gather_elements(update, sources, axis=axis), cache)


@operator("ReverseSequence")
def reverse_sequence(
    x: Array, lengths: Array, *, batch_axis: Literal[0, 1] = 1, time_axis: Literal[0, 1] = 0
) -> Array:
    steps = x.shape[time_axis]
    label = "ReverseSequence, whose sequence_lens must be from 0 to its number of steps"
    ends = along(requiring(lengths, (lengths >= 0) & (lengths <= steps), label), batch_axis, 2)
    at = positions(steps, time_axis, 2).astype("i64")
    key = [positions(x.shape[batch_axis], batch_axis, 2)]
    key.insert(time_axis, op("where", at < ends, ends - 1 - at, at))
    return _read("ReverseSequence", x, key)


@operator("OneHot")
def one_hot(indices: Array, depth: float, values: Array, *, axis: int = -1) -> Array:
    axis, count = axis_of(axis, indices.ndim + 1), int(depth)
    at = indices.astype("i64").reshape(*indices.shape[:axis], 1, *indices.shape[axis:])
    hot = op("where", at < 0, at + count, at) == positions(count, axis, at.ndim)
    return op("where", hot, values[1], values[0])
