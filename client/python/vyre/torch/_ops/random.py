"""Random ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from ... import _operators, ops
from ..._array import Array, node_of
from .._invoke import Call
from .._table import kernel
from .common import cast, dtype_of, f32


def uniform(shape: Sequence[int], call: Call) -> Array:
    """In [0, 1), in f32."""
    return ops.random_uniform(shape=shape, seed=call.key())


@kernel("uniform_")
def uniform_(x: Array, low: float, high: float, *, call: Call) -> None:
    values = cast(uniform(x.shape, call) * (high - low) + low, dtype_of(x))
    x[...] = ops.where(values == cast(high, dtype_of(x)), cast(low, dtype_of(x)), values)


@kernel("normal_")
def normal_(x: Array, mean: float, std: float, *, call: Call) -> None:
    x[...] = ops.random_normal(shape=x.shape, seed=call.key()) * std + mean


@kernel("bernoulli_")
def bernoulli_(x: Array, p: Any, *, call: Call) -> None:
    x[...] = uniform(x.shape, call) < f32(p)


@kernel("native_dropout")
def dropout(x: Array, p: float, train: bool | None, *, call: Call) -> tuple[Array, Any]:
    if train is False:
        return x, True
    kept = uniform(x.shape, call) >= p
    return f32(x) * f32(kept) * (1 / (1 - p) if p < 1 else 0.0), kept


@kernel("multinomial")
def multinomial(weights: Array, count: int, replacement: bool, *, call: Call) -> Array:
    weights = f32(weights)
    total = weights.sum(-1, keepdims=True)
    is_valid = (weights >= 0) & (total > 0) & (total < torch.inf)
    label = "the probabilities of multinomial must be finite, not negative, and not all 0"
    weights = Array(_operators.requiring(node_of(weights), node_of(is_valid), label))
    if replacement and count > 1:
        sums = weights.cumsum(-1)
        targets = uniform(call.like.shape, call) * sums[..., -1:]
        return ops.minimum(ops.searchsorted(sums, targets, right=True), weights.shape[-1] - 1)
    # The first of several exponential waits to end, each with its weight as its rate.
    waits = ops.maximum(-ops.log1p(-uniform(weights.shape, call)), 2.0**-26)
    return ops.topk(weights / waits, k=count)[1]
