"""Gradients of Python functions, taken by the library's vyre_gradients()."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

from . import _c, _flow, _graph, _tree
from ._array import Array, array, node_of
from ._c import lib
from ._calls import c_array
from ._errors import Error
from ._evaluate import bound_depth
from ._graph import Node, Recipe, Scope


def _distinct(builder: int, x: int) -> int:
    """x as a value of its own, in case the same array is also another variable or a constant."""
    shape = lib.vyre_shape_of(builder, x).contents
    same = _c.Operation(_c.OP_RESHAPE, 0, c_array(ctypes.c_uint32, [x]), 1, shape.dims, shape.rank)
    return int(lib.vyre_emit(builder, ctypes.byref(same)))


def _emit_gradients(builder: int, values: list[int], recipe: Recipe, count: int) -> list[int]:
    """The first `count` values are the variables, and the recipe's first result is the loss."""
    variables = [_distinct(builder, x) for x in values[:count]]
    results = recipe.emit(builder, variables + values[count:])
    gradients = (ctypes.c_uint32 * count)()
    xs = c_array(ctypes.c_uint32, variables)
    lib.vyre_gradients(builder, results[0], _c.NO_VALUE, xs, count, gradients)
    return [*results, *gradients]


def detach(x: Array) -> Array:
    """The same values, through which no gradient flows."""
    return Array(_flow.detached(node_of(x)))


def _require_use(sources: set[Node], originals: dict[Node, Node | None]) -> None:
    """A function that reaches its argument's array by another name would have a gradient of 0."""
    used = {original for variable, original in originals.items() if variable in sources}
    if sources.intersection(originals.values()) - used:
        cause = (
            "the function to differentiate ignores an array of its argument, "
            "and uses the same array from outside"
        )
        fix = "Compute the result from the argument, as in lambda w: loss(w), and not loss(self.w)."
        raise Error("E_ARGUMENT", cause, fix)


def _differentiate(
    function: Callable[..., Any], chosen: Sequence[int], args: list[Any], kwargs: dict[str, Any]
) -> tuple[Any, list[Any]]:
    if not all(-len(args) <= i < len(args) for i in chosen):
        cause = f"argnums is {list(chosen)}, but there are {len(args)} positional arguments"
        raise Error("E_ARGUMENT", cause, "Pass the arrays to differentiate by position.")
    originals: dict[Node, Node | None] = {}  # For each variable.

    def variable(x: Any) -> Array:
        copy = x.copy() if isinstance(x, Array) else array(x)
        originals[copy._node] = node_of(x) if isinstance(x, Array) else None
        return copy

    for i in dict.fromkeys(i % len(args) for i in chosen):
        args[i] = _tree.map_leaves(variable, args[i])
    trees = [_tree.map_leaves(lambda x: x._node, args[i]) for i in chosen]
    variables = list(originals)

    scope = Scope.nested()
    with scope.entered(), _flow.Gradient(variables).under_way() as gradient:
        value = function(*args, **kwargs)
    found = _tree.leaves(value)
    if not found or not isinstance(found[0], Array) or found[0].shape:
        fix = "Return a single value, such as loss.sum(), or a tuple that starts with one."
        raise Error("E_SHAPE", "the function to differentiate does not return a single value", fix)

    results = [node_of(x) for x in found if isinstance(x, Array)]
    _require_use(gradient.sources(results[0]), originals)
    steps = scope.steps_behind(results)
    recipe, inputs = _graph.linearize(steps, results, variables)
    action = _emit_gradients, recipe, len(variables)
    nodes = bound_depth(_graph.defer(action, inputs, weight=3 * recipe.weight))
    values = map(Array, nodes)
    gradients = dict(zip(variables, map(Array, nodes[len(results) :]), strict=True))
    value = _tree.map_leaves(lambda x: next(values) if isinstance(x, Array) else x, value)
    return value, _tree.map_leaves(gradients.get, trees)


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0
) -> Callable[..., tuple[Any, Any]]:
    """Makes a function that gives both what `function` returns and its gradient. See grad."""

    @functools.wraps(function)
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        chosen = [argnums] if isinstance(argnums, int) else argnums
        value, gradients = _differentiate(function, chosen, list(args), kwargs)
        return value, gradients[0] if isinstance(argnums, int) else tuple(gradients)

    return both


def grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """Makes a function that gives the gradient of `function`.

    `function` returns a single value, or a tuple that starts with one. The gradient is taken with
    respect to the argument at position `argnums`, which may be a list or dict of arrays, and has
    the same form. For a sequence of positions it is a tuple.
    """
    both = value_and_grad(function, argnums)

    @functools.wraps(function)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        return both(*args, **kwargs)[1]

    return gradient
