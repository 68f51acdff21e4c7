"""Turns one call of a Python function into a program, and says what that program depends on."""

from __future__ import annotations

import functools
import gc
import re
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _c, _evaluate, _graph, _results, _tree, _types
from ._array import Array, node_of
from ._calls import Handle, Shape
from ._errors import Error
from ._graph import Input, Node, Scope
from ._numbers import Arithmetic, Tape, Traced
from ._outside import Outside
from ._places import Places
from ._traced_views import Remake, laid_out, layout_of, remakes


class Call(NamedTuple):
    """The arguments of a call, sorted by how they enter a trace."""

    arrays: list[Any]  # On the device or in NumPy.
    numbers: list[Any]
    objects: list[Any]  # Any others that have an inside, such as a method's `self`.
    # Gives the positional and named arguments, with other arrays and numbers.
    rebuild: Callable[[Sequence[Any], Sequence[Any]], tuple[Any, Any]]


class Trace(NamedTuple):
    """The program's buffers are the arrays among the arguments, the captured arrays, the constants
    and the outputs."""

    program: Handle
    written: list[int]  # Among the arguments' arrays.
    captured: list[Array]
    captured_written: list[int]
    constants: list[Node]
    outputs: list[tuple[int, Shape, int]]  # Each one's type, shape and bytes.
    arithmetic: Arithmetic
    outside: Places
    # Gives the result from the arguments' arrays, the captured ones and the outputs.
    assemble: Callable[[list[Array], list[Array], list[Array]], Any]
    why_once: str  # If it is right only for the call that was traced, what the function does.


class _Variable(NamedTuple):
    """An array from outside the function, and what stands for it inside."""

    source: Any
    initial: Node
    proxy: Array

    @property
    def is_written(self) -> bool:
        return self.proxy._node is not self.initial


def _stand_in(source: Any) -> _Variable:
    type_ = source._node.type if isinstance(source, Array) else _types.of(source.dtype)
    return _Variable(source, node := Node(type_, source.shape), Array(node))


class _Slots:
    """Numbers the arrays and numbers that a function returns."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.arrays: dict[int, tuple[int, Array]] = {}  # Each one's slot, by its id.
        self.places: list[tuple[int, int]] = []  # Each number's slot and its place on the tape.
        self.views: dict[int, Remake] = {}  # By slot.

    def of(self, x: Any) -> int | None:
        slot = len(self.arrays) + len(self.places)
        if type(x) is Traced:
            self.places.append((slot, x.place_on(self.tape)))
            return slot
        if not isinstance(x, Array):
            return None
        node_of(x)  # Captures one that is returned untouched.
        return self.arrays.setdefault(id(x), (slot, x))[0]

    def sort(
        self, given: list[_Variable], captured: list[_Variable]
    ) -> tuple[list[int], list[Node]]:
        """Where each slot's value is among the arguments, captured arrays, outputs and numbers,
        and the outputs. The first two are returned as themselves."""
        known = {id(v.proxy): i for i, v in enumerate(given) if isinstance(v.source, Array)}
        known |= {id(v.source): i for i, v in enumerate(captured, len(given))}
        self.views = remakes([x for _, x in self.arrays.values()], known, self.of)
        order, outputs = {}, list[Node]()
        for key, (slot, x) in self.arrays.items():
            order[slot] = known.get(key, len(given) + len(captured) + len(outputs))
            if key not in known:
                outputs.append(node_of(x))
        for i, (slot, _) in enumerate(self.places, len(given) + len(captured) + len(outputs)):
            order[slot] = i
        return [order[slot] for slot in range(len(order))], outputs


def _assembler(
    rebuild: _results.Rebuild, order: list[int], numbers: list[Any], views: dict[int, Remake]
) -> Any:
    def assemble(arrays: list[Array], captured: list[Array], outputs: list[Array]) -> Any:
        every = arrays + captured + outputs + numbers
        values = [every[i] for i in order]
        for slot, remake in views.items():
            values[slot] = remake(values, values[slot])
        return rebuild(values)

    return assemble


def _only_output(_arrays: list[Array], _captured: list[Array], outputs: list[Array]) -> Array:
    return outputs[0]


def _refuse_rebinding(name: str, what: str) -> Error:
    cause = f"{name} keeps a traced value in {what}, which later calls would not do again"
    fix = (
        "Make state before the first call, and update it in place, with x[...] = value or "
        "x -= step; or return the value."
    )
    return Error("E_ARGUMENT", cause, fix)


def _call(name: str, function: Callable[..., Any], arguments: Any, outside: Outside) -> Any:
    before = list(_tree.parts(arguments))
    with outside.watching():
        result = function(*arguments[0], **arguments[1])
    after = list(_tree.parts(arguments))
    if list(map(id, before)) != list(map(id, after)):
        cause = f"{name} changes a list or a dict among its arguments, but is given only a copy"
        fix = (
            'Update its arrays in place, with p["w"][...] = value or p["w"] -= step, or return it.'
        )
        raise Error("E_ARGUMENT", cause, fix)
    return result


def _record(
    name: str, function: Callable[..., Any], call: Call, outside: Outside, stand_ins: list[Any]
) -> Trace:
    """Adds to `stand_ins` a weak reference to each thing that has no meaning after the trace."""
    proxies: dict[int, Any] = {}
    tape = Tape(call.numbers)
    slots = _Slots(tape)
    try:
        with Scope(proxies).entered(), tape.recording() as numbers:
            given = list(map(_stand_in, call.arrays))
            # An array that is given twice is still one array to the function.
            inside = {id(v.source): laid_out(v.proxy, layout_of(v.source)) for v in given}
            arguments = call.rebuild([inside[id(x)] for x in call.arrays], numbers)
            result = _call(name, function, arguments, outside)
            rebuild = _results.template(result, slots.of, outside.pin)
            captured = [_Variable(*entry) for entry in proxies.values()]
            order, outputs = slots.sort(given, captured)
    finally:
        proxies.clear()

    variables = given + captured
    written = [v for v in variables if v.is_written]
    if any(isinstance(v.source, np.ndarray) for v in written):
        cause = f"{name} updates a NumPy array in place, but is given only a copy of it"
        raise Error("E_ARGUMENT", cause, "Pass an array made with vyre.array.")
    results = [v.proxy._node for v in written] + outputs
    first = [v.initial for v in variables]
    recipe, leaves = _graph.linearize(_graph.steps_behind(results), results, first)
    scalars = {node: key for key, node in tape.scalars.items()}
    constants = [x for x in leaves[len(first) :] if x.cell is None and x not in scalars]
    if not all(node.region for node in constants):
        raise _evaluate.no_value()
    stand_ins += map(weakref.ref, [tape, *first, *scalars])

    updated = {v.initial for v in written}
    inputs = [
        Input(_c.BY_VALUE, node.type, (), node.cell)
        if node in scalars or node.cell is not None
        else Input(_c.INOUT if node in updated else _c.IN, node.type, node.shape)
        for node in leaves
    ]
    label = re.sub(r"\W", "_", name, flags=re.ASCII)[:64]
    used = [scalars[node] for node in leaves if node in scalars]
    arithmetic = tape.compile(used, [place for _, place in slots.places])
    is_plain = isinstance(result, Array) and outputs and not slots.views
    return Trace(
        program=_graph.build(label, recipe, inputs),
        written=[i for i, v in enumerate(given) if v.is_written],
        captured=[v.source for v in captured],
        captured_written=[i for i, v in enumerate(captured) if v.is_written],
        constants=constants,
        outputs=[(node.type, node.shape, node.nbytes) for node in outputs],
        arithmetic=arithmetic,
        outside=outside.found,
        assemble=_only_output
        if is_plain
        else _assembler(rebuild, order, arithmetic.kept, slots.views),
        why_once="",
    )


def _any_alive(refs: list[Any]) -> bool:
    if any(ref() for ref in refs):
        gc.collect()
    return any(ref() for ref in refs)


def _holds_stand_in(places: Places, value: Any) -> bool:
    """Whether it has one in it. Objects from outside are not searched, being places themselves."""
    waiting, seen = [value], set(places.first)
    while waiting:
        x = waiting.pop()
        if type(x) is Traced or (isinstance(x, Array) and x._trace is not None):
            return True
        if id(x) not in seen and not isinstance(x, Array | type | types.ModuleType):
            seen.add(id(x))
            is_function = isinstance(x, types.FunctionType)
            waiting += (x.__closure__, x.__defaults__) if is_function else gc.get_referents(x)
    return False


def trace(name: str, function: Callable[..., Any], call: Call) -> Trace:
    """If it fails, whatever the function rebound to a stand-in is put back."""
    outside, stand_ins = Outside(function, call.objects), list[Any]()
    places = outside.found
    is_spoilt = functools.partial(_holds_stand_in, places)
    try:
        made = _record(name, function, call, outside, stand_ins)
    except BaseException:
        places.restore(is_spoilt)
        raise
    if _any_alive(stand_ins):
        spoilt = places.restore(is_spoilt)
        raise _refuse_rebinding(name, places.describe(spoilt[-1]) if spoilt else "Python")
    if changed := places.changed():
        return made._replace(why_once=f"changes {places.describe(changed[-1])}")
    if outside.volatile:
        return made._replace(why_once=f"uses {outside.volatile}")
    places.compile()
    return made
