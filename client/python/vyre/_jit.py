"""The decorator that traces a function once for each kind of arguments, and then replays it."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import threading
import warnings
import weakref
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast, overload

import numpy as np

from . import _evaluate, _graph, _random, _tree
from ._array import Array, array, node_of
from ._client import Client, current
from ._errors import Error
from ._launch import cached
from ._numbers import is_number
from ._places import is_atom, is_held_weakly
from ._replay import Replayer
from ._shortcuts import MISSED, Shortcuts
from ._trace import Call, trace
from ._traced_views import layout_of

_Function = TypeVar("_Function", bound=Callable[..., Any])

# A trace keeps the memory of its results for its next call. Past this size, only the latest does.
_MOST_IDLE_BYTES = 1 << 22
# For one kind of arguments. They differ in values from outside, or in the way that an `if` went.
_MOST_VARIANTS = 8
# After this many calls in a row that fit no trace, most such calls are not traced.
_MOST_MISSES = 4


class _Static:
    """Hides an argument's insides, so that its value is part of the trace."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _has_attributes(x: Any) -> bool:
    """A dict or a list that has some, such as a model, is more than its items."""
    return bool(getattr(x, "__dict__", None))


def _flatten(items: Iterable[Any], key: list[Any], call: Call) -> None:
    """Sorts arguments into what a trace depends on, and what it is given anew in each call."""
    for x in items:
        kind = type(x)
        if kind is Array or isinstance(x, Array):
            key += (x._node.type, x._node.shape, None if kind is Array else layout_of(x))
            call.arrays.append(x)
        elif kind is float or kind is int or is_number(x):
            key.append(kind)
            call.numbers.append(x)
        elif isinstance(x, dict | list | tuple) and not _has_attributes(x):
            if kind not in (dict, list, tuple):
                call.objects.append(kind)
            if isinstance(x, dict):
                call.objects.extend(k for k in x if type(k) is not str and not is_atom(k))
            key.append((kind, *x, *map(type, x)) if isinstance(x, dict) else (kind, len(x)))
            _flatten(x.values() if isinstance(x, dict) else x, key, call)
        elif isinstance(x, np.ndarray):
            key.append((np.ndarray, x.dtype, x.shape))
            call.arrays.append(x)
        else:
            _add_static(x.value if kind is _Static else x, key, call)


def _add_static(x: Any, key: list[Any], call: Call) -> None:
    if is_atom(x) and not isinstance(x, frozenset):
        key.append((type(x), repr(x) if isinstance(x, float | np.floating | slice) else x))
        return
    # The trace also checks whatever the function reads inside it.
    call.objects.append(x)
    try:
        key.append((type(x), hash(x)))
    except TypeError:
        key.append((type(x),))


def _substitute(given: Any, arrays: Sequence[Any], numbers: Sequence[Any]) -> Any:
    for_arrays, for_numbers = iter(arrays), iter(numbers)

    def leaf(x: Any) -> Any:
        if isinstance(x, Array | np.ndarray):
            return next(for_arrays)
        return next(for_numbers) if is_number(x) else x.value if type(x) is _Static else x

    return _tree.map_leaves(leaf, given, _has_attributes)


class _Variants:
    """The traces for one kind of arguments, latest first."""

    def __init__(self) -> None:
        self.replayers: list[Replayer] = []
        self.misses = 0
        self.why_missed = ""
        self.has_effects = False  # The latest trace was right for one call only.
        self._owners: list[weakref.ref[Any]] = []

    def add(self, replayer: Replayer, objects: Sequence[Any], limit: int) -> None:
        """The traces go when one of the objects does, so that a replaced model's weights do too."""
        replayers = self.replayers
        replayers[:] = [replayer, *(other for other in replayers if not other.is_broken)][:limit]
        owners = filter(is_held_weakly, objects)
        self._owners = [weakref.ref(x, lambda _: replayers.clear()) for x in owners]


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
        self._cache: collections.OrderedDict[Hashable, _Variants] = collections.OrderedDict()
        self.shortcuts = Shortcuts(by_value=False)
        self._client: Client | None = None
        self._latest: Replayer | None = None
        self._has_warned = False
        self._tracing = threading.RLock()  # It is taken before the client's lock.

    def sort(self, args: Any, kwargs: Any) -> tuple[Hashable, Call]:
        if self._static:
            args = [_Static(x) if i in self._static else x for i, x in enumerate(args)]
            kwargs = {k: _Static(x) if k in self._static else x for k, x in kwargs.items()}
        key: list[Any] = [len(args)]
        call = Call([], [], [], functools.partial(_substitute, (args, kwargs)))
        _flatten((*args, kwargs) if kwargs else args, key, call)
        if len(places := {id(x): i for i, x in enumerate(call.arrays)}) < len(call.arrays):
            key += (places[id(x)] for x in call.arrays)
        return tuple(key), call

    def run(self, client: Client, key: Hashable, call: Call) -> Any:
        """The call's result, or MISSED if the function is to be called as it is."""
        if self._client is not client:
            self._client, self._latest = client, None
            self._cache.clear()
        variants = cached(self._cache, self._limit, key, _Variants)
        replayer, cells = self._find(variants, call)
        if replayer is None:
            with _released(client.lock), self._tracing:
                replayer, cells = self._find_or_add(client, variants, call)
            self.shortcuts.missed = None  # It may be another thread's by now.
        if replayer is None:
            self._warn(variants.why_missed)
            return MISSED
        if replayer.writes_through_a_view(call.arrays):
            if why := replayer.trace.why_once:  # Calling it as it is would do that twice.
                variants.misses = 0
                cause = f"{self._name} updates a view among its arguments, and {why}"
                fix = (
                    "Pass the whole array and index it inside, or pass what changes as an argument."
                )
                raise Error("E_ARGUMENT", cause, fix)
            return MISSED
        if replayer is not self._latest:
            self.shortcuts.clear()  # They would hide from the cache that a trace is still in use.
            if self._latest and self._latest.bytes_per_call > _MOST_IDLE_BYTES:
                self._latest.release()
            self._latest = replayer
        return replayer(call, cells, self.shortcuts)

    def _find(self, variants: _Variants, call: Call) -> tuple[Replayer | None, bytes]:
        for replayer in variants.replayers:
            outside = replayer.trace.outside
            if replayer.is_broken:
                continue
            if not (outside.has_arguments(call.objects) and outside.hold()):
                if not replayer.refresh(call):
                    continue
                self.shortcuts.clear()
            if (cells := replayer.trace.arithmetic.compute(call.numbers)) is not None:
                variants.misses = 0
                return replayer, cells
        return None, b""

    def _find_or_add(
        self, client: Client, variants: _Variants, call: Call
    ) -> tuple[Replayer | None, bytes]:
        with client.lock:  # Another thread may have traced it meanwhile.
            if (found := self._find(variants, call))[0]:
                return found
        variants.misses += 1
        # If the change is not the function's own, it may come to rest, so tracing goes on seldom.
        if variants.misses > _MOST_MISSES and (
            variants.has_effects or variants.misses.bit_count() > 1
        ):
            return None, b""
        replayer = self.add(client, variants, call)
        return replayer, replayer.trace.arithmetic.first_cells

    def add(self, client: Client, variants: _Variants, call: Call) -> Replayer:
        """The function runs without the client's lock, since it may wait for another thread."""
        try:
            made = trace(self._name, self._function, call)
        except BaseException:
            variants.misses = 0
            raise
        with client.lock:
            replayer = Replayer(client, made, call)
            variants.has_effects = bool(made.why_once)
            variants.why_missed = made.why_once or _difference(variants)
            if not made.why_once:
                variants.add(replayer, call.objects, min(_MOST_VARIANTS, self._limit))
        return replayer

    def _warn(self, why: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            fix = "Pass what changes as an argument, and keep state in arrays made with vyre.array."
            message = f"{self._name} runs without vyre.jit, since it {why}\nFix: {fix}"
            warnings.warn(message, RuntimeWarning, stacklevel=4)


@contextlib.contextmanager
def _released(lock: Any) -> Iterator[None]:
    lock.release()
    try:
        yield
    finally:
        lock.acquire()


def _difference(variants: _Variants) -> str:
    for replayer in variants.replayers[:1]:
        if changed := replayer.trace.outside.changed():
            return f"reads {replayer.trace.outside.describe(changed[-1])}, which keeps changing"
    return "gets another object, takes another branch or formats another number in each call"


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

    It gives what the plain function gives, or is refused. Ints and floats among the arguments may
    differ in each call, unless `static` names them. Arrays that the function updates (x[...] = y,
    x += y, or an op's inout input) are updated in place, whether they are arguments or come from
    outside. Other types, shapes, static values or Python values from outside trace it again; the
    traces of `cache_size` kinds of arguments are kept. A call starts its job and does not wait.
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
            key, call = traces.sort(args, kwargs)
            with _random.Draws() as draws:
                if (result := traces.run(client, key, call)) is not MISSED:
                    return result
        draws.give_back()
        if any(isinstance(x, np.ndarray) for x in call.arrays):
            arrays = [x if isinstance(x, Array) else array(x) for x in call.arrays]
            args, kwargs = call.rebuild(arrays, call.numbers)
        return function(*args, **kwargs)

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
    client, traces = current(), _Traces(subject, getattr(subject, "_vyre_static", ()), 1)
    with _random.Draws() as draws:
        replayer = traces.add(client, _Variants(), traces.sort(args, kwargs)[1])
    draws.give_back()
    with client.lock:
        return replayer.launcher.explain()
