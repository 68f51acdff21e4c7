"""Convolution and pooling, over any number of axes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import vyre

from ..._array import Array
from .._table import operator
from .common import along, extreme, iota, is_float, op, positions, widened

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
            raise self.misfit()
        # Rounding up adds no window that starts in the padding at the end.
        return count - bool(ceil_mode and (count - 1) * self.stride >= self.before + self.length)

    def misfit(self) -> ValueError:
        return ValueError(f"a window that spans {self.reach} does not fit {self.length}")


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


def _digits(counts: Sequence[int], axis: int) -> list[Array]:
    """The coordinates of each element of a shape, laid along one axis of a matrix."""
    flat = positions(math.prod(counts), axis, 2)
    strides = (math.prod(counts[i + 1 :]) for i in range(len(counts)))
    return [op("rem", op("div", flat, s), n) for s, n in zip(strides, counts, strict=True)]


def _coordinates(sweeps: list[_Sweep], stops: list[int]) -> list[Array]:
    """For each axis, what each tap (row) of each window (column) reads."""
    parts = zip(sweeps, _digits([s.size for s in sweeps], 0), _digits(stops, 1), strict=True)
    return [tap * s.dilation + stop * s.stride - s.before for s, tap, stop in parts]


class _Windows(NamedTuple):
    values: Array  # [N, C, taps, windows], with 0 in the padding.
    inside: Array  # [taps, windows]
    shape: list[int]  # Of the windows.

    def result(self, y: Array) -> Array:
        return y.reshape(*y.shape[:2], *self.shape)


def _read(x: Array, coordinates: list[Array], shape: list[int]) -> _Windows:
    flat, inside = vyre.zeros((), "i32"), vyre.ones((), "bool")
    for at, length in zip(coordinates, x.shape[2:], strict=True):
        flat, inside = flat * length + at, inside & (at >= 0) & (at < length)
    count = math.prod(x.shape[2:])
    values = op("gather", x.reshape(*x.shape[:2], count), op("where", inside, flat, count), axis=2)
    return _Windows(values, inside, shape)


def _windows(x: Array, sweeps: list[_Sweep], ceil_mode: int = 0) -> _Windows:
    stops = [s.stops(ceil_mode) for s in sweeps]
    return _read(x, _coordinates(sweeps, stops), stops)


def _filtered(windows: _Windows, weight: Array, bias: Array | None, group: int) -> Array:
    batch, channels, taps, count = windows.values.shape
    filters, depth = weight.shape[0], channels // group * taps
    patches = windows.values.reshape(batch, group, depth, count)
    y = op("matmul", weight.reshape(group, filters // group, depth), patches)
    y = y.reshape(batch, filters, *windows.shape)
    return y if bias is None else y + along(bias, 1, y.ndim)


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
    if (tightest := min(sweeps, key=lambda s: s.room)).room < 0:
        raise tightest.misfit()
    if len(sweeps) == 2 and is_float(x) and all(s.before == s.after for s in sweeps):
        _, _, stride, dilation, padding, _ = zip(*sweeps, strict=True)
        window = {"stride": stride, "padding": padding, "dilation": dilation}
        return op("conv2d", x, weight, bias, groups=group, **window)
    return _filtered(_windows(x, sweeps), weight, bias, group)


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
    """Each result gathers from the inputs that a convolution would have made from it."""
    sweeps = _given_sweeps(x, weight.shape[2:], strides, dilations, pads)
    extras = output_padding or [0] * len(sweeps)
    whole = [s.stride * (s.length - 1) + s.reach + n for s, n in zip(sweeps, extras, strict=True)]
    wanted = (output_shape or [s.length * s.stride for s in sweeps])[-len(sweeps) :]
    if output_shape or auto_pad.startswith("SAME"):  # What is lacking is added at the end.
        excess = (max(n - length, 0) for n, length in zip(whole, wanted, strict=True))
        sweeps = [s.padded(n, auto_pad) for s, n in zip(sweeps, excess, strict=True)]
    shape = [n - s.before - s.after for s, n in zip(sweeps, whole, strict=True)]
    if min(shape := wanted if output_shape else shape) < 1:
        raise ValueError(f"its result would have the lengths {shape}")
    coordinates = []
    for s, tap, stop in zip(sweeps, _digits(weight.shape[2:], 0), _digits(shape, 1), strict=True):
        spread = stop + s.before - tap * s.dilation
        coordinates.append(
            op("where", op("rem", spread, s.stride) == 0, op("div", spread, s.stride), -1)
        )
    channels, filters = weight.shape[0] // group, weight.shape[1]
    weight = (
        weight.reshape(group, channels, filters, -1).swapaxes(1, 2).reshape(group * filters, -1)
    )
    return _filtered(_read(x, coordinates, shape), weight, bias, group)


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
    windows = _windows(x, sweeps, ceil_mode)
    values = op("where", windows.inside, windows.values, extreme(x, -1))
    results = [values.max(2)]
    if outputs > 1:
        places = _windows(iota(x.size).reshape(x.shape), sweeps, ceil_mode).values
        is_best = windows.inside & ((values == results[0][:, :, None]) | (values != values))
        first = op("where", is_best, places, x.size).min(2)
        results.append(op("where", first < x.size, first, -1).astype("i64"))
    return [windows.result(y) for y in results]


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
    windows = _windows(widened(x), sweeps, ceil_mode)
    counted = windows.inside
    if count_include_pad:  # What ceil_mode adds beyond the padding is never counted.
        places = zip(_coordinates(sweeps, windows.shape), sweeps, strict=True)
        counted = functools.reduce(Array.__and__, (at < s.length + s.after for at, s in places))
    # Counted over the same shape as the values, so that one pass makes both sums.
    counts = op("broadcast", widened(counted), shape=windows.values.shape).sum(2)
    return windows.result(windows.values.sum(2) / op("maximum", counts, 1)).astype(x.dtype)


@operator("GlobalAveragePool")
def global_average_pool(x: Array) -> Array:
    return op("mean", x, axis=range(2, x.ndim), keepdims=True)


@operator("GlobalMaxPool")
def global_max_pool(x: Array) -> Array:
    return op("max", x, axis=range(2, x.ndim), keepdims=True)
