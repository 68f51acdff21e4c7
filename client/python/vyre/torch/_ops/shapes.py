"""Ops that join, pad and reorder elements."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ... import _creation, _shaping, ops
from ..._array import Array
from .._invoke import Call
from .._table import decomposition, kernel
from .common import along, cast, dtype_of, gradients, iota, on_axis, padded, require


@kernel("cat", exact=True)
def cat(parts: list[Array], dim: int, *, call: Call) -> Array | int:
    filled = [cast(x, call.like.dtype) for x in parts if x.size]
    return _shaping.concatenate(filled, dim) if filled else 0


@kernel("flip", exact=True)
def flip(x: Array, dims: list[int]) -> Array:
    return _shaping.flip(x, dims) if x.ndim else x


@kernel("constant_pad_nd", exact=True)
def constant_pad(x: Array, widths: list[int], value: float) -> Array:
    """A negative width removes elements."""
    widths = widths + [0] * (2 * x.ndim - len(widths))
    before, after = widths[-2::-2], widths[::-2]
    if not x.ndim:
        return x
    padded = ops.pad(
        x,
        before=[max(n, 0) for n in before],
        after=[max(n, 0) for n in after],
        value=cast(value, dtype_of(x)),
    )
    ends = zip(before, after, padded.shape, strict=True)
    return padded[tuple(slice(max(-first, 0), n + min(last, 0)) for first, last, n in ends)]


@kernel("repeat", exact=True)
def repeat(x: Array, counts: list[int]) -> Array:
    return _shaping.tile(x, counts)


kernel("tril", exact=True)(_shaping.tril)
kernel("triu", exact=True)(_shaping.triu)


@kernel("roll", exact=True)
def roll(x: Array, shifts: list[int], dims: list[int]) -> Array:
    x = x if dims else x.flatten()
    for shift, dim in zip(shifts, dims or [0], strict=True) if x.size else ():
        axis, cut = dim % x.ndim, -shift % x.shape[dim]
        parts = x[along(axis, slice(cut, None))], x[along(axis, slice(cut))]
        x = _shaping.concatenate(parts, axis)
    return x


# Padding with the tensor's own elements


def _border(x: Array, axis: int, width: int, *, reflects: bool) -> Array:
    """What goes before the axis."""
    if reflects:
        return x[along(axis, slice(max(width, 0), 0, -1))]
    shape = (*x.shape[:axis], max(width, 0), *x.shape[axis + 1 :])
    return _shaping.broadcast_to(x[along(axis, slice(1))], shape)


def _bordered(reflects: bool, x: Array, widths: list[int]) -> Array:
    for i, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        axis = x.ndim - 1 - i
        first = _border(x, axis, before, reflects=reflects)
        last = _shaping.flip(_border(_shaping.flip(x, axis), axis, after, reflects=reflects), axis)
        x = _shaping.concatenate([part for part in (first, x, last) if part.shape[axis]], axis)
        x = padded(x, axis, min(before, 0), min(after, 0))
    return x


def _bordered_backward(reflects: bool, grad: Array, x: Array, widths: list[int]) -> Array:
    return gradients(lambda x: _bordered(reflects, x, widths), [_creation.zeros(x.shape)], grad)[0]


for _mode, _reflects in (("reflection", True), ("replication", False)):
    for _name in (f"{_mode}_pad{rank}d" for rank in (1, 2, 3)):
        kernel(_name, exact=True)(functools.partial(_bordered, _reflects))
        kernel(f"{_name}_backward")(functools.partial(_bordered_backward, _reflects))


# Writing a slice, which is also the gradient of reading one


def _spread(part: Array, axis: int, kept: range, length: int) -> Array:
    """An axis of this length, with the part at the kept positions and zeros elsewhere."""
    if kept.step > 1 and len(kept) > 1:
        rows = padded(_shaping.expand_dims(part, axis + 1), axis + 1, 0, kept.step - 1)
        part = rows.reshape(*part.shape[:axis], len(kept) * kept.step, *part.shape[axis + 1 :])
    return padded(part, axis, kept.start, length - kept.start - part.shape[axis])


def _kept(part: Array, shape: Any, dim: int, bounds: slice) -> range:
    """The positions of a slice, which must have the part's shape."""
    kept, wanted = range(shape[dim])[bounds], list(shape)
    wanted[dim] = len(kept)
    require(kept.step > 0 and list(part.shape) == wanted, "the source does not fit the slice")
    return kept


@kernel("slice_backward", exact=True)
def slice_backward(grad: Array, shape: list[int], dim: int, *bounds: int) -> Array:
    return _spread(grad, dim % grad.ndim, _kept(grad, shape, dim, slice(*bounds)), shape[dim])


@kernel("select_backward", exact=True)
def select_backward(grad: Array, shape: list[int], dim: int, index: int) -> Array:
    start = range(shape[dim])[index]
    return slice_backward(_shaping.expand_dims(grad, dim), shape, dim, start, start + 1, 1)


@kernel("slice_scatter", exact=True)
def slice_scatter(x: Array, part: Array, dim: int, *bounds: int | None) -> Array:
    axis, kept = dim % x.ndim, _kept(part, x.shape, dim, slice(*bounds))
    part = cast(part, dtype_of(x))
    if kept.step == 1:
        return ops.update_slice(x, part, start=[kept.start * (i == axis) for i in range(x.ndim)])
    place = on_axis(iota([x.shape[axis]]), axis, x.ndim) - kept.start
    is_kept = (place >= 0) & (place < kept.stop - kept.start) & (place % kept.step == 0)
    return ops.where(is_kept, _spread(part, axis, kept, x.shape[axis]), x)


@kernel("select_scatter", exact=True)
def select_scatter(x: Array, part: Array, dim: int, index: int) -> Array:
    start = range(x.shape[dim])[index]
    return slice_scatter(x, _shaping.expand_dims(part, dim), dim, start, start + 1, 1)


@decomposition("as_strided_scatter")
def as_strided_scatter(
    x: torch.Tensor, part: torch.Tensor, shape: list[int], strides: list[int], offset: int | None
) -> torch.Tensor:
    """The strides and the offset refer to the whole storage of x."""
    require(list(part.shape) == shape, "the source does not fit the view")
    whole = x.as_strided([x.untyped_storage().nbytes() // x.itemsize], [1], 0).clone()
    whole.as_strided(shape, strides, x.storage_offset() if offset is None else offset).copy_(part)
    return whole.as_strided(x.shape, x.stride(), x.storage_offset())
