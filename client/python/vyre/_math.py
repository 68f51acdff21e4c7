"""NumPy's functions that compute. Each shares its meaning with an operator or a method."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from . import _operators, _reductions, _types
from ._array import Array, asarray, node_of, operand_of
from ._creation import linspace
from ._errors import Error
from ._graph import Node
from ._operators import as_node, truth
from ._registry import Operand, convert, kind_of, op
from ._types import BOOL, F16, REAL

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

_Function = TypeVar("_Function", bound=Callable[..., Any])

__all__ = ["cumprod", "histogram", "outer", "searchsorted", "sort", "where"]


def _public(name: str, function: _Function) -> _Function:
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "vyre", f"As numpy.{name}."
    __all__.append(name)
    return function


def _unary(name: str, formula: Callable[[Node], Node]) -> Callable[[Array | ArrayLike], Array]:
    def function(x: Array | ArrayLike) -> Array:
        return Array(formula(as_node(operand_of(x))))

    return _public(name, function)


def _of_two(
    name: str, formula: Callable[[Operand, Operand], Node]
) -> Callable[[Array | ArrayLike, Array | ArrayLike], Array]:
    def function(a: Array | ArrayLike, b: Array | ArrayLike) -> Array:
        return Array(formula(operand_of(a), operand_of(b)))

    return _public(name, function)


def _binary(
    name: str, operator_name: str, prepare: Callable[[Operand], Operand] = lambda x: x
) -> Callable[[Array | ArrayLike, Array | ArrayLike], Array]:
    return _of_two(name, lambda a, b: _operators.binary(operator_name, prepare(a), prepare(b)))


def _method(name: str, first: str = "x") -> Callable[..., Array]:
    """The function that calls a method of its first argument."""
    method = getattr(Array, name)

    def function(*args: Any, **kwargs: Any) -> Array:
        x, *rest = (kwargs.pop(first), *args) if first in kwargs else args
        result: Array = method(asarray(x), *rest, **kwargs)
        return result

    signature = inspect.signature(method)
    own, *others = signature.parameters.values()
    signature = signature.replace(parameters=[own.replace(name=first), *others])
    function.__signature__ = signature  # type: ignore[attr-defined]
    return _public(name, function)


def _real(name: str) -> Callable[[Array | ArrayLike], Array]:
    """An op of floats. The op of arcsin is asin, and so on."""
    return _unary(name, functools.partial(_operators.real, name.replace("arc", "a")))


def _real_of_two(name: str) -> Callable[[Array | ArrayLike, Array | ArrayLike], Array]:
    """The same, in the narrowest float that holds each operand."""

    def formula(a: Operand, b: Operand) -> Node:
        both_typed = isinstance(a, Node | np.generic) and isinstance(b, Node | np.generic)
        groups = [[a], [b]] if both_typed else [[a, b]]
        types = [_operators.common_type(group) for group in groups]
        floats = (
            t if _types.kind(t) == REAL else _types.promoted(frozenset((t, F16))) for t in types
        )
        type_ = _types.promoted(frozenset(floats))
        return op(name.replace("arc", "a"), convert(a, type_), convert(b, type_))

    return _of_two(name, formula)


def _ignoring_nan(
    name: str, of_others: str
) -> Callable[[Array | ArrayLike, Array | ArrayLike], Array]:
    def formula(a: Operand, b: Operand) -> Node:
        return _operators.binary(name if REAL in (kind_of(a), kind_of(b)) else of_others, a, b)

    return _of_two(name, formula)


def _magnitude_is(comparison: str) -> Callable[[Node], Node]:
    return lambda x: _operators.binary(comparison, _operators.absolute(x), math.inf)


sqrt, exp, exp2, log, log2 = map(_real, ("sqrt", "exp", "exp2", "log", "log2"))
sin, cos, tanh = map(_real, ("sin", "cos", "tanh"))
expm1, log1p, log10, i0, signbit = map(_real, ("expm1", "log1p", "log10", "i0", "signbit"))
tan, sinh, cosh = map(_real, ("tan", "sinh", "cosh"))
asin, acos, atan = map(_real, ("asin", "acos", "atan"))
asinh, acosh, atanh = map(_real, ("asinh", "acosh", "atanh"))
arcsin, arccos, arctan = map(_real, ("arcsin", "arccos", "arctan"))
arcsinh, arccosh, arctanh = map(_real, ("arcsinh", "arccosh", "arctanh"))
abs = _unary("abs", _operators.absolute)
absolute = _unary("absolute", _operators.absolute)
negative = _unary("negative", functools.partial(op, "neg"))
sign = _unary("sign", _operators.sign)
square = _unary(
    "square", lambda x: _operators.binary("pow", x, np.int8(2) if x.type == BOOL else 2)
)
floor = _unary("floor", functools.partial(_operators.whole, "floor"))
ceil = _unary("ceil", functools.partial(_operators.whole, "ceil"))
trunc = _unary("trunc", functools.partial(_operators.whole, "trunc"))
isnan = _unary("isnan", lambda x: op("ne", x, x))
isinf = _unary("isinf", _magnitude_is("eq"))
isfinite = _unary("isfinite", _magnitude_is("lt"))
logical_not = _unary("logical_not", lambda x: op("not", truth(x)))

add = _binary("add", "add")
subtract = _binary("subtract", "sub")
multiply = _binary("multiply", "mul")
divide = _binary("divide", "div")
floor_divide = _binary("floor_divide", "floordiv")
mod = _binary("mod", "mod")
remainder = _binary("remainder", "mod")
pow = _binary("pow", "pow")
power = _binary("power", "pow")
minimum = _binary("minimum", "minimum")
maximum = _binary("maximum", "maximum")
fmin, fmax = _ignoring_nan("fmin", "minimum"), _ignoring_nan("fmax", "maximum")
atan2, arctan2, hypot = map(_real_of_two, ("atan2", "arctan2", "hypot"))
copysign, nextafter, logaddexp = map(_real_of_two, ("copysign", "nextafter", "logaddexp"))
gcd = _binary("gcd", "gcd")
matmul = _binary("matmul", "matmul")
equal = _binary("equal", "eq")
not_equal = _binary("not_equal", "ne")
less = _binary("less", "lt")
less_equal = _binary("less_equal", "le")
greater = _binary("greater", "gt")
greater_equal = _binary("greater_equal", "ge")
logical_and = _binary("logical_and", "and", truth)
logical_or = _binary("logical_or", "or", truth)
logical_xor = _binary("logical_xor", "xor", truth)

sum, prod, mean, var, std = map(_method, ("sum", "prod", "mean", "var", "std"))
max, min, any, all = map(_method, ("max", "min", "any", "all"))
argmax, argmin, argsort, cumsum = map(_method, ("argmax", "argmin", "argsort", "cumsum"))
clip, round, astype, copy = map(_method, ("clip", "round", "astype", "copy"))
ravel, squeeze, swapaxes = map(_method, ("ravel", "squeeze", "swapaxes"))
dot = _method("dot", "a")


def where(cond: Array | ArrayLike, a: Array | ArrayLike, b: Array | ArrayLike) -> Array:
    """As numpy.where: a where cond is not 0, and b elsewhere."""
    return Array(_operators.where(operand_of(cond), operand_of(a), operand_of(b)))


def outer(a: Array | ArrayLike, b: Array | ArrayLike) -> Array:
    """As numpy.outer."""
    return asarray(a).flatten()[:, None] * asarray(b).flatten()


def sort(
    x: Array | ArrayLike,
    axis: int | None = -1,
    *,
    kind: str | None = None,
    stable: bool | None = None,
    descending: bool = False,
) -> Array:
    """As numpy.sort. The order is always stable, and NaN is the largest value."""
    return Array(_reductions.ranked("sort", node_of(asarray(x)), axis, descending=descending))


def cumprod(x: Array | ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """As numpy.cumprod."""
    line, axis = _reductions._line(node_of(asarray(x)), axis)
    type_ = None if dtype is None else _types.asked_for(dtype)
    return Array(_reductions._accumulated("cumprod", line, type_, axis=axis))


def searchsorted(
    a: Array | ArrayLike, v: Array | ArrayLike, side: Literal["left", "right"] = "left"
) -> Array:
    """As numpy.searchsorted. If a has leading axes, so must v, and each row is searched apart."""
    if side not in ("left", "right"):
        raise Error("E_ARGUMENT", f"side cannot be {side!r}", 'Give "left" or "right".')
    nodes = [node_of(asarray(x)) for x in (a, v)]
    type_ = _operators.common_type(nodes)
    operands = (convert(x, _types.U8 if type_ == BOOL else type_) for x in nodes)
    return Array(op("searchsorted", *operands, right=side == "right"))


def histogram(
    x: Array | ArrayLike, bins: int = 10, range: tuple[float, float] | None = None
) -> tuple[Array, Array]:
    """As numpy.histogram: the counts in equal bins, and the bins' edges.

    vyre.ops.histogram counts each integer from 0 to bins - 1.
    """
    x, bins = asarray(x).flatten(), operator.index(bins)
    if bins < 1 or (range is not None and not -math.inf < range[0] <= range[1] < math.inf):
        fix = "Give 1 or more bins, and a finite range that starts with its least value."
        raise Error("E_ARGUMENT", "histogram has no bins to count in", fix)
    low, high = range or ((x.min() * 1.0, x.max() * 1.0) if x.size else (0, 1))
    margin = (low == high) * 0.5
    edges = linspace(low - margin, high + margin, bins + 1)
    # The division may round across an edge, so the edges have the last word.
    guess = ((x - edges[0]) / (edges[-1] - edges[0]) * bins).astype("i32").clip(0, bins - 1)
    place = (guess - (x < edges[guess]) + (x >= edges[guess + 1])).clip(0, bins - 1)
    place = where((x >= edges[0]) & (x <= edges[-1]), place, -1)
    counts = op("histogram", node_of(place), bins=bins)
    return Array(counts).astype("i64"), edges
