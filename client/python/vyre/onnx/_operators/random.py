"""Operators that draw random numbers, which are fresh in each run.

A node with a `seed` has a sequence of its own, which starts again when the model is prepared.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from onnx import TensorProto

from ..._array import Array, requiring
from ..._creation import ones
from ..._numbers import each_call
from ..._random import Seeds, fresh_seed
from .._table import operator
from .common import as_type, op, type_of, widened


def _draw(name: str, shape: Sequence[int], seeds: Seeds | None) -> Array:
    return op(name, shape=shape, seed=each_call(functools.partial(fresh_seed, seeds)))


@operator("RandomNormal")
def normal(
    *,
    shape: list[int],
    dtype: int = TensorProto.FLOAT,
    mean: float = 0,
    scale: float = 1,
    seed: Seeds | None = None,
) -> Array:
    return as_type(_draw("random_normal", shape, seed) * scale + mean, dtype)


@operator("RandomUniform")
def uniform(
    *,
    shape: list[int],
    dtype: int = TensorProto.FLOAT,
    low: float = 0,
    high: float = 1,
    seed: Seeds | None = None,
) -> Array:
    y = as_type(_draw("random_uniform", shape, seed) * (high - low) + low, dtype)
    return op("where", y == high, low, y)  # Rounding can reach the end, which is left out.


@operator("RandomNormalLike")
def normal_like(
    x: Array, *, dtype: int = 0, mean: float = 0, scale: float = 1, seed: Seeds | None = None
) -> Array:
    return normal(shape=list(x.shape), dtype=dtype or type_of(x), mean=mean, scale=scale, seed=seed)


@operator("RandomUniformLike")
def uniform_like(
    x: Array, *, dtype: int = 0, low: float = 0, high: float = 1, seed: Seeds | None = None
) -> Array:
    return uniform(shape=list(x.shape), dtype=dtype or type_of(x), low=low, high=high, seed=seed)


@operator("Bernoulli")
def bernoulli(p: Array, *, dtype: int = 0, seed: Seeds | None = None) -> Array:
    return as_type(_draw("random_uniform", p.shape, seed) < widened(p), dtype or type_of(p))


@operator("Multinomial")
def multinomial(
    logits: Array,
    *,
    dtype: int = TensorProto.INT32,
    sample_size: int = 1,
    seed: Seeds | None = None,
) -> Array:
    batch, classes = logits.shape
    sums = op("cumsum", op("softmax", widened(logits)))
    total = sums[:, -1:]
    total = requiring(total, total > 0, "Multinomial, whose rows must each have a finite maximum")
    targets = _draw("random_uniform", [batch, sample_size], seed) * total
    picks = op("searchsorted", sums, targets, right=True)
    return as_type(op("minimum", picks, classes - 1), dtype)


@operator("Dropout")
def dropout(
    x: Array,
    ratio: Array | float | None = None,
    training_mode: bool | None = None,
    *,
    seed: Seeds | None = None,
) -> tuple[Array, Array]:
    if not training_mode:
        return x, ones(x.shape, "bool")
    share = op("cast", 0.5 if ratio is None else ratio, dtype="f32").reshape(())
    share = requiring(share, (share >= 0) & (share < 1), "Dropout, whose ratio must be in [0, 1)")
    kept = _draw("random_uniform", x.shape, seed) >= share
    return (widened(x) * widened(kept) / (1 - share)).astype(x.dtype), kept
