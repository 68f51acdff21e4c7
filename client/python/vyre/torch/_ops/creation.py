"""Ops that make a tensor from numbers alone, or fill one."""

from __future__ import annotations

from typing import Any

import torch

from ... import _creation, _shaping, ops
from ..._array import Array, array
from .._invoke import Call
from .._table import kernel
from .common import cast, f32, iota, working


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


@kernel("linspace.default", "logspace.default", exact=True)
def spaced(*numbers: Any, call: Call) -> Array:
    """On the host, so that each value is rounded once."""
    values = call.op(*numbers, dtype=call.like.dtype, device="cpu")
    return array(values.to(working(values.dtype)).numpy())


@kernel("eye")
def eye(rows: int, columns: int | None = None) -> Array:
    return _creation.eye(rows, columns, dtype="bool")


def places_in(mask: Array, count: int) -> tuple[Array, Array]:
    """The rows and the columns of a matrix's true elements, whose number is known."""
    flat = ops.compact(iota([mask.size]), mask.flatten())[0][:count]
    return divmod(flat, mask.shape[1])


@kernel("tril_indices", "triu_indices")
def triangle_indices(rows: int, columns: int, offset: int, *, call: Call) -> Array | int:
    triangle = _shaping.tril if call.op._opname == "tril_indices" else _shaping.triu
    mask, count = triangle(_creation.ones((rows, columns), "bool"), offset), call.like.shape[1]
    return _shaping.stack(places_in(mask, count)) if count else 0
