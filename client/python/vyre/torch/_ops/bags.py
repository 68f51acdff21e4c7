"""Embeddings that are reduced in bags, or limited in norm."""

from __future__ import annotations

import math
from typing import Any

import torch

from ... import _creation, ops
from ..._array import Array, requiring
from .._table import kernel
from .common import cast, dtype_of, f32, iota, is_real, require
from .distances import norm
from .indexing import added, checked, embedding_backward, replaced

_SUM, _MEAN, _MAX = range(3)


def _maxima(rows: Array, tokens: Array, bags: Array, count: int) -> tuple[Array, Array]:
    """The greatest element of each bag in each column, and the first token that has it."""
    shape, length = (count, rows.shape[1]), len(rows)
    greatest = ops.scatter_reduce(_creation.full(shape, -math.inf), bags, rows, reduce="max")
    has_it = (rows == ops.gather(greatest, bags)) | (rows != rows)
    places = ops.where(has_it, iota(rows.shape), length)
    first = ops.scatter_reduce(_creation.full(shape, length, "i32"), bags, places, reduce="min")
    return ops.where(first < length, greatest, 0), ops.gather(tokens, first)


@kernel("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    table: Array,
    tokens: Array,
    offsets: Array,
    _by_frequency: bool,
    mode: int,
    _sparse: bool,
    weights: Array | None,
    has_last_offset: bool,
    padding: int,
) -> tuple[Any, ...]:
    """Also each token's bag, the bags' sizes, and the tokens of the maxima, for the backward op."""
    require(is_real(table) and tokens.ndim == offsets.ndim == 1, "its arguments do not fit")
    require(weights is None or mode == _SUM, "only a sum has weights")
    count, offsets = offsets.size - has_last_offset, cast(offsets, torch.int64)
    is_valid = (offsets[:1] == 0).all() & (offsets[1:] >= offsets[:-1]).all()
    label = "the offsets of embedding_bag must rise from 0 to at most the number of tokens"
    offsets = requiring(offsets, is_valid & (offsets[-1:] <= tokens.size).all(), label)
    found = ops.searchsorted(offsets, cast(iota([tokens.size]), torch.int64), right=True)
    # A write out of range is dropped, and a read gives 0.
    bags = ops.where(tokens == padding, offsets.size, cast(found, torch.int32) - 1)
    sizes = added(_creation.zeros(offsets.size, "i32"), bags, _creation.ones(tokens.size, "i32"))
    rows = f32(ops.embedding(table, tokens))
    if mode == _MAX:
        greatest, chosen = _maxima(rows, tokens, bags, count)
        return greatest, bags, sizes, chosen
    rows = rows if weights is None else rows * f32(weights)[:, None]
    sums = added(_creation.zeros((count, table.shape[1])), bags, rows)
    return (
        sums / f32(ops.maximum(sizes[:count, None], 1)) if mode == _MEAN else sums,
        bags,
        sizes,
        0,
    )


@kernel("_embedding_bag_backward", meta=False)
def embedding_bag_backward(
    grad: Array,
    tokens: Array,
    _offsets: Array,
    bags: Array,
    sizes: Array,
    chosen: Array,
    count: int,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Array | None,
    padding: int,
) -> Array:
    require(not sparse, "its result is sparse")
    require(bags.size == tokens.size, "its forward op ran on the CPU")
    dtype, grad, width = dtype_of(grad), f32(grad), grad.shape[1]
    sizes = sizes[: len(grad), None]
    if mode == _MAX:
        places = cast(chosen, torch.int32) * width + iota(grad.shape, 1)
        total = added(_creation.zeros(count * width), places, ops.where(sizes > 0, grad, 0))
        return cast(total.reshape(count, width), dtype)
    rows = ops.gather(grad / f32(ops.maximum(sizes, 1)) if mode == _MEAN else grad, bags)
    rows = rows if weights is None else rows * f32(weights)[:, None]
    return cast(embedding_backward(rows, tokens, count, padding, by_frequency), dtype)


@kernel("_embedding_bag_per_sample_weights_backward")
def bag_weights_backward(
    grad: Array, table: Array, tokens: Array, _offsets: Array, bags: Array, *_: Any
) -> Array:
    require(bags.size == tokens.size, "its forward op ran on the CPU")
    return (f32(ops.gather(grad, bags)) * f32(ops.embedding(table, tokens))).sum(1)


@kernel("embedding_renorm_")
def embedding_renorm_(table: Array, tokens: Array, most: float, p: float) -> None:
    require(table.ndim == 2 and is_real(table), "its table is not a matrix of floats")
    places = checked(tokens.flatten(), len(table), from_end=True)
    rows = f32(ops.gather(table, places))
    norms = norm(rows, p)[:, None]
    rows = ops.where(norms > most, rows * (most / (norms + 1e-7)), rows)
    table[...] = replaced(table, places, cast(rows, dtype_of(table)))
