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
from .common import along, as_matrix, axes_of, axis_of, iota, op, positions

# As the end of a Slice, onnxruntime takes these for "all the rest" in either direction.
_TO_THE_END = (2**31 - 1, 2**63 - 1)


@operator("ConstantOfShape")
def constant_of_shape(shape: list[int], *, value: Host | None = None) -> Array:
    return (
        vyre.zeros(shape, "f32") if value is None else vyre.full(shape, value.item(), value.dtype)
    )


@operator("EyeLike")
def eye_like(x: Array, *, dtype: int = 0, k: int = 0) -> Array:
    rows, columns = x.shape
    eye = op("eq", positions(columns, 1, 2) - positions(rows, 0, 2), k)
    return eye.astype(helper.tensor_dtype_to_np_dtype(dtype) if dtype else x.dtype)


@operator("Range")
def count_up(start: Host, limit: Host, delta: Host, *, stash_type: int = 1) -> Array:
    first, step = start.item(), delta.item()
    if isinstance(first, int):
        steps = iota(len(range(first, limit.item(), step)), "i64")
    else:  # The difference is rounded to the operands' type, as onnxruntime rounds it.
        steps = iota(max(math.ceil((limit - start).item() / step), 0), "f32")
    return op("cast", steps * step + first, dtype=start.dtype)


@operator("Reshape", on_host=True)
def reshape(x: Array, shape: list[int], *, allowzero: int = 0) -> Array:
    return x.reshape([n if n or allowzero else x.shape[axis] for axis, n in enumerate(shape)])


@operator("Flatten", on_host=True)
def flatten(x: Array, *, axis: int = 1) -> Array:
    return as_matrix(x, axis)


@operator("Squeeze", on_host=True)
def squeeze(x: Array, axes: list[int] | None = None) -> Array:
    return x.squeeze(tuple(axes) if axes else None)


@operator("Unsqueeze", on_host=True)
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


@operator("Slice", on_host=True)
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
        first, most = max(start, -x.shape[axis]), x.shape[axis] + 1
        stop = None if end in _TO_THE_END else end
        slices[axis] = slice(first, stop, max(-most, min(step, most)))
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
        first, kept = max(-before, 0), length + min(before, 0) + min(after, 0)
        if before + length + after < 0:
            raise ValueError(f"pads of {before} and {after} remove more than {length} elements")
        at = iota(before + length + after) - before
        if mode != "constant":  # What negative pads remove is not there to be repeated.
            if kept <= 0 and (at.size or x.size):
                raise ValueError(f"axis {axis} has no elements left for mode {mode} to repeat")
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
