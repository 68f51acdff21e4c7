"""Values that are not computed yet, kept as the builder calls that will make them.

Python knows nothing of what a call means. To learn the types and shapes of its results, and to
raise its errors at the line that made it, each call is first tried on a builder of its own.
"""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from . import _c, _native, _types
from ._c import lib
from ._calls import Handle, Shape, c_shape, create, shape_from_c
from ._errors import from_c
from ._native import Formula as Formula
from ._native import Node as Node
from ._native import Step as Step
from ._native import clock as clock
from ._numbers import Traced

# (emit, *settings), all hashable: emit(builder, values, *settings) gives the results' values.
Action = tuple[Any, ...]


def number(type_: int, value: _types.Number) -> Node:
    if isinstance(value, Traced):
        scalar: Node = value.as_scalar(type_, Node(type_, ()))
        return scalar
    return _native.number(type_, value)


class Redo(NamedTuple):
    """How to compute a node again if its job fails, and whether that can be its own fault."""

    step: Step
    wanted: bool  # It was asked for, and not merely stored on the way to another.
    alone: bool  # Nothing else was asked of the job.


class Scope:
    """The call of a function that is being traced or differentiated."""

    def __init__(self, proxies: dict[int, Any] | None) -> None:
        self.start = clock.now
        self.proxies = proxies  # While tracing: each outside array, and its stand-in, by its id.

    @classmethod
    def nested(cls) -> Scope:
        """One that is part of the trace that is being made, if there is one."""
        outer = scope.get()
        return cls(outer.proxies if outer else None)

    def steps_behind(self, nodes: Sequence[Node]) -> list[Step]:
        """Only those that were made since it began."""
        return steps_behind(nodes, lambda x: bool(x.step and x.step.time <= self.start))

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        token = scope.set(self)
        try:
            yield
        finally:
            scope.reset(token)


scope: contextvars.ContextVar[Scope | None] = contextvars.ContextVar("vyre.scope", default=None)


class Input(NamedTuple):
    """How a value enters a program: as a parameter or, if it has a cell, as a constant."""

    access: int
    type: int
    shape: Shape
    cell: int | None = None


class Recipe(NamedTuple):
    """Calls in order. Values are numbered: first the inputs, then the results of each call."""

    calls: tuple[tuple[Formula, tuple[int, ...]], ...]
    results: tuple[int, ...]

    @property
    def weight(self) -> int:
        return sum(called.weight for called, _ in self.calls)

    def emit(self, builder: int, inputs: Sequence[int]) -> list[int]:
        values = list(inputs)
        for called, operands in self.calls:
            action = called.action
            values += action[0](builder, [values[i] for i in operands], *action[1:])
        return [values[i] for i in self.results]


def steps_behind(nodes: Sequence[Node], stop: Callable[[Node], bool] | None = None) -> list[Step]:
    """The steps that the nodes need, each after those that it reads."""
    found: set[Step] = set()
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        if node.step and node.step not in found and not (stop and stop(node)):
            found.add(node.step)
            waiting += node.step.inputs
    return sorted(found, key=lambda step: step.time)


def linearize(
    steps: Sequence[Step], results: Sequence[Node], first: Sequence[Node] = ()
) -> tuple[Recipe, list[Node]]:
    """The steps as a recipe, and its inputs: `first`, then whatever else the steps do not make."""
    made = set(steps)
    used = itertools.chain(*(step.inputs for step in steps), results)
    inputs = list(dict.fromkeys([*first, *(node for node in used if node.step not in made)]))
    places = {node: i for i, node in enumerate(inputs)}
    counts = (len(step.formula.results) for step in steps)
    starts = dict(zip(steps, itertools.accumulate(counts, initial=len(inputs)), strict=False))

    def numbers(nodes: Sequence[Node]) -> tuple[int, ...]:
        return tuple(starts[n.step] + n.index if n.step in starts else places[n] for n in nodes)

    calls = tuple((step.formula, numbers(step.inputs)) for step in steps)
    return Recipe(calls, numbers(results)), inputs


_c_shape = functools.lru_cache(maxsize=256)(c_shape)


def _declare(builder: int, name: str, given: Input) -> int:
    if given.cell is not None:
        value = lib.vyre_const(builder, given.type, given.cell)
    elif given.access == _c.BY_VALUE:
        value = lib.vyre_param_scalar(builder, name.encode(), given.type, None)
    else:
        shape = ctypes.byref(_c_shape(given.shape))
        value = lib.vyre_param_buffer(builder, name.encode(), given.access, given.type, shape)
    return int(value)


class _Program(Handle):
    """It keeps its recipe's formulas alive, since they are what it is looked up by."""

    __slots__ = ("recipe",)
    recipe: Recipe


def build(name: str, recipe: Recipe, inputs: Sequence[Input]) -> Handle:
    """A tensor program. The first results go to the `inout` inputs, and the rest to outputs."""
    builder = Handle(lib.vyre_builder_create(_c.TENSOR, name.encode()), lib.vyre_builder_destroy)
    values = [_declare(builder.pointer, f"in{i}", given) for i, given in enumerate(inputs)]
    results = iter(recipe.emit(builder.pointer, values))
    for value, given in zip(values, inputs, strict=True):
        if given.access == _c.INOUT:
            lib.vyre_assign(builder.pointer, value, next(results))
    for i, value in enumerate(results):
        lib.vyre_output(builder.pointer, f"out{i}".encode(), value)
    pointer, builder.pointer = builder.pointer, 0
    program = _Program(create(lib.vyre_builder_finish, pointer), lib.vyre_program_destroy)
    program.recipe = recipe
    return program


def probe(
    action: Action, inputs: tuple[Input, ...], names: tuple[str, ...]
) -> list[tuple[int, Shape]]:
    """The types and shapes of an action's results. Its errors call the inputs by `names`."""
    builder = Handle(lib.vyre_builder_create(_c.TENSOR, b"python"), lib.vyre_builder_destroy)
    pointer = builder.pointer
    labels = itertools.chain(names, (f"in{i}" for i in itertools.count()))
    values = [_declare(pointer, name, given) for name, given in zip(labels, inputs, strict=False)]
    results = action[0](pointer, values, *action[1:])
    if error := lib.vyre_builder_error(pointer):
        raise from_c(error.contents)
    return [
        (lib.vyre_type_of(pointer, value), shape_from_c(lib.vyre_shape_of(pointer, value).contents))
        for value in results
    ]


# Programs are known by their formulas' identities, so one that is in use is never made again.
_formulas: weakref.WeakValueDictionary[object, Formula] = weakref.WeakValueDictionary()


@functools.lru_cache(maxsize=2048)
def formula(
    action: Action,
    inputs: tuple[Input, ...],
    names: tuple[str, ...] = (),
    *,
    is_view: bool = False,
    weight: int = 1,
) -> Formula:
    """Probes an action once. A view only rearranges its input, and so is not worth storing.

    `weight` is how many of the library's ops the action stands for.
    """
    key = action, inputs, is_view, weight
    if (found := _formulas.get(key)) is None:
        given = tuple([(x.type, x.shape) for x in inputs])
        results = tuple(probe(action, inputs, names))
        found = _formulas.setdefault(key, Formula(action, given, results, is_view, weight))
    return found


@functools.lru_cache(maxsize=2048)
def _formula_on(
    action: Action, names: tuple[str, ...], is_view: bool, weight: int, *specs: _native.Spec
) -> Formula:
    inputs = tuple([Input(_c.IN, spec.type, spec.shape) for spec in specs])
    return formula(action, inputs, names, is_view=is_view, weight=weight)


def defer(
    action: Action,
    inputs: Sequence[Node],
    names: Sequence[str] = (),
    *,
    is_view: bool = False,
    weight: int = 1,
) -> list[Node]:
    """The results of an action, to be computed later. It is not told the values of numbers."""
    specs = [node.spec for node in inputs]
    return _formula_on(action, tuple(names), is_view, weight, *specs).apply(list(inputs))


def _emit_constant(builder: int, _values: list[int], type_: int, cell: int) -> list[int]:
    return [lib.vyre_const(builder, type_, cell)]


def constant(type_: int, cell: int) -> Node:
    """Unlike a number, which may become a run-time scalar, it lets the compiler simplify."""
    return defer((_emit_constant, type_, cell), [], is_view=True)[0]


def _emit_same(_builder: int, values: list[int]) -> list[int]:
    return values


def alias(node: Node) -> Node:
    """The same value, which keeps it if the original is later updated in place."""
    return _formula_on((_emit_same,), (), True, 1, node.spec).first(node)
