"""Reads the library's registry of ops, and applies an op to nodes."""

from __future__ import annotations

import ctypes
import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import _c, _graph, _native, _types
from ._c import lib
from ._calls import c_text, each
from ._errors import Error, from_c
from ._evaluate import bound_depth
from ._graph import Formula, Input, Node

Operand = Node | _types.Scalar

# Never stored for the sake of a later job, which can read their input just as well.
_VIEWS = frozenset(("reshape", "transpose", "broadcast", "slice"))
_MOST_MEMOS = 4096
_PLAIN_NUMBERS = frozenset((bool, int, float))
_PLAIN_SETTINGS = frozenset((bool, int, str, type, type(None)))
_ONLY_INTS = frozenset((int,))


_Value = TypeVar("_Value")


class Memo(dict[object, _Value]):
    """What calls have come to, by all that decided it. It is emptied when it is full."""

    def note(self, key: object, value: _Value) -> None:
        if len(self) >= _MOST_MEMOS:
            self.clear()
        self[key] = value


class Op(NamedTuple):
    entry: _c.Op
    inputs: dict[str, _c.OpInput]
    attributes: dict[str, _c.OpAttribute]
    outputs: list[str]  # Without the inout inputs.


def names() -> list[str]:
    return [op.contents.name.decode() for op in each(lib.vyre_op_at)]


@functools.cache
def find(name: str) -> Op:
    error = _c.Error()
    op = lib.vyre_op_find(c_text(name), ctypes.byref(error))
    if not op:
        raise from_c(error)
    inputs = {p.contents.name.decode(): p.contents for p in each(lib.vyre_op_input, op)}
    attributes = {p.contents.name.decode(): p.contents for p in each(lib.vyre_op_attribute, op)}
    outputs = [output.decode() for output in each(lib.vyre_op_output, op)]
    count = len(outputs) - sum(given.inout for given in inputs.values())
    return Op(op.contents, inputs, attributes, outputs[:count])


def kind_of(operand: Operand) -> int:
    return (
        _types.kind(operand.type) if isinstance(operand, Node) else _types.kind_of_number(operand)
    )


def convert(operand: Operand, type_: int) -> Node:
    """A number as one of this type, which must hold it, or a node cast to it."""
    if not isinstance(operand, Node):
        return _graph.number(type_, operand.item() if isinstance(operand, np.generic) else operand)
    return operand if operand.type == type_ else op("cast", operand, dtype=_types.name(type_))


def adapt(operand: Operand, type_: int) -> Node:
    """The same, but it leaves an array alone."""
    return operand if isinstance(operand, Node) else convert(operand, type_)


def _type_for(entry: _c.OpInput, operands: Sequence[Operand]) -> int:
    """The type of operands that share one: an array's if there is one, or else the natural one."""
    for operand in operands:
        if isinstance(operand, Node):
            return operand.type
    natural = (_types.BOOL, _types.I32, _types.F32)[max(map(kind_of, operands))]
    return natural if entry.types >> natural & 1 else int(entry.usual)


def _setting(entry: _c.OpAttribute, value: Any) -> Node | bytes:
    if isinstance(value, Node):
        return value
    if entry.kind == _c.ATTRIBUTE_TYPE:
        return _types.name(_types.asked_for(value)).encode()
    if isinstance(value, str):
        return c_text(value)
    if (number := _types.as_number(value)) is not None:
        return (
            _graph.number(entry.scalar, number) if entry.scalar else repr(number).lower().encode()
        )
    if not isinstance(value, Iterable):
        cause = f"{entry.name.decode()} cannot be a {type(value).__name__}"
        raise Error("E_ARGUMENT", cause, "Give a number, a string or a sequence of integers.")
    return ",".join(str(operator.index(item)) for item in value).encode()


# As constants, the numbers among an op's settings are checked at once and not only in the job.
_check_constants = functools.lru_cache(maxsize=2048)(_graph.probe)


def _work_out(
    name: str, operands: Sequence[Operand | None], settings: Mapping[str, Any]
) -> list[Node]:
    found = find(name)
    given = {key: x for key, x in zip(found.inputs, operands, strict=False) if x is not None}
    sharing = [x for key, x in given.items() if found.inputs[key].shares_type]
    nodes = {}
    for key, operand in given.items():
        entry = found.inputs[key]
        nodes[key] = adapt(operand, _type_for(entry, sharing if entry.shares_type else [operand]))
    table = []
    for key, value in settings.items():
        if value is not None:
            setting = _setting(found.attributes[key], value)
            if isinstance(setting, Node):
                nodes[key] = setting
            table.append((key.encode(), None if isinstance(setting, Node) else setting))

    present = tuple(operand is not None for operand in operands)
    count = len(found.outputs) + sum(entry.inout for entry in found.inputs.values())
    action = (_native.emit_op, found.entry.name, present, tuple(table), count)
    if any(node.cell is not None for key, node in nodes.items() if key not in given):
        inputs = (
            Input(_c.IN, node.type, node.shape, None if key in given else node.cell)
            for key, node in nodes.items()
        )
        _check_constants(action, tuple(inputs), tuple(nodes))
    return _graph.defer(action, list(nodes.values()), list(nodes), is_view=name in _VIEWS)


# Each formula comes with the names of the settings that it takes as numbers, after its operands.
_known = Memo[tuple[Formula, list[str]]]()


def apply(name: str, operands: Sequence[Operand | None], settings: Mapping[str, Any]) -> list[Node]:
    """An op's outputs, then the new values of those inout inputs that were given."""
    key: list[object] = [name]
    given: list[Any] = []
    for x in operands:
        if type(x) is Node:
            key.append(x.spec)
            given.append(x)
        elif type(x) in _PLAIN_NUMBERS:
            key.append(type(x))
            given.append(x)
        elif x is None:
            key.append(None)
        else:
            return bound_depth(_work_out(name, operands, settings))
    for label, value in settings.items():
        kind = type(value)
        if kind in _PLAIN_SETTINGS:
            key += label, kind, value
        elif kind is float:
            key += label, kind, value.hex()  # Which tells 0 from -0.
        elif (kind is tuple or kind is list) and _ONLY_INTS.issuperset(map(type, value)):
            key += label, tuple(value)
        else:
            return bound_depth(_work_out(name, operands, settings))

    if known := _known.get(call := tuple(key)):
        formula, scalars = known
        results = formula.apply(
            given + [settings[label] for label in scalars] if scalars else given
        )
    else:
        results = _work_out(name, operands, settings)
        attributes = find(name).attributes
        scalars = [
            k for k, x in settings.items() if attributes[k].scalar and type(x) in _PLAIN_NUMBERS
        ]
        assert results[0].step
        _known.note(call, (results[0].step.formula, scalars))
    return bound_depth(results) if results[0].is_overdue else results


def op(name: str, *operands: Operand, **settings: Any) -> Node:
    """The first output of an op."""
    return apply(name, operands, settings)[0]
