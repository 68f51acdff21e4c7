"""Follows which values a gradient flows through, so that none is cut off by accident."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator, Sequence

from . import _graph, _types
from ._c import lib
from ._errors import Error
from ._graph import Node


def _emit_detach(builder: int, values: list[int]) -> list[int]:
    return [lib.vyre_detach(builder, values[0])]


def detached(x: Node) -> Node:
    return _graph.defer((_emit_detach,), [x], is_view=True)[0]


class Gradient:
    """One that is being taken. Its variables are made before it is."""

    def __init__(self, variables: Sequence[Node]) -> None:
        self.variables = variables
        self.was_read = False  # The host has a value that depends on the variables.
        self._start = _graph.clock.now

    def sources(self, x: Node) -> set[Node]:
        """The values made before it began, from which floats flow into x."""

        def is_end(node: Node) -> bool:
            step = node.step
            is_cut = _types.kind(node.type) != _types.REAL
            if is_cut or not step or step.time <= self._start:
                return True
            return step.formula.action[0] is _emit_detach

        read = [node for step in _graph.steps_behind([x], is_end) for node in step.inputs]
        return {node for node in [x, *read] if is_end(node)}

    @contextlib.contextmanager
    def under_way(self) -> Iterator[Gradient]:
        token = _under_way.set((*_under_way.get(), self))
        try:
            yield self
        finally:
            _under_way.reset(token)


_under_way: contextvars.ContextVar[tuple[Gradient, ...]] = contextvars.ContextVar(
    "vyre.gradients", default=()
)


def is_differentiating() -> bool:
    return bool(_under_way.get())


def note_read(x: Node) -> None:
    """Is told that the host is given the values of x to compute with."""
    for gradient in _under_way.get():
        if not gradient.was_read:
            gradient.was_read = not gradient.sources(x).isdisjoint(gradient.variables)


def admit_host_floats() -> None:
    """Is told that floats come from the host, where nobody can tell what they were made from."""
    for gradient in _under_way.get():
        if gradient.was_read:
            cause = (
                "the function to differentiate has read a value that depends on its variables, "
                "and now takes floats from the host, through which no gradient flows"
            )
            fix = (
                "Keep the value on the device, without float(), item() or numpy(). "
                "If it needs no gradient, read vyre.detach(x) instead."
            )
            raise Error("E_ARGUMENT", cause, fix)
