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
import math
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from . import _c, _types
from ._c import lib
from ._calls import Handle, Shape, c_shape, create, shape_from_c
from ._client import Region
from ._errors import from_c
from ._numbers import Traced

# (emit, *settings), all hashable: emit(builder, values, *settings) gives the results' values.
Action = tuple[Any, ...]


class Node:
    """One value. It is in a region, or a known number, or a result of a step; or else it stands
    for an argument of a function that is being traced."""

    # Defaults of the class make a node quicker to create, which each replayed call does.
    cell: int | None = None
    step: Step | None = None
    index = 0  # Among the step's results.
    redo: Redo | None = None  # Until the job that computes it is known to have succeeded.
    version = 0  # Grows when its region is about to be overwritten.
    remake: Callable[[], Region] | None = None  # For a view of weights, as their region has.

    def __init__(self, type_: int, shape: Shape, region: Region | None = None) -> None:
        self.type, self.shape, self.region = type_, shape, region

    @functools.cached_property
    def readers(self) -> set[weakref.ref[Step]]:
        return set()

    @property
    def spec(self) -> Hashable:
        """Stands for the type and shape."""
        return self.type, self.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * _types.size(self.type)


def number(type_: int, value: _types.Number) -> Node:
    node = Node(type_, ())
    if isinstance(value, Traced):
        scalar: Node = value.as_scalar(type_, node)
        return scalar
    node.cell = _types.cell(type_, value)
    return node


class _Clock:
    """Ticks for each new step, so that one look tells whether any array can have changed."""

    def __init__(self) -> None:
        self._ticks = itertools.count(1)
        self.now = 0

    def tick(self) -> int:
        self.now = now = next(self._ticks)
        return now


clock = _Clock()


class Formula:
    """An action on inputs of known types and shapes. A view only rearranges its input."""

    def __init__(
        self, action: Action, results: Sequence[tuple[int, Shape]], is_view: bool, weight: int
    ) -> None:
        self.action, self.results, self.is_view, self.weight = action, results, is_view, weight

    def apply(self, nodes: list[Node]) -> list[Node]:
        """The results, to be computed later. The nodes are not checked."""
        step = Step(self, nodes)
        results = [Node(type_, shape) for type_, shape in self.results]
        for index, node in enumerate(results):
            node.step, node.index = step, index
            step.results.append(weakref.ref(node))
        return results


class Step:
    """A call that is still to be made."""

    __slots__ = ("__weakref__", "depth", "formula", "inputs", "ran", "results", "time")

    def __init__(self, formula: Formula, inputs: Sequence[Node]) -> None:
        self.formula = formula
        self.time = clock.tick()
        self.depth: int = 1 + max((node.step.depth for node in inputs if node.step), default=0)
        self.ran = False  # It has been part of a job.
        self.results: list[weakref.ref[Node]] = []
        self.read(inputs)

    def read(self, inputs: Sequence[Node]) -> None:
        self.inputs = tuple(inputs)
        for node in inputs:
            node.readers.add(weakref.ref(self, node.readers.discard))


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

    def emit(self, builder: int, inputs: Sequence[int]) -> list[int]:
        values = list(inputs)
        for called, operands in self.calls:
            emit, *settings = called.action
            values += emit(builder, [values[i] for i in operands], *settings)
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
    counts = (len(step.results) for step in steps)
    starts = dict(zip(steps, itertools.accumulate(counts, initial=len(inputs)), strict=False))

    def numbers(nodes: Sequence[Node]) -> tuple[int, ...]:
        return tuple(starts[n.step] + n.index if n.step in starts else places[n] for n in nodes)

    calls = tuple((step.formula, numbers(step.inputs)) for step in steps)
    return Recipe(calls, numbers(results)), inputs


def _declare(builder: int, name: str, given: Input) -> int:
    if given.cell is not None:
        value = lib.vyre_const(builder, given.type, given.cell)
    elif given.access == _c.BY_VALUE:
        value = lib.vyre_param_scalar(builder, name.encode(), given.type, None)
    else:
        shape = ctypes.byref(c_shape(given.shape))
        value = lib.vyre_param_buffer(builder, name.encode(), given.access, given.type, shape)
    return int(value)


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
    return Handle(create(lib.vyre_builder_finish, pointer), lib.vyre_program_destroy)


def _probe(
    action: Action, inputs: tuple[Input, ...], names: tuple[str, ...]
) -> list[tuple[int, Shape]]:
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


@functools.lru_cache(maxsize=4096)
def formula(
    action: Action,
    inputs: tuple[Input, ...],
    names: tuple[str, ...] = (),
    *,
    is_view: bool = False,
    weight: int = 1,
) -> Formula:
    """Tries the action, and raises its errors. `weight` is how many ops it stands for."""
    return Formula(action, tuple(_probe(action, inputs, names)), is_view, weight)


def defer(
    action: Action, inputs: Sequence[Node], names: Sequence[str] = (), *, is_view: bool = False
) -> list[Node]:
    """The results of an action, to be computed later. Errors call the inputs by `names`."""
    given = tuple([Input(_c.IN, node.type, node.shape, node.cell) for node in inputs])
    return formula(action, given, tuple(names), is_view=is_view).apply(list(inputs))


def _emit_same(_builder: int, values: list[int]) -> list[int]:
    return values


def alias(node: Node) -> Node:
    """The same value, which keeps it if the original is later updated in place."""
    return defer((_emit_same,), [node], is_view=True)[0]
