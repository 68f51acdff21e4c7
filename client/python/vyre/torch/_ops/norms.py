"""Layer, group and batch normalisation."""

from __future__ import annotations

import math
from typing import Any

from ... import _math, ops
from ..._array import Array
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
