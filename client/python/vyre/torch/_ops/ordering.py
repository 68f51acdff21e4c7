"""Ops that depend on the order of values: sorts, ranks, searches, distinct values and counts."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch

from ... import _creation, _selection, _shaping, ops
from ..._array import Array, requiring
from .._invoke import Call
from .._storage import require_room
from .._table import kernel
from .common import at_least_1d, cast, dtype_of, f32, iota, is_real, require
from .indexing import added, gather


def _sortable(x: Array) -> Array:
    """With an axis, and in a type that the library sorts."""
    return at_least_1d(cast(x, torch.uint8) if dtype_of(x) == torch.bool else x)


def _i64(x: Array) -> Array:
    return cast(x, torch.int64)


@kernel("sort.stable", exact=True)
def sort(x: Array, *, dim: int, descending: bool) -> tuple[Array, Array]:
    order = ops.argsort(x := _sortable(x), axis=dim, descending=descending)
    return _shaping.take_along_axis(x, order, dim), order


@kernel("topk", exact=True)
def topk(x: Array, k: int, dim: int, largest: bool, _sorted: bool) -> Any:
    return ops.topk(_sortable(x), k=k, axis=dim, largest=largest) if k and x.size else (0, 0)


# The element of some rank


def _lines(x: Array, dim: int) -> Array:
    """With the axis last."""
    lines = _shaping.moveaxis(_sortable(x), dim, -1)
    require(lines.shape[-1], "its axis is empty")
    return lines


def _of_rank(lines: Array, rank: Array) -> tuple[Array, Array]:
    """The element of each line that a stable sort puts at this position, and where it is."""
    place = _shaping.take_along_axis(ops.argsort(lines), rank)
    return _shaping.take_along_axis(lines, place), place


@kernel("kthvalue", exact=True)
def kthvalue(x: Array, k: int, dim: int, _keep: bool) -> tuple[Array, Array]:
    lines = _lines(x, dim)
    require(1 <= k <= lines.shape[-1], "k is out of range")
    return _of_rank(lines, _creation.full((*lines.shape[:-1], 1), k - 1, "i32"))


def _median(skips_nan: bool, x: Array, dim: int | None = None, _keep: bool = False) -> Any:
    """The lower of the two middle elements. In a sort, the first NaN follows the numbers."""
    require(dtype_of(x) != torch.bool, "it is given bools")
    if dim is None:
        return _median(skips_nan, x.flatten(), 0)[0] if x.size or not is_real(x) else math.nan
    lines = _lines(x, dim)
    count = (lines == lines).sum(-1, keepdims=True)
    middle = ops.maximum(count - 1, 0) >> 1
    return _of_rank(
        lines, middle if skips_nan else ops.where(count < lines.shape[-1], count, middle)
    )


kernel("median", exact=True)(functools.partial(_median, False))
kernel("nanmedian", exact=True)(functools.partial(_median, True))


@kernel("mode", exact=True)
def mode(x: Array, dim: int, _keep: bool) -> tuple[Array, Array]:
    """The least of the commonest values, and its last place."""
    lines = _lines(x, dim)
    ordered = ops.sort(lines)
    ends = ops.searchsorted(ordered, ordered, right=True)
    first = ops.argmax(cast(ends, torch.int32) - iota([lines.shape[-1]]), keepdims=True)
    return _of_rank(lines, _shaping.take_along_axis(ends, first) - 1)


# Searches


def _in_common_type(call: Call, *values: Any) -> list[Array]:
    dtype = torch.result_type(*call.args[:2])
    return [_sortable(cast(x, dtype)) for x in values]


@kernel("searchsorted")
def searchsorted(
    rows: Array, values: Any, *, right: bool, side: str | None, sorter: Array | None, call: Call
) -> Array:
    require(
        rows.ndim and side in (None, "right", "right" if right else "left"), "its side is wrong"
    )
    if sorter is not None and rows.size:
        rows = gather(rows, -1, sorter)
    return ops.searchsorted(*_in_common_type(call, rows, values), right=right or side == "right")


@kernel("bucketize")
def bucketize(values: Any, edges: Array, *, right: bool, call: Call) -> Array:
    require(edges.ndim == 1, "its boundaries are not a row")
    return ops.searchsorted(*_in_common_type(call, edges, values), right=right)


_MOST_COMPARED = 64  # With more members, sorting them costs less than comparing with each.


@kernel("isin")
def isin(values: Any, members: Any, *, invert: bool, call: Call) -> Array:
    values, members = _in_common_type(call, values, members)
    members = members.flatten()
    if members.size <= _MOST_COMPARED:
        return (values.reshape(values.size, 1) == members).any(1) ^ invert
    members = ops.sort(members)
    places = ops.minimum(ops.searchsorted(members, values), members.size - 1)
    return (ops.gather(members, places) == values) ^ invert


# Distinct values. Each of these waits for their number.


def _distinct(x: Array, dim: int | None, inverse: bool, counts: bool, *, sorts: bool) -> Any:
    """The distinct elements or slices, which of them each one is, and how often each occurs."""
    nothing, shape = _creation.zeros(0, "i64"), x.shape if dim is None else (x.shape[dim],)
    x, axis = (x.flatten(), 0) if dim is None else (x, dim % x.ndim)
    if not x.size:
        require(x.shape.count(0) == 1 and not x.shape[axis], "another axis is empty")
        return x, _creation.zeros(shape, "i64"), nothing
    firsts, members, sizes = _selection.groups(x, axis, sorts=sorts)
    return (
        ops.gather(x, firsts, axis=axis),
        _i64(members).reshape(shape) if inverse else nothing,
        _i64(sizes) if counts else nothing,
    )


@kernel("_unique", "_unique2", meta=False)
def unique(x: Array, _sorted: bool, inverse: bool, counts: bool | None = None) -> Any:
    return _distinct(x, None, inverse, bool(counts), sorts=True)[: 2 if counts is None else 3]


@kernel("unique_dim", meta=False)
def unique_slices(x: Array, dim: int, _sorted: bool, inverse: bool, counts: bool) -> Any:
    return _distinct(x, dim, inverse, counts, sorts=True)


@kernel("unique_consecutive", meta=False)
def unique_runs(x: Array, inverse: bool, counts: bool, dim: int | None) -> Any:
    dim = None if not x.ndim and dim in (0, -1) else dim
    return _distinct(x, dim, inverse, counts, sorts=False)


# Counts


@kernel("bincount", meta=False)
def bincount(x: Array, weights: Array | None, least: int) -> Array:
    """It waits for the largest value."""
    is_row = x.ndim == 1 and not is_real(x) and dtype_of(x) != torch.bool
    require(is_row and least >= 0, "it is not given a row of integers and a length")
    if weights is not None:
        require(dtype_of(weights) == torch.float32, "its result is of float64")
        require(weights.shape == x.shape, "its weights do not fit")
    if not x.size:
        return _creation.zeros(least, "i64")
    lowest, highest = _shaping.stack([x.min(), x.max()]).tolist()
    require(lowest >= 0, "a value is negative")
    require_room(bins := max(highest + 1, least))
    if weights is None:
        return _i64(ops.histogram(x, bins=bins))
    return added(_creation.zeros(bins), _i64(x), weights)


@kernel("histc")
def histc(x: Array, bins: int, first: float, last: float) -> Array:
    require(is_real(x) and -math.inf < first <= last < math.inf, "it has no floats or no range")
    x, low, high = f32(x).flatten(), f32(first), f32(last)
    if first == last and x.size:
        low, high = x.min(), x.max()
        low = requiring(low, high - low < math.inf, "the range of histc must be finite")
    low, high = low - f32(low == high), high + f32(low == high)
    scaled, span = (x - low) * bins, high - low
    # A device's division may be inexact even for a value that is on an edge.
    place = ops.round(scaled / span)
    place = ops.minimum(place - f32(place * span > scaled), bins - 1)
    place = ops.where((x >= low) & (x <= high), cast(place, torch.int32), -1)
    return ops.histogram(place, bins=bins)
