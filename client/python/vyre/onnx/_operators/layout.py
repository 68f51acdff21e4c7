"""Operators that make arrays, or rearrange them in a way that does not depend on data."""

from __future__ import annotations

import itertools
import math
from typing import Literal

import numpy as np
from onnx import helper

import vyre

from ..._array import Array
from .._graph import Host
from .._table import operator
from .common import along, as_matrix, axes_of, axis_of, op, positions


@operator("ConstantOfShape")
def constant_of_shape(shape: list[int], *, value: Host | None = None) -> Array:
    return vyre.zeros(shape) if value is None else vyre.full(shape, value.item(), value.dtype)


@operator("EyeLike")
def eye_like(x: Array, *, dtype: int = 0, k: int = 0) -> Array:
    rows, columns = x.shape
    eye = op("eq", positions(columns, 1, 2) - positions(rows, 0, 2), k)
    return eye.astype(helper.tensor_dtype_to_np_dtype(dtype) if dtype else x.dtype)


@operator("Range")
def count_up(start: Host, limit: Host, delta: Host, *, stash_type: int = 1) -> Array:
    first, step = start.item(), delta.item()
    count = max(math.ceil((limit.item() - first) / step), 0)
    steps = vyre.arange(count, dtype="i64" if isinstance(first, int) else "f32")
    return op("cast", steps * step + first, start.dtype)


@operator("Reshape")
def reshape(x: Array, shape: list[int], *, allowzero: int = 0) -> Array:
    return x.reshape([n if n or allowzero else x.shape[axis] for axis, n in enumerate(shape)])


@operator("Flatten")
def flatten(x: Array, *, axis: int = 1) -> Array:
    return as_matrix(x, axis)


@operator("Squeeze")
def squeeze(x: Array, axes: list[int] | None = None) -> Array:
    return x.squeeze(axes)


@operator("Unsqueeze")
def unsqueeze(x: Array, axes: list[int]) -> Array:
    shape = list(x.shape)
    for axis in sorted(axes_of(axes, x.ndim + len(axes))):
        shape.insert(axis, 1)
    return x.reshape(shape)


@operator("Transpose")
def transpose(x: Array, *, perm: list[int] | None = None) -> Array:
    return x.transpose(perm) if perm else x.T


@operator("Expand")
def expand(x: Array, shape: list[int]) -> Array:
    return op("broadcast", x, shape=np.broadcast_shapes(x.shape, shape))


@operator("Tile")
def tile(x: Array, repeats: list[int]) -> Array:
    for axis, (length, count) in enumerate(zip(x.shape, repeats, strict=True)):
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        rows, columns = as_matrix(x, axis).shape
        copies = op("broadcast", x.reshape(rows, 1, columns), shape=[rows, count, columns])
        x = copies.reshape(*before, count * length, *after)
    return x


@operator("Concat")
def concat(*parts: Array, axis: int) -> Array:
    return vyre.concatenate(parts, axis)


def _cut(x: Array, slices: dict[int, slice]) -> Array:
    return x[tuple(slices.get(axis, slice(None)) for axis in range(x.ndim))]


@operator("Slice")
def slice_of(
    x: Array,
    starts: list[int],
    ends: list[int],
    axes: list[int] | None = None,
    steps: list[int] | None = None,
) -> Array:
    slices = {}
    chosen = axes_of(axes or range(len(starts)), x.ndim)
    for axis, start, end, step in zip(
        chosen, starts, ends, steps or [1] * len(starts), strict=True
    ):
        # Going backwards from before the start, Python takes nothing and ONNX the first element.
        slices[axis] = slice(max(start, -x.shape[axis]), end, step)
    return _cut(x, slices)


@operator("Split")
def split(
    x: Array, split: list[int] | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> list[Array]:
    axis = axis_of(axis, x.ndim)
    if split and (sum(split) != x.shape[axis] or min(split) < 0):
        raise ValueError(f"parts of {split} do not make a length of {x.shape[axis]}")
    lengths = split or [math.ceil(x.shape[axis] / outputs)] * outputs
    edges = itertools.accumulate(lengths, initial=0)
    return [_cut(x, {axis: slice(*pair)}) for pair in itertools.pairwise(edges)]


def _source(at: Array, length: int, mode: str) -> Array:
    """Where in an axis each position of the padded one is found."""
    if mode == "wrap":
        return at % length
    if mode == "edge" or length == 1:
        return op("clamp", at, min=0, max=length - 1)
    return length - 1 - abs(at % (2 * length - 2) - (length - 1))


@operator("Pad")
def pad(
    x: Array,
    pads: list[int],
    value: Array | float | None = None,
    axes: list[int] | None = None,
    *,
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
) -> Array:
    half = len(pads) // 2
    for axis, before, after in zip(axes_of(axes, x.ndim), pads[:half], pads[half:], strict=True):
        if not before and not after:
            continue
        length = x.shape[axis]
        at = vyre.arange(-before, length + after)
        if mode != "constant":  # What negative pads remove is not there to be repeated.
            first, kept = max(-before, 0), length + min(before, 0) + min(after, 0)
            x = op("gather", x, first + _source(at - first, kept, mode), axis=axis)
            continue
        # Past the end a gather reads 0, but before the start it counts from the end.
        x = op("gather", x, op("where", at < 0, length, at), axis=axis)
        if value is not None:
            filler = value.reshape(()) if isinstance(value, Array) else value
            x = op("where", along((at < 0) | (at >= length), axis, x.ndim), filler, x)
    return x


@operator("Trilu")
def triangle(x: Array, k: Array | None = None, *, upper: int = 1) -> Array:
    rows, columns = x.shape[-2:]
    diagonal = (positions(columns, 1, 2) - positions(rows, 0, 2)).astype("i64")
    edge = 0 if k is None else k.reshape(())
    return op("where", diagonal >= edge if upper else diagonal <= edge, x, vyre.zeros((), x.dtype))


@operator("DepthToSpace")
def depth_to_space(x: Array, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Array:
    (n, c, h, w), b = x.shape, blocksize
    if mode == "DCR":
        blocks = x.reshape(n, b, b, c // b**2, h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, c // b**2, b, b, h, w).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, c // b**2, h * b, w * b)


@operator("SpaceToDepth")
def space_to_depth(x: Array, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Array:
    (n, c, h, w), b = x.shape, blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = x.reshape(n, c, h // b, b, w // b, b).transpose(order)
    return blocks.reshape(n, c * b**2, h // b, w // b)
