"""The decorator that traces a function once for each kind of arguments, and then replays it."""

from __future__ import annotations

import collections
import functools
import inspect
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any, TypeVar, cast, overload

import numpy as np

from . import _evaluate, _graph, _tree, _types
from ._array import Array, node_of
from ._client import Client, current
from ._errors import Error
from ._launch import cached
from ._shortcuts import MISSED, Shortcuts
from ._trace import Trace

_Function = TypeVar("_Function", bound=Callable[..., Any])

# A trace keeps the memory of its results for its next call. Past this size, only the latest does.
_MOST_IDLE_BYTES = 1 << 22


def _flatten(items: Iterable[Any], key: list[Any], arrays: list[Any], numbers: list[Any]) -> None:
    """Sorts arguments into what a trace depends on, and what it is given anew in each call."""
    for x in items:
        kind = type(x)
        if kind is Array:
            key += (x._node.type, x._node.shape)
            arrays.append(x)
        elif kind is float or kind is int:
            key.append(kind)
            numbers.append(x)
        elif isinstance(x, dict):
            key.append((dict, *x))
            _flatten(x.values(), key, arrays, numbers)
        elif isinstance(x, list | tuple):
            key.append((kind, len(x)))
            _flatten(x, key, arrays, numbers)
        elif isinstance(x, np.ndarray):
            key.append((np.ndarray, x.dtype, x.shape))
            arrays.append(x)
        elif _is_number(x):
            _flatten([_types.as_number(x)], key, arrays, numbers)
        else:
            key.append((kind, x))


def _is_number(x: object) -> bool:
    return type(_types.as_number(x)) in (int, float)


class _Static:
    """Hides an argument's insides, so that its value is part of the trace."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._key = type(value), value

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Static) and self._key == other._key


class _Traces:
    def __init__(self, function: Callable[..., Any], static: Collection[str], limit: int) -> None:
        self._function, self._limit = function, limit
        self._name = getattr(function, "__name__", "function")
        self._static: set[str | int] = set(static)
        if static:
            parameters = inspect.signature(function).parameters
            if unknown := sorted(set(static) - set(parameters)):
                fix = f"Choose from {', '.join(parameters)}."
                raise Error("E_ARGUMENT", f"{self._name} has no parameter {unknown[0]!r}", fix)
            named = enumerate(parameters.values())
            self._static |= {i for i, p in named if p.name in static and p.kind < p.VAR_POSITIONAL}
        self._cache: collections.OrderedDict[Hashable, Trace] = collections.OrderedDict()
        self.shortcuts = Shortcuts(by_value=False)
        self._latest_key: list[Any] = []
        self._latest: Trace | None = None

    def find(self, client: Client, args: Any, kwargs: Any) -> tuple[Trace, list[Any], list[Any]]:
        """The trace for these arguments, and their arrays and numbers."""
        if self._static:
            args = [_Static(x) if i in self._static else x for i, x in enumerate(args)]
            kwargs = {k: _Static(x) if k in self._static else x for k, x in kwargs.items()}
        key: list[Any] = [client, len(args)]
        arrays: list[Any] = []
        numbers: list[Any] = []
        _flatten((*args, kwargs) if kwargs else args, key, arrays, numbers)
        if self._latest and key == self._latest_key:
            return self._latest, arrays, numbers

        def call(array_proxies: list[Array], number_proxies: list[Array]) -> Any:
            for_arrays, for_numbers = iter(array_proxies), iter(number_proxies)

            def substitute(x: Any) -> Any:
                if isinstance(x, Array | np.ndarray):
                    return next(for_arrays)
                return next(for_numbers) if _is_number(x) else x.value if type(x) is _Static else x

            new_args, new_kwargs = _tree.map_leaves(substitute, (args, kwargs))
            return self._function(*new_args, **new_kwargs)

        try:
            hash(frozen := tuple(key))
        except TypeError as error:
            fix = "Pass arrays, numbers, lists, tuples and dicts of them, or hashable values."
            raise Error("E_ARGUMENT", f"{self._name} cannot be traced: {error}", fix) from None
        self.shortcuts.clear()  # They would hide that a trace is still in use from the cache.
        if self._latest and self._latest.launcher.client is not client:
            self._cache.clear()
        if self._latest and self._latest.bytes_per_call > _MOST_IDLE_BYTES:
            self._latest.release()
        make = functools.partial(Trace, client, self._name, call, arrays, numbers)
        self._latest, self._latest_key = cached(self._cache, self._limit, frozen, make), key
        return self._latest, arrays, numbers


@overload
def jit(
    function: _Function, *, static: str | Collection[str] = (), cache_size: int = 64
) -> _Function: ...


@overload
def jit(
    *, static: str | Collection[str] = (), cache_size: int = 64
) -> Callable[[_Function], _Function]: ...


def jit(
    function: Callable[..., Any] | None = None,
    *,
    static: str | Collection[str] = (),
    cache_size: int = 64,
) -> Callable[..., Any]:
    """Traces a function into one program at its first call, and replays that in later ones.

    Ints and floats among the arguments are run-time scalars, unless `static` names them. Arrays
    that the function updates (x[...] = y, x += y, or an op's inout input) are updated in place,
    whether they are arguments or come from outside. Other types, shapes or static values trace it
    again; the latest `cache_size` traces are kept. A call starts its job and does not wait.
    """
    if function is None:
        return functools.partial(jit, static=static, cache_size=cache_size)
    if cache_size < 1:
        raise Error("E_ARGUMENT", f"cache_size is {cache_size}", "Give 1 or more.")
    names = [static] if isinstance(static, str) else static
    traces = _Traces(function, names, cache_size)
    shortcuts = traces.shortcuts

    @functools.wraps(function)
    def replayed(*args: Any, **kwargs: Any) -> Any:
        if _graph.scope.get():  # It becomes part of its caller's program.
            return function(*args, **kwargs)
        client = current()
        with client.lock:
            if not names and (result := shortcuts.repeat(client, args, kwargs)) is not MISSED:
                return result
            trace, arrays, numbers = traces.find(client, args, kwargs)
            return trace(arrays, numbers, shortcuts)

    cast(Any, replayed)._vyre_static = names
    return replayed


def explain(subject: Any, /, *args: Any, **kwargs: Any) -> str:
    """What fuses with what: the kernels, their launch sizes and their code. Nothing is run.

    `subject` is an array that is not computed yet, or a list or dict of them; or else a function
    or a Program, followed by its arguments.
    """
    if not callable(subject):
        return _evaluate.explain([node_of(x) for x in _tree.leaves(subject)])
    if hasattr(subject, "_explain"):
        return str(subject._explain(args, kwargs))
    client = current()
    with client.lock:
        traces = _Traces(subject, getattr(subject, "_vyre_static", ()), 1)
        return traces.find(client, args, kwargs)[0].launcher.explain()
