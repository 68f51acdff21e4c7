"""Operators that work on each element."""

from __future__ import annotations

import functools
import math
from typing import Literal

import numpy as np
from onnx import TensorProto, helper

from ..._array import Array, requiring
from .._table import operator
from .common import as_type, is_float, op, widened

_UNARY = {
    "Abs": "abs", "BitwiseNot": "not", "Ceil": "ceil", "Cos": "cos", "Erf": "erf", "Exp": "exp",
    "Floor": "floor", "Log": "log", "Neg": "neg", "Not": "not", "Reciprocal": "recip",
    "Round": "round", "Sigmoid": "sigmoid", "Sign": "sign", "Sin": "sin", "Sqrt": "sqrt",
    "Tanh": "tanh", "Cosh": "cosh", "Expm1": "expm1", "Log1p": "log1p", "Sinh": "sinh",
    "Softplus": "softplus", "Tan": "tan", "Acos": "acos", "Acosh": "acosh", "Asin": "asin",
    "Asinh": "asinh", "Atan": "atan", "Atanh": "atanh",
}  # fmt: skip
# Each of these joins any number of operands, from the left.
_JOINING = {
    "Add": "add", "And": "and", "BitwiseAnd": "and", "BitwiseOr": "or", "BitwiseXor": "xor",
    "Equal": "eq", "Greater": "gt", "GreaterOrEqual": "ge", "Less": "lt",
    "LessOrEqual": "le", "Max": "maximum", "Min": "minimum", "Mul": "mul", "Or": "or",
    "Sub": "sub", "Sum": "add", "Xor": "xor",
}  # fmt: skip
_MOST_FINITE = {"float16": 65504.0, "bfloat16": 2.0**128 - 2**120, "float32": 2.0**128 - 2**104}


def _enter(name: str, library_name: str) -> None:
    def unary(x: Array) -> Array:
        return op(library_name, x)

    def joining(*operands: Array) -> Array:
        return functools.reduce(functools.partial(op, library_name), operands)

    operator(name)(unary if name in _UNARY else joining)


for _names in (_UNARY | _JOINING).items():
    _enter(*_names)


@operator("Identity")
def identity(x: Array) -> tuple[Array]:
    return (x,)  # It may be a sequence, which is one result.


# saturate and round_mode concern only the 8-bit floats, which are refused as types.
@operator("Cast")
def cast(x: Array, *, to: int, saturate: int = 1, round_mode: str = "up") -> Array:
    return as_type(x, to)


@operator("CastLike")
def cast_like(x: Array, like: Array, *, saturate: int = 1, round_mode: str = "up") -> Array:
    return op("cast", x, dtype=like.dtype)


@operator("BitCast")
def bit_cast(x: Array, *, to: int) -> Array:
    source = x.astype("u8") if x.dtype == np.bool_ else x
    if to == TensorProto.BOOL:
        return op("bitcast", source, dtype="u8") != 0
    return op("bitcast", source, dtype=helper.tensor_dtype_to_np_dtype(to))


@operator("Where")
def where(condition: Array, a: Array, b: Array) -> Array:
    return op("where", condition, a, b)


@operator("Mean")
def mean(*operands: Array) -> Array:
    return functools.reduce(Array.__add__, operands) / len(operands)


def _integer_power(x: Array, exponent: Array) -> Array:
    """An integer to a float's power, truncated. f32 alone can fall just short of a whole result."""
    x, estimate = x.astype("i64"), op("pow", widened(x), exponent)
    nearest = op("round", estimate)
    is_whole = abs(estimate - nearest) <= abs(estimate) * 2**-20
    y = op("cast", op("where", is_whole, nearest, estimate), dtype="i64")
    # A step of Newton's method leaves a square root exact, or one too high.
    root = op("div", y + op("div", x, op("maximum", y, 1)), 2)
    root = op("where", root > op("div", x, op("maximum", root, 1)), root - 1, root)
    y = op("where", (exponent == 0.5) & (x > 0), root, y)
    repeated = op("pow", x, op("cast", exponent, dtype="i64"))
    return op("where", (exponent == op("floor", exponent)) & (exponent >= 0), repeated, y)


@operator("Pow")
def power(x: Array, exponent: Array) -> Array:
    if is_float(x) == is_float(exponent) and exponent.dtype.itemsize <= x.dtype.itemsize:
        return op("pow", x, exponent.astype(x.dtype))
    if is_float(exponent) and not is_float(x):
        return _integer_power(x, widened(exponent)).astype(x.dtype)
    common = "f32" if is_float(x) else "i64"
    return op("pow", x.astype(common), exponent.astype(common)).astype(x.dtype)


def _divisor(name: str, b: Array) -> Array:
    """An integer of 0 fails the run, as it does in onnxruntime."""
    if is_float(b):
        return b
    return requiring(b, op("ne", b, 0), f"{name}, whose integer divisor must not be 0")


@operator("Div")
def divide(a: Array, b: Array) -> Array:
    return op("div", a, _divisor("Div", b))


@operator("Mod")
def mod(a: Array, b: Array, *, fmod: int = 0) -> Array:
    b = _divisor("Mod", b)
    rest = op("rem", a, b)
    return rest if fmod else op("where", (rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


@operator("BitShift")
def bit_shift(x: Array, count: Array, *, direction: Literal["LEFT", "RIGHT"]) -> Array:
    """The library takes a count modulo the width, where ONNX shifts every bit out."""
    name, last = "shl" if direction == "LEFT" else "shr", 8 * x.dtype.itemsize - 1
    emptied = op(name, op(name, x, last), 1)
    return op("where", (count < 0) | (count > last), emptied, op(name, x, count))


@operator("Clip")
def clip(x: Array, min: Array | float | None = None, max: Array | float | None = None) -> Array:
    """An absent bound is the type's greatest finite value, or its least, so inf is clipped."""
    if is_float(x):
        most = _MOST_FINITE[x.dtype.name]
        min, max = -most if min is None else min, most if max is None else max
    x = x if min is None else op("maximum", x, min)
    return x if max is None else op("minimum", x, max)


@operator("IsNaN")
def is_nan(x: Array) -> Array:
    return op("ne", x, x)


@operator("IsInf")
def is_inf(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    negative, positive = op("eq", x, -math.inf), op("eq", x, math.inf)
    return negative & bool(detect_negative) | positive & bool(detect_positive)


@operator("Relu")
def relu(x: Array) -> Array:
    return op("maximum", x, 0)


@operator("LeakyRelu")
def leaky_relu(x: Array, *, alpha: float = 0.01) -> Array:
    return op("leaky_relu", x, alpha=alpha)


@operator("PRelu")
def parametric_relu(x: Array, slope: Array) -> Array:
    return op("where", x < 0, x * slope, x)


@operator("ThresholdedRelu")
def thresholded_relu(x: Array, *, alpha: float = 1) -> Array:
    return op("where", x > alpha, x, 0)


@operator("Elu")
def elu(x: Array, *, alpha: float = 1) -> Array:
    return op("where", x < 0, alpha * op("expm1", x), x)


@operator("Selu")
def selu(x: Array, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Array:
    return gamma * elu(x, alpha=alpha)


# A minimax fit of log2(erfc(x / sqrt(2)) / 2) from 0 to 13.2, after which f32 has no normal value.
# The tail is within 6e-7, and within 3e-4 of itself.
_LOG2_OF_NORMAL_TAIL = (
    -0.99999839, -1.15117693, -0.45871660, -5.3694725e-2, 8.4166918e-3,
    -9.3272881e-4, 6.8171757e-5, -3.0163269e-6, 6.9414980e-8, -5.6261329e-10,
)  # fmt: skip


@operator("Gelu")
def gelu(x: Array, *, approximate: Literal["none", "tanh"] = "none") -> Array:
    if approximate == "tanh":
        return op("gelu", x, approximate=True)
    # Far below 0, 1 + erf has few digits left, whereas the tail's logarithm keeps them.
    wide = widened(x)
    size = abs(wide)
    exponent = _LOG2_OF_NORMAL_TAIL[-1] * size + _LOG2_OF_NORMAL_TAIL[-2]
    for coefficient in _LOG2_OF_NORMAL_TAIL[-3::-1]:
        exponent = exponent * size + coefficient
    tail = op("where", size < 13.2, op("exp2", exponent), 0)
    return (wide * op("where", wide < 0, tail, 1 - tail)).astype(x.dtype)


@operator("HardSigmoid")
def hard_sigmoid(x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return clip(alpha * x + beta, 0, 1)


@operator("HardSwish")
def hard_swish(x: Array) -> Array:
    return x * hard_sigmoid(x, alpha=1 / 6)


@operator("Softsign")
def softsign(x: Array) -> Array:
    return x / (1 + abs(x))


@operator("Shrink")
def shrink(x: Array, *, bias: float = 0, lambd: float = 0.5) -> Array:
    return op("where", x < -lambd, x + bias, op("where", x > lambd, x - bias, 0)).astype(x.dtype)
