"""Attention and softmax."""

from __future__ import annotations

import math
from typing import Any

import torch

from ... import _math, ops
from ..._array import Array
from .._table import kernel
from .common import at_least_1d, cast, dtype_of, f32


def _settings(q: Array, mask: Array | None, causal: bool, scale: float) -> dict[str, Any]:
    if mask is not None and dtype_of(mask) == torch.bool:
        mask = cast(_math.where(mask, 0.0, -math.inf), dtype_of(q))
    return {"mask": mask, "causal": causal, "offset": 0 if causal else None, "scale": scale}


@kernel("vyre::attention.default")
def attention(q: Array, k: Array, v: Array, *rest: Any) -> Any:
    return ops.attention(q, k, v, **_settings(q, *rest))


@kernel("vyre::attention_forward.default")
def attention_forward(q: Array, k: Array, v: Array, *rest: Any) -> Any:
    return ops.attention_forward(q, k, v, **_settings(q, *rest))


@kernel("vyre::attention_backward.default")
def attention_backward(
    grad: Array, y: Array, statistics: Array, q: Array, k: Array, v: Array, *rest: Any
) -> Any:
    return ops.attention_backward(q, k, v, y, statistics, grad, **_settings(q, *rest))


@kernel("_softmax")
def softmax(x: Array, dim: int, _half_to_float: bool) -> Array:
    return ops.softmax(f32(at_least_1d(x)), axis=dim) if x.size else x


@kernel("_log_softmax")
def log_softmax(x: Array, dim: int, _half_to_float: bool) -> Array:
    return ops.log_softmax(f32(at_least_1d(x)), axis=dim) if x.size else x
