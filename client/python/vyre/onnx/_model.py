"""A prepared model: its weights on the device, and a recorded job for each shape of its inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper
from onnx.backend.base import BackendRep, namedtupledict

from .._array import Array, array
from .._errors import Error
from .._jit import jit
from ._graph import Graph, Host, Input
from ._packing import from_bytes, held_as, in_bytes
from ._place import MOST_KNOWN_ELEMENTS, Placement
from ._plan import Planner, Value

# An input whose values choose the plan, in a form that can be a key: dtype, shape and bytes.
_Frozen = tuple[np.dtype[Any], tuple[int, ...], bytes]


def _describe(dtype: np.dtype[Any], shape: Sequence[int | str]) -> str:
    return f"{dtype.name}{[length if length != '' else '?' for length in shape]}"


def _check(declared: Input, value: Value) -> None:
    dtype = held_as(helper.tensor_dtype_to_np_dtype(declared.type))
    shape = value.shape if declared.shape is None else declared.shape
    fits = len(value.shape) == len(shape) and all(
        wanted == length or isinstance(wanted, str)
        for wanted, length in zip(shape, value.shape, strict=True)
    )
    if not fits or value.dtype != dtype:
        cause = f"input {declared.name!r} is {_describe(value.dtype, value.shape)}"
        fix = f"Give {_describe(dtype, shape)}."
        raise Error("E_TYPE" if fits else "E_SHAPE", cause, fix)


def _as_array(declared: Input, given: Any) -> Value:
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

        used = placement.on_device.union(placement.known)
        narrowed = {name: copy for name, copy in graph.narrowed.items() if name in graph.optional}
        inputs = {declared.name: declared for declared in (*graph.inputs, *graph.optional.values())}
        self._used = {name: inputs[name] for name in inputs if name in used or name in narrowed}
        self._known = [name for name in inputs if name in placement.known]
        constants: dict[str, Value] = {
            name: weights[name] if name in weights else constant.load()
            for name, constant in graph.constants.items()
            if name in used
        }
        planner = Planner(graph, placement)

        # It does not refer to the model, whose memory is then freed as soon as it is dropped.
        def model(data: dict[str, Any], known: tuple[tuple[str, _Frozen], ...] = ()) -> list[Array]:
            given = {name: array(x) if isinstance(x, np.ndarray) else x for name, x in data.items()}
            for name, (dtype, shape, content) in known:
                given[name] = np.frombuffer(content, dtype).reshape(shape)
            values = constants | given
            for name, value in given.items():
                _check(inputs[name], value)
                if (copy := narrowed.get(name, "")) in constants:
                    values[copy] = value.astype(constants[copy].dtype)
            return [output.copy() for output in planner.plan(values)]

        self._traced = jit(model, static="known" if self._known else (), cache_size=cache_size)

    def _by_name(self, inputs: Any) -> dict[str, Value]:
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
        return {name: in_bytes(_as_array(self._used[name], inputs[name])) for name in used}

    def __call__(self, inputs: Any) -> tuple[Array, ...]:
        """As run, but it gives device arrays and does not wait. It can be part of a vyre.jit."""
        return self._outputs(*self._start(inputs))

    def _start(self, inputs: Any) -> list[Array]:
        data = self._by_name(inputs)
        if not self._known:
            return self._traced(data)
        known = []
        for name in filter(data.__contains__, self._known):
            value = np.asarray(data.pop(name))
            _check(self._used[name], value)
            if value.size > MOST_KNOWN_ELEMENTS:
                cause = f"input {name!r} decides a shape, and has {value.size} elements"
                raise Error("E_LIMIT", cause, f"Give at most {MOST_KNOWN_ELEMENTS}.")
            known.append((name, (value.dtype, value.shape, value.tobytes())))
        return self._traced(data, tuple(known))

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Host, ...]:
        """The outputs in NumPy, as a tuple that their names index too.

        `inputs` is a dict by name, a list in order, or the only one; each is a NumPy or a device
        array. The first run with some shapes plans and compiles, and later ones replay.
        """
        if kwargs:
            raise TypeError(f"run() has no option {next(iter(kwargs))!r}")
        outputs = [output.numpy() for output in self._start(inputs)]
        return self._outputs(*map(from_bytes, outputs, self._output_types))
