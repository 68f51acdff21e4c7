"""Layer, group and batch normalisation."""

from __future__ import annotations

import math
from typing import Any

from ... import _math, ops
from ..._array import Array
from .._invoke import Call
from .._table import kernel
from .common import f32


def _rows(x: Array | None, rank: int) -> Any:
    """In f32, with the last `rank` axes merged."""
    if x is None:
        return None
    return f32(x).reshape(*x.shape[: x.ndim - rank], math.prod(x.shape[x.ndim - rank :]))


@kernel("native_layer_norm")
def layer_norm(
    x: Array, shape: list[int], weight: Array | None, bias: Array | None, eps: float
) -> tuple[Array, Array, Array]:
    x, weight, bias = (_rows(each, len(shape)) for each in (x, weight, bias))
    mean = x.mean(-1, keepdims=True)
    rstd = ops.rsqrt(_math.square(x - mean).mean(-1) + eps)
    return ops.layer_norm(x, weight, bias, eps=eps), mean, rstd


def _wanted(results: list[Array], mask: list[bool]) -> list[Array | None]:
    return [x if is_wanted else None for x, is_wanted in zip(results, mask, strict=True)]


def _input_gradient(grad: Array, normal: Array, rstd: Array, axes: list[int]) -> Array:
    """`grad` is for `normal`, which is the input after it was normalised over the axes."""
    slope = (grad * normal).mean(axes, keepdims=True)
    return (grad - grad.mean(axes, keepdims=True) - normal * slope) * rstd


@kernel("native_layer_norm_backward")
def layer_norm_backward(
    grad: Array,
    x: Array,
    shape: list[int],
    mean: Array,
    rstd: Array,
    weight: Array | None,
    _bias: Array | None,
    mask: list[bool],
) -> list[Array | None]:
    grad, x, mean, rstd, weight = (_rows(a, len(shape)) for a in (grad, x, mean, rstd, weight))
    normal, rows = (x - mean) * rstd, list(range(x.ndim - 1))
    for_input = _input_gradient(grad if weight is None else grad * weight, normal, rstd, [-1])
    return _wanted([for_input, (grad * normal).sum(rows), grad.sum(rows)], mask)


@kernel("native_group_norm")
def group_norm(x: Array, weight: Array | None, bias: Array | None, *sizes: Any) -> Any:
    *_, groups, eps = sizes
    return ops.group_norm(f32(x), _rows(weight, 1), _rows(bias, 1), groups=groups, eps=eps)


@kernel("native_group_norm_backward")
def group_norm_backward(
    grad: Array, x: Array, mean: Array, rstd: Array, weight: Array | None, *sizes: Any
) -> list[Array | None]:
    batch, channels, area, groups, mask = sizes
    grad, x = (f32(a).reshape(batch, groups, channels // groups, area) for a in (grad, x))
    mean, rstd = (f32(a).reshape(batch, groups, 1, 1) for a in (mean, rstd))
    normal = (x - mean) * rstd
    scaled = grad if weight is None else grad * f32(weight).reshape(groups, -1, 1)
    for_input = _input_gradient(scaled, normal, rstd, [2, 3])
    return _wanted([for_input, (grad * normal).sum([0, 3]), grad.sum([0, 3])], mask)


def _by_channel(values: Array | None, x: Array, default: float = 0) -> Any:
    return default if values is None else f32(values).reshape(x.shape[1], *[1] * (x.ndim - 2))


@kernel("native_batch_norm", "_native_batch_norm_legit.default")
def batch_norm(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    running_mean: Array | None,
    running_var: Array | None,
    training: bool,
    momentum: float,
    eps: float,
    *,
    call: Call,
) -> tuple[Any, ...]:
    x, axes = f32(x), [0, *range(2, x.ndim)]
    if training:
        mean = x.mean(axes, keepdims=True)
        variance = _math.square(x - mean).mean(axes, keepdims=True)
        count = math.prod(x.shape[axis] for axis in axes)
        for running, new in ((running_mean, mean), (running_var, variance * count / (count - 1))):
            if running is not None:
                running[...] = f32(running) * (1 - momentum) + new.flatten() * momentum
    else:
        mean, variance = _by_channel(running_mean, x), _by_channel(running_var, x)
    rstd = ops.rsqrt(variance + eps)
    y = (x - mean) * (rstd * _by_channel(weight, x, 1)) + _by_channel(bias, x)
    return (y, mean, rstd) if call.like[1].numel() else (y, 0, 0)


@kernel("native_batch_norm_backward")
def batch_norm_backward(
    grad: Array,
    x: Array,
    weight: Array | None,
    running_mean: Array | None,
    running_var: Array | None,
    mean: Array | None,
    rstd: Any,
    training: bool,
    eps: float,
    mask: list[bool],
) -> list[Array | None]:
    grad, axes = f32(grad), [0, *range(2, x.ndim)]
    rstd = _by_channel(rstd, x) if training else ops.rsqrt(_by_channel(running_var, x) + eps)
    normal = (f32(x) - _by_channel(mean if training else running_mean, x)) * rstd
    scale = rstd * _by_channel(weight, x, 1)
    for_input = _input_gradient(grad, normal, scale, axes) if training else grad * scale
    return _wanted([for_input, (grad * normal).sum(axes), grad.sum(axes)], mask)
