"""A prepared model: its weights on the device, and a recorded job for each shape of its inputs."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper
from onnx.backend.base import BackendRep, namedtupledict

from .. import _graph as lazy
from .. import asarray, evaluate
from .._array import Array
from .._errors import Error
from .._jit import jit
from .._launch import cached
from ._apply import Value, to_device
from ._graph import Frozen, Graph, Host, Input, freeze
from ._place import Placement
from ._plan import Planner
from ._schedule import schedule

_Given = Array | Host | list[Array | Host]
_Known = tuple[tuple[str, Frozen], ...]  # The inputs whose values choose the plan.

_FIRST_PLANS = 4  # So many shapes get a plan in their first run.
_RUNS_BEFORE_A_PLAN = 2  # Any other has this many runs without one.


def _describe(dtype: np.dtype[Any], shape: Sequence[int | str]) -> str:
    return f"{dtype.name}{[length if length != '' else '?' for length in shape]}"


def _check(declared: Input, value: _Given) -> None:
    if isinstance(value, list):
        for item in value:
            _check(declared, item)
        return
    dtype = helper.tensor_dtype_to_np_dtype(declared.type)
    shape = value.shape if declared.shape is None else declared.shape
    fits = len(value.shape) == len(shape) and all(
        wanted == length or isinstance(wanted, str)
        for wanted, length in zip(shape, value.shape, strict=True)
    )
    if not fits or value.dtype != dtype:
        cause = f"input {declared.name!r} is {_describe(value.dtype, value.shape)}"
        fix = f"Give {_describe(dtype, shape)}."
        raise Error("E_TYPE" if fits else "E_SHAPE", cause, fix)


def _as_array(declared: Input, given: Any) -> Array | Host:
    """Python's numbers have no width of their own, so they take the input's if it holds them."""
    if isinstance(given, Array | np.ndarray):
        return given
    host = np.asarray(given)
    if hasattr(given, "dtype") or host.dtype.kind not in "bif":
        return host
    dtype = helper.tensor_dtype_to_np_dtype(declared.type)
    with np.errstate(invalid="ignore"):
        converted = host.astype(dtype)
    return converted if dtype.kind not in "biu" or np.array_equal(converted, host) else host


def _as_input(declared: Input, given: Any) -> _Given:
    if not declared.is_sequence:
        return _as_array(declared, given)
    if not isinstance(given, list | tuple):
        cause = f"input {declared.name!r} is a sequence, and is given a {type(given).__name__}"
        raise Error("E_TYPE", cause, "Give a list of arrays.")
    return [_as_array(declared, item) for item in given]


def _each(function: Callable[[Any], Any], value: Any) -> Any:
    """Of an array, or of each item of a sequence."""
    return list(map(function, value)) if isinstance(value, list) else function(value)


def _shapes(value: _Given) -> Hashable:
    return tuple(item.shape for item in value) if isinstance(value, list) else value.shape


class _Recurrence:
    """Says which shapes deserve a plan, which costs far more than one run without it.

    So lengths that change in every run make no plans, and displace none.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._planned = collections.OrderedDict[Hashable, list[int]]()
        self._unplanned = collections.OrderedDict[Hashable, list[int]]()
        self._lock = threading.Lock()

    def deserves_plan(self, key: Hashable) -> bool:
        with self._lock:
            if key not in self._planned and len(self._planned) >= _FIRST_PLANS:
                runs = cached(self._unplanned, self._limit, key, lambda: [0])
                runs[0] += 1
                if runs[0] <= _RUNS_BEFORE_A_PLAN:
                    return False
                del self._unplanned[key]
            cached(self._planned, self._limit, key, lambda: [0])
            return True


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
        self._outputs = namedtupledict("Outputs", self.output_names)

        used = placement.on_device.union(placement.known)
        narrowed = {name: copy for name, copy in graph.narrowed.items() if name in graph.optional}
        inputs = {declared.name: declared for declared in (*graph.inputs, *graph.optional.values())}
        self._used = {name: inputs[name] for name in inputs if name in used or name in narrowed}
        self._known = [name for name in inputs if name in placement.known]
        constants: dict[str, Value] = {
            name: weights[name] if name in weights else freeze(constant.load())
            for name, constant in graph.constants.items()
            if name in used
        }
        early, late = schedule(graph, placement)
        planner = Planner(graph, constants, early, late)

        # These do not refer to the model, whose memory is then freed as soon as it is dropped.
        def values_of(data: dict[str, _Given], known: _Known) -> dict[str, Value]:
            values: dict[str, Value] = dict(known)
            for name, x in data.items():
                _check(inputs[name], x)
                values[name] = _each(asarray, x)
            for name, copy in narrowed.items():
                if name in values and copy in constants:
                    values[copy] = to_device(values[name]).astype(to_device(constants[copy]).dtype)
            return values

        def finished(results: list[Value]) -> list[Any]:
            return [_each(Array.copy, to_device(result)) for result in results]

        def model(data: dict[str, _Given], known: _Known = ()) -> list[Any]:
            results = planner.plan(early, values_of(data, known))
            return results if late else finished(results)

        def rest(data: dict[str, _Given], known: _Known, passed: list[Value]) -> list[Any]:
            assert late
            return finished(planner.plan(late, values_of(data, known), passed))

        self._traced = jit(model, static="known" if self._known else (), cache_size=cache_size)
        self._untraced, self._rest = model, rest if late else None
        self._recurrence = _Recurrence(cache_size)

    def _by_name(self, inputs: Any) -> dict[str, _Given]:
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
        used = filter(inputs.__contains__, self._used)
        return {name: _as_input(self._used[name], inputs[name]) for name in used}

    def __call__(self, inputs: Any) -> tuple[Array, ...]:
        """As run, but it gives device arrays and does not wait. It can be part of a vyre.jit."""
        return self._outputs(*self._start(inputs))

    def _start(self, inputs: Any) -> list[Any]:
        data, frozen = self._by_name(inputs), []
        for name in filter(data.__contains__, self._known):
            value = np.asarray(data.pop(name))
            _check(self._used[name], value)
            frozen.append((name, freeze(value)))
        known = tuple(frozen)
        is_nested = bool(lazy.scope.get())  # It becomes part of its caller's program.
        key = *data, *map(_shapes, data.values()), known
        has_plan = not is_nested and self._recurrence.deserves_plan(key)
        if has_plan:
            results = self._traced(data, known) if known else self._traced(data)
        else:
            results = self._untraced(data, known)
        if self._rest:
            results = self._rest(data, known, results)
        if not is_nested and (self._rest or not has_plan):
            evaluate(results)
        return results

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Host, ...]:
        """The outputs in NumPy, as a tuple that their names index too.

        `inputs` is a dict by name, a list in order, or the only one; each is a NumPy or a device
        array. The first run with some shapes plans and compiles, and later ones replay.
        """
        if kwargs:
            raise TypeError(f"run() has no option {next(iter(kwargs))!r}")
        return self._outputs(*[_each(Array.numpy, x) for x in self._start(inputs)])
