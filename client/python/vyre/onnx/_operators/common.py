"""What the operators' formulas share."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from ... import _registry
from ..._array import Array, operand_of
from ..._program import Program


def results_of(name: str, *operands: Any, **attributes: Any) -> list[Array]:
    """An op of the library, without the NumPy rules of the package's function of its name."""
    nodes = [None if x is None else operand_of(x) for x in operands]
    return [Array(node) for node in _registry.apply(name, nodes, attributes)]


def op(name: str, *operands: Any, **attributes: Any) -> Array:
    return results_of(name, *operands, **attributes)[0]


@functools.cache
def program(name: str) -> Program:
    """One of this folder's text programs."""
    return Program.from_file(Path(__file__).with_name(f"{name}.vyre"))


def iota(length: int, dtype: str = "i32") -> Array:
    return op("iota", shape=[length], dtype=dtype)


def is_float(x: Array) -> bool:
    return x.dtype.kind not in "biu"


def widened(x: Array) -> Array:
    return x.astype("f32")


def type_of(x: Array) -> int:
    """As one of TensorProto's."""
    return helper.np_dtype_to_tensor_dtype(x.dtype)


def as_type(x: Array, element: int) -> Array:
    """Cast to one of TensorProto's types."""
    return op("cast", x, dtype=helper.tensor_dtype_to_np_dtype(element))


def extreme(x: Array, sign: int) -> float:
    """The greatest value of an array's type or, for a negative sign, the least."""
    if is_float(x):
        return sign * math.inf
    if x.dtype == np.bool_:
        return sign > 0
    return np.iinfo(x.dtype).max if sign > 0 else np.iinfo(x.dtype).min


def axis_of(axis: int, rank: int) -> int:
    """The axis, counted from the start."""
    if not -rank <= axis < rank:
        raise IndexError(f"there is no axis {axis} among {rank}")
    return axis % rank


def axes_of(axes: Sequence[int] | None, rank: int) -> list[int]:
    """The same for several, or all of them for None."""
    return list(range(rank)) if axes is None else [axis_of(axis, rank) for axis in axes]


def along(values: Array, axis: int, rank: int) -> Array:
    """A vector, shaped to broadcast along one axis of an array."""
    return values.reshape(values.size, *[1] * (rank - 1 - axis_of(axis, rank)))


def positions(length: int, axis: int, rank: int) -> Array:
    return along(iota(length), axis, rank)


def as_matrix(x: Array, axis: int) -> Array:
    """The axes before this one as rows, and the rest as columns."""
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
