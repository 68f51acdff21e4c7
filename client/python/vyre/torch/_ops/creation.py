"""Ops that make a tensor from numbers alone, or fill one."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ... import _creation
from ..._array import Array, array
from .._invoke import Call
from .._table import kernel
from .common import cast, f32, iota


@kernel("zeros.default", "_efficientzerotensor.default", "zero_")
def zeros(x: Any, *, call: Call) -> Any:
    if isinstance(x, Array):
        x[...] = False
    return 0


@kernel("ones.default")
def ones(_size: list[int]) -> int:
    return 1


@kernel("full.default", "fill", numbers=True)
def full(_like: Any, value: Any) -> Array:
    return value if isinstance(value, Array) else cast(value, torch.result_type(value, value))


@kernel("fill_", numbers=True)
def fill_(x: Array, value: Any, *, call: Call) -> None:
    x[...] = cast(value, call.like.dtype)


@kernel("scalar_tensor", numbers=True)
def scalar_tensor(value: Any) -> Array:
    return full(None, value)


@kernel("arange")
def arange(*bounds: Any, call: Call) -> Array:
    start, _, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    counts = iota(call.like.shape)
    if not call.like.is_floating_point():
        return cast(counts, torch.int64) * int(step) + int(start)
    if start % 1 == step % 1 == 0 and max(abs(start), abs(step)) < 2**31:
        return f32(cast(counts, torch.int64) * int(step) + int(start))
    # On the host, so that each value is rounded once.
    return _creation.linspace(start, start + step * counts.size, counts.size, endpoint=False)


@kernel("linspace.default")
def linspace(start: float, end: float, steps: int, *, call: Call) -> Array:
    if not call.like.is_floating_point():
        start, end = int(start), int(end)
    values = np.linspace(start, end, steps)
    return array(values if call.like.is_floating_point() else values.astype(np.int64))


@kernel("eye")
def eye(rows: int, columns: int | None = None) -> Array:
    return _creation.eye(rows, columns, dtype="bool")
