"""Random ops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ... import _shaping, ops
from ..._array import Array, requiring
from .._invoke import Call
from .._layout import layout_of
from .._table import kernel
from .common import cast, dtype_of, f32, is_real, require

_Sampler = Callable[..., Array]


def uniform(shape: Sequence[int], call: Call) -> Array:
    """In [0, 1), in f32."""
    return ops.random_uniform(shape=shape, seed=call.key())


def _normal(shape: Sequence[int], call: Call) -> Array:
    return ops.random_normal(shape=shape, seed=call.key())


def _exponential(shape: Sequence[int], call: Call) -> Array:
    """With a rate of 1. It is never 0, since callers divide by it."""
    return ops.maximum(-ops.log1p(-uniform(shape, call)), 2.0**-26)


def _bits(shape: Sequence[int], call: Call) -> Array:
    """Any u64, each as likely as the others."""
    low, middle, high = cast(uniform([3, *shape], call) * 2.0**24, torch.uint64)
    return low | middle << 24 | high << 48


def _fills(name: str) -> Callable[[_Sampler], _Sampler]:
    """Enters an op that fills a tensor from a distribution whose parameters are numbers."""

    def enter(sampler: _Sampler) -> _Sampler:
        @kernel(name)
        def fill(x: Array, *parameters: Any, call: Call) -> None:
            # The meta kernels take any parameters, so one draw on the CPU checks them.
            one = torch.empty(1, dtype=dtype_of(x), device="cpu")
            call.op(one, *parameters, generator=torch._C.Generator())
            require(not layout_of(call.args[0]).is_expanded, "its elements overlap")
            x[...] = cast(sampler(x, call, *parameters), dtype_of(x))

        return sampler

    return enter


_fills("normal_")(lambda x, call, mean, std: _normal(x.shape, call) * std + mean)
_fills("log_normal_")(lambda x, call, mean, std: ops.exp(_normal(x.shape, call) * std + mean))
_fills("exponential_")(lambda x, call, rate: _exponential(x.shape, call) / rate)
_fills("geometric_")(lambda x, call, p: ops.ceil(_exponential(x.shape, call) / -math.log1p(-p)))


@_fills("uniform_")
def _between(x: Array, call: Call, low: float, high: float) -> Array:
    values = cast(uniform(x.shape, call) * (high - low) + low, dtype_of(x))
    return ops.where(values == cast(high, dtype_of(x)), cast(low, dtype_of(x)), values)


@_fills("cauchy_")
def _cauchy(x: Array, call: Call, median: float, sigma: float) -> Array:
    return ops.tan((uniform(x.shape, call) - 0.5) * math.pi) * sigma + median


@_fills("random_")
def _integers(x: Array, call: Call, *bounds: int | None) -> Array:
    """Without an end, they go up to the last integer before the first that the type lacks."""
    start, end = (0, None, *bounds)[-2:] if len(bounds) != 1 else (0, bounds[0])
    dtype, start = dtype_of(x), start or 0
    if end is None and dtype.is_floating_point:
        end = int(2 / torch.finfo(dtype).eps) + 1
    elif end is None:
        end = 2 if dtype == torch.bool else min(torch.iinfo(dtype).max + 1, 2**63)
    if dtype.is_floating_point:  # Rounding must not take a value outside the bounds.
        limit = 2 / torch.finfo(dtype).eps
        require(-limit <= start and end <= limit + 1, "its type lacks some integers of the range")
    bits = _bits(x.shape, call)
    return cast(ops.rem(bits, end - start) if end - start < 2**64 else bits, torch.int64) + start


@kernel("randperm")
def randperm(count: int, *, call: Call) -> Array:
    dtype = call.like.dtype
    most = 2 / torch.finfo(dtype).eps if dtype.is_floating_point else torch.iinfo(dtype).max
    require(count - 1 <= most, "its type lacks some integers of the range")
    return ops.argsort(_bits([count], call))


@kernel("normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor")
def normal(mean: Any, std: Any, *, call: Call) -> Array:
    require(call.like.is_floating_point(), "its result is not a float")
    if isinstance(std, Array):
        std = requiring(f32(std), std >= 0, "the standard deviation of normal must not be negative")
    else:
        require(std >= 0, "its standard deviation is negative")
    return _normal(call.like.shape, call) * std + f32(mean)


@kernel("bernoulli")
def bernoulli(x: Array, p: Any = None, *, call: Call) -> Array:
    p = x if p is None else p
    if isinstance(p, Array):
        require(is_real(p), "its probabilities are not floats")
        p = requiring(p, (p >= 0) & (p <= 1), "the probabilities of bernoulli must be from 0 to 1")
    else:
        require(0 <= p <= 1, "its probability is not from 0 to 1")
    return uniform(x.shape, call) < _shaping.broadcast_to(f32(p), x.shape)


@kernel("bernoulli_")
def bernoulli_(x: Array, p: Any, *, call: Call) -> None:
    require(not layout_of(call.args[0]).is_expanded, "its elements overlap")
    x[...] = bernoulli(x, p, call=call)


@kernel("rrelu_with_noise", "rrelu_with_noise_")
def rrelu(
    x: Array, noise: Array, low: float, high: float, training: bool, generator: Any, *, call: Call
) -> Array:
    require(is_real(x) and low <= high, "it is not given floats and a range")
    require(generator is None, "it is given a generator")
    drawn = uniform(x.shape, call) * (high - low) + low if training else f32((low + high) / 2)
    slopes = ops.where(x <= 0, drawn, 1)
    if training:
        noise[...] = slopes
    y = f32(x) * slopes
    if call.op._opname.endswith("_"):
        x[...] = y
    return y


@kernel("native_dropout")
def dropout(x: Array, p: float, train: bool | None, *, call: Call) -> tuple[Array, Any]:
    if train is False:
        return x, True
    kept = uniform(x.shape, call) >= p
    return f32(x) * f32(kept) * (1 / (1 - p) if p < 1 else 0.0), kept


@kernel("multinomial")
def multinomial(weights: Array, count: int, replacement: bool, *, call: Call) -> Array:
    require(is_real(weights) and count > 0, "it is not given floats and a positive count")
    weights = f32(weights)
    total = weights.sum(-1, keepdims=True)
    is_valid = (weights >= 0) & (total > 0) & (total < torch.inf)
    label = "the probabilities of multinomial must be finite, not negative, and not all 0"
    weights = requiring(weights, is_valid, label)
    if replacement and count > 1:
        sums = weights.cumsum(-1)
        targets = uniform(call.like.shape, call) * sums[..., -1:]
        return ops.minimum(ops.searchsorted(sums, targets, right=True), weights.shape[-1] - 1)
    # The first of several exponential waits to end, each with its weight as its rate.
    return ops.topk(weights / _exponential(weights.shape, call), k=count)[1]
