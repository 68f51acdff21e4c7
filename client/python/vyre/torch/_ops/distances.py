"""Distances between the rows of matrices."""

from __future__ import annotations

import math
from typing import Any

from ... import _creation, _shaping, ops
from ..._array import Array
from .._table import kernel
from .common import dtype_of, f32, is_real, require
from .creation import places_in
from .indexing import added


def norm(x: Array, p: float) -> Array:
    """Over the last axis."""
    if p == 0 or not x.shape[-1]:
        return f32(x != 0).sum(-1)
    if abs(p) == math.inf:
        return abs(x).max(-1) if p > 0 else abs(x).min(-1)
    return ops.sqrt((x * x).sum(-1)) if p == 2 else (abs(x) ** p).sum(-1) ** (1 / p)


def _norm_backward(grad: Array, x: Array, p: float, norms: Array) -> Array:
    """For an infinite p, each of several largest elements takes the whole gradient."""
    grad, norms = f32(grad)[..., None], f32(norms)[..., None]
    if p == math.inf:  # The norms may have been rounded to 16 bits.
        slopes = f32(abs(x) == norm(x, p)[..., None])
    else:
        slopes = (abs(x) / norms) ** (p - 1) if p else f32(0)
    return ops.where((x == 0) | (norms == 0), 0, grad * ops.sign(x) * slopes)


def _differences(a: Array, b: Array) -> Array:
    require(is_real(a) and dtype_of(a) == dtype_of(b), "it is not given floats of one type")
    return f32(a)[..., :, None, :] - f32(b)[..., None, :, :]


@kernel("_cdist_forward")
def cdist(a: Array, b: Array, p: float, _mode: Any) -> Array:
    return norm(_differences(a, b), p)


@kernel("_cdist_backward")
def cdist_backward(grad: Array, a: Array, b: Array, p: float, norms: Array) -> Array:
    return _norm_backward(grad, _differences(a, b), p, norms).sum(-2)


def _pairs(x: Array) -> tuple[Array, Array, Array]:
    """The two rows of each pair, and their difference."""
    require(is_real(x) and x.ndim == 2, "it is not given a matrix of floats")
    above = _shaping.triu(_creation.ones((len(x), len(x)), "bool"), 1)
    first, second = places_in(above, math.comb(len(x), 2))
    return first, second, ops.gather(f32(x), first) - ops.gather(f32(x), second)


@kernel("_pdist_forward")
def pdist(x: Array, p: float) -> Array:
    return norm(_pairs(x)[2], p)


@kernel("_pdist_backward")
def pdist_backward(grad: Array, x: Array, p: float, norms: Array) -> Array:
    first, second, differences = _pairs(x)
    slopes = _norm_backward(grad, differences, p, norms)
    return added(added(_creation.zeros(x.shape), first, slopes), second, -slopes)
