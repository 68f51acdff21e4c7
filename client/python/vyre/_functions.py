"""The package's functions on arrays: one for each op of the registry, and NumPy's constructors."""

from __future__ import annotations

import ctypes
import inspect
import keyword
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from . import _evaluate, _graph, _indexing, _operators, _registry, _tree, _types
from ._array import Array, array, assign, node_of, operand_of
from ._c import lib
from ._errors import Error
from ._graph import Node
from ._registry import convert, op
from ._transfer import as_shape

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike


def python_name(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def _docstring(found: _registry.Op) -> str:
    entry, room = found.entry, ctypes.create_string_buffer(1024)
    signature = lib.vyre_op_signature(ctypes.byref(entry), room, len(room))
    parts = [entry.description.decode(), f"    {signature.decode()}"]
    if updated := [name for name, given in found.inputs.items() if given.inout]:
        parts.append(f"Updates {' and '.join(updated)} in place.")
    parts.append(f"For example, {entry.example.decode()}\ngives {entry.expected.decode()}")
    return "\n\n".join(parts)


def _signature(found: _registry.Op) -> inspect.Signature:
    """Inputs, then attributes. None stands for a default, which is the library's to supply."""
    optional = {name: given.optional for name, given in found.inputs.items()}
    optional |= {name: given.fallback is not None for name, given in found.attributes.items()}
    parameters: list[inspect.Parameter] = []
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    for name, has_default in optional.items():
        if not has_default and parameters and parameters[-1].default is None:
            kind = inspect.Parameter.KEYWORD_ONLY
        default = None if has_default else inspect.Parameter.empty
        parameters.append(inspect.Parameter(python_name(name), kind, default=default))
    return inspect.Signature(parameters)


def op_function(spelling: str) -> Callable[..., Any]:
    name = spelling[:-1] if spelling == python_name(spelling[:-1]) else spelling
    found = _registry.find(name)
    signature = _signature(found)
    inputs = [python_name(key) for key in found.inputs]
    inouts = [python_name(key) for key, given in found.inputs.items() if given.inout]

    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{name}{signature}: {error}") from None
        updated = [given[key] for key in inouts if given.get(key) is not None]
        if not all(isinstance(x, Array) for x in updated):
            cause = f"{name} updates {' and '.join(inouts)} in place, on the device"
            raise Error("E_ARGUMENT", cause, "Give arrays made with vyre.array.")
        operands = [None if (x := given.get(key)) is None else operand_of(x) for key in inputs]
        settings = {key: given.get(python_name(key)) for key in found.attributes}
        settings |= {key: node_of(x) for key, x in settings.items() if isinstance(x, Array)}
        nodes = _registry.apply(name, operands, settings)
        for x, node in zip(updated, nodes[len(found.outputs) :], strict=True):
            assign(x, node)
        return one_or_many([Array(node) for node in nodes[: len(found.outputs)]])

    function.__name__ = function.__qualname__ = python_name(name)
    function.__module__, function.__doc__ = "vyre", _docstring(found)
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


def one_or_many(outputs: Sequence[Array]) -> Any:
    return tuple(outputs) if len(outputs) > 1 else outputs[0] if outputs else None


def from_dlpack(tensor: Any) -> Array:
    """Copies a DLPack tensor in host memory, such as one of PyTorch's, to the device."""
    return array(tensor)


def full(shape: int | Sequence[int], value: Array | ArrayLike, dtype: DTypeLike = "f32") -> Array:
    """An array filled with one value."""
    node = convert(operand_of(value, dtype), _types.of(dtype))
    filled = _indexing.spread(node, as_shape(shape))
    filled.weak = False
    return Array(filled)


def zeros(shape: int | Sequence[int], dtype: DTypeLike = "f32") -> Array:
    """An array of zeros."""
    return full(shape, 0, dtype)


def ones(shape: int | Sequence[int], dtype: DTypeLike = "f32") -> Array:
    """An array of ones."""
    return full(shape, 1, dtype)


def arange(
    start: float, stop: float | None = None, step: float = 1, dtype: DTypeLike | None = None
) -> Array:
    """As numpy.arange, but of int32 or float32 by default."""
    given = (0, start, step) if stop is None else (start, stop, step)
    start, stop, step = (x.item() if hasattr(x, "item") else x for x in given)
    if not step:
        raise Error("E_ARGUMENT", "arange has a step of 0", "Give another step.")
    natural = "i32" if all(isinstance(x, int) for x in (start, stop, step)) else "f32"
    working = "i64" if natural == "i32" and max(abs(start), abs(stop)) >= 2**30 else natural
    counts = Array(op("iota", shape=[max(0, math.ceil((stop - start) / step))], dtype=working))
    values = counts if (start, step) == (0, 1) else counts * step + start
    return values.astype(working if dtype is None else dtype)


def _joined(nodes: list[Node], axis: int) -> Array:
    if not nodes:
        raise Error("E_ARGUMENT", "there are no arrays to join", "Give at least one.")
    type_ = _operators.common_type(nodes)
    nodes = [convert(node, type_) for node in nodes]
    while len(nodes) > 1:  # In pairs, so that no element passes through many steps.
        pairs = [nodes[i : i + 2] for i in range(0, len(nodes), 2)]
        nodes = [op("concat", *pair, axis=axis) if pair[1:] else pair[0] for pair in pairs]
    return Array(_graph.alias(nodes[0]))


def _on_device(x: Array | ArrayLike) -> Array:
    return x if isinstance(x, Array) else array(x)


def concatenate(arrays: Sequence[Array | ArrayLike], axis: int = 0) -> Array:
    """Joins arrays along an axis that they have."""
    return _joined([node_of(_on_device(x)) for x in arrays], axis)


def stack(arrays: Sequence[Array | ArrayLike], axis: int = 0) -> Array:
    """Joins arrays along a new axis."""
    rest = (slice(None),) * abs(axis + (axis < 0))
    key = (..., None, *rest) if axis < 0 else (*rest, None)
    return _joined([node_of(_on_device(x)[key]) for x in arrays], axis)


def evaluate(*arrays: Any) -> None:
    """Starts computing arrays, or lists and dicts of them, as one job. It does not wait."""
    if not _graph.scope.get():
        _evaluate.evaluate([x._node for x in _tree.leaves(arrays) if isinstance(x, Array)])
