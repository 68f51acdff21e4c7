"""Products, softmax, attention and normalisation."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from ..._array import Array
from .._patterns import ATTENTION
from .._table import operator
from .common import along, as_matrix, axis_of, op, positions, widened
from .reductions import log_sum_exp

_Stash = Literal[1, 10, 16]  # The statistics are always in f32, which is as good as any of these.
_MOST_HEAD_WIDTH = 1024  # VYRE_MAX_HEAD_WIDTH


@operator("MatMul")
def matmul(a: Array, b: Array) -> Array:
    return op("matmul", a, b)


@operator("Gemm")
def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    y = op("matmul", a.mT if transA and a.ndim > 1 else a, b.mT if transB else b)
    y = y if alpha == 1 else alpha * y
    if c is not None and beta:
        y = y + (c if beta == 1 else beta * c)
    return y if y.dtype == a.dtype else y.astype(a.dtype)


def _over_axis(
    function: Callable[[Array, int], Array], x: Array, axis: int | None, opset: int
) -> Array:
    """Before opset 13, these operators work on all the axes from theirs on, as if they were one."""
    axis = _softmax_axis(axis, x.ndim, opset)
    if opset >= 13 or axis == x.ndim - 1:
        return function(x, axis)
    return function(as_matrix(x, axis), 1).reshape(x.shape)


def _softmax_axis(axis: int | None, rank: int, opset: int) -> int:
    return axis_of((-1 if opset >= 13 else 1) if axis is None else axis, rank)


@operator("Softmax")
def softmax(x: Array, *, axis: int | None = None, opset: int) -> Array:
    def stepwise(x: Array, axis: int) -> Array:
        """ONNX defines it by these steps, and in f16 their rounding shows in the result."""
        rounded = functools.partial(op, "cast", dtype="f16")
        e = widened(rounded(op("exp", rounded(x - x.max(axis, keepdims=True)))))
        # Over a long axis, the sum can be past f16's range.
        total = op("sum", e, axis=axis, keepdims=True)
        return rounded(e / op("where", total < 65504, widened(rounded(total)), total))

    def fused(x: Array, axis: int) -> Array:
        return op("softmax", x, axis=axis)

    return _over_axis(stepwise if x.dtype == np.float16 else fused, x, axis, opset)


@operator("LogSoftmax")
def log_softmax(x: Array, *, axis: int | None = None, opset: int) -> Array:
    def formula(x: Array, axis: int) -> Array:
        peak, excess = log_sum_exp(x, [axis])
        return (x - peak - excess).astype(x.dtype)

    return _over_axis(formula, x, axis, opset)


@operator("Hardmax")
def hardmax(x: Array, *, axis: int | None = None, opset: int) -> Array:
    def mark(x: Array, axis: int) -> Array:
        best = op("argmax", x, axis=axis, keepdims=True)
        return (best == positions(x.shape[axis], axis, x.ndim)).astype(x.dtype)

    return _over_axis(mark, x, axis, opset)


@operator(ATTENTION)
def attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None = None,
    *factors: float,
    scale: float,
    axis: int | None,
    guarded: bool,
    opset: int,
) -> Array:
    """softmax(scale * q @ k + mask) @ v, by the library's op where the shapes are attention's."""
    scale *= math.prod(factors)
    scores = (*q.shape[:-1], *k.shape[-1:])
    if mask is not None and mask.dtype != q.dtype:
        # Narrowed, the lowest float would become -inf, which differs if all of a row has it.
        mask = op("where", mask > -math.inf, op("maximum", mask, -65504), mask).astype(q.dtype)
    if (
        2 <= q.ndim == k.ndim == v.ndim <= 4
        and 0 not in (*q.shape, *k.shape, *v.shape)
        and max(q.shape[-1], v.shape[-1]) <= _MOST_HEAD_WIDTH
        and q.shape[:-2] == k.shape[:-2] == v.shape[:-2]
        and _softmax_axis(axis, q.ndim, opset) == q.ndim - 1
        and (mask is None or np.broadcast_shapes(mask.shape, scores) == scores)
    ):
        if mask is not None and not guarded:
            # The op gives 0 for a query that sees no key, where a softmax gives NaN.
            rows = mask if mask.ndim else mask.reshape(1)
            sees = op("any", rows > -math.inf, axis=[-1], keepdims=True)
            mask = op("where", sees, rows, math.nan)
        heads = [x[(None,) * (4 - x.ndim)] for x in (q, k.mT, v)]
        return op("attention", *heads, mask, scale=scale).reshape(*q.shape[:-1], v.shape[-1])
    x = scale * op("matmul", q, k)
    weights = softmax(x if mask is None else x + mask, axis=axis, opset=opset)
    return op("matmul", op("where", weights == weights, weights, 0) if guarded else weights, v)


def _scaled(x: Array, scale: Array, bias: Array | None) -> Array:
    return x * scale if bias is None else x * scale + bias


@operator("LayerNormalization", typed_as=0)
def layer_normalization(
    x: Array,
    scale: Array,
    bias: Array | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> tuple[Array, Array, Array]:
    axes = list(range(axis_of(axis, x.ndim), x.ndim))
    rows = x.reshape(*x.shape[: axes[0]], math.prod(x.shape[axes[0] :]))
    y = _scaled(op("layer_norm", rows, eps=epsilon).reshape(x.shape), scale, bias)
    wide = widened(x)
    return y, wide.mean(axes, keepdims=True), op("rsqrt", wide.var(axes, keepdims=True) + epsilon)


@operator("RMSNormalization", "SimplifiedLayerNormalization", most_outputs=1, typed_as=1)
def rms_normalization(
    x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: _Stash = 1
) -> Array:
    y = op("rms_norm", as_matrix(x, axis_of(axis, x.ndim)), eps=epsilon)
    return y.reshape(x.shape).astype(scale.dtype) * scale


@operator("GroupNormalization")
def group_normalization(
    x: Array,
    scale: Array,
    bias: Array,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: _Stash = 1,
) -> Array:
    """Scale and bias have an entry for each channel or, before opset 21, for each group."""
    batch, each = x.shape[0], math.prod(x.shape[1:])
    y = op("layer_norm", x.reshape(batch, num_groups, each // num_groups), eps=epsilon)
    y = y.reshape(batch, scale.size, each // scale.size)
    return _scaled(y, scale[:, None], bias[:, None]).reshape(x.shape)


@operator("InstanceNormalization")
def instance_normalization(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    return group_normalization(x, scale, bias, num_groups=x.shape[1], epsilon=epsilon)


@operator("BatchNormalization", most_outputs=3)
def batch_normalization(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Literal[1] = 1,
    training_mode: int = 0,
) -> list[Array]:
    """In training it uses the batch's own statistics, and also gives the running ones."""
    channels, running = min(1, x.ndim - 1), []
    if training_mode:
        others = [0, *range(2, x.ndim)]
        own = [op(name, widened(x), axis=others).reshape(-1) for name in ("mean", "var")]
        running = [
            (widened(old) * momentum + new * (1 - momentum)).astype(old.dtype)
            for old, new in zip((mean, variance), own, strict=True)
        ]
        mean, variance = own
    scale, bias, mean, variance = (
        along(widened(values), channels, x.ndim) for values in (scale, bias, mean, variance)
    )
    y = _scaled(x - mean, scale * op("rsqrt", variance + epsilon), bias)
    return [y.astype(x.dtype), *running]


@operator("LpNormalization")
def lp_normalization(x: Array, *, axis: int = -1, p: Literal[1, 2] = 2) -> Array:
    powers = (abs(widened(x)) ** p).sum(axis, keepdims=True)
    norm = op("sqrt", powers) if p == 2 else powers
    return op("where", norm == 0, 0, x / norm).astype(x.dtype)


@operator("LRN")
def local_response_normalization(
    x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Array:
    at = positions(x.shape[1], 0, 2) + positions(size, 1, 2) - (size - 1) // 2
    near = op("gather", widened(x), op("where", at < 0, x.shape[1], at), axis=1)
    energy = op("sum", near * near, axis=2)
    return (x * (bias + alpha / size * energy) ** -beta).astype(x.dtype)
