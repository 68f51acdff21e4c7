"""NumPy's functions that rearrange, join, split and pick elements."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _operators, _types, _views, ops
from ._array import Array, asarray, node_of, operand_of
from ._creation import arange, diagonal_numbers
from ._errors import Error
from ._reductions import Axes, axes_among, axis_among
from ._registry import op
from ._transfer import as_shape

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = [
    "array_split",
    "broadcast_to",
    "concat",
    "concatenate",
    "expand_dims",
    "flip",
    "moveaxis",
    "pad",
    "repeat",
    "reshape",
    "split",
    "stack",
    "take",
    "take_along_axis",
    "tile",
    "transpose",
    "tril",
    "triu",
]


def _at(axis: int, entry: Any) -> tuple[Any, ...]:
    """The key that indexes one axis."""
    return *[slice(None)] * axis, entry


def _along(x: Array | ArrayLike, axis: int | None) -> tuple[Array, int]:
    """Without an axis, the elements are taken in order."""
    x = asarray(x)
    return (x.flatten(), 0) if axis is None else (x, axis_among(axis, x.ndim))


def reshape(x: Array | ArrayLike, shape: int | Sequence[int]) -> Array:
    """As numpy.reshape."""
    return asarray(x).reshape(shape)


def transpose(x: Array | ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """As numpy.transpose."""
    return asarray(x).transpose(axes)


def expand_dims(x: Array | ArrayLike, axis: int | Sequence[int]) -> Array:
    """A view with new axes of length 1."""
    x, given = asarray(x), as_shape(axis)
    rank, lengths = x.ndim + len(given), iter(x.shape)
    new = axes_among(given, rank)
    return x.reshape([1 if i in new else next(lengths) for i in range(rank)])


def moveaxis(
    x: Array | ArrayLike, source: int | Sequence[int], destination: int | Sequence[int]
) -> Array:
    """A view with some axes in new places, and the others in their old order."""
    x = asarray(x)
    old, new = axes_among(source, x.ndim), axes_among(destination, x.ndim)
    if len(old) != len(new):
        cause = f"{len(old)} axes cannot move to {len(new)} places"
        raise Error("E_ARGUMENT", cause, "Give a destination for each source.")
    others = (axis for axis in range(x.ndim) if axis not in old)
    return x.transpose([old[new.index(i)] if i in new else next(others) for i in range(x.ndim)])


def flip(x: Array | ArrayLike, axis: Axes = None) -> Array:
    """A view with the order reversed along some axes, or along all."""
    x = asarray(x)
    axes = axes_among(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if i in axes else 1) for i in range(x.ndim))]


def broadcast_to(x: Array | ArrayLike, shape: int | Sequence[int]) -> Array:
    """A read-only view that repeats x to fill a shape."""
    x = asarray(x)
    node = op("broadcast", node_of(x), shape=as_shape(shape))
    return x._rearranged(node, _views.broadcast(x._path, x.shape, node.shape))


def concatenate(arrays: Iterable[Array | ArrayLike], axis: int | None = 0) -> Array:
    """Joins arrays along an axis that they have. For None, they are flattened first."""
    parts = [_along(x, axis)[0] for x in arrays]
    return Array(_operators.joined(list(map(node_of, parts)), axis or 0))


def concat(*args: Any, **kwargs: Any) -> Array:
    """concat(arrays, axis=0) is concatenate, and concat(a, b, axis=0) is vyre.ops.concat."""
    b = args[1] if len(args) > 1 else kwargs.get("b")
    is_op = b is not None and not isinstance(b, int | np.integer)
    result: Array = (ops.concat if is_op else concatenate)(*args, **kwargs)
    return result


def stack(arrays: Iterable[Array | ArrayLike], axis: int = 0) -> Array:
    """Joins arrays along a new axis."""
    return concatenate([expand_dims(x, axis) for x in arrays], axis)


def array_split(x: Array | ArrayLike, sections: int | Sequence[int], axis: int = 0) -> list[Array]:
    """Views of so many nearly equal parts, or of the parts between some positions."""
    x, axis = _along(x, operator.index(axis))
    if np.ndim(sections):
        cuts = list(as_shape(sections))
    elif (count := as_shape(sections)[0]) > 0:
        length, longer = divmod(x.shape[axis], count)
        cuts = [i * length + min(i, longer) for i in range(1, count)]
    else:
        raise Error("E_ARGUMENT", f"an array cannot be split in {count}", "Give 1 or more parts.")
    return [x[_at(axis, slice(*ends))] for ends in itertools.pairwise([0, *cuts, None])]


def split(x: Array | ArrayLike, sections: int | Sequence[int], axis: int = 0) -> list[Array]:
    """Views of so many equal parts, or of the parts between some positions."""
    parts = array_split(x, sections, axis)
    if not np.ndim(sections) and parts[0].shape != parts[-1].shape:
        length = sum(part.shape[axis] for part in parts)
        cause = f"an axis of length {length} has no {len(parts)} equal parts"
        raise Error("E_SHAPE", cause, "Use array_split, or give the positions to split at.")
    return parts


def tile(x: Array | ArrayLike, reps: int | Sequence[int]) -> Array:
    """The whole array, repeated along each axis."""
    x, counts = asarray(x), as_shape(reps)
    rank = max(x.ndim, len(counts))
    x = x.reshape((1,) * (rank - x.ndim) + x.shape).copy()
    for axis, count in enumerate(counts, rank - len(counts)):
        x = _repeated(x, axis, count, axis)
    return x


def _repeated(x: Array, axis: int, count: int, at: int) -> Array:
    """With `count` times the length along an axis, by way of a new axis in place `at`."""
    spread = op(
        "broadcast", node_of(expand_dims(x, at)), shape=(*x.shape[:at], count, *x.shape[at:])
    )
    shape = (*x.shape[:axis], x.shape[axis] * count, *x.shape[axis + 1 :])
    return Array(op("reshape", spread, shape=shape))


def repeat(x: Array | ArrayLike, repeats: int | Sequence[int], axis: int | None = None) -> Array:
    """Each element, repeated in place. `repeats` is one count, or one for each element."""
    (x, axis), counts = _along(x, axis), as_shape(repeats)
    if min(counts, default=0) < 0 or len(counts) not in (1, x.shape[axis]):
        fix = f"Give one count or {x.shape[axis]}, none of them negative."
        raise Error("E_ARGUMENT", f"an axis cannot be repeated {list(counts)} times", fix)
    if len(counts) == 1:
        return _repeated(x, axis, counts[0], axis + 1)
    return x[_at(axis, np.repeat(np.arange(len(counts)), counts))]


def take(x: Array | ArrayLike, indices: Array | ArrayLike, axis: int | None = None) -> Array:
    """The elements at some positions along an axis."""
    x, axis = _along(x, axis)
    positions = asarray(indices)
    is_mask = positions._node.type == _types.BOOL
    return x[_at(axis, positions.astype("i32") if is_mask else positions)].copy()


def take_along_axis(
    x: Array | ArrayLike, indices: Array | ArrayLike, axis: int | None = -1
) -> Array:
    """For each line along an axis, the elements at that line's indices, as argsort gives them."""
    (x, axis), indices = _along(x, axis), asarray(indices)
    if indices.ndim != x.ndim or _types.kind(indices._node.type) != _types.INTEGER:
        cause = f"{_operators.describe(indices._node)} cannot index lines of shape {x.shape}"
        raise Error("E_SHAPE", cause, f"Give integers with {x.ndim} axes.")
    key = [
        indices if i == axis else arange(n, dtype="i32").reshape(n, *[1] * (x.ndim - 1 - i))
        for i, n in enumerate(x.shape)
    ]
    return x[tuple(key)]


def _triangle(name: str, x: Array | ArrayLike, k: int) -> Array:
    x = asarray(x)
    if not x.ndim:
        raise Error("E_SHAPE", "a single value has no triangle", "Give a matrix.")
    numbers = diagonal_numbers(*(x.shape * 2)[-2:])
    kept = _operators.binary(name, node_of(numbers), operand_of(k))
    return Array(op("where", kept, node_of(x), False))


def tril(x: Array | ArrayLike, k: int = 0) -> Array:
    """With zeros above diagonal k of the last two axes."""
    return _triangle("le", x, k)


def triu(x: Array | ArrayLike, k: int = 0) -> Array:
    """With zeros below diagonal k of the last two axes."""
    return _triangle("ge", x, k)


def _pad(
    x: Array | ArrayLike, pad_width: ArrayLike, mode: str = "constant", *, constant_values: Any = 0
) -> Array:
    x = asarray(x)
    widths = np.asarray(pad_width)
    fits = widths.ndim <= 2 and all(
        length in (1, wanted)
        for length, wanted in zip(widths.shape[::-1], (2, x.ndim), strict=False)
    )
    if not fits or widths.dtype.kind not in "iu" or (widths < 0).any():
        fix = f"Give a count, a pair (before, after), or {x.ndim} pairs, none of them negative."
        raise Error("E_ARGUMENT", f"shape {x.shape} cannot be padded by {pad_width!r}", fix)
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        fix = 'Use "constant", "edge", "reflect", "symmetric" or "wrap".'
        raise Error("E_UNSUPPORTED", f"pad has no mode {mode!r}", fix)
    pairs = np.broadcast_to(widths, (x.ndim, 2)).tolist()
    if mode != "constant":
        if any(any(pair) and not length for pair, length in zip(pairs, x.shape, strict=True)):
            cause = f"an empty axis has no elements to pad with in mode {mode!r}"
            raise Error("E_SHAPE", cause, 'Use the mode "constant".')
        for axis, pair in enumerate(pairs):
            x = x[_at(axis, np.pad(np.arange(x.shape[axis]), pair, mode))]  # type: ignore[call-overload]
        return x.copy()
    value = asarray(constant_values, _types.name(x._node.type))
    values = broadcast_to(value, (x.ndim, 2))
    for axis, pair in enumerate(pairs):
        before, after = (
            broadcast_to(values[axis, side], (*x.shape[:axis], count, *x.shape[axis + 1 :]))
            for side, count in enumerate(pair)
        )
        x = concatenate([before, x, after], axis)
    return x.copy()


def pad(*args: Any, **kwargs: Any) -> Array:
    """pad(x, pad_width, mode="constant", constant_values=0) is numpy.pad.

    pad(x, before, after, value=0) is vyre.ops.pad.
    """
    is_op = "after" in kwargs or (len(args) > 2 and not isinstance(args[2], str))
    result: Array = (ops.pad if is_op else _pad)(*args, **kwargs)
    return result
