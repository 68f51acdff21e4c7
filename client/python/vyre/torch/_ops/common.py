"""What the entries share: PyTorch's conversions and axes, in terms of vyre's arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ... import _graph, _types, ops
from ..._array import Array, node_of
from ..._grad import grad
from .. import _invoke, _layout
from .._errors import NoKernelError
from .._trace import NUMBER_TYPES


def dtype_of(x: Array) -> torch.dtype:
    return _layout.DTYPES[x._node.type]


def cast(x: Any, dtype: torch.dtype) -> Array:
    """An array or a Python number, converted as PyTorch does."""
    node = node_of(x) if isinstance(x, Array) else _graph.number(NUMBER_TYPES[type(x)], x)
    return Array(_invoke.cast(node, _layout.type_of(dtype)))


def f32(x: Any) -> Array:
    return cast(x, torch.float32)


def working(dtype: torch.dtype) -> torch.dtype:
    """The type that arithmetic on this one is done in."""
    return torch.float32 if dtype.is_floating_point else dtype


def is_real(x: Array) -> bool:
    return _types.kind(x._node.type) == _types.REAL


def at_least_1d(x: Array) -> Array:
    """PyTorch lets axis 0 or -1 name the only element of a single value."""
    return x if x.ndim else x.reshape(1)


def axes_of(x: Array, dim: int | Sequence[int] | None) -> list[int]:
    """The axes to reduce, counted from the start. None or an empty list means all."""
    if dim is None or dim == [] or not x.ndim:
        return list(range(x.ndim))
    return [axis % x.ndim for axis in ([dim] if isinstance(dim, int) else dim)]


def along(axis: int, entry: Any) -> tuple[Any, ...]:
    """The key that indexes one axis, which is counted from the start."""
    return *[slice(None)] * axis, entry


def iota(shape: Sequence[int], axis: int = 0) -> Array:
    """Each element's position along an axis, in i32."""
    positions: Array = ops.iota(shape=shape, axis=axis)
    return positions


def gradients(function: Callable[..., Array], inputs: list[Array], grad_out: Array) -> list[Array]:
    """The backward op of a function, from the library's own reverse mode."""
    return list(grad(lambda xs: (f32(function(*xs)) * f32(grad_out)).sum())(inputs))


def require(condition: object, reason: str) -> None:
    """Otherwise the call is left to the CPU, which raises PyTorch's own error if it is wrong."""
    if not condition:
        raise NoKernelError(reason)


def on_axis(line: Array, axis: int, rank: int) -> Array:
    """Shaped so that its first axis broadcasts along this axis of an array of this rank."""
    return line.reshape(line.shape + (1,) * (rank - 1 - axis % rank))


def padded(x: Array, axis: int, before: int, after: int) -> Array:
    """With zeros around one axis. A negative count removes elements."""
    widths = [[max(n, 0) * (i == axis) for i in range(x.ndim)] for n in (before, after)]
    y: Array = ops.pad(x, before=widths[0], after=widths[1])
    return y[along(axis, slice(max(-before, 0), y.shape[axis] + min(after, 0)))]
