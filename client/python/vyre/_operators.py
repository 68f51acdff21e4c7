"""What NumPy's operators mean in terms of ops, which promote nothing and truncate as C does."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _flow, _graph, _types
from ._c import lib
from ._calls import labelled
from ._errors import Error
from ._evaluate import bound_depth
from ._graph import Formula, Node
from ._registry import Memo, Operand, convert, kind_of, op
from ._types import BOOL, F32, I64, INTEGER, REAL, U64

# Each comparison, and the one that gives the same with its operands swapped.
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_ON_BOOLS = {"add": "or", "mul": "and", "maximum": "or", "minimum": "and"}
_WIDEN_BOOLS = frozenset(("floordiv", "mod", "pow", "shl", "shr"))
_LARGE = 2.0**62  # Two numbers below it have a sum that an i64 holds.


def _own_type(operand: Operand) -> int | None:
    """A number of Python's has none, and takes the type of what it meets."""
    if isinstance(operand, Node):
        return operand.type
    return _types.of(operand.__class__) if isinstance(operand, np.generic) else None


def _is_wide_integer(operand: Operand) -> bool:
    return _types.I32 <= (_own_type(operand) or BOOL) <= U64


def common_type(operands: Sequence[Operand]) -> int:
    """As NumPy 2 promotes."""
    kind = max(map(kind_of, operands))
    types = frozenset(filter(None, map(_own_type, operands)))
    if not types or max(map(_types.kind, types)) < kind:
        return _types.NATURAL[kind]
    return _types.promoted(types)


def as_node(operand: Operand) -> Node:
    return operand if type(operand) is Node else convert(operand, common_type([operand]))


def _rounded(x: Node) -> Node:
    """As it would be stored. Until then, a 16-bit float has the digits and range of an f32."""
    is_half = x.type in (_types.F16, _types.BF16)
    return op("cast", x, dtype=_types.name(x.type)) if is_half else x


def stored_as(value: Operand, type_: int) -> Node:
    """What an array of this type holds once it is assigned the value."""
    if isinstance(value, Node):
        return convert(value, type_)
    number: Any = _types.as_number(value)
    if type_ == BOOL:
        number = bool(number != 0)
    elif _types.kind(type_) == INTEGER and kind_of(value) == REAL and abs(number) < 2.0**65:
        number = number // 1 if number >= 0 else -(-number // 1)
    return _rounded(convert(number, type_))


def truth(x: Operand) -> Node:
    return stored_as(x, BOOL)


def _compare_with_number(name: str, x: Node, number: Any) -> Node:
    """Integers with a number, exactly, even if their type cannot hold it."""
    least, most = _types.limits(x.type)
    if not least <= number <= most:
        outcome = bool(getattr(operator, name)(least, number))
    elif isinstance(number, int) or number % 1 == 0:
        return op(name, x, number)
    elif name in ("eq", "ne"):
        outcome = name == "ne"
    else:
        return op("le" if name in ("lt", "le") else "gt", x, number // 1)
    return op("broadcast", _graph.number(BOOL, outcome), shape=x.shape)


def _compare(name: str, left: Operand, right: Operand) -> Node:
    if not isinstance(left, Node):
        name, left, right = _MIRRORED[name], as_node(right), left
    if not isinstance(right, Node):
        if kind_of(left) != REAL:
            return _compare_with_number(name, left, _types.as_number(right))
        right = convert(right, _own_type(right) or left.type)
    if left.type > right.type:
        name, left, right = _MIRRORED[name], right, left
    left, right = _rounded(left), _rounded(right)
    if right.type == U64 and kind_of(left) == INTEGER and not _types.is_unsigned(left.type):
        if_negative = bool(getattr(operator, name)(-1, 0))
        return op("where", op("lt", left, 0), if_negative, op(name, convert(left, U64), right))
    type_ = common_type([left, right])
    a, b = convert(left, type_), convert(right, type_)
    if type_ != F32 or not _types.I32 <= left.type <= U64:
        return op(name, a, b)
    # An f32 cannot hold every integer, so where they seem equal the integers decide.
    wide = U64 if left.type == U64 else I64
    exact = op(name, convert(left, wide), convert(b, wide))
    return op("where", op("eq", a, b), exact, op(name, a, b))


def _divmod(a: Node, b: Node) -> tuple[Node, Node]:
    """The quotient rounds down. An integer divided by 0 gives 0, and leaves 0."""
    rest = op("rem", a, b)
    is_real, is_negative = kind_of(a) == REAL, op("lt", b, 0)
    too_high = op("and", op("ne", rest, 0), op("ne", op("lt", rest, 0), is_negative))
    quotient = op("div", op("sub", a, rest) if is_real else a, b)
    quotient = op("sub", op("round", quotient) if is_real else quotient, convert(too_high, a.type))
    rest = op("where", too_high, op("add", rest, b), rest)
    if not is_real:
        return op("where", op("eq", b, 0), 0, quotient), rest
    # A zero takes the sign of the ratio or of the divisor. These sums leave other values alone.
    ratio = op("round", op("div", a, b))
    quotient = op("where", op("eq", quotient, 0), op("mul", ratio, 0), quotient)
    rest = op("where", is_negative, op("neg", op("sub", 0, rest)), op("add", rest, 0))
    return op("where", op("eq", b, 0), ratio, quotient), rest


def _whole_and_fraction(x: Operand) -> tuple[Node, Node]:
    """The nearest i64 and the f32 that is left, if x is less than _LARGE."""
    if not isinstance(x, Node):
        number: Any = _types.as_number(x)
        number = number if abs(number) < _LARGE else 0
        return convert(round(number), I64), convert(number - round(number), F32)
    if kind_of(x) != REAL:
        return convert(x, I64), convert(0, F32)
    nearest = op("round", x := convert(x, F32))
    return convert(nearest, I64), op("sub", x, nearest)


def _with_every_digit(name: str, left: Operand, right: Operand, rough: Node) -> Node:
    """Mends a sum, difference, quotient or remainder of wide integers and floats.

    NumPy takes these in float64. In f32, the digits of a timestamp that make the result are lost.
    """
    (a, a_fraction), (b, b_fraction) = map(_whole_and_fraction, (left, right))
    conditions = [op("lt", op("abs", convert(x, F32)), _LARGE) for x in (left, right)]
    conditions += [op("ne", a, 0), op("ne", b, 0)]
    if name in ("add", "sub"):
        exact = op("add", convert(op(name, a, b), F32), op(name, a_fraction, b_fraction))
    else:
        conditions += [op("eq", a_fraction, 0), op("eq", b_fraction, 0)]
        exact = convert(_divmod(a, b)[name == "mod"], F32)
        if name == "mod":
            exact = op("mul", op("abs", exact), convert(op("sign", b), F32))
        exact = op("sub", exact, op("sub", _flow.detached(rough), rough))  # For the gradient.
    return op("where", functools.reduce(functools.partial(op, "and"), conditions), exact, rough)


def _shift(name: str, a: Node, b: Node) -> Node:
    """A count that is negative, or the width or more, shifts every bit out."""
    shifted, last = op(name, a, b), 8 * _types.size(a.type) - 1
    keeps_sign = name == "shr" and not _types.is_unsigned(a.type)
    is_inside = op("and", op("ge", b, 0), op("le", b, last))
    return op("where", is_inside, shifted, op("shr", a, last) if keeps_sign else 0)


def _emit_check(builder: int, values: list[int], label: str) -> list[int]:
    with labelled(builder, label):
        lib.vyre_check(builder, values[1])
    return values[:1]


def requiring(x: Node, condition: Node, label: str) -> Node:
    """The same values, whose job fails with this label unless the condition holds throughout."""
    return _graph.defer((_emit_check, label), [x, condition])[0]


def _power(a: Node, b: Node, exponent: Operand) -> Node:
    if kind_of(a) == INTEGER and a.size:
        if not isinstance(exponent, Node) and exponent < 0:  # type: ignore[operator]
            fix = 'Write the exponent as a float, or convert the base with astype("f32").'
            raise Error("E_ARGUMENT", "an integer cannot be raised to a negative power", fix)
        if isinstance(exponent, Node) and not _types.is_unsigned(b.type):
            b = requiring(b, op("ge", b, 0), "an integer's exponent must not be negative")
    if b.cell is not None:
        # Never a run-time scalar, so that the compiler can turn x ** 2 into a product.
        b = _graph.constant(b.type, b.cell)
    return op("pow", a, b)


def _work_out(name: str, left: Operand, right: Operand) -> Node:
    if name in _MIRRORED:
        return _compare(name, left, right)
    if name == "div" and max(kind_of(left), kind_of(right)) != REAL:
        type_ = F32
    elif (type_ := common_type([left, right])) == BOOL and name in _WIDEN_BOOLS:
        type_ = _types.I8
    a, b = convert(left, type_), convert(right, type_)
    if name in ("floordiv", "mod") or (name in ("add", "sub") and type_ == F32):
        result = op(name, a, b) if name in ("add", "sub") else _divmod(a, b)[name == "mod"]
        is_mixed = type_ == F32 and any(map(_is_wide_integer, (left, right)))
        return _with_every_digit(name, left, right, result) if is_mixed else result
    if name in ("shl", "shr"):
        return _shift(name, a, b)
    if name == "pow":
        return _power(a, b, right)
    if type_ == BOOL and name == "matmul":
        return op("ne", op(name, convert(a, _types.I32), convert(b, _types.I32)), 0)
    return op(_ON_BOOLS.get(name, name) if type_ == BOOL else name, a, b)


def _is_one_step(name: str, left: Operand, right: Operand, result: Node) -> bool:
    """Whether the result is one step on the operands as they are, whatever their values."""
    if name == "pow" or not result.step or len(result.step.inputs) != 2:
        return False
    for given, taken in zip((left, right), result.step.inputs, strict=True):
        is_number = type(given) in (int, float) and taken.cell is not None
        if taken is not given and not (is_number and (name not in _MIRRORED or taken.type == F32)):
            return False
    # A comparison may have swapped its operands, which cannot be seen if they are alike.
    return name not in _MIRRORED or (left is not right and Node in (type(left), type(right)))


_one_step = Memo[Formula]()


def binary(name: str, left: Operand, right: Operand) -> Node:
    """An op of two operands, or "floordiv" or "mod"."""
    key = (
        name,
        left.spec if type(left) is Node else type(left),
        right.spec if type(right) is Node else type(right),
    )
    if formula := _one_step.get(key):
        result = formula.first(left, right)
        return bound_depth([result])[0] if result.is_overdue else result
    result = _work_out(name, left, right)
    if result.step and _is_one_step(name, left, right, result):
        _one_step.note(key, result.step.formula)
    return result


def fitted(result: Node, target: Node) -> Node:
    """The result of an in-place operator, in its target's type."""
    if result.spec is target.spec:
        return result

    def rank(x: Node) -> tuple[int, bool]:
        return kind_of(x), not _types.is_unsigned(x.type)

    if rank(result) > rank(target) or result.shape != target.shape:
        code = "E_SHAPE" if result.shape != target.shape else "E_TYPE"
        cause = f"a result of {describe(result)} does not fit an array of {describe(target)}"
        raise Error(code, cause, "Make a new array instead, as in x = x + y.")
    return convert(result, target.type)


def describe(node: Node) -> str:
    return f"{_types.name(node.type)}{list(node.shape)}"


def real(name: str, x: Node) -> Node:
    """A function of floats, such as "exp". Integers become the narrowest float that holds them."""
    type_ = x.type if kind_of(x) == REAL else _types.promoted(frozenset((x.type, _types.F16)))
    return op(name, convert(x, type_))


def absolute(x: Node) -> Node:
    return _graph.alias(x) if x.type == BOOL else op("abs", x)


def sign(x: Node) -> Node:
    """The sum makes 0 of -0."""
    return op("add", op("sign", x), 0)


def whole(name: str, x: Node) -> Node:
    """The op "floor" or "ceil", which leaves integers as they are."""
    return op(name, _rounded(x)) if kind_of(x) == REAL else _graph.alias(x)


def round_to(x: Node, decimals: int) -> Node:
    """Ties go to the even neighbour."""
    if kind_of(x) != INTEGER:
        if not decimals:
            return real("round", _rounded(x))
        there, back = ("mul", "div") if decimals > 0 else ("div", "mul")
        scale = 10.0 ** abs(decimals)
        return op(back, op("round", op(there, x, scale)), scale)
    if decimals >= 0:
        return _graph.alias(x)
    wide = convert(x, U64 if x.type == U64 else I64)
    unit = convert(10**-decimals, wide.type)
    units, rest = _divmod(wide, unit)
    goes_up = op("gt", op("add", op("mul", rest, 2), op("and", units, 1)), unit)
    return convert(op("mul", op("add", units, convert(goes_up, wide.type)), unit), x.type)


def where(condition: Operand, a: Operand, b: Operand) -> Node:
    type_ = common_type([a, b])
    return op("where", truth(condition), stored_as(a, type_), stored_as(b, type_))


def clip(x: Node, low: Operand | None, high: Operand | None) -> Node:
    if kind_of(x) == INTEGER:
        least, most = _types.limits(x.type)
        low = None if isinstance(low, int) and low <= least else low
        high = None if isinstance(high, int) and high >= most else high
    bounds = {name: y for name, y in (("maximum", low), ("minimum", high)) if y is not None}
    result = convert(x, common_type([x, *bounds.values()]))
    for name, bound in bounds.items():
        result = binary(name, result, bound)
    return _graph.alias(x) if result is x else result


def joined(nodes: Sequence[Node], axis: int) -> Node:
    if not nodes:
        raise Error("E_ARGUMENT", "there are no arrays to join", "Give at least one.")
    type_ = common_type(nodes)
    parts = [convert(node, type_) for node in nodes]
    while len(parts) > 1:  # In pairs, so that no element passes through many steps.
        pairs = [parts[i : i + 2] for i in range(0, len(parts), 2)]
        parts = [op("concat", *pair, axis=axis) if pair[1:] else pair[0] for pair in pairs]
    return _graph.alias(parts[0])
