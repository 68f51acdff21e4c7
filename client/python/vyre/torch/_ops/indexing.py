"""Ops that read or write the elements that indices pick. A bad index fails the job."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from ... import _creation, _indexing, _selection, _shaping, ops
from ..._array import Array, node_of
from ..._graph import Node
from .._errors import NoKernelError
from .._table import kernel
from .common import along, at_least_1d, cast, dtype_of, f32, iota, is_real


def checked(index: Array, length: int, *, from_end: bool = False) -> Array:
    """In i32, counted from the start."""
    if dtype_of(index) not in (torch.int32, torch.int64) and index.size:
        raise NoKernelError("an index is not of int32 or int64")
    return ops.check_index(cast(index, torch.int64), length=length, from_end=from_end)


def added(x: Array, index: Array, updates: Array, axis: int = 0) -> Array:
    """As the library's scatter_add, with 16-bit floats summed in f32, and with bools too."""
    dtype = torch.float32 if is_real(x) else torch.int32 if x.itemsize < 4 else dtype_of(x)
    return ops.scatter_add(cast(x, dtype), index, cast(updates, dtype), axis=axis)


def replaced(x: Array, index: Array, updates: Array, axis: int = 0) -> Array:
    if index.size != 1:
        return ops.scatter(x, index, updates, axis=axis)
    x = x.copy()  # One slice is written in place, which is how a KV cache takes a token.
    x[along(axis, index.reshape(()))] = updates.reshape(x.shape[:axis] + x.shape[axis + 1 :])
    return x


# An index for each element


def positions(shape: tuple[int, ...], dim: int, index: Array) -> Array:
    """Where each index points among all the elements of an array of this shape."""
    shape, index = shape or (1,), at_least_1d(index)
    total = checked(index, shape[dim]) * math.prod(shape[dim % len(shape) + 1 :])
    for axis in range(len(shape)):
        if axis != dim % len(shape) and index.shape[axis] > 1:
            total = total + iota(index.shape, axis) * math.prod(shape[axis + 1 :])
    return total


def updates_for(index: Array, source: Any, dtype: torch.dtype) -> Array:
    """The part of the source that has an index."""
    shape = index.shape or (1,)
    if isinstance(source, Array):
        return at_least_1d(source)[tuple(map(slice, shape))]
    return _shaping.broadcast_to(cast(source, dtype), shape)


@kernel("gather", exact=True)
def gather(x: Array, dim: int, index: Array) -> Any:
    return ops.gather(x.flatten(), positions(x.shape, dim, index)) if index.size else 0


@kernel("scatter.src", "scatter.value", exact=True)
def scatter(x: Array, dim: int, index: Array, source: Any) -> Array:
    if not index.size:
        return x
    updates = updates_for(index, source, dtype_of(x))
    return replaced(x.flatten(), positions(x.shape, dim, index), updates)


@kernel("scatter_add")
def scatter_add(x: Array, dim: int, index: Array, source: Any) -> Array:
    if not index.size:
        return x
    updates = updates_for(index, source, dtype_of(x))
    return added(x.flatten(), positions(x.shape, dim, index), updates)


# An index for each slice


@kernel("index_select", exact=True)
def index_select(x: Array, dim: int, index: Array) -> Array:
    x = at_least_1d(x)
    return ops.gather(x, checked(index.flatten(), x.shape[dim]), axis=dim)


@kernel("index_copy", exact=True)
def index_copy(x: Array, dim: int, index: Array, source: Array) -> Array:
    x, source = at_least_1d(x), at_least_1d(source)
    return replaced(x, checked(index.flatten(), x.shape[dim]), source, dim % x.ndim)


@kernel("index_add")
def index_add(x: Array, dim: int, index: Array, source: Array, *, alpha: float) -> Array:
    x, source = at_least_1d(x), at_least_1d(source)
    updates = source if alpha == 1 else source * cast(alpha, dtype_of(x))
    return added(x, checked(index.flatten(), x.shape[dim]), updates, dim)


@kernel("embedding", exact=True)
def embedding(table: Array, tokens: Array, *_: Any) -> Array:
    return ops.embedding(table, tokens)


@kernel("embedding_dense_backward")
def embedding_backward(
    grad: Array, tokens: Array, count: int, padding: int, by_frequency: bool
) -> Array:
    tokens, rows = tokens.flatten(), f32(grad).reshape(tokens.size, grad.shape[-1])
    if by_frequency:
        rows = rows / f32(ops.gather(ops.histogram(tokens, bins=count), tokens))[:, None]
    tokens = ops.where(tokens == padding, count, tokens)  # A write out of range is dropped.
    return added(_creation.zeros((count, rows.shape[1])), tokens, rows)


# Advanced indexing


def _is_mask(index: Array) -> bool:
    return dtype_of(index) in (torch.bool, torch.uint8)


@kernel("nonzero")
def nonzero(x: Array) -> Array:
    found = cast(
        _shaping.stack(_selection.coordinates(cast(at_least_1d(x), torch.bool)), 1), torch.int64
    )
    return found if x.ndim else found[:, :0]


class _Picked:
    """An array with its indexed axes merged into one, and an index into that axis."""

    def __init__(self, x: Array, indices: list[Array | None]) -> None:
        parts: Sequence[Array | None]
        by_axis, axis = dict[int, Node](), 0
        for index in indices:
            if index is None:
                parts = [None]
            elif not _is_mask(index):
                parts = [checked(index, x.shape[axis], from_end=True)]
            elif index.shape == x.shape[axis : axis + index.ndim]:
                parts = _selection.coordinates(cast(index, torch.bool))
            else:
                raise NoKernelError("a mask does not have the shape of the axes that it indexes")
            by_axis |= {i: node_of(a) for i, a in enumerate(parts, axis) if a is not None}
            axis += len(parts)
        picked, others = list(by_axis), [i for i in range(x.ndim) if i not in by_axis]
        # The indices' axes go where they stood if they stood together, and otherwise in front.
        self.axis = at = picked[0] if picked[-1] - picked[0] < len(picked) else 0
        self._order = [*others[:at], *picked, *others[at:]]
        moved, lengths = x.transpose(self._order), [x.shape[i] for i in picked]
        self._shape = moved.shape
        before, after = moved.shape[:at], moved.shape[at + len(picked) :]
        self.merged = moved.reshape(*before, math.prod(lengths), *after)
        self.index = Array(_indexing.flat_index(list(by_axis.values()), lengths))
        self.result_shape = (*before, *self.index.shape, *after)

    def restored(self, merged: Array) -> Array:
        back = sorted(range(len(self._order)), key=self._order.__getitem__)
        return merged.reshape(self._shape).transpose(back)


@kernel("index.Tensor", exact=True)
def index(x: Array, indices: list[Array | None]) -> Array:
    picked = _Picked(x, indices)
    return ops.gather(picked.merged, picked.index, axis=picked.axis)


@kernel("index_put.default", "_index_put_impl", exact=True)
def index_put(
    x: Array, indices: list[Array | None], values: Array, accumulate: bool, *_: Any
) -> Array:
    *skipped, mask = indices
    if dtype_of(values) != dtype_of(x) and values.ndim:
        raise NoKernelError("its values have another type")
    values = cast(values, dtype_of(x))
    is_fill = values.size == 1 and all(each is None for each in skipped)
    covered = x.shape[len(skipped) :]
    if is_fill and mask is not None and _is_mask(mask) and mask.shape == covered[: mask.ndim]:
        mask = cast(mask, torch.bool).reshape(mask.shape + (1,) * (len(covered) - mask.ndim))
        return ops.where(mask, values.reshape(()) + x if accumulate else values.reshape(()), x)
    picked = _Picked(x, indices)
    updates = Array(_indexing.spread(node_of(values), picked.result_shape))
    write = added if accumulate else replaced
    return cast(
        picked.restored(write(picked.merged, picked.index, updates, picked.axis)), dtype_of(x)
    )


@kernel("masked_select", exact=True)
def masked_select(x: Array, mask: Array) -> Array:
    if dtype_of(mask) != torch.bool:
        raise NoKernelError("its mask is not of bools")
    shape = torch.broadcast_shapes(x.shape, mask.shape)
    kept, count = ops.compact(*(_shaping.broadcast_to(a, shape).flatten() for a in (x, mask)))
    return kept[: int(count)]
