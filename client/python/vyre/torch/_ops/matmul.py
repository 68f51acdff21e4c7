"""Matrix products."""

from __future__ import annotations

from typing import Any

import torch

from ... import ops
from ..._array import Array
from .._errors import NoKernelError
from .._table import decomposition, kernel
from .common import cast, dtype_of, working


@kernel("mm.default", "bmm.default", "mv", "dot", "vdot")
def matmul(a: Array, b: Array) -> Array:
    if dtype_of(a) != dtype_of(b):
        raise NoKernelError("its operands have different types")
    return ops.matmul(a, b)


def _scaled_sum(x: Array, product: Array, beta: float, alpha: float) -> Array:
    if dtype_of(x) != dtype_of(product):
        raise NoKernelError("its operands have different types")
    dtype = working(dtype_of(x))
    product = cast(product, dtype) * cast(alpha, dtype)
    # With a beta of 0, not even a NaN in x has any effect.
    return product + cast(x, dtype) * cast(beta, dtype) if beta else product


@kernel("addmm.default", "addmv", "baddbmm.default")
def addmm(x: Array, a: Array, b: Array, *, beta: float, alpha: float) -> Array:
    return _scaled_sum(x, matmul(a, b), beta, alpha)


@kernel("addbmm")
def addbmm(x: Array, a: Array, b: Array, *, beta: float, alpha: float) -> Array:
    inner = a.shape[0] * a.shape[2]
    rows, columns = a.transpose(1, 0, 2).reshape(a.shape[1], inner), b.reshape(inner, b.shape[2])
    return _scaled_sum(x, matmul(rows, columns), beta, alpha)


@decomposition("_trilinear")
def trilinear(*args: Any) -> torch.Tensor:
    """Three tensors, the axes that each lacks, and the axes to sum their product over."""
    tensors, lacking, summed = args[:3], args[3:6], args[6]
    rank = tensors[0].ndim + len(lacking[0])
    *inputs, output = (
        "".join(chr(ord("a") + i) for i in range(rank) if i not in axes and i - rank not in axes)
        for axes in (*lacking, summed)
    )
    return torch.einsum(f"{','.join(inputs)}->{output}", *tensors)
