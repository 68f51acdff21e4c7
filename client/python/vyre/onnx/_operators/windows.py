"""Convolution and pooling, as calls of the library's ops with ONNX's padding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import vyre

from ... import _sampling
from ..._array import Array, requiring
from .._table import operator
from .common import along, iota, op, positions, results_of, widened

AutoPad = Literal["NOTSET", "SAME_LOWER", "SAME_UPPER", "VALID"]
Ints = list[int] | None


class _Sweep(NamedTuple):
    """How a window of `size` taps moves along an axis of `length`."""

    length: int
    size: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def reach(self) -> int:
        return self.dilation * (self.size - 1) + 1

    def padded(self, total: int, auto_pad: AutoPad) -> _Sweep:
        before = math.trunc((total if auto_pad == "SAME_UPPER" else total + 1) / 2)
        return self._replace(before=before, after=total - before)

    @property
    def room(self) -> int:
        return self.before + self.length + self.after - self.reach

    def stops(self, ceil_mode: int = 0) -> int:
        """As in onnxruntime, a first window that overhangs by less than a stride still counts."""
        count = (math.ceil if ceil_mode else math.trunc)(self.room / self.stride) + 1
        if count < 0:
            raise ValueError(f"a window that spans {self.reach} does not fit {self.length}")
        # Rounding up adds no window that starts in the padding at the end.
        return count - bool(ceil_mode and (count - 1) * self.stride >= self.before + self.length)


def _given_sweeps(
    x: Array, sizes: Sequence[int], strides: Ints, dilations: Ints, pads: Ints
) -> list[_Sweep]:
    rank = x.ndim - 2
    pads, ones = pads or [0] * 2 * rank, [1] * rank
    columns = x.shape[2:], sizes, strides or ones, dilations or ones, pads[:rank], pads[rank:]
    return [_Sweep(*row) for row in zip(*columns, strict=True)]


def _sweeps(
    x: Array, sizes: Sequence[int], strides: Ints, dilations: Ints, pads: Ints, auto_pad: AutoPad
) -> list[_Sweep]:
    sweeps = _given_sweeps(x, sizes, strides, dilations, pads if auto_pad == "NOTSET" else None)
    if auto_pad.startswith("SAME"):
        spans = [(s.length - 1) // s.stride * s.stride + s.reach for s in sweeps]
        return [s.padded(span - s.length, auto_pad) for s, span in zip(sweeps, spans, strict=True)]
    return sweeps


def _attributes(sweeps: list[_Sweep]) -> dict[str, Any]:
    return {
        "stride": [s.stride for s in sweeps],
        "dilation": [s.dilation for s in sweeps],
        "padding": [n for s in sweeps for n in (s.before, s.after)],
    }


def _pool(name: str, x: Array, sweeps: list[_Sweep], ceil_mode: int, **more: int) -> list[Array]:
    stops = [s.stops(ceil_mode) for s in sweeps]
    if 0 in stops:  # The library refuses a window that does not fit.
        return [vyre.zeros((*x.shape[:2], *stops), dtype) for dtype in (x.dtype, "i64")]
    # Only ceil_mode lets a window overhang. It adds none to an axis that ends with its last window.
    unread = [max(s.room - (n - 1) * s.stride, 0) for s, n in zip(sweeps, stops, strict=True)]
    sweeps = [s._replace(after=s.after - n) for s, n in zip(sweeps, unread, strict=True)]
    more["ceil_mode"] = any(s.room % s.stride for s in sweeps)
    return results_of(name, x, kernel=[s.size for s in sweeps], **_attributes(sweeps), **more)


@operator("Conv")
def convolution(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    sweeps = _sweeps(x, weight.shape[2:], strides, dilations, pads, auto_pad)
    # Where the strides leave elements over, pooling crops them evenly and a convolution does not.
    if auto_pad != "NOTSET":
        sweeps = [s._replace(before=max(s.before, 0), after=max(s.after, 0)) for s in sweeps]
    return op("conv", x, weight, bias, groups=group, **_attributes(sweeps))


@operator("ConvTranspose")
def transposed_convolution(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    sweeps = _given_sweeps(x, weight.shape[2:], strides, dilations, pads)
    extras = output_padding or [0] * len(sweeps)
    whole = [s.stride * (s.length - 1) + s.reach + n for s, n in zip(sweeps, extras, strict=True)]
    wanted = (output_shape or [s.length * s.stride for s in sweeps])[-len(sweeps) :]
    if output_shape or auto_pad.startswith("SAME"):  # What is lacking is added at the end.
        excess = (max(n - length, 0) for n, length in zip(whole, wanted, strict=True))
        sweeps = [s.padded(n, auto_pad) for s, n in zip(sweeps, excess, strict=True)]
    if output_shape:
        extras = [e + max(m - n, 0) for e, m, n in zip(extras, wanted, whole, strict=True)]
    return op(
        "conv_transpose",
        x,
        weight,
        bias,
        output_padding=extras,
        groups=group,
        **_attributes(sweeps),
    )


@operator("MaxPool")
def max_pool(
    x: Array,
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    storage_order: Literal[0] = 0,
    strides: Ints = None,
    outputs: int,
) -> list[Array]:
    sweeps = _sweeps(x, kernel_shape, strides, dilations, pads, auto_pad)
    y, places = _pool("max_pool", x, sweeps, ceil_mode, split_ties=outputs == 1)
    if outputs == 1:
        return [y]
    # ONNX's indices count through the batch and the channels too.
    planes = iota(math.prod(x.shape[:2]), "i64").reshape(*x.shape[:2], *[1] * len(sweeps))
    return [y, op("where", places < 0, -1, places + planes * math.prod(x.shape[2:]))]


@operator("AveragePool")
def average_pool(
    x: Array,
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    sweeps = _sweeps(x, kernel_shape, strides, dilations, pads, auto_pad)
    return _pool("avg_pool", x, sweeps, ceil_mode, count_include_pad=bool(count_include_pad))[0]


@operator("GlobalAveragePool")
def global_average_pool(x: Array) -> Array:
    return op("mean", x, axis=range(2, x.ndim), keepdims=True)


@operator("GlobalMaxPool")
def global_max_pool(x: Array) -> Array:
    return op("max", x, axis=range(2, x.ndim), keepdims=True)


def _root(sums: Array, p: int, like: Array) -> Array:
    return op("pow", sums, 1 / p).astype(like.dtype)


@operator("LpPool")
def lp_pool(
    x: Array,
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    p: int = 2,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    sweeps = _sweeps(x, kernel_shape, strides, dilations, pads, auto_pad)
    return _root(_pool("avg_pool", abs(widened(x)) ** p, sweeps, ceil_mode, divisor=1)[0], p, x)


@operator("GlobalLpPool")
def global_lp_pool(x: Array, *, p: int = 2) -> Array:
    return _root(op("sum", abs(widened(x)) ** p, axis=range(2, x.ndim), keepdims=True), p, x)


@operator("MaxUnpool")
def max_unpool(
    x: Array,
    places: Array,
    output_shape: Ints = None,
    *,
    kernel_shape: list[int],
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    sweeps = _given_sweeps(x, kernel_shape, strides, None, pads)
    shape = [
        *x.shape[:2],
        *(s.stride * (s.length - 1) + s.size - s.before - s.after for s in sweeps),
    ]
    shape = output_shape or shape
    size = math.prod(shape)
    places = requiring(
        places,
        (places >= 0) & (places < size),
        "MaxUnpool, whose indices must be within its output",
    )
    return op("scatter", vyre.zeros(size, x.dtype), places.reshape(-1), x.reshape(-1)).reshape(
        shape
    )


def _taps(sweeps: list[_Sweep]) -> list[Array]:
    """For each axis, where each tap of each window lies, as [taps, windows]."""
    sizes, stops = [s.size for s in sweeps], [s.stops() for s in sweeps]

    def digit(lengths: list[int], i: int, axis: int) -> Array:
        return positions(math.prod(lengths), axis, 2) // math.prod(lengths[i + 1 :]) % lengths[i]

    return [
        digit(sizes, i, 0) * s.dilation + digit(stops, i, 1) * s.stride - s.before
        for i, s in enumerate(sweeps)
    ]


@operator("Col2Im")
def fold(
    x: Array,
    image_shape: list[int],
    block_shape: list[int],
    *,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    """Adds up the windows that overlap."""
    shape = len(x), x.shape[1] // math.prod(block_shape), *image_shape
    image = vyre.zeros(shape, "i32" if x.dtype.kind == "b" else x.dtype)
    flat, size = vyre.zeros((), "i32"), math.prod(image_shape)
    sweeps = _given_sweeps(image, block_shape, strides, dilations, pads)
    for at, length in zip(_taps(sweeps), image_shape, strict=True):
        flat = op("where", (flat >= 0) & (at >= 0) & (at < length), flat * length + at, -1)
    planes = image.reshape(*image.shape[:2], size)
    windows = x.reshape(*image.shape[:2], *flat.shape).astype(image.dtype)
    y = op("scatter_add", planes, op("where", flat < 0, size, flat), windows, axis=2)
    return y.reshape(image.shape).astype(x.dtype)


@operator("DeformConv")
def deformable_convolution(
    x: Array,
    weight: Array,
    offsets: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    *,
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    offset_group: int = 1,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    """Each tap is read at its own offset, between the elements."""
    sweeps = _given_sweeps(x, weight.shape[2:], strides, dilations, pads)
    (batch, channels, *lengths), taps = x.shape, _taps(sweeps)
    (count, windows), images = taps[0].shape, batch * offset_group
    moves = widened(offsets).reshape(images, count, len(taps), windows)
    points = [
        (moves[:, :, i] + widened(at)).reshape(images, count * windows) for i, at in enumerate(taps)
    ]
    columns = _sampling.sample(x.reshape(images, channels // offset_group, *lengths), points)
    if mask is not None:
        columns = columns * mask.reshape(images, 1, count * windows)
    depth = channels // group * count
    filters = weight.reshape(group, len(weight) // group, depth)
    y = op("matmul", filters, columns.astype(x.dtype).reshape(batch, group, depth, windows))
    y = y.reshape(batch, len(weight), *(s.stops() for s in sweeps))
    return y if bias is None else y + along(bias, 1, y.ndim)
