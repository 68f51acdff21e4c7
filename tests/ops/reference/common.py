"""What the definitions share."""

import math

import numpy as np

OPS = {}


def op(function):
    OPS[function.__name__.rstrip("_")] = function
    return function


def is_float(x):
    return x.dtype.kind == "f"


def unsigned(x):
    return x.view(f"u{x.itemsize}")


def each_int(function, x):
    return np.array([function(int(v)) for v in x.flat], np.int64).reshape(x.shape)


def given(x, missing):
    return missing if x is None else x


def rows(x):
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def swapped(x):
    return np.swapaxes(x, -1, -2)
