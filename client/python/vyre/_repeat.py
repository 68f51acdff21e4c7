"""Makes a Python function the body of a loop that the daemon runs, inside a larger program."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from . import _c, _graph
from ._array import Array, node_of
from ._c import lib
from ._graph import Input, Node, Recipe, Scope
from ._program import emit_call


def _emit_repeat_if(builder: int, values: list[int]) -> list[int]:
    """It passes the state on, since a recipe has only the steps that lead to its results."""
    lib.vyre_repeat_if(builder, values[0])
    return values[1:]


def _emit_loop(
    builder: int, values: list[int], body: Recipe, inputs: tuple[Input, ...]
) -> list[int]:
    program, present = _graph.build("loop", body, inputs), (True,) * len(values)
    return emit_call(builder, values, program, present, *range(len(body.results)))


def repeat(
    body: Callable[..., tuple[Array, Sequence[Array]]], state: Sequence[Array]
) -> list[Array]:
    """Does `again, state = body(*state)` until `again` is false, and gives the last state.

    The body is traced once, and must keep the state's types and shapes. The arrays that it reads
    from outside are computed before the loop. No gradient flows through it.
    """
    first = list(map(node_of, state))
    variables = [Node(x.type, x.shape) for x in first]
    scope = Scope.nested()
    with scope.entered():
        again, updated = body(*map(Array, variables))
        results = _graph.defer((_emit_repeat_if,), list(map(node_of, (again, *updated))))
    steps = scope.steps_behind(results)
    recipe, leaves = _graph.linearize(steps, results, variables)
    inputs = tuple(
        Input(_c.INOUT if i < len(first) else _c.IN, x.type, x.shape, x.cell)
        for i, x in enumerate(leaves)
    )
    read = [x for x in leaves[len(first) :] if x.cell is None]
    last = _graph.defer((_emit_loop, recipe, inputs), first + read, weight=recipe.weight)
    return list(map(Array, last))
