"""The core family."""

import math

import ml_dtypes
import numpy as np

from .common import OPS, each_int, given, is_float, op, unsigned


def unary(function):
    return lambda x: function(x)


def binary(function):
    return lambda a, b: function(a, b)


def reduction(function):
    def reduce(x, axis=None, keepdims=False):
        axes = None if axis is None else tuple(np.ravel(axis).astype(int))
        return function(x, axis=axes, keepdims=keepdims)

    return reduce


erf = np.vectorize(math.erf, otypes=[float])
SAME = "abs sign sqrt exp exp2 log log2 sin cos tanh floor ceil round"
OPS |= {name: unary(getattr(np, name)) for name in SAME.split()}
OPS |= {"neg": unary(np.negative), "not": unary(np.invert), "recip": unary(np.reciprocal)}
OPS |= {"erf": unary(erf), "rsqrt": lambda x: 1 / np.sqrt(x)}
BINARY = {name: name for name in ("add", "minimum", "maximum", "fmin", "fmax", "matmul", "dot")}
BINARY |= {"sub": "subtract", "mul": "multiply", "rem": "fmod", "eq": "equal", "ne": "not_equal"}
BINARY |= {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
BINARY |= {name: f"bitwise_{name}" for name in ("and", "or", "xor")}
OPS |= {name: binary(getattr(np, function)) for name, function in BINARY.items()}
OPS |= {name: reduction(getattr(np, name)) for name in ("sum", "prod", "max", "min")}
OPS |= {name: reduction(getattr(np, name)) for name in ("mean", "var", "any", "all")}
OPS["popcount"] = lambda x: each_int(int.bit_count, unsigned(x))
OPS["clz"] = lambda x: 8 * x.itemsize - each_int(int.bit_length, unsigned(x))
OPS["shl"] = lambda a, b: a << (b & (8 * b.itemsize - 1))
OPS["shr"] = lambda a, b: a >> (b & (8 * b.itemsize - 1))
OPS["where"] = lambda cond, a, b: np.where(cond, a, b)
OPS["argmax"] = lambda x, axis=-1, keepdims=False: np.argmax(x, axis, keepdims=keepdims)
OPS["argmin"] = lambda x, axis=-1, keepdims=False: np.argmin(x, axis, keepdims=keepdims)
OPS["reshape"] = lambda x, shape: x.reshape(shape)
OPS["transpose"] = lambda x, axes=None: np.transpose(x, axes)
OPS["broadcast"] = lambda x, shape: np.broadcast_to(x, shape)
OPS["concat"] = lambda a, b, axis=0: np.concatenate([a, b], axis)
OPS["iota"] = lambda shape, axis=0, dtype="i32": np.indices(shape)[axis]


@op
def cast(x, dtype):
    if dtype == "bool":
        return x != 0
    if dtype[0] not in "iu":
        return x.astype(float)
    to = np.iinfo(f"{dtype[0]}{int(dtype[1:]) // 8}")
    return (np.clip(np.nan_to_num(x), to.min, to.max) if is_float(x) else x).astype(to.dtype)


@op
def bitcast(x, dtype):
    return x.view({"bf16": ml_dtypes.bfloat16}.get(dtype) or f"{dtype[0]}{int(dtype[1:]) // 8}")


@op
def div(a, b):
    if is_float(a):
        return a / b
    return np.where(b == 0, ~np.zeros_like(a), (a - np.fmod(a, b)) // b)


@op
def pow_(a, b):
    return a**b if is_float(a) else np.where(b < 0, 0, a ** np.maximum(b, 0))


@op
def clamp(x, min=None, max=None):
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


@op
def cumsum(x, axis=-1, exclusive=False, reverse=False):
    y = np.flip(np.cumsum(np.flip(x, axis), axis), axis) if reverse else np.cumsum(x, axis)
    return y - x.astype(y.dtype) if exclusive else y


OPS["cumprod"] = lambda x, axis=-1: np.cumprod(x, axis)
OPS["logcumsumexp"] = lambda x, axis=-1: np.logaddexp.accumulate(x, axis)


def running(extreme):
    def scan(x, axis=-1):
        values = extreme.accumulate(x, axis)
        places = np.where((x == values) | (x != x), np.indices(x.shape)[axis], 0)
        return values, np.maximum.accumulate(places, axis)

    return scan


OPS |= {"cummax": running(np.maximum), "cummin": running(np.minimum)}


@op
def searchsorted(sorted, values, right=False):
    if sorted.ndim == 1:
        return np.searchsorted(sorted, values, "right" if right else "left")
    return np.array([searchsorted(*rows, right) for rows in zip(sorted, values, strict=True)])


@op
def argsort(x, axis=-1, descending=False):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


@op
def sort(x, axis=-1, descending=False):
    return np.take_along_axis(x, argsort(x, axis, descending), axis)


@op
def topk(x, k, axis=-1, largest=True):
    return tuple(f(x, axis, largest).take(range(k), axis) for f in (sort, argsort))


@op
def slice_(x, start, stop, step=None):
    steps = given(step, [1] * x.ndim)
    return x[tuple(map(slice, *map(np.ravel, (start, stop, steps))))]


@op
def update_slice(x, update, start):
    y = x.copy()
    y[tuple(map(slice, np.ravel(start), np.add(start, update.shape)))] = update
    return y


@op
def pad(x, before, after, value=0):
    return np.pad(x, np.column_stack([before, after]), constant_values=value)


def with_spare(x, axis):
    """A row of zeros at the end of the axis, for indices out of range to name."""
    return np.insert(x, x.shape[axis], 0, axis)


def place(index, length, wraps=False):
    index = index.astype(np.int64)
    index = np.where(wraps & (index < 0), index + length, index)
    return np.where((index >= 0) & (index < length), index, length)


@op
def gather(x, index, axis=0):
    return with_spare(x, axis).take(place(index, x.shape[axis], wraps=True), axis)


@op
def check_index(index, length, from_end=True):
    return np.arange(length)[index]


@op
def scatter_reduce(x, index, updates, reduce, axis=0):
    y, before = with_spare(x, axis), (slice(None),) * (axis % x.ndim)
    combine = {"min": np.minimum, "max": np.maximum, "mul": np.multiply}[reduce]
    combine.at(y, (*before, place(index, x.shape[axis], wraps=True)), updates)
    return np.delete(y, -1, axis)


@op
def scatter_add(x, index, updates, axis=0):
    y, before = with_spare(x, axis), (slice(None),) * (axis % x.ndim)
    np.add.at(y, (*before, place(index, x.shape[axis], wraps=True)), updates)
    return np.delete(y, -1, axis)
