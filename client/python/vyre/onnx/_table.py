"""The table of operators, in which a function's signature says what it supports.

A parameter is an input if it is positional, and an attribute if it has the attribute's name, so one
parameter serves where a later opset made an input of an attribute. Its annotation says the rest:

    Array           on the device; list[Array] is a sequence of such
    int, list[int]  known when the model is planned; likewise float, and Host for NumPy's array
    Literal[...]    known, and one of these values

A parameter named `opset` or `outputs` is given the model's opset, or the node's number of outputs.
One named `subgraphs` is given its subgraphs, as functions. An operator with a `seed` is random.
"""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from .._array import Array
from ._graph import Host

_Function = TypeVar("_Function", bound=Callable[..., Array | Sequence[Array | list[Array]]])

_FROM_CONTEXT = ("opset", "outputs", "subgraphs")


class Parameter(NamedTuple):
    name: str
    kinds: set[Any]
    choices: tuple[Any, ...]  # Empty if any value will do.

    @property
    def on_device(self) -> bool:
        return Array in self.kinds

    def from_host(self, value: Host) -> Any:
        if np.ndarray in self.kinds:
            return value
        return value.ravel().tolist() if list in self.kinds else value.item()


def _parameter(name: str, hint: Any) -> Parameter:
    if typing.get_origin(hint) is Literal:
        return Parameter(name, set(), typing.get_args(hint))
    kinds = {typing.get_origin(kind) or kind for kind in (hint, *typing.get_args(hint))}
    return Parameter(name, kinds, ())


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    most_outputs: int | None
    on_host: bool  # It takes NumPy's arrays too, and so folds shape arithmetic itself.
    waits: bool  # It reads from the device, or has no bound on its steps, so no plan holds it.
    typed_as: int | None  # Where ONNX does not define it: the input whose type its results have.

    @functools.cached_property
    def parameters(self) -> dict[str, Parameter]:
        hints = typing.get_type_hints(self.function)
        names = inspect.signature(self.function).parameters
        return {name: _parameter(name, hints[name]) for name in names}

    @functools.cached_property
    def required(self) -> set[str]:
        """The attributes that a node must have."""
        spec = inspect.getfullargspec(self.function)
        return set(spec.kwonlyargs).difference(spec.kwonlydefaults or (), _FROM_CONTEXT)

    @property
    def is_random(self) -> bool:
        return "seed" in self.parameters

    @functools.cached_property
    def makes_sequence(self) -> bool:
        return bool(typing.get_type_hints(self.function)["return"] == tuple[list[Array]])

    @functools.cached_property
    def _inputs(self) -> tuple[list[Parameter], Parameter | None]:
        spec = inspect.getfullargspec(self.function)
        return [self.parameters[name] for name in spec.args], self.parameters.get(
            spec.varargs or ""
        )

    def input(self, position: int) -> Parameter | None:
        named, rest = self._inputs
        return named[position] if position < len(named) else rest


OPERATORS: dict[str, Operator] = {}


def operator(
    *names: str,
    most_outputs: int | None = None,
    on_host: bool = False,
    waits: bool = False,
    typed_as: int | None = None,
) -> Callable[[_Function], _Function]:
    """Enters a function in the table."""

    def enter(function: _Function) -> _Function:
        entry = Operator(function, most_outputs, on_host, waits, typed_as)
        OPERATORS.update(dict.fromkeys(names, entry))
        return function

    return enter
