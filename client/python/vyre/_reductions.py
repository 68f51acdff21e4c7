"""What NumPy's reductions, scans and sorts mean in terms of ops."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from . import _types
from ._errors import BadIndexError
from ._graph import Node
from ._indexing import reshape
from ._registry import convert, kind_of, op
from ._types import BOOL, F32, REAL

Axes = int | Sequence[int] | None


def axis_among(axis: int, rank: int) -> int:
    """The axis, counted from the start."""
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        fix = f"Give an axis from {-rank} to {rank - 1}." if rank else "Give no axis."
        raise BadIndexError("E_SHAPE", f"there is no axis {axis} among {rank}", fix)
    return axis % rank


def axes_among(axes: Axes, rank: int) -> list[int]:
    """The same for one, for several, or for all of them."""
    if axes is None:
        return list(range(rank))
    found = [axis_among(axis, rank) for axis in (axes if isinstance(axes, Iterable) else [axes])]
    if len(set(found)) < len(found):
        raise BadIndexError("E_SHAPE", f"{axes} names an axis twice", "Name each axis once.")
    return found


def _accumulated(name: str, x: Node, type_: int | None, **settings: Any) -> Node:
    """Bools and integers are added and multiplied in 64 bits, unless a type is asked for."""
    if type_ is None:
        wide = _types.U64 if _types.is_unsigned(x.type) else _types.I64
        type_ = x.type if kind_of(x) == REAL else wide
    x = convert(x, type_)
    return convert(op(name, convert(x, _types.U32) if type_ == BOOL else x, **settings), type_)


def total(name: str, x: Node, axis: Axes, type_: int | None, keepdims: bool) -> Node:
    """The op "sum" or "prod"."""
    return _accumulated(name, x, type_, axis=axis, keepdims=keepdims)


def _real_type(x: Node, type_: int | None) -> int:
    return type_ or (x.type if kind_of(x) == REAL else F32)


def mean(x: Node, axis: Axes, type_: int | None, keepdims: bool) -> Node:
    return op("mean", convert(x, _real_type(x, type_)), axis=axis, keepdims=keepdims)


def spread(name: str, x: Node, axis: Axes, type_: int | None, ddof: float, keepdims: bool) -> Node:
    """The variance for "var", and its root for "std"."""
    type_ = _real_type(x, type_)
    if _types.I32 <= x.type <= _types.U64 and x.size:
        # An f32 may be too coarse for the integers, and yet hold their differences.
        least = op("min", x, axis=axis, keepdims=True)
        x = op("sub", convert(x, _types.U64), convert(least, _types.U64))
    result = op("var", convert(x, F32), axis=axis, keepdims=keepdims)
    if ddof and result.size:
        count = x.size // result.size
        result = op("div", op("mul", result, count), max(count - ddof, 0))
    return convert(op("sqrt", result) if name == "std" else result, type_)


def _line(x: Node, axis: int | None) -> tuple[Node, int]:
    """Without an axis, the elements are taken in order."""
    return (reshape(x, [x.size]), 0) if axis is None else (x, axis)


def cumsum(x: Node, axis: int | None, type_: int | None, **settings: bool) -> Node:
    x, axis = _line(x, axis)
    return _accumulated("cumsum", x, type_, axis=axis, **settings)


def ranked(name: str, x: Node, axis: int | None, **settings: bool) -> Node:
    """The op "argmax", "argmin", "argsort" or "sort"."""
    line, along = _line(convert(x, _types.U8) if x.type == BOOL else x, axis)
    result = op(name, line, axis=along, **settings)
    if axis is None and settings.get("keepdims"):
        return reshape(result, [1] * len(x.shape))
    return convert(result, x.type) if name == "sort" else result
