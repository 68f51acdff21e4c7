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
from .._publish import attach
from ._graph import Constant, Graph, Host, Input
from ._place import MOST_KNOWN_ELEMENTS, Placement
from ._plan import Planner, Value

# An input whose values choose the plan, in a form that can be a key: dtype, shape and bytes.
_Frozen = tuple[np.dtype[Any], tuple[int, ...], bytes]


def _describe(dtype: np.dtype[Any], shape: Sequence[int | str]) -> str:
    return f"{dtype.name}{[length if length != '' else '?' for length in shape]}"


def _device_weights(constants: Mapping[str, Constant], share: str | None) -> dict[str, Array]:
    def upload() -> dict[str, Array]:
        return {name: array(constant.load()) for name, constant in constants.items()}

    if share is None or not constants:
        return upload()
    weights = attach(share, upload)
    for name, constant in constants.items():
        wanted = _describe(helper.tensor_dtype_to_np_dtype(constant.type), constant.shape)
        found = _describe(x.dtype, x.shape) if (x := weights.get(name)) is not None else "missing"
        if found != wanted:
            cause = (
                f"the model's {name!r} is {wanted}, but in the published {share!r} it is {found}"
            )
            raise Error("E_SHAPE", cause, "Share it under another name, or unpublish that one.")
    return {name: weights[name] for name in constants}


def _check(declared: Input, value: Value) -> None:
    dtype = helper.tensor_dtype_to_np_dtype(declared.type)
    fits = len(value.shape) == len(declared.shape) and all(
        wanted == length or isinstance(wanted, str)
        for wanted, length in zip(declared.shape, value.shape, strict=True)
    )
    if not fits or value.dtype != dtype:
        cause = f"input {declared.name!r} is {_describe(value.dtype, value.shape)}"
        fix = f"Give {_describe(dtype, declared.shape)}."
        raise Error("E_TYPE" if fits else "E_SHAPE", cause, fix)


class Model(BackendRep):
    """What prepare() gives. `input_names` and `output_names` are in the model's order."""

    __module__ = "vyre.onnx"

    def __init__(
        self, graph: Graph, placement: Placement, share: str | None, cache_size: int
    ) -> None:
        self.input_names = tuple(declared.name for declared in graph.inputs)
        self.output_names = tuple(graph.outputs)
        self._known = [declared for declared in graph.inputs if declared.name in placement.known]
        self._outputs = namedtupledict("Outputs", self.output_names)

        constants: dict[str, Value] = {}
        weights = {}
        for name, constant in graph.constants.items():
            if name in placement.known or (name in placement.on_device and constant.size <= 1):
                constants[name] = constant.load()
            elif name in placement.on_device:
                weights[name] = constant
        planner, inputs = Planner(graph, placement), graph.inputs

        # It does not refer to the model, whose memory is then freed as soon as it is dropped.
        def model(data: dict[str, Any], known: tuple[tuple[str, _Frozen], ...] = ()) -> list[Array]:
            values = constants | {
                name: array(x) if isinstance(x, np.ndarray) else x for name, x in data.items()
            }
            for name, (dtype, shape, content) in known:
                values[name] = np.frombuffer(content, dtype).reshape(shape)
            for declared in inputs:
                _check(declared, values[declared.name])
            return [output.copy() for output in planner.plan(values)]

        self._traced = jit(model, static="known" if self._known else (), cache_size=cache_size)
        constants |= _device_weights(weights, share)

    def _by_name(self, inputs: Any) -> dict[str, Value]:
        if not isinstance(inputs, Mapping):
            given = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(given) != len(self.input_names):
                cause = f"the model has {len(self.input_names)} inputs, and is given {len(given)}"
                raise Error("E_ARGUMENT", cause, f"Give {list(self.input_names)}.")
            inputs = dict(zip(self.input_names, given, strict=True))
        if wrong := inputs.keys() ^ self.input_names:
            states = (f"{n!r} is {'unknown' if n in inputs else 'missing'}" for n in wrong)
            cause = f"of the model's inputs, {' and '.join(sorted(states))}"
            raise Error("E_ARGUMENT", cause, f"Give {list(self.input_names)}.")
        values = ((name, inputs[name]) for name in self.input_names)
        return {name: x if isinstance(x, Array) else np.asarray(x) for name, x in values}

    def __call__(self, inputs: Any) -> tuple[Array, ...]:
        """As run, but it gives device arrays and does not wait. It can be part of a vyre.jit."""
        return self._outputs(*self._start(inputs))

    def _start(self, inputs: Any) -> list[Array]:
        data = self._by_name(inputs)
        if not self._known:
            return self._traced(data)
        known = []
        for declared in self._known:
            name, value = declared.name, np.asarray(data.pop(declared.name))
            _check(declared, value)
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
        return self._outputs(*[output.numpy() for output in self._start(inputs)])
