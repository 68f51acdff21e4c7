"""NumPy's functions that make arrays."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _indexing, _operators, _types
from ._array import Array, array, asarray, node_of, operand_of
from ._errors import Error
from ._numbers import Traced
from ._registry import op
from ._transfer import as_shape

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

__all__ = [
    "arange",
    "empty",
    "empty_like",
    "eye",
    "from_dlpack",
    "full",
    "full_like",
    "linspace",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]

_Shape = int | Sequence[int]


def from_dlpack(tensor: Any) -> Array:
    """Copies a DLPack tensor in host memory, such as one of PyTorch's, to the device."""
    return array(tensor)


def full(shape: _Shape, value: Array | ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """An array filled with one value, whose type it has by default."""
    operand = operand_of(value, dtype)
    type_ = _operators.common_type([operand]) if dtype is None else _types.asked_for(dtype)
    return Array(_indexing.spread(_operators.stored_as(operand, type_), as_shape(shape)))


def zeros(shape: _Shape, dtype: DTypeLike | None = "f32") -> Array:
    """An array of zeros."""
    return full(shape, 0, "f32" if dtype is None else dtype)


def ones(shape: _Shape, dtype: DTypeLike | None = "f32") -> Array:
    """An array of ones."""
    return full(shape, 1, "f32" if dtype is None else dtype)


def empty(shape: _Shape, dtype: DTypeLike | None = "f32") -> Array:
    """The same as zeros, which cost nothing until they are used."""
    return zeros(shape, dtype)


def full_like(
    x: Array | ArrayLike,
    value: Array | ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    shape: _Shape | None = None,
) -> Array:
    """An array filled with one value, with the type and shape of x unless others are given."""
    like = x if isinstance(x, np.ndarray) else asarray(x)
    type_ = like._node.type if isinstance(like, Array) else _types.of(like.dtype)
    dtype = _types.name(type_) if dtype is None else dtype
    return full(like.shape if shape is None else shape, value, dtype)


def zeros_like(
    x: Array | ArrayLike, dtype: DTypeLike | None = None, *, shape: _Shape | None = None
) -> Array:
    """Zeros with the type and shape of x."""
    return full_like(x, 0, dtype, shape=shape)


def ones_like(
    x: Array | ArrayLike, dtype: DTypeLike | None = None, *, shape: _Shape | None = None
) -> Array:
    """Ones with the type and shape of x."""
    return full_like(x, 1, dtype, shape=shape)


def empty_like(
    x: Array | ArrayLike, dtype: DTypeLike | None = None, *, shape: _Shape | None = None
) -> Array:
    """The same as zeros_like."""
    return zeros_like(x, dtype, shape=shape)


def _is_real(dtype: DTypeLike | None) -> bool:
    return dtype is None or _types.kind(_types.asked_for(dtype)) == _types.REAL


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: DTypeLike | None = None) -> Array:
    """As numpy.arange: of i64 for integers, and otherwise of f32."""
    given = (0, start, step) if stop is None else (start, stop, step)
    start, stop, step = (x.item() if hasattr(x, "item") else x for x in given)
    if not step:
        raise Error("E_ARGUMENT", "arange has a step of 0", "Give another step.")
    if not all(isinstance(x, int) for x in (start, stop, step)):
        # On the host, so that each value is rounded to f32 only once.
        start, stop, step = map(float, (start, stop, step))
        return array(
            np.arange(start, stop, step, dtype=float if _is_real(dtype) else np.int64), dtype
        )
    values = range(start, stop, step)
    # A GPU counts faster in 32 bits.
    working = "i32" if max(abs(start), abs(stop), abs(step)) < 2**30 else "i64"
    counts = Array(op("iota", shape=[len(values)], dtype=working))
    return (counts if (start, step) == (0, 1) else counts * step + start).astype(
        "i64" if dtype is None else dtype
    )


def linspace(
    start: Array | ArrayLike,
    stop: Array | ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """As numpy.linspace: `num` evenly spaced values, of f32 by default."""
    if (num := operator.index(num)) < 0:
        raise Error("E_ARGUMENT", f"linspace cannot make {num} values", "Ask for 0 or more.")
    is_real = _is_real(dtype)
    if not isinstance(start, Array | Traced) and not isinstance(stop, Array | Traced):
        host = np.linspace(start, stop, num, endpoint)  # type: ignore[arg-type]
        return array(host if is_real else np.floor(host), dtype)
    first, last = asarray(start, "f32"), asarray(stop, "f32")
    steps = max(num - bool(endpoint), 1)
    counts = arange(num, dtype="f32").reshape(num, *[1] * max(first.ndim, last.ndim))
    # Multiplying first keeps whole numbers exact.
    values = first + counts * (last - first) / steps
    if endpoint and num > 1:
        values[-1] = last
    if not is_real:
        values = Array(op("floor", node_of(values)))
    return values if dtype is None else values.astype(dtype)


def eye(n: int, m: int | None = None, k: int = 0, dtype: DTypeLike | None = "f32") -> Array:
    """A matrix with ones on diagonal k, and zeros elsewhere."""
    return (diagonal_numbers(n, n if m is None else m) == k).astype(
        "f32" if dtype is None else dtype
    )


def diagonal_numbers(rows: int, columns: int) -> Array:
    """For each element of a matrix, its column less its row."""
    down, across = (op("iota", shape=(rows, columns), axis=axis) for axis in (0, 1))
    return Array(op("sub", across, down))
