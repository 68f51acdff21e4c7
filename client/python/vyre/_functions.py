"""Makes a Python function of each op of the registry, with the library's own rules."""

from __future__ import annotations

import ctypes
import functools
import inspect
import keyword
from collections.abc import Callable, Sequence
from typing import Any

from . import _evaluate, _flow, _graph, _numbers, _random, _registry, _tree
from ._array import Array, assign, node_of, operand_of
from ._c import lib
from ._errors import Error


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


def _default_axis(found: _registry.Op) -> int | None:
    """None stands for every axis, as in NumPy."""
    text = found.attributes["axis"].fallback
    return None if text == b"all" else int(text)


def _signature(found: _registry.Op) -> inspect.Signature:
    """Inputs, then attributes. None stands for a default, which is the library's to supply."""
    optional = {name: given.optional for name, given in found.inputs.items()}
    optional |= {name: given.fallback is not None for name, given in found.attributes.items()}
    parameters: list[inspect.Parameter] = []
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    for name, has_default in optional.items():
        if not has_default and parameters and parameters[-1].default is None:
            kind = inspect.Parameter.KEYWORD_ONLY
        default: Any = None if has_default else inspect.Parameter.empty
        if name == "axis" and has_default:
            default = _default_axis(found)
        parameters.append(inspect.Parameter(python_name(name), kind, default=default))
    return inspect.Signature(parameters)


def _settings(name: str, found: _registry.Op, given: dict[str, Any]) -> dict[str, Any]:
    settings = {key: given.get(python_name(key)) for key in found.attributes}
    if given.get("axis", 0) is None and _default_axis(found) is not None:
        fix = "Give an axis. To take every element at once, flatten the array first."
        raise Error("E_ARGUMENT", f"{name} works along one axis, so axis cannot be None", fix)
    if settings.get("seed", 0) is None:
        settings["seed"] = _numbers.each_call(_random.fresh_seed)
    for key, value in settings.items():
        if isinstance(value, Array):
            settings[key] = node_of(value)
        elif isinstance(value, float):
            _flow.admit_host_floats()
    return settings


@functools.cache
def op_function(spelling: str) -> Callable[..., Any]:
    name = spelling[:-1] if spelling == python_name(spelling[:-1]) else spelling
    found = _registry.find(name)
    signature = _signature(found)
    inputs = [python_name(key) for key in found.inputs]
    inouts = [python_name(key) for key, given in found.inputs.items() if given.inout]

    names = list(signature.parameters)

    @functools.lru_cache(maxsize=64)
    def check_form(count: int, *keywords: str) -> None:
        try:
            signature.bind(*range(count), **dict.fromkeys(keywords))
        except TypeError as error:
            raise TypeError(f"{name}{signature}: {error}") from None

    def function(*args: Any, **kwargs: Any) -> Any:
        check_form(len(args), *kwargs)
        given = dict(zip(names, args, strict=False), **kwargs)
        updated = [given[key] for key in inouts if given.get(key) is not None]
        if not all(isinstance(x, Array) for x in updated):
            cause = f"{name} updates {' and '.join(inouts)} in place, on the device"
            raise Error("E_ARGUMENT", cause, "Give arrays made with vyre.array.")
        operands = [None if (x := given.get(key)) is None else operand_of(x) for key in inputs]
        nodes = _registry.apply(name, operands, _settings(name, found, given))
        for x, node in zip(updated, nodes[len(found.outputs) :], strict=True):
            assign(x, node)
        return one_or_many([Array(node) for node in nodes[: len(found.outputs)]])

    function.__name__ = function.__qualname__ = python_name(name)
    function.__module__, function.__doc__ = "vyre", _docstring(found)
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


def op_attribute(module: str, name: str) -> Callable[..., Any]:
    """The same, for a module's __getattr__."""
    try:
        return op_function(name)
    except Error as error:
        raise AttributeError(
            f"module {module!r} has no attribute {name!r}\nFix: {error.fix}"
        ) from None


def op_names() -> list[str]:
    return list(map(python_name, _registry.names()))


def one_or_many(outputs: Sequence[Array]) -> Any:
    return tuple(outputs) if len(outputs) > 1 else outputs[0] if outputs else None


def evaluate(*arrays: Any) -> None:
    """Starts computing arrays, or lists and dicts of them, as one job. It does not wait."""
    if not _graph.scope.get():
        _evaluate.evaluate([x._node for x in _tree.leaves(arrays) if isinstance(x, Array)])
