"""Elementwise ops: arithmetic, comparisons, functions of floats, and activations."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from ... import _evaluate, _math, ops
from ..._array import Array, node_of, requiring
from .._errors import NoKernelError
from .._invoke import Call
from .._table import kernel
from .common import cast, dtype_of, f32, is_real, require, working

_Function = Callable[..., Array]


def _operand(x: Any, dtype: torch.dtype) -> Any:
    """As on CUDA, a single value is not rounded to a 16-bit float first."""
    if not isinstance(x, Array | bool | int | float):
        return x
    return cast(cast(x, dtype) if isinstance(x, Array) and x.ndim else x, working(dtype))


def pointwise(*names: str) -> Callable[[_Function], _Function]:
    """Enters a function whose tensors and numbers all become arrays of the result's type, or of f32
    if that is a float."""

    def enter(function: _Function) -> _Function:
        parameters = inspect.signature(function).parameters

        @kernel(*names, numbers=True)
        def promoted(*args: Any, call: Call, alpha: Any = 1, value: Any = 1, **_: Any) -> Array:
            given = {"alpha": alpha, "value": value}
            named = {key: _operand(x, call.like.dtype) for key, x in given.items()}
            named = {key: x for key, x in named.items() if _is_keyword(parameters.get(key))}
            return function(*(_operand(x, call.like.dtype) for x in args), **named)

        return function

    return enter


def _is_keyword(parameter: inspect.Parameter | None) -> bool:
    return parameter is not None and parameter.kind is parameter.KEYWORD_ONLY


def _library(name: str) -> _Function:
    return lambda *operands: getattr(ops, name)(*operands)


# PyTorch has these under the library's names, and under those names after "special_".
_SAME = """
    acos acosh asin asinh atan atan2 atanh copysign cos cosh digamma erf erfc erfinv exp exp2 expm1
    gcd hypot i0 lgamma log log10 log1p log2 logaddexp neg rsqrt sigmoid silu sin sinh sqrt tan tanh
"""
_SPECIAL = "erfcx i0e i1 i1e log_ndtr ndtri zeta"
for _name in _SAME.split():
    pointwise(_name)(_library(_name))
for _name in _SPECIAL.split():
    pointwise(f"special_{_name}")(_library(_name))

pointwise("reciprocal")(_library("recip"))
pointwise("special_modified_bessel_i0")(_library("i0"))
pointwise("special_modified_bessel_i1")(_library("i1"))
pointwise("fmod")(_library("rem"))
pointwise("abs")(lambda x: abs(x))
pointwise("mul")(lambda a, b: a * b)
pointwise("div.Tensor", "div.Scalar")(lambda a, b: a / b)
pointwise("floor_divide")(lambda a, b: a // b)
pointwise("remainder")(lambda a, b: a % b)
pointwise("maximum", "clamp_min")(lambda a, b: _math.maximum(a, b))
pointwise("minimum", "clamp_max")(lambda a, b: _math.minimum(a, b))
pointwise("fmax")(lambda a, b: ops.fmax(a, b) if is_real(a) else _math.maximum(a, b))
pointwise("fmin")(lambda a, b: ops.fmin(a, b) if is_real(a) else _math.minimum(a, b))
pointwise("bitwise_and")(lambda a, b: a & b)
pointwise("bitwise_or")(lambda a, b: a | b)
pointwise("bitwise_xor")(lambda a, b: a ^ b)
pointwise("bitwise_not")(lambda x: ~x)
pointwise("bitwise_left_shift", "__lshift__")(lambda a, b: a << b)
pointwise("bitwise_right_shift", "__rshift__")(lambda a, b: a >> b)
pointwise("relu")(lambda x: ops.maximum(x, 0))
pointwise("clamp")(lambda x, low, high: x.clip(low, high))
pointwise("sigmoid_backward")(lambda grad, y: grad * (1 - y) * y)
pointwise("tanh_backward")(lambda grad, y: grad * (1 - y * y))
pointwise("silu_backward")(lambda grad, x: ops.silu_backward(x, grad))
pointwise("threshold_backward")(lambda grad, x, threshold: ops.where(x <= threshold, 0, grad))
pointwise("floor")(lambda x: ops.floor(x) if is_real(x) else x)
pointwise("ceil")(lambda x: ops.ceil(x) if is_real(x) else x)
pointwise("round.default")(lambda x: ops.round(x) if is_real(x) else x)
pointwise("trunc")(lambda x: ops.trunc(x) if is_real(x) else x)


@pointwise("add")
def add(a: Array, b: Array, times: Array | None = None, *, alpha: Array) -> Array:
    return a + b * (alpha if times is None else times)


@pointwise("sub")
def sub(a: Array, b: Array, times: Array | None = None, *, alpha: Array) -> Array:
    return a - b * (alpha if times is None else times)


@pointwise("rsub")
def rsub(a: Array, b: Array, times: Array | None = None, *, alpha: Array) -> Array:
    return sub(b, a, times, alpha=alpha)


@pointwise("addcmul")
def addcmul(x: Array, a: Array, b: Array, *, value: Array) -> Array:
    return x + value * a * b


@pointwise("addcdiv")
def addcdiv(x: Array, a: Array, b: Array, *, value: Array) -> Array:
    return x + value * (a / b)


@pointwise("lerp")
def lerp(start: Array, end: Array, weight: Array) -> Array:
    """It is exact at both ends."""
    step = end - start
    return _math.where(abs(weight) < 0.5, start + weight * step, end - step * (1 - weight))


@pointwise("sign", "sgn")
def sign(x: Array) -> Array:
    return x if dtype_of(x) == torch.bool else cast(x > 0, dtype_of(x)) - cast(x < 0, dtype_of(x))


@kernel("div.Tensor_mode", "div.Scalar_mode", numbers=True)
def div_rounding(a: Any, b: Any, *, rounding_mode: str | None, call: Call) -> Array:
    a, b = (_operand(x, call.like.dtype) for x in (a, b))
    if rounding_mode == "trunc":
        return ops.trunc(cast(a / b, call.like.dtype)) if is_real(a) else ops.div(a, b)
    return a // b if rounding_mode else a / b


@pointwise("pow.Tensor_Tensor", "pow.Scalar")
def power(a: Array, b: Array) -> Array:
    if is_real(a):
        return ops.pow(a, b)
    # Only 1 and -1 have a reciprocal among the integers.
    return ops.where((b >= 0) | (abs(a) == 1), ops.pow(a, abs(b)), 0)


@kernel("pow.Tensor_Scalar")
def power_of_number(x: Array, exponent: float, *, call: Call) -> Array:
    """The exponent is compiled in, so that a square is a product."""
    x = _operand(x, call.like.dtype)
    if exponent in (0.5, -0.5):
        return (ops.sqrt if exponent > 0 else ops.rsqrt)(x)
    return x**exponent


def _compared(compare: Callable[[Array, Array], Array], a: Any, b: Any, *, call: Call) -> Array:
    dtype = torch.result_type(*call.args)
    return compare(cast(a, dtype), cast(b, dtype))


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    kernel(_name, numbers=True)(functools.partial(_compared, getattr(operator, _name)))

kernel("logical_and")(lambda a, b: _math.logical_and(a, b))
kernel("logical_or")(lambda a, b: _math.logical_or(a, b))
kernel("logical_xor")(lambda a, b: _math.logical_xor(a, b))
kernel("logical_not")(lambda x: _math.logical_not(x))
kernel("isnan")(lambda x: x != x)
kernel("isinf")(lambda x: abs(f32(x)) == math.inf)
kernel("signbit")(lambda x: ops.signbit(x) if is_real(x) else x < 0)
kernel("nextafter")(
    lambda a, b, *, call: ops.nextafter(*(cast(x, call.like.dtype) for x in (a, b)))
)
kernel("polygamma")(lambda n, x: ops.polygamma(f32(x), n=n))


@kernel("where.self", numbers=True, exact=True)
def where(condition: Array, a: Any, b: Any, *, call: Call) -> Array:
    dtype = call.like.dtype
    return ops.where(cast(condition, torch.bool), cast(a, dtype), cast(b, dtype))


@kernel("masked_fill", numbers=True, exact=True)
def masked_fill(x: Array, mask: Array, value: Any, *, call: Call) -> Array:
    if dtype_of(mask) != torch.bool:
        raise NoKernelError("its mask is not of bools")
    return where(mask, value, x, call=call)


@kernel("gelu")
def gelu(x: Array, *, approximate: str) -> Array:
    return ops.gelu(f32(x), approximate=approximate == "tanh")


@kernel("gelu_backward")
def gelu_backward(grad: Array, x: Array, *, approximate: str) -> Array:
    return ops.gelu_backward(f32(x), f32(grad), approximate=approximate == "tanh")


@pointwise("hardshrink_backward", "softshrink_backward")
def shrink_backward(grad: Array, x: Array, threshold: Array) -> Array:
    return ops.where(abs(x) <= threshold, 0, grad)


@pointwise("mish_backward")
def mish_backward(grad: Array, x: Array) -> Array:
    gate = ops.tanh(ops.softplus(x))
    return grad * (gate + x * ops.sigmoid(x) * (1 - gate * gate))


@pointwise("angle")
def angle(x: Array) -> Array:
    return ops.where(x != x, x, f32(x < 0) * math.pi)


@kernel("frexp.Tensor")
def frexp(x: Array) -> tuple[Array, Array]:
    """In integers, since a device may take a subnormal float for 0."""
    bits = ops.bitcast(x := f32(x), dtype="i32")
    size = bits & 0x7FFFFFFF
    shift = ops.maximum(cast(ops.clz(size), torch.int32) - 8, 0)
    fraction = ops.bitcast(bits ^ size | 126 << 23 | size << shift & 0x7FFFFF, dtype="f32")
    exponent = ops.maximum(size >> 23, 1) - shift - 126
    is_usual = (size > 0) & (size < 255 << 23)
    return ops.where(is_usual, fraction, x), ops.where(is_usual, exponent, 0)


@kernel("_assert_async")
def assert_async(x: Array, message: str = "_assert_async is given 0") -> None:
    """It has no result that could be waited for, so its job is started here."""
    require(x.size == 1, "it is not given one value")
    truth = cast(x, torch.bool)
    _evaluate.evaluate([node_of(requiring(truth, truth, message))])


@kernel("log_sigmoid_forward")
def log_sigmoid(x: Array) -> tuple[Array, int]:
    """The second result is room for the CPU's gradient."""
    return -ops.softplus(-f32(x)), 0


@kernel("log_sigmoid_backward")
def log_sigmoid_backward(grad: Array, x: Array, _buffer: Array) -> Array:
    return f32(grad) * ops.sigmoid(-f32(x))
