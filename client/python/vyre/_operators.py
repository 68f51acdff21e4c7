"""What NumPy's operators mean in terms of ops, which promote nothing and truncate as C does."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from . import _graph, _types
from ._c import lib
from ._errors import Error
from ._graph import Node
from ._registry import Operand, convert, is_weak, kind_of, op

_NATURAL = (_types.BOOL, _types.I64, _types.F32)  # For each kind.


def common_type(operands: Sequence[Operand]) -> int:
    """As NumPy promotes, except that an integer never widens a float."""
    kind = max(map(kind_of, operands))
    arrays = [x for x in operands if isinstance(x, Node) and not is_weak(x)]
    types = {x.type for x in arrays if kind_of(x) == kind}
    if len(types) == 1:
        return types.pop()
    if not types or kind == _types.REAL:
        return _NATURAL[kind]
    promoted = _types.of(np.result_type(*map(_types.to_numpy, types)))
    if _types.kind(promoted) != kind:
        cause = f"no integer type holds both {' and '.join(map(_types.name, sorted(types)))}"
        raise Error("E_TYPE", cause, "Convert one of the arrays with astype.")
    return promoted


def _divmod(a: Node, b: Node) -> tuple[Node, Node]:
    rest = op("rem", a, b)
    quotient = op("div", op("sub", a, rest), b)
    if kind_of(a) == _types.REAL:
        quotient = op("round", quotient)
    signs_differ = op("ne", op("lt", rest, 0), op("lt", b, 0))
    too_high = op("and", op("ne", rest, 0), signs_differ)
    return (
        op("where", too_high, op("sub", quotient, 1), quotient),
        op("where", too_high, op("add", rest, b), rest),
    )


def _emit_constant(builder: int, _values: list[int], type_: int, cell: int) -> list[int]:
    return [lib.vyre_const(builder, type_, cell)]


def binary(name: str, left: Operand, right: Operand) -> Node:
    """An op of two operands, or "floordiv" or "mod"."""
    type_ = common_type([left, right])
    if name == "div" and _types.kind(type_) != _types.REAL:
        type_ = _types.F32
    a, b = convert(left, type_), convert(right, type_)
    if name == "pow" and b.cell is not None:
        # Never a run-time scalar, so that the compiler can turn x ** 2 into a product.
        b = _graph.defer((_emit_constant, type_, b.cell), [], is_view=True)[0]
    if name in ("floordiv", "mod"):
        result = _divmod(a, b)[name == "mod"]
    else:
        logical = {"add": "or", "mul": "and"} if type_ == _types.BOOL else {}
        result = op(logical.get(name, name), a, b)
    result.weak = is_weak(left) and is_weak(right)
    return result


def for_sum(x: Node) -> Node:
    """NumPy adds and multiplies bools and integers in 64 bits."""
    if kind_of(x) == _types.REAL:
        return x
    return convert(x, _types.U64 if _types.name(x.type).startswith("u") else _types.I64)


def for_mean(x: Node) -> Node:
    return x if kind_of(x) == _types.REAL else convert(x, _types.F32)
