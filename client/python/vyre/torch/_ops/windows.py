"""Convolution and pooling."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from ... import _creation, ops
from ..._array import Array
from .._errors import NoKernelError
from .._table import kernel
from .common import dtype_of, f32, gradients, iota

_Ints = list[int]


@kernel("convolution")
def convolution(
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: _Ints,
    padding: _Ints,
    dilation: _Ints,
    transposed: bool,
    output_padding: _Ints,
    groups: int,
) -> Array:
    if dtype_of(x) != dtype_of(weight):
        raise NoKernelError("its operands have different types")
    settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if transposed:
        return ops.conv_transpose(x, weight, bias, output_padding=output_padding, **settings)
    return ops.conv(x, weight, bias, **settings)


@kernel("convolution_backward")
def convolution_backward(
    grad: Array, x: Array, weight: Array, _bias_shape: _Ints | None, *rest: Any
) -> list[Array | None]:
    *settings, wanted = rest
    found = gradients(lambda a, b: convolution(a, b, None, *settings), [x, weight], grad)
    found.append(f32(grad).sum([0, *range(2, grad.ndim)]))
    return [each if is_wanted else None for each, is_wanted in zip(found, wanted, strict=True)]


def _batched(x: Array, rank: int) -> Array:
    """PyTorch's pools also take an input with no batch axis."""
    return x if x.ndim > rank + 1 else x.reshape(1, *x.shape)


def _max_pool(
    rank: int, x: Array, size: _Ints, stride: _Ints, padding: _Ints, dilation: _Ints, ceil: bool
) -> Any:
    settings = {"stride": stride or size, "padding": padding, "dilation": dilation}
    # The gradient goes by the indices, so the values can take the quicker way.
    return ops.max_pool(_batched(x, rank), kernel=size, ceil_mode=ceil, split_ties=True, **settings)


def _max_pool_backward(rank: int, grad: Array, x: Array, *rest: Any) -> Array:
    """Each window's gradient goes to its saved index."""
    indices, area = _batched(rest[-1], rank), math.prod(x.shape[-rank:])
    planes = iota(indices.shape, 0) * indices.shape[1] + iota(indices.shape, 1)
    positions = indices.astype("i32") + planes * area
    return ops.scatter_add(_creation.zeros(x.size), positions, f32(_batched(grad, rank)))


def _avg_pool(
    rank: int,
    x: Array,
    size: _Ints,
    stride: _Ints,
    padding: _Ints,
    ceil: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Array:
    settings = {"stride": stride or size, "padding": padding, "count_include_pad": counts_padding}
    return ops.avg_pool(_batched(x, rank), kernel=size, ceil_mode=ceil, divisor=divisor, **settings)


def _adaptive_max_pool(rank: int, x: Array, size: _Ints) -> Any:
    return ops.adaptive_max_pool(_batched(x, rank), size=size)


def _adaptive_avg_pool(rank: int, x: Array, size: _Ints) -> Array:
    return ops.adaptive_avg_pool(_batched(x, rank), size=size)


def _backward(
    pool: Callable[..., Array], rank: int, grad: Array, x: Array, *settings: Any
) -> Array:
    settings = settings or (list(grad.shape[-rank:]),)
    return gradients(lambda x: pool(rank, x, *settings), [f32(x)], _batched(grad, rank))[0]


for _rank in (2, 3):
    for _name, _function in {
        "max_pool{}d_with_indices": _max_pool,
        "max_pool{}d_with_indices_backward": _max_pool_backward,
        "adaptive_max_pool{}d": _adaptive_max_pool,
        "adaptive_max_pool{}d_backward": _max_pool_backward,
        "avg_pool{}d": _avg_pool,
        "avg_pool{}d_backward": functools.partial(_backward, _avg_pool),
        "_adaptive_avg_pool{}d": _adaptive_avg_pool,
        "_adaptive_avg_pool{}d_backward": functools.partial(_backward, _adaptive_avg_pool),
    }.items():
        kernel(_name.format(_rank))(functools.partial(_function, _rank))  # type: ignore[misc,operator,arg-type]
