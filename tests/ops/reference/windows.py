"""Convolution and pooling over any number of axes, a tap or a window at a time."""

import math

import numpy as np

from .common import OPS, given, is_float, op


def each_axis(x, *lists):
    return [np.resize(entries, x.ndim - 2) for entries in lists]


def sides(x, padding):
    """The padding before each axis, and after each."""
    rank = x.ndim - 2
    paired = np.size(padding) == 2 * rank
    return np.reshape(padding, (rank, 2)).T if paired else each_axis(x, padding, padding)


def strided(starts, counts, steps):
    rows = zip(starts, counts, steps, strict=True)
    return (..., *(slice(start, start + count * step, step) for start, count, step in rows))


def mixed(x, matrices):
    """Multiplies each group of channels by its matrix [outputs, inputs]."""
    pairs = zip(np.split(x, len(matrices), 1), matrices, strict=True)
    return np.concatenate([np.einsum("bc...,oc->bo...", *pair) for pair in pairs], 1)


def biased(y, bias):
    return (y.swapaxes(1, -1) + given(bias, 0)).swapaxes(1, -1)


@op
def conv(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    kernel, stride, dilation = each_axis(x, weight.shape[2:], stride, dilation)
    x = np.pad(x, [(0, 0), (0, 0), *zip(*sides(x, padding), strict=True)])
    counts = (x.shape[2:] - dilation * (kernel - 1) - 1) // stride + 1
    y = sum(
        mixed(x[strided(tap * dilation, counts, stride)], np.split(weight[(..., *tap)], groups))
        for tap in np.ndindex(*kernel)
    )
    return biased(y, bias)


@op
def conv_transpose(
    x, weight, bias=None, stride=1, padding=0, output_padding=0, dilation=1, groups=1
):
    kernel, stride, dilation = each_axis(x, weight.shape[2:], stride, dilation)
    lengths, (before, after) = np.array(x.shape[2:]), sides(x, padding)
    whole = (lengths - 1) * stride + dilation * (kernel - 1) + 1 + output_padding
    y = np.zeros((len(x), groups * weight.shape[1], *whole), x.dtype)
    for tap in np.ndindex(*kernel):
        matrices = [part.T for part in np.split(weight[(..., *tap)], groups)]
        y[strided(tap * dilation, lengths, stride)] += mixed(x, matrices)
    return biased(y[(..., *map(slice, before, whole - after))], bias)


def sliding(x, kernel, stride=None, padding=0, dilation=1, ceil_mode=False):
    """For each axis and each window on it, its coordinates in x, and its count with the padding."""
    lists = each_axis(x, kernel, given(stride, kernel), dilation)
    for length, size, step, gap, before, after in zip(
        x.shape[2:], *lists, *sides(x, padding), strict=True
    ):
        turns = (before + length + after - gap * (size - 1) - 1) / step
        starts = np.arange((math.ceil if ceil_mode else math.floor)(turns) + 1) * step - before
        starts = starts[:-1] if ceil_mode and starts[-1] >= length else starts
        taps = [at[at < length + after] for at in starts[:, None] + np.arange(size) * gap]
        yield [(at[(at >= 0) & (at < length)], len(at)) for at in taps]


def adaptive(x, size):
    for length, count in zip(x.shape[2:], *each_axis(x, size), strict=True):
        taps = [np.arange(i * length // count, -(-(i + 1) * length // count)) for i in range(count)]
        yield [(at, len(at)) for at in taps]


def pooled(x, axes, function):
    """Applies function(values [B,C,taps], places, count with the padding) to each window."""
    axes, planes = list(axes), x.reshape(*x.shape[:2], -1)
    shape, results = tuple(map(len, axes)), []
    for window in np.ndindex(shape):
        taps, counts = zip(*(axis[i] for axis, i in zip(axes, window, strict=True)), strict=True)
        places = np.ravel_multi_index(np.ix_(*taps), x.shape[2:]).ravel()
        results.append(function(planes[..., places], places, math.prod(counts)))
    return tuple(np.stack(y, -1).reshape(*x.shape[:2], *shape) for y in zip(*results, strict=True))


def greatest(values, places, _):
    if not places.size:
        lowest = -np.inf if is_float(values) else np.iinfo(values.dtype).min
        return np.full(values.shape[:2], lowest, values.dtype), np.full(values.shape[:2], -1)
    last_nan = np.where(values != values, places, -1).max(-1)
    return values.max(-1), np.where(last_nan < 0, places[values.argmax(-1)], last_nan)


@op
def max_pool(x, split_ties=False, **window):
    return pooled(x, sliding(x, **window), greatest)


@op
def avg_pool(x, count_include_pad=True, divisor=None, **window):
    def mean(values, places, count):
        return [
            values.sum(-1) / given(divisor, max(count if count_include_pad else places.size, 1))
        ]

    return pooled(x, sliding(x, **window), mean)


OPS["adaptive_max_pool"] = lambda x, size: pooled(x, adaptive(x, size), greatest)
OPS["adaptive_avg_pool"] = lambda x, size: pooled(x, adaptive(x, size), lambda v, *_: [v.mean(-1)])
