"""Operators that read an image at points which their data gives."""

from __future__ import annotations

from typing import Literal

from ... import _sampling
from ..._array import Array, requiring
from ..._creation import zeros
from .._table import operator
from .common import program, widened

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
    flat: Array = program("roi_align")(
        widened(x).reshape(-1),
        widened(rois).reshape(-1) * spatial_scale - 0.5 * is_shifted,
        requiring(images, (images >= 0) & (images < batch), label).astype("u32").reshape(-1),
        *(channels, height, width, output_height, output_width),
        ratio=sampling_ratio,
        least=-float("inf") if is_shifted else 1.0,
        takes_max=mode == "max",
        Y=y.size,
    )
    return flat.reshape(y.shape).astype(x.dtype)
