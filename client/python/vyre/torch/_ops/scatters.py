"""Ops that combine updates with the elements that indices or a mask pick."""

from __future__ import annotations

import math
from typing import Any

import torch

from ... import _creation, _math, _selection, _shaping, ops
from ..._array import Array, requiring
from .._invoke import Call
from .._storage import require_room
from .._table import kernel
from .common import at_least_1d, cast, dtype_of, iota, is_real, on_axis, padded, require, working
from .indexing import added, checked, positions, replaced, updates_for

# The library's name for each of PyTorch's.
_REDUCTIONS = {"sum": "add", "add": "add", "mean": "add", "prod": "mul", "multiply": "mul"}
_REDUCTIONS |= {"amax": "max", "max": "max", "amin": "min", "min": "min"}


def _neutral(name: str, x: Array) -> float:
    if name in ("add", "mul"):
        return int(name == "mul")
    if is_real(x):
        return math.inf if name == "min" else -math.inf
    return torch.iinfo(dtype_of(x)).max if name == "min" else torch.iinfo(dtype_of(x)).min


def _uses(x: Array, axis: int, index: Array) -> Array:
    """How often the index names each position along an axis."""
    return on_axis(ops.histogram(index.flatten(), bins=max(x.shape[axis], 1)), axis, x.ndim)


def _combined(
    x: Array, axis: int, index: Array, updates: Array, reduce: str, include_self: bool
) -> Array:
    require(reduce in _REDUCTIONS, "it is not given a known reduction")
    name, dtype = _REDUCTIONS[reduce], dtype_of(x)
    wide = torch.int32 if dtype == torch.bool else working(dtype)
    x, updates = cast(x, wide), cast(updates, wide)
    uses = cast(_uses(x, axis, index), torch.int32)
    if not include_self:
        x = ops.where(uses > 0, _neutral(name, x), x)
    if name != "add":
        return ops.scatter_reduce(x, index, updates, axis=axis, reduce=name)
    total = cast(added(x, index, updates, axis), wide)
    if reduce != "mean":
        return total
    require(dtype != torch.bool, "bools have no mean")
    counts = cast(ops.maximum(uses + int(include_self), 1), wide)
    return total / counts if is_real(x) else total // counts


@kernel("scatter_reduce.two")
def scatter_reduce(
    x: Array, dim: int, index: Array, source: Any, reduce: str, *, include_self: bool
) -> Array:
    if not index.size:
        return x
    updates = updates_for(index, source, dtype_of(x))
    return _combined(x.flatten(), 0, positions(x.shape, dim, index), updates, reduce, include_self)


@kernel("scatter.reduce", "scatter.value_reduce")
def scatter_combining(x: Array, dim: int, index: Array, source: Any, *, reduce: str) -> Array:
    return scatter_reduce(x, dim, index, source, reduce, include_self=True)


@kernel("index_reduce")
def index_reduce(
    x: Array, dim: int, index: Array, source: Array, reduce: str, *, include_self: bool
) -> Array:
    require(reduce in ("prod", "mean", "amax", "amin"), "it is not given a known reduction")
    require(dtype_of(x) == dtype_of(source) and index.ndim < 2, "its source or index does not fit")
    x, source = at_least_1d(x), at_least_1d(source)
    places = checked(index.flatten(), x.shape[dim])
    return _combined(x, dim % x.ndim, places, source, reduce, include_self)


@kernel("index_fill", exact=True)
def index_fill(x: Array, dim: int, index: Array, value: Any) -> Array:
    x = at_least_1d(x)
    is_named = _uses(x, dim, checked(index, x.shape[dim], from_end=True)) > 0
    return ops.where(is_named, cast(value, dtype_of(x)), x)


@kernel("put", exact=True)
def put(x: Array, index: Array, source: Array, accumulate: bool) -> Array:
    fits = dtype_of(index) == torch.int64 and dtype_of(source) == dtype_of(x)
    require(fits and index.size == source.size, "its source or index does not fit")
    require(x.size or not index.size, "it has no elements")
    places = checked(index.flatten(), x.size, from_end=True)
    return (added if accumulate else replaced)(x.flatten(), places, source.flatten())


@kernel("max_unpool2d", "max_unpool3d", exact=True)
def max_unpool(x: Array, index: Array, lengths: list[int], *_: Any) -> Array:
    size, rows = math.prod(lengths), math.prod(x.shape[: -len(lengths)])
    shape = rows, math.prod(x.shape[-len(lengths) :])
    places = positions((rows, size), 1, index.reshape(shape))
    return replaced(cast(_creation.zeros(rows * size), dtype_of(x)), places, x.reshape(shape))


@kernel("masked_scatter", exact=True)
def masked_scatter(x: Array, mask: Array, source: Array, *, call: Call) -> Array:
    fits = dtype_of(mask) == torch.bool and dtype_of(source) == dtype_of(x)
    require(fits, "its mask or source has the wrong type")
    mask = _shaping.broadcast_to(mask, call.like.shape)
    counts = ops.cumsum(cast(mask, torch.int32).flatten()).reshape(mask.shape)
    label = "the source of masked_scatter must have an element for each true one of the mask"
    counts = requiring(counts, counts <= source.size, label)
    return _math.where(mask, ops.gather(source.flatten(), counts - 1), x)


@kernel("masked_scatter_backward", exact=True)
def masked_scatter_backward(grad: Array, mask: Array, shape: list[int]) -> Array:
    kept, _ = ops.compact(grad.flatten(), _shaping.broadcast_to(mask, grad.shape).flatten())
    return padded(kept, 0, 0, math.prod(shape) - kept.size)


@kernel("nonzero_static", meta=False)
def nonzero_static(x: Array, *, size: int, fill_value: int) -> Array:
    require(size >= 0, "its size is negative")
    if not x.ndim or not x.size:
        return _creation.full((size, x.ndim), fill_value, "i64")
    flat, count = ops.compact(iota([x.size]), cast(x, torch.bool).flatten())
    flat = padded(flat, 0, 0, size - x.size)
    found = cast(_shaping.stack(_selection.unravelled(flat, x.shape), 1), torch.int64)
    return ops.where(iota([size, 1]) < count, found, fill_value)


@kernel("repeat_interleave.Tensor", meta=False)
def repeat_interleave(counts: Array, *, output_size: int | None) -> Array:
    """Each position, as many times as its count. Without the size, it waits for the counts."""
    is_index = dtype_of(counts) in (torch.int32, torch.int64)
    require(is_index and counts.ndim == 1, "its counts are not a row of integers")
    if not counts.size:
        return counts
    label = "the counts of repeat_interleave must not be negative"
    ends = ops.cumsum(cast(requiring(counts, counts >= 0, label), torch.int64))
    size = int(ends[-1]) if output_size is None else output_size
    require_room(size)
    ends = requiring(ends, ends[-1] == size, "the counts of repeat_interleave must sum to its size")
    found = ops.searchsorted(ends, cast(iota([size]), torch.int64), right=True)
    return cast(found, dtype_of(counts))
