"""Ops that join, pad and reorder elements."""

from __future__ import annotations

from ... import _shaping, ops
from ..._array import Array
from .._invoke import Call
from .._table import kernel
from .common import cast, dtype_of


@kernel("cat", exact=True)
def cat(parts: list[Array], dim: int, *, call: Call) -> Array | int:
    filled = [cast(x, call.like.dtype) for x in parts if x.size]
    return _shaping.concatenate(filled, dim) if filled else 0


@kernel("flip", exact=True)
def flip(x: Array, dims: list[int]) -> Array:
    return _shaping.flip(x, dims) if x.ndim else x


@kernel("constant_pad_nd", exact=True)
def constant_pad(x: Array, widths: list[int], value: float) -> Array:
    """A negative width removes elements."""
    widths = widths + [0] * (2 * x.ndim - len(widths))
    before, after = widths[-2::-2], widths[::-2]
    if not x.ndim:
        return x
    padded = ops.pad(
        x,
        before=[max(n, 0) for n in before],
        after=[max(n, 0) for n in after],
        value=cast(value, dtype_of(x)),
    )
    ends = zip(before, after, padded.shape, strict=True)
    return padded[tuple(slice(max(-first, 0), n + min(last, 0)) for first, last, n in ends)]


@kernel("repeat", exact=True)
def repeat(x: Array, counts: list[int]) -> Array:
    return _shaping.tile(x, counts)


kernel("tril", exact=True)(_shaping.tril)
kernel("triu", exact=True)(_shaping.triu)
