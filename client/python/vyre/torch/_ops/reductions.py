"""Reductions and scans."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch

from ... import _math, ops
from ..._array import Array
from .._invoke import Call
from .._table import decomposition, kernel
from .common import at_least_1d, axes_of, cast, f32, is_real, require, working

_Dims = int | list[int] | None


def _accumulator(x: Array, dtype: torch.dtype) -> Array:
    return cast(cast(x, dtype), torch.int32 if dtype == torch.bool else working(dtype))


def _reduced(name: str, x: Array, dim: _Dims) -> Array:
    axes = axes_of(x, dim)
    return getattr(ops, name)(x, axis=axes, keepdims=True) if axes else x


def _accumulated(name: str, x: Array, dim: _Dims = None, _keep: bool = False, *, call: Call) -> Any:
    return _reduced(name, _accumulator(x, call.like.dtype), dim)


for _name in ("sum", "prod", "mean"):
    kernel(_name)(functools.partial(_accumulated, _name))


def _extreme(name: str, x: Array, dim: _Dims = None, _keep: bool = False) -> Array:
    return _reduced(name, x, dim)


kernel("amax", "max.default", exact=True)(functools.partial(_extreme, "max"))
kernel("amin", "min.default", exact=True)(functools.partial(_extreme, "min"))


def _logical(name: str, x: Array, dim: _Dims = None, _keep: bool = False) -> Array:
    truth = cast(x, torch.bool)
    return truth if dim == [] else _reduced(name, truth, dim)


kernel("any")(functools.partial(_logical, "any"))
kernel("all")(functools.partial(_logical, "all"))


@kernel("argmax")
def argmax(x: Array, dim: int | None, _keep: bool) -> Array:
    return at_least_1d(x).argmax(dim)


@kernel("argmin")
def argmin(x: Array, dim: int | None, _keep: bool) -> Array:
    return at_least_1d(x).argmin(dim)


@kernel("max.dim", exact=True)
def max_and_place(x: Array, dim: int, keep: bool) -> tuple[Array, Array]:
    return _reduced("max", x, dim), argmax(x, dim, keep)


@kernel("min.dim", exact=True)
def min_and_place(x: Array, dim: int, keep: bool) -> tuple[Array, Array]:
    return _reduced("min", x, dim), argmin(x, dim, keep)


@kernel("var_mean.correction")
def var_mean(x: Array, dim: _Dims, *, correction: float | None) -> tuple[Array, Array]:
    x, count = f32(x), math.prod(x.shape[axis] for axis in axes_of(x, dim))
    mean = _reduced("mean", x, dim)
    degrees = max(count - (1 if correction is None else correction), 0)
    return _reduced("sum", _math.square(x - mean), dim) / degrees, mean


@kernel("std_mean.correction")
def std_mean(x: Array, dim: _Dims, *, correction: float | None) -> tuple[Array, Array]:
    variance, mean = var_mean(x, dim, correction=correction)
    return ops.sqrt(variance), mean


kernel("var.correction")(lambda x, dim, *, correction: var_mean(x, dim, correction=correction)[0])
kernel("std.correction")(lambda x, dim, *, correction: std_mean(x, dim, correction=correction)[0])


@kernel("cumsum")
def cumsum(x: Array, dim: int, *, call: Call) -> Array:
    return ops.cumsum(_accumulator(at_least_1d(x), call.like.dtype), axis=dim)


@kernel("cumprod")
def cumprod(x: Array, dim: int, *, call: Call) -> Array:
    return ops.cumprod(_accumulator(at_least_1d(x), call.like.dtype), axis=dim)


@kernel("logcumsumexp")
def logcumsumexp(x: Array, dim: int) -> Array:
    require(is_real(x), "it is not given floats")
    return ops.logcumsumexp(f32(at_least_1d(x)), axis=dim)


kernel("cummax", exact=True)(lambda x, dim: ops.cummax(at_least_1d(x), axis=dim))
kernel("cummin", exact=True)(lambda x, dim: ops.cummin(at_least_1d(x), axis=dim))


@decomposition("equal")
def equal(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape == b.shape and bool((a == b).all())
