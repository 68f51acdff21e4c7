"""Operators on integers that stand for scale * (q - zero)."""

from __future__ import annotations

from typing import Any, Literal

from onnx import helper

from ..._array import Array
from .._table import operator
from .common import along, axis_of, is_float, op, positions, widened
from .windows import AutoPad, Ints, convolution


def _spread(values: Array, x: Array, axis: int, block_size: int) -> Array:
    """A scale or zero for all of x, for each place along an axis, or for each block along it."""
    if values.size == 1:
        return values.reshape(())
    if not block_size:
        return along(values, axis, x.ndim)
    blocks = op("div", positions(x.shape[axis], 0, 1), block_size)
    return op("gather", values, blocks, axis=axis_of(axis, x.ndim))


def _centred(q: Array, zero: Array | None) -> Array:
    return q.astype("i32") if zero is None else q.astype("i32") - zero.astype("i32")


@operator("QuantizeLinear")
def quantize(
    x: Array,
    scale: Array,
    zero: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: Literal[0, 1] = 0,
    saturate: int = 1,
) -> Array:
    steps = widened(x) / widened(_spread(scale, x, axis, block_size))
    steps = op(
        "round", steps if precision or not is_float(scale) else widened(steps.astype(scale.dtype))
    )
    if zero is not None:  # The library's cast saturates.
        return op("cast", steps + widened(_spread(zero, x, axis, block_size)), dtype=zero.dtype)
    dtype = helper.tensor_dtype_to_np_dtype(output_dtype) if output_dtype else "u8"
    return op("cast", steps, dtype=dtype)


@operator("DequantizeLinear")
def dequantize(
    q: Array,
    scale: Array,
    zero: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    steps = _centred(q, None if zero is None else _spread(zero, q, axis, block_size))
    y = widened(steps) * widened(_spread(scale, q, axis, block_size))
    return y.astype(helper.tensor_dtype_to_np_dtype(output_dtype) if output_dtype else scale.dtype)


@operator("DynamicQuantizeLinear")
def quantize_to_fit(x: Array) -> tuple[Array, Array, Array]:
    low, high = op("minimum", x.min(), 0), op("maximum", x.max(), 0)
    scale = op("where", high > low, (high - low) / 255, 1)
    zero = op("round", -low / scale).astype("u8")
    return quantize(x, scale, zero), scale, zero


def _by_row(values: Array, a: Array) -> Array:
    """A vector of scales or zeros has one for each row of the left operand."""
    return values[:, None] if values.ndim == 1 and a.ndim > 1 else values


@operator("MatMulInteger")
def integer_matmul(
    a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None
) -> Array:
    a_zero = None if a_zero is None else _by_row(a_zero, a)
    return op("matmul", _centred(a, a_zero), _centred(b, b_zero))


def _requantized(sums: Array, scale: Array, y_scale: Array, y_zero: Array) -> Array:
    steps = op("round", widened(sums) * (scale / widened(y_scale)))
    return op("cast", steps + widened(y_zero), dtype=y_zero.dtype)


@operator("QLinearMatMul")
def quantized_matmul(
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array,
    y_scale: Array,
    y_zero: Array,
) -> Array:
    scale = widened(_by_row(a_scale, a)) * widened(b_scale)
    return _requantized(integer_matmul(a, b, a_zero, b_zero), scale, y_scale, y_zero)


@operator("ConvInteger")
def integer_convolution(
    x: Array,
    weight: Array,
    x_zero: Array | None = None,
    weight_zero: Array | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    weight = _centred(weight, None if weight_zero is None else along(weight_zero, 0, weight.ndim))
    return convolution(
        _centred(x, x_zero),
        weight,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        pads=pads,
        strides=strides,
    )


@operator("QLinearConv")
def quantized_convolution(
    x: Array,
    x_scale: Array,
    x_zero: Array,
    weight: Array,
    weight_scale: Array,
    weight_zero: Array,
    y_scale: Array,
    y_zero: Array,
    bias: Array | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    settings: Any = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    sums = integer_convolution(x, weight, x_zero, weight_zero, group=group, **settings)
    sums = sums if bias is None else sums + along(bias, 1, x.ndim)
    return _requantized(sums, x_scale * along(weight_scale, 1, x.ndim), y_scale, y_zero)
