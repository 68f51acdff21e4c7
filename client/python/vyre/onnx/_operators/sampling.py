"""Operators that read an image at points which their data gives."""

from __future__ import annotations

import functools
from typing import Literal

from ... import _sampling
from ..._array import Array
from ..._creation import zeros
from ..._program import Program
from .._table import operator
from .common import checked, widened

_MODES = {
    "bilinear": _sampling.LINEAR, "linear": _sampling.LINEAR, "nearest": _sampling.NEAREST,
    "bicubic": _sampling.CUBIC, "cubic": _sampling.CUBIC,
}  # fmt: skip
_PADDINGS = {
    "zeros": _sampling.ZEROS,
    "border": _sampling.BORDER,
    "reflection": _sampling.REFLECTION,
}


@operator("GridSample")
def grid_sample(
    x: Array,
    grid: Array,
    *,
    align_corners: int = 0,
    mode: Literal["bicubic", "bilinear", "cubic", "linear", "nearest"] = "linear",
    padding_mode: Literal["border", "reflection", "zeros"] = "zeros",
) -> Array:
    if x.ndim < 3 or (grid.ndim, grid.shape[0], grid.shape[-1]) != (x.ndim, len(x), x.ndim - 2):
        raise ValueError("its grid does not fit the image")
    settings = _MODES[mode], _PADDINGS[padding_mode], bool(align_corners)
    return _sampling.grid_sample(x, grid, *settings).astype(x.dtype)


# A thread makes one bin. The number of its samples can depend on its box, so this is no formula.
# Lengths are scalars, so that one pipeline serves any number of boxes. The greatest sample is, by
# ONNX's reference and in onnxruntime, that of the four weighted terms and not of their sums.
_ROI_ALIGN = """
kernel roi_align(x: in f32[X], boxes: in f32[B], images: in u32[R], y: out f32[Y],
                 channels: u32, height: u32, width: u32, rows: u32, columns: u32,
                 ratio: f32, least: f32, takes_max: bool) threads(Y) {
    let plane = global_id.x / (rows * columns)
    let box = plane / channels
    let first = (images[box] * channels + plane % channels) * height * width
    let left = boxes[4 * box]
    let top = boxes[4 * box + 1]
    let bin_width = maximum(boxes[4 * box + 2] - left, least) / f32(columns)
    let bin_height = maximum(boxes[4 * box + 3] - top, least) / f32(rows)
    let across = where(ratio > 0, ratio, ceil(bin_width))
    let down = where(ratio > 0, ratio, ceil(bin_height))
    let bin_left = left + f32(global_id.x % columns) * bin_width
    let bin_top = top + f32(global_id.x / columns % rows) * bin_height

    var total: f32
    var most: f32 = where(across >= 1 && down >= 1, -inf, 0.0)
    for i in 0..u32(down) {
        let v = bin_top + (f32(i) + 0.5) * bin_height / down
        let row = clamp(v, min=0, max=f32(height - 1))
        let upper = first + u32(row) * width
        let lower = first + minimum(u32(row) + 1, height - 1) * width
        let fall = row - floor(row)
        for j in 0..u32(across) {
            let u = bin_left + (f32(j) + 0.5) * bin_width / across
            if v < -1 || v > f32(height) || u < -1 || u > f32(width) {
                most = maximum(most, 0)
                continue
            }
            let column = clamp(u, min=0, max=f32(width - 1))
            let near = u32(column)
            let far = minimum(near + 1, width - 1)
            let run = column - floor(column)
            let a = (1 - fall) * (1 - run) * x[upper + near]
            let b = (1 - fall) * run * x[upper + far]
            let c = fall * (1 - run) * x[lower + near]
            let d = fall * run * x[lower + far]
            total += a + b + c + d
            most = maximum(most, maximum(maximum(a, b), maximum(c, d)))
        }
    }
    y[global_id.x] = where(takes_max, most, total / maximum(across * down, 1))
}
"""


@functools.cache
def _roi_align() -> Program:
    return Program(_ROI_ALIGN)


@operator("RoiAlign")
def roi_align(
    x: Array,
    rois: Array,
    images: Array,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
    opset: int,
) -> Array:
    (batch, channels, height, width), count = x.shape, images.size
    if rois.shape != (count, 4):
        raise ValueError("it needs four coordinates and an image for each region")
    y = zeros((count, channels, output_height, output_width), x.dtype)
    if not y.size:
        return y
    is_shifted = opset >= 16 and coordinate_transformation_mode == "half_pixel"
    label = "RoiAlign, whose batch_indices must be those of its images"
    flat: Array = _roi_align()(
        widened(x).reshape(-1),
        widened(rois).reshape(-1) * spatial_scale - 0.5 * is_shifted,
        checked(images, (images >= 0) & (images < batch), label).astype("u32").reshape(-1),
        *(channels, height, width, output_height, output_width),
        ratio=sampling_ratio,
        least=-float("inf") if is_shifted else 1.0,
        takes_max=mode == "max",
        Y=y.size,
    )
    return flat.reshape(y.shape).astype(x.dtype)
