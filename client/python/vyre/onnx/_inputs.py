"""Checks what a caller gives for an input against the model's declaration."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper

from .._array import Array
from .._errors import Error
from ._graph import Host, Input
from ._packing import held_as, in_bytes

Given = Array | Host | list[Array | Host]


def _describe(dtype: np.dtype[Any], shape: Sequence[int | str]) -> str:
    return f"{dtype.name}{[length if length != '' else '?' for length in shape]}"


def check(declared: Input, value: Given) -> None:
    if isinstance(value, list):
        for item in value:
            check(declared, item)
        return
    dtype = held_as(helper.tensor_dtype_to_np_dtype(declared.type))
    shape = value.shape if declared.shape is None else declared.shape
    fits = len(value.shape) == len(shape) and all(
        wanted == length or isinstance(wanted, str)
        for wanted, length in zip(shape, value.shape, strict=True)
    )
    if not fits or value.dtype != dtype:
        cause = f"input {declared.name!r} is {_describe(value.dtype, value.shape)}"
        fix = f"Give {_describe(dtype, shape)}."
        raise Error("E_TYPE" if fits else "E_SHAPE", cause, fix)


def _as_array(declared: Input, given: Any) -> Array | Host:
    """Python's numbers have no width of their own, so they take the input's if it holds them."""
    if isinstance(given, Array | np.ndarray):
        return given
    host = np.asarray(given)
    if hasattr(given, "dtype") or host.dtype.kind not in "bif":
        return host
    dtype = helper.tensor_dtype_to_np_dtype(declared.type)
    with np.errstate(invalid="ignore"):
        converted = host.astype(dtype)
    return converted if dtype.kind not in "biu" or np.array_equal(converted, host) else host


def as_input(declared: Input, given: Any) -> Given:
    """An array or, for a sequence, a list of them. It is still to be checked."""
    if not declared.is_sequence:
        value: Given = in_bytes(_as_array(declared, given))
        return value
    if not isinstance(given, list | tuple):
        cause = f"input {declared.name!r} is a sequence, and is given a {type(given).__name__}"
        raise Error("E_TYPE", cause, "Give a list of arrays.")
    return [in_bytes(_as_array(declared, item)) for item in given]
