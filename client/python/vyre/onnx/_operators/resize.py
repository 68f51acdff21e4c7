"""Resizing, an axis at a time. Where each result samples, and with what weights, is planned.

Lengths and places are worked out in f32, as scales are stored. 640 times the f32 nearest to 0.7 is
just under 448 in exact arithmetic, and 448 in f32, which is what its author meant.
"""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

import vyre

from ..._array import Array
from .._graph import Host
from .._table import operator
from .common import axes_of, is_float, op, widened

_Transformation = Literal[
    "align_corners",
    "asymmetric",
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
]
_Rounding = Literal["ceil", "floor", "round_prefer_ceil", "round_prefer_floor"]


def _f32(number: float) -> float:
    return float(np.float32(number))


def _sources(length: int, count: int, scale: float, transformation: _Transformation) -> Host:
    """Where in an axis each of `count` results lies."""
    at = np.arange(count, dtype=np.float32)
    if transformation == "asymmetric":
        return at / scale
    if transformation == "align_corners":
        return at * (length - 1) / max(count - 1, 1)
    if transformation == "pytorch_half_pixel" and count == 1:
        return at * 0
    centres = (at + 0.5) / scale
    if transformation == "half_pixel_symmetric":
        centres += length / 2 * (1 - _f32(count / _f32(length * scale)))
    return centres if transformation == "tf_half_pixel_for_nn" else centres - 0.5


def _nearest(at: Host, rounding: _Rounding) -> Host:
    """A place that rounding has moved just off a half is still a tie."""
    shift = {"round_prefer_ceil": 0.5 + 1e-6, "round_prefer_floor": -0.5 - 1e-6}.get(rounding, 0)
    rounded: Host = (np.ceil if rounding in ("ceil", "round_prefer_floor") else np.floor)(
        at + shift
    )
    return rounded


def _taps(at: Host, stretch: float, cubic: float | None) -> tuple[Host, Host]:
    """The elements around each place, and their weights in a linear or a cubic filter."""
    reach = math.ceil((1 if cubic is None else 2) * stretch)
    taps = np.floor(at)[:, None] + np.arange(1 - reach, 1 + reach)
    d = abs(taps - at[:, None]) / stretch
    if cubic is None:
        return taps, np.maximum(1 - d, 0)
    near, far = ((cubic + 2) * d - (cubic + 3)) * d * d + 1, cubic * (d - 1) * (d - 2) ** 2
    return taps, np.select([d <= 1, d < 2], [near, far])


def _picked(x: Array, taps: Host, axis: int) -> Array:
    return op("gather", x, vyre.array(taps.clip(0, x.shape[axis] - 1), "i32"), axis=axis)


def _targets(
    lengths: list[int], scales: list[float] | None, sizes: list[int] | None, policy: str
) -> list[tuple[int, float]]:
    """The new length of each axis, and its scale."""
    if not sizes:
        if not scales or not min(scales) > 0:
            raise ValueError("it needs sizes, or scales above 0")
        return [(int(_f32(n * scale)), scale) for n, scale in zip(lengths, scales, strict=True)]
    scales = [_f32(size / n) for n, size in zip(lengths, sizes, strict=True)]
    if policy == "stretch":
        return list(zip(sizes, scales, strict=True))
    scale = min(scales) if policy == "not_larger" else max(scales)
    return [(int(_f32(n * scale) + 0.5), scale) for n in lengths]


@operator("Resize")
def resize(
    x: Array,
    roi: list[float] | None = None,
    scales: list[float] | None = None,
    sizes: list[int] | None = None,
    *,
    antialias: int = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: _Transformation = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: Literal["not_larger", "not_smaller", "stretch"] = "stretch",
    mode: Literal["cubic", "linear", "nearest"] = "nearest",
    nearest_mode: _Rounding = "round_prefer_floor",
    opset: int,
) -> Array:
    """`roi` and `extrapolation_value` belong to a transformation that is refused."""
    if opset < 11:  # The second input was the scales, and there was no choice of the rest.
        scales, coordinate_transformation_mode = roi, "asymmetric"
    axes = axes_of(axes, x.ndim)
    targets = _targets([x.shape[axis] for axis in axes], scales, sizes, keep_aspect_ratio_policy)
    if all(x.shape[axis] == count for axis, (count, _) in zip(axes, targets, strict=True)):
        return x  # Whatever the scales, as in onnxruntime and PyTorch.
    y = x if mode == "nearest" else widened(x)
    for axis, (count, scale) in zip(axes, targets, strict=True):
        length = x.shape[axis]
        if (count, scale) == (length, 1):
            continue
        at = _sources(length, count, scale, coordinate_transformation_mode).astype(np.float64)
        if mode == "nearest":
            rounding = nearest_mode if opset >= 11 else "ceil" if scale < 1 else "floor"
            y = _picked(y, _nearest(at, rounding), axis)
            continue
        stretch = max(1 / scale, 1) if antialias else 1
        taps, weights = _taps(at, stretch, cubic_coeff_a if mode == "cubic" else None)
        if exclude_outside:
            weights = weights * ((taps >= 0) & (taps < length))
        weights = weights / weights.sum(1, keepdims=True)
        factors = vyre.array(weights.reshape(*weights.shape, *[1] * (x.ndim - 1 - axis)))
        y = (_picked(y, taps, axis) * factors).sum(axis + 1)
    return op("cast", y if is_float(x) or mode == "nearest" else op("round", y), dtype=x.dtype)


@operator("Upsample")
def upsample(
    x: Array, scales: list[float], *, mode: Literal["linear", "nearest"] = "nearest"
) -> Array:
    return resize(x, scales, mode=mode, opset=10)
