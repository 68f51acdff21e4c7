"""Operators on integers of under 8 bits, and onnxruntime's operators for weights in blocks."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from ..._array import Array
from ..._creation import full
from .._packing import GATHER_BLOCKS, MATMUL_N_BITS, SATURATE, UNPACK, WRAP
from .._rewrite import LINEAR_4BIT
from .._table import operator
from .common import axis_of, iota, is_float, op, widened
from .quantized import dequantize


@operator(UNPACK)
def unpack(words: Array, *, bits: int, signed: bool, shape: list[int]) -> Array:
    fields = op("unpack_bits", words, bits=bits, signed=signed)
    return fields[: math.prod(shape)].reshape(shape).astype("i8" if signed else "u8")


@operator(WRAP)
def wrap(x: Array, *, bits: int, signed: bool) -> Array:
    """A cast. An integer keeps its low bits, and a float out of range gives 0, as in ml_dtypes."""
    whole = op("cast", x, dtype="i32")
    low = op("cast", whole, dtype="i8" if signed else "u8")
    y = op("shr", op("shl", low, 8 - bits), 8 - bits)
    return op("where", y == whole, y, 0) if is_float(x) else y


@operator(SATURATE)
def saturate(x: Array, *, bits: int, signed: bool) -> Array:
    least = -(2 ** (bits - 1)) if signed else 0
    return op("clamp", x, min=least, max=least + 2**bits - 1)


def _require_depth(x: Array, depth: int) -> None:
    if x.shape[-1:] != (depth,):
        raise ValueError(f"its input's last axis must have a length of {depth}")


@operator(LINEAR_4BIT)
def linear_4bit(
    x: Array, scale: Array, bias: Array | None, words: Array, zero: Array | None, *, depth: int
) -> Array:
    """The words may have rows past the depth, which fill the last block."""
    _require_depth(x, depth)
    if spare := 8 * len(words) - depth:
        x = op("pad", x, before=[0] * x.ndim, after=[0] * (x.ndim - 1) + [spare])
    zero = full(scale.shape, 8, "u32") if zero is None else zero.astype("u32")
    return op("linear_4bit", x, words, scale, zero, bias)


def _fields(packed: Array, bits: int) -> Array:
    """The fields of the bytes along the last axis, lowest first."""
    fields = op("shr", packed[..., None], iota(8 // bits, "u8") * bits) & ((1 << bits) - 1)
    return fields.reshape(*packed.shape[:-1], packed.shape[-1] * 8 // bits)


@operator(MATMUL_N_BITS, typed_as=0)
def matmul_n_bits(
    x: Array,
    packed: Array,
    scale: Array,
    zero: Array | None = None,
    g_idx: Array | None = None,
    bias: Array | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: Literal[2, 4, 8] = 4,
    accuracy_level: int = 0,
    weight_prepacked: Literal[0] = 0,
) -> Array:
    """The usual case, with constant weights of 4 bits, has become linear_4bit by now."""
    _require_depth(x, K)
    groups = -(-K // block_size)
    blocks = op("div", iota(K), block_size) if g_idx is None else g_idx[:K]
    blocks = op("check_index", blocks, length=groups, from_end=False)

    def spread(values: Array) -> Array:
        return widened(op("gather", values, blocks, axis=1))

    q = widened(_fields(packed, bits).reshape(N, groups * block_size)[:, :K])
    if zero is None:
        q = q - (1 << (bits - 1))
    else:
        zero = zero.reshape(N, -1)
        q = q - spread(zero if is_float(zero) else _fields(zero, bits))
    y = op("matmul", x, (q * spread(scale.reshape(N, groups))).astype(x.dtype).T)
    return y if bias is None else y + bias


@operator(GATHER_BLOCKS, typed_as=2)
def gather_blocks(
    q: Array,
    indices: Array,
    scale: Array,
    zero: Array | None = None,
    *,
    bits: Literal[2, 4, 8] = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    is_packed: bool = True,
) -> Array:
    """Bytes hold several weights each, unless they stand for a 4-bit type.

    Only the weights that are gathered are dequantised, since the daemon fuses the two.
    An index out of range gives zeros, as it does in onnxruntime.
    """
    if is_packed:
        q, centre = _fields(q, bits), np.uint8(2 ** (bits - 1))
        zero = full((), centre) if zero is None else _fields(zero, bits)[..., : scale.shape[-1]]
    table = dequantize(q, scale, zero, axis=quantize_axis, block_size=block_size)
    axis = axis_of(gather_axis, q.ndim)
    return op(
        "gather", table, op("where", indices < 0, indices + q.shape[axis], indices), axis=axis
    )
