"""Operators that reduce, scan or order along axes."""

from __future__ import annotations

import math
from collections.abc import Callable

import vyre

from ..._array import Array
from .._table import operator
from .common import axes_of, extreme, is_float, op, results_of, widened

_Reduce = Callable[[Array, list[int]], Array]  # It keeps the axes, with a length of 1.


def _library(name: str, x: Array, axes: list[int]) -> Array:
    return op(name, x, axis=axes, keepdims=True) if axes else x


def total(x: Array, axes: list[int]) -> Array:
    return _library("sum", x, axes)


def _extremum(sign: int) -> _Reduce:
    def reduce(x: Array, axes: list[int]) -> Array:
        if x.size:
            return _library("max" if sign > 0 else "min", x, axes)
        shape = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
        return vyre.full(shape, extreme(x, -sign), x.dtype)

    return reduce


def _mean(x: Array, axes: list[int]) -> Array:
    """That of nothing is 0, as in onnxruntime. An exported EmbeddingBag relies on it."""
    if is_float(x):
        return _library("mean" if x.size else "sum", x, axes)
    sums = total(x.astype("i64"), axes)
    return op("div", sums, max(x.size // max(sums.size, 1), 1))


def log_sum_exp(x: Array, axes: list[int]) -> tuple[Array, Array]:
    """In two parts: the greatest element, and what the others add, however little that is."""
    peak = _extremum(1)(widened(x), axes)
    peak = op("where", abs(peak) < math.inf, peak, 0)
    others = total(op("where", x == peak, 0, op("exp", x - peak)), axes)
    return peak, op("log1p", others + (total(widened(x == peak), axes) - 1))


_REDUCTIONS: dict[str, _Reduce] = {
    "ReduceL1": lambda x, axes: total(abs(x), axes),
    "ReduceL2": lambda x, axes: op("sqrt", total(widened(x) ** 2, axes)),
    "ReduceLogSum": lambda x, axes: op("log", total(widened(x), axes)),
    "ReduceLogSumExp": lambda x, axes: op("add", *log_sum_exp(x, axes)),
    "ReduceMax": _extremum(1),
    "ReduceMean": _mean,
    "ReduceMin": _extremum(-1),
    "ReduceProd": lambda x, axes: _library("prod", x, axes),
    "ReduceSum": total,
    "ReduceSumSquare": lambda x, axes: total(x * x, axes),
}


def _enter_reduction(name: str, reduce: _Reduce) -> None:
    @operator(name)
    def reduction(
        x: Array, axes: list[int] | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Array:
        axes = axes_of(axes or ([] if noop_with_empty_axes else None), x.ndim)
        y = reduce(x, axes)
        y = y if y.dtype == x.dtype else y.astype(x.dtype)
        return y if keepdims else y.squeeze(axes)


def _enter_search(name: str) -> None:
    @operator(name)
    def search(x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
        if select_last_index:
            x = x[(*[slice(None)] * axes_of([axis], x.ndim)[0], slice(None, None, -1))]
        found = op(name.lower(), x, axis=axis, keepdims=bool(keepdims)).astype("i64")
        return x.shape[axis] - 1 - found if select_last_index else found


for _entry in _REDUCTIONS.items():
    _enter_reduction(*_entry)
_enter_search("ArgMax")
_enter_search("ArgMin")


@operator("CumSum")
def cumulative_sum(x: Array, axis: int, *, exclusive: int = 0, reverse: int = 0) -> Array:
    return op("cumsum", x, axis=axis, exclusive=bool(exclusive), reverse=bool(reverse))


@operator("CumProd")
def cumulative_product(x: Array, axis: int, *, exclusive: int = 0, reverse: int = 0) -> Array:
    order = slice(None, None, -1 if reverse else 1)
    y = x.swapaxes(axis, -1)[..., order]
    if exclusive:
        y = vyre.concatenate([vyre.ones_like(y[..., :1]), y[..., :-1]], -1)
    return op("cumprod", y)[..., order].swapaxes(axis, -1)


@operator("Einsum")
def einsum(*operands: Array, equation: str) -> Array:
    return vyre.einsum(equation, *operands)


@operator("TopK")
def top_k(
    x: Array, k: int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Array, Array]:
    values, indices = results_of("topk", x, k=k, axis=axis, largest=bool(largest))
    return values, indices.astype("i64")
