"""A prepared model: its weights on the device, and a recorded job for each shape that recurs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from onnx import helper
from onnx.backend.base import BackendRep, namedtupledict

from .. import _graph as lazy
from .. import asarray, evaluate
from .._array import Array
from .._errors import Error
from .._jit import jit
from ._apply import Value, to_device
from ._graph import Frozen, Graph, Host, freeze
from ._inputs import Given, as_input, check
from ._packing import from_bytes
from ._place import Placement
from ._plan import Planner
from ._recurrence import Recurrence
from ._schedule import schedule

_Known = tuple[tuple[str, Frozen], ...]  # The inputs whose values choose the plan.


def _each(function: Callable[..., Any], value: Any, *more: Any) -> Any:
    """Of an array, or of each item of a sequence."""
    return [function(x, *more) for x in value] if type(value) is list else function(value, *more)


def _shapes(values: Iterable[Given]) -> list[tuple[int, ...]]:
    return [x.shape for value in values for x in (value if isinstance(value, list) else [value])]


def _as_outputs(results: list[Value]) -> list[Any]:
    return [_each(Array.copy, to_device(x)) for x in results]


def _on_host(x: Array, type_name: str | None) -> Host:
    return from_bytes(x.numpy(), type_name)


class _Stages:
    """A model as two functions, of which the first can be traced and the second may be absent.

    They do not refer to the Model, whose memory is then freed as soon as it is dropped.
    """

    def __init__(self, graph: Graph, placement: Placement, weights: dict[str, Array]) -> None:
        used = placement.on_device.union(placement.known)
        constants: dict[str, Value] = {
            name: weights[name] if name in weights else freeze(constant.load())
            for name, constant in graph.constants.items()
            if name in used
        }
        self._narrowed = {
            name: (copy, helper.tensor_dtype_to_np_dtype(graph.constants[copy].type))
            for name, copy in graph.narrowed.items()
            if name in graph.optional and copy in used
        }
        declared = (*graph.inputs, *graph.optional.values())
        self.inputs = {x.name: x for x in declared if x.name in used or x.name in self._narrowed}
        self._early, self.late = schedule(graph, placement)
        self._late_inputs = {*self.late.outer_names(), *self._narrowed} if self.late else set()
        self._planner = Planner(constants)

    def _values(self, data: dict[str, Given], known: _Known) -> dict[str, Value]:
        values: dict[str, Value] = dict(known)
        for name, x in data.items():
            check(self.inputs[name], x)
            values[name] = _each(asarray, x)
        for name, (copy, dtype) in self._narrowed.items():
            if name in values:
                values[copy] = to_device(values[name]).astype(dtype)
        return values

    def model(self, data: dict[str, Given], known: _Known = ()) -> list[Any]:
        """The outputs or, if there is a second stage, what that takes."""
        results = self._planner.plan(self._early, self._values(data, known))
        return results if self.late else _as_outputs(results)

    def rest(self, data: dict[str, Given], known: _Known, passed: list[Value]) -> list[Any]:
        """The first stage has checked every input, so this uploads only those that it reads."""
        assert self.late
        data = {name: x for name, x in data.items() if name in self._late_inputs}
        return _as_outputs(self._planner.plan(self.late, self._values(data, known), passed))


class Model(BackendRep):
    """What prepare() gives. `input_names` and `output_names` are in the model's order.

    `optional_input_names` are the inputs with initializers, which a dict of inputs may replace.
    """

    __module__ = "vyre.onnx"

    def __init__(
        self, graph: Graph, placement: Placement, weights: dict[str, Array], cache_size: int
    ) -> None:
        self.input_names = tuple(declared.name for declared in graph.inputs)
        self.optional_input_names = tuple(graph.optional)
        self.output_names = tuple(graph.outputs)
        self._output_types = [graph.types.get(name) for name in graph.outputs]
        self._outputs = namedtupledict("Outputs", self.output_names)
        self._stages = stages = _Stages(graph, placement, weights)
        self._known = [name for name in stages.inputs if name in placement.known]
        static = "known" if self._known else ()
        self._traced = jit(stages.model, static=static, cache_size=cache_size)
        self._recurrence = Recurrence(cache_size)

    def _by_name(self, inputs: Any) -> dict[str, Given]:
        if not isinstance(inputs, Mapping):
            given = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(given) != len(self.input_names):
                cause = f"the model has {len(self.input_names)} inputs, and is given {len(given)}"
                raise Error("E_ARGUMENT", cause, f"Give {list(self.input_names)}.")
            inputs = dict(zip(self.input_names, given, strict=True))
        if wrong := (inputs.keys() ^ self.input_names).difference(self.optional_input_names):
            states = (f"{n!r} is {'unknown' if n in inputs else 'missing'}" for n in wrong)
            cause = f"of the model's inputs, {' and '.join(sorted(states))}"
            raise Error("E_ARGUMENT", cause, f"Give {list(self.input_names)}.")
        used = self._stages.inputs
        return {name: as_input(used[name], inputs[name]) for name in used if name in inputs}

    def __call__(self, inputs: Any) -> tuple[Array, ...]:
        """As run, but it gives device arrays, and waits only where a shape depends on data."""
        return self._outputs(*self._start(inputs))

    def _take_known(self, data: dict[str, Given]) -> _Known:
        known = []
        for name in filter(data.__contains__, self._known):
            value = np.asarray(data.pop(name))
            check(self._stages.inputs[name], value)
            known.append((name, freeze(value)))
        return tuple(known)

    def _start(self, inputs: Any) -> list[Any]:
        stages, data = self._stages, self._by_name(inputs)
        known = self._take_known(data)
        is_nested = bool(lazy.scope.get())  # It then becomes part of its caller's program.
        shapes = _shapes(data.values())
        has_plan = not is_nested and self._recurrence.deserves_plan((*data, *shapes, known), shapes)
        first = self._traced if has_plan else stages.model
        results = first(data, known) if known else first(data)
        if stages.late:
            results = stages.rest(data, known, results)
        if not is_nested and (stages.late or not has_plan):
            evaluate(results)
        return results

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Host, ...]:
        """The outputs in NumPy, as a tuple that their names index too.

        `inputs` is a dict by name, a list in order, or the only one; each is a NumPy or a device
        array. Shapes that recur are planned and compiled once, and then replayed.
        """
        if kwargs:
            raise TypeError(f"run() has no option {next(iter(kwargs))!r}")
        pairs = zip(self._start(inputs), self._output_types, strict=True)
        return self._outputs(*[_each(_on_host, x, type_name) for x, type_name in pairs])
