"""Ops that read an image between its elements: interpolation to a new size, and grid sampling."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ... import _creation, _sampling, _shaping, ops
from ..._array import Array
from .._table import kernel
from .common import cast, dtype_of, f32, gradients, iota, is_real, on_axis, require

# Each gives the weight of an element from its distance to the point that is read.
_Filter = Callable[[Array], Array]
# It resizes one axis, given the axis, the new length, the step and whether corners are aligned.
_Resize = Callable[[Array, int, int, float, bool], Array]


def _linear(distance: Array) -> Array:
    return ops.maximum(1 - distance, 0)


def _lanczos(distance: Array) -> Array:
    angle = distance * math.pi
    weight = 3 * ops.sin(angle) * ops.sin(angle / 3) / (angle * angle)
    return ops.where(distance < 1e-4, 1, ops.where(distance < 3, weight, 0))


# Interpolation


def _weighted(x: Array, axis: int, places: Array, weights: Array) -> Array:
    places = cast(places.clip(0, x.shape[axis] - 1), torch.int32)
    return (ops.gather(f32(x), places, axis=axis) * on_axis(weights, axis, x.ndim)).sum(axis + 1)


def _nearest(shift: float, x: Array, axis: int, length: int, step: float, _aligned: bool) -> Array:
    old = x.shape[axis]
    if length % old == 0 and step == np.float32(old / length):
        return _shaping.repeat(x, length // old, axis)  # Its gradient is a sum, and no scatter.
    places = cast((f32(iota([length])) + shift) * step, torch.int32)
    return ops.gather(x, ops.minimum(places, old - 1), axis=axis)


def _smooth(radius: int, x: Array, axis: int, length: int, step: float, aligned: bool) -> Array:
    if radius == 1 and length == x.shape[axis]:
        return x
    counts = f32(iota([length]))
    points = counts * step if aligned else (counts + 0.5) * step - 0.5
    return _weighted(
        x, axis, *_sampling.taps(ops.maximum(points, 0) if radius == 1 else points, radius)
    )


def _antialiased(
    filter_: _Filter, radius: int, x: Array, axis: int, length: int, step: float, _aligned: bool
) -> Array:
    """The filter widens with the step, and its part that is inside the image sums to 1."""
    if length == x.shape[axis]:
        return x
    width, centres = max(step, 1), (f32(iota([length, 1])) + 0.5) * step
    first = ops.maximum(ops.floor(centres - radius * width + 0.5), 0)
    places = first + f32(iota([2 * math.ceil(radius * width) + 1]))
    weights = ops.where(places < x.shape[axis], filter_(abs(places + 0.5 - centres) / width), 0)
    return _weighted(x, axis, places, weights / weights.sum(1, keepdims=True))


def _upsample(resize: _Resize, x: Array, lengths: list[int], *settings: Any) -> Array:
    """The settings are align_corners, in the modes that have it, and a scale for each axis."""
    has_corners = len(settings) > len(lengths)
    require(
        is_real(x) or (not has_corners and dtype_of(x) == torch.uint8), "it is not given floats"
    )
    aligned, scales = has_corners and settings[0], settings[-len(lengths) :]
    for axis, (length, scale) in enumerate(zip(lengths, scales, strict=True), 2):
        if aligned:
            step = (x.shape[axis] - 1) / (length - 1) if length > 1 else 0
        else:
            step = 1 / scale if scale and scale > 0 else x.shape[axis] / length
        x = resize(x, axis, length, float(np.float32(step)), aligned)
    return x


def _upsample_backward(
    resize: _Resize, grad: Array, lengths: list[int], shape: list[int], *settings: Any
) -> Array:
    zeros = _creation.zeros(shape)
    return gradients(lambda x: _upsample(resize, x, lengths, *settings), [zeros], grad)[0]


_MODES: dict[str, _Resize] = {
    **{f"upsample_nearest{n}d": functools.partial(_nearest, 0) for n in (1, 2, 3)},
    **{f"_upsample_nearest_exact{n}d": functools.partial(_nearest, 0.5) for n in (1, 2, 3)},
    "upsample_linear1d": functools.partial(_smooth, 1),
    "upsample_bilinear2d": functools.partial(_smooth, 1),
    "upsample_trilinear3d": functools.partial(_smooth, 1),
    "upsample_bicubic2d": functools.partial(_smooth, 2),
    "_upsample_bilinear2d_aa": functools.partial(_antialiased, _linear, 1),
    "_upsample_bicubic2d_aa": functools.partial(
        _antialiased, lambda x: _sampling.cubic(x, -0.5), 2
    ),
    "_upsample_lanczos2d_aa": functools.partial(_antialiased, _lanczos, 3),
}
for _name, _resize in _MODES.items():
    if hasattr(torch.ops.aten, _name):  # PyTorch 2.11 has no Lanczos filter.
        kernel(_name)(functools.partial(_upsample, _resize))
        kernel(f"{_name}_backward")(functools.partial(_upsample_backward, _resize))


# Grid sampling


@kernel("grid_sampler_2d", "grid_sampler_3d")
def grid_sample(x: Array, grid: Array, mode: int, padding: int, aligned: bool) -> Array:
    (batch, _, *lengths), spatial = x.shape, grid.shape[1:-1]
    require(is_real(x) and dtype_of(x) == dtype_of(grid), "it is not given floats of one type")
    fits = grid.shape == (batch, *spatial, len(lengths)) and len(spatial) == len(lengths)
    require(fits and all(lengths), "its grid does not fit the image")
    require(mode != _sampling.CUBIC or len(lengths) == 2, "a volume has no bicubic mode")
    return _sampling.grid_sample(x, grid, mode, padding, aligned)


@kernel("grid_sampler_2d_backward", "grid_sampler_3d_backward")
def grid_sample_backward(
    grad: Array, x: Array, grid: Array, mode: int, padding: int, aligned: bool, wanted: list[bool]
) -> tuple[Array | None, Array]:
    function = functools.partial(grid_sample, mode=mode, padding=padding, aligned=aligned)
    for_x, for_grid = gradients(function, [f32(x), f32(grid)], grad)
    return for_x if wanted[0] else None, for_grid
