"""Remembers the Python values that a trace was made with, and tells whether they still hold."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import gc
import keyword
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._array import Array

ABSENT = object()
# Two equal values of one of these types cannot be told apart.
ATOMS: tuple[type, ...] = (type(None), int, float, complex, str, bytes, range, slice, frozenset)
ATOMS += (np.number, np.bool_, np.dtype)
MEMOIZER: type = type(functools.cache(abs))


class Kind(enum.Enum):
    """How a place is read from its parent. Each value is Python's expression for that."""

    ROOT = ""
    ITEM = "{parent}[{key}]"
    NAME = "{parent}.get({key}, ABSENT)"  # In a namespace, where it may be absent.
    ATTRIBUTE = "getattr({parent}, {key}, ABSENT)"
    NAMESPACE = "vars({parent})"
    CONTENTS = "contents({parent})"
    # Of a namespace that may be large. They show that a name was added, since it comes last.
    NEWEST = "len({parent}), next(reversed({parent}), None)"
    TYPE = "type({parent})"


def is_atom(x: object) -> bool:
    """Whether it is its value and no more. An object of a subclass may also have attributes."""
    return isinstance(x, ATOMS) and not type(x).__dictoffset__


def is_held_weakly(x: object) -> bool:
    """Whether an argument is known by its identity, so that its traces are useless once it dies."""
    return type(x).__hash__ is object.__hash__ and type(x).__weakrefoffset__ != 0


class _Weak(weakref.ref[Any]):
    """Stands among the values for such an argument."""


def memoized(function: Any) -> list[Any]:
    """The keys and results in a functools.cache or lru_cache, which only the collector can see."""
    parts = [x for x in gc.get_referents(function) if x is not vars(function)]
    if function.cache_parameters()["maxsize"] is None:
        return [x for cache in parts if type(cache) is dict for item in cache.items() for x in item]
    # A bounded cache refers to them directly, and has a dict of the links that order them.
    return [x for x in parts if not _holds_links(x)]


def _holds_links(x: Any) -> bool:
    values = x.values() if type(x) is dict else ()
    return type(next(iter(values), None)).__name__ == "_lru_list_elem"


def contents(x: Any) -> Any:
    """What there is to know of a mutable value, apart from the items that are places themselves."""
    if isinstance(x, np.ndarray):
        return x.dtype, x.shape, x.tobytes()
    if isinstance(x, list | tuple | collections.deque):
        return len(x)
    if isinstance(x, MEMOIZER):
        return frozenset(map(id, memoized(x)))
    return tuple(key if type(key) is str else (key, type(key)) for key in x)  # 1 is not 1.0.


_READERS: dict[Kind, Callable[[Any, Any], Any]] = {
    Kind.ITEM: lambda parent, key: parent[key],
    Kind.NAME: lambda parent, key: parent.get(key, ABSENT),
    Kind.ATTRIBUTE: lambda parent, key: getattr(parent, key, ABSENT),
    Kind.NAMESPACE: lambda parent, _: vars(parent),
    Kind.CONTENTS: lambda parent, _: contents(parent),
    Kind.NEWEST: lambda parent, _: (len(parent), next(reversed(parent), None)),
    Kind.TYPE: lambda parent, _: type(parent),
}


class Place(NamedTuple):
    kind: Kind
    parent: int
    key: Any
    can_change: bool  # While its parent stays the same object.


class Places:
    """A tree of places, each after its parent, and the value in each."""

    def __init__(self) -> None:
        self.places: list[Place] = []
        self.values: list[Any] = []
        self.first: dict[int, int] = {}  # Where each object was first found, by its id.
        # Those whose objects matter only through their children, so another object may do.
        self.replaceable: set[int] = set()
        self.labels: dict[int, str] = {}  # The names of the variables in cells.
        self._root_count = 0
        self._names: dict[str, Any] = {}
        self.hold: Callable[[], bool] = lambda: False

    def add_root(self, value: Any, *, is_argument: bool = False) -> int:
        """Arguments come first."""
        self._root_count += is_argument
        self.places.append(Place(Kind.ROOT, -1, None, can_change=False))
        self.values.append(value)
        return len(self.places) - 1

    def add(self, kind: Kind, parent: int, key: Any = None, *, can_change: bool = True) -> int:
        self.values.append(_READERS[kind](self.values[parent], key))
        self.places.append(Place(kind, parent, key, can_change))
        return len(self.places) - 1

    def value(self, i: int) -> Any:
        x = self.values[i]
        return x() if type(x) is _Weak else x

    def compile(self) -> None:
        """Makes `hold`, which is true if every place has the very object that it had."""
        self._set(self.values)
        tests = [self._test(i) for i, place in enumerate(self.places) if place.can_change]
        self._names |= {f"k{i}": place.key for i, place in enumerate(self.places)}
        self._names |= {"ABSENT": ABSENT, "contents": contents}
        body = "".join(f"  if not {test}: return False\n" for test in tests)
        source = f"def hold():\n try:\n{body}  return True\n except Exception: return False"
        exec(source, self._names)
        self.hold = self._names.pop("hold")

    def _test(self, i: int) -> str:
        """The quickest expression that is true if a place is unchanged. Otherwise it may raise."""
        (kind, parent, key, _), value = self.places[i], self.values[i]
        owner = f"v{parent}()" if type(self.values[parent]) is _Weak else f"v{parent}"
        if kind is Kind.NAME and value is not ABSENT:
            return f"{owner}[k{i}] is v{i}"
        if kind is Kind.ATTRIBUTE and value is not ABSENT and not keyword.iskeyword(key):
            return f"{owner}.{key} is v{i}"
        read = kind.value.format(parent=owner, key=f"k{i}")
        if kind is Kind.NEWEST:
            return f"({read}) == v{i}" if value[0] else f"not {owner}"
        if kind is not Kind.CONTENTS:
            return f"{read} is v{i}"
        if isinstance(value, int):
            return f"len({owner}) == {value}"
        if isinstance(self.values[parent], dict) and all(type(key) is str for key in value):
            return f"tuple({owner}) == v{i}"
        return f"{read} == v{i}"

    def _set(self, values: list[Any]) -> None:
        for i, x in enumerate(values[: self._root_count]):
            values[i] = _Weak(x) if is_held_weakly(x) else x
        self.values = values
        self._names.update((f"v{i}", value) for i, value in enumerate(values))

    def has_arguments(self, arguments: Sequence[Any]) -> bool:
        return all(x is self.value(i) for i, x in enumerate(arguments))

    def refresh(self, arguments: Sequence[Any]) -> bool:
        """Reads every place again. If tracing would give the same program, it keeps the new values
        and is true: arrays may be replaced by others of their type and shape."""
        values: list[Any] = []
        new_of: dict[int, Any] = {}
        old_of: dict[int, Any] = {}
        for i, (kind, parent, key, _) in enumerate(self.places):
            old = self.value(i)
            if kind is Kind.ROOT:
                new = arguments[i] if i < self._root_count else old
            else:
                try:
                    new = _READERS[kind](values[parent], key)
                except Exception:
                    return False
            values.append(new)
            if kind is Kind.NAMESPACE:
                continue
            if _is_by_value(kind, old):
                fits = new is old or _equal(old, new)
            else:  # Two places hold one object now if, and only if, they did before.
                fits = new_of.setdefault(id(old), new) is new
                fits &= old_of.setdefault(id(new), old) is old
                fits &= new is old or self._may_replace(old, new)
            if not fits:
                return False
        self.first = {id(new_of.get(key, values[i])): i for key, i in self.first.items()}
        self._set(values)
        return True

    def _may_replace(self, old: Any, new: Any) -> bool:
        if type(old) is not type(new) or self.first.get(id(old)) not in self.replaceable:
            return False
        if type(old) is Array:
            return (old._node.type, old.shape) == (new._node.type, new.shape)
        return True

    def changed(self) -> list[int]:
        """The places that no longer have their values."""
        found = []
        for i, (kind, parent, key, can_change) in enumerate(self.places):
            with contextlib.suppress(LookupError):  # The parent's contents then differ.
                if can_change:
                    old, new = self.values[i], _READERS[kind](self.value(parent), key)
                    if not (new is old or (_is_by_value(kind, old) and _equal(old, new))):
                        found.append(i)
        return found

    def restore(self, is_spoilt: Callable[[Any], bool]) -> list[int]:
        """Takes spoilt values out of the places that gained one, and gives those places.

        Any other change stays, since another thread may have made it.
        """
        return [i for i in self.changed() if self._restore(i, is_spoilt)]

    def _restore(self, i: int, is_spoilt: Callable[[Any], bool]) -> bool:
        (kind, parent, key, _), value = self.places[i], self.values[i]
        owner = self.value(parent)
        if isinstance(owner, list | collections.deque) and kind in (Kind.ITEM, Kind.CONTENTS):
            if is_restored := any(map(is_spoilt, owner)):
                pairs = zip(self.places, self.values, strict=True)
                owner.clear()
                owner.extend(x for p, x in pairs if p.parent == parent and p.kind is Kind.ITEM)
            return is_restored
        if isinstance(owner, dict) and kind is Kind.CONTENTS:
            added = [k for k in list(owner) if k not in value and (k, type(k)) not in value]
            spoilt = [k for k in added if is_spoilt(owner[k])]
            for k in spoilt:
                del owner[k]
            return bool(spoilt)
        if not is_spoilt(_READERS[kind](owner, key)):
            return False
        if isinstance(owner, dict) and value is ABSENT:
            del owner[key]
        elif isinstance(owner, dict):
            owner[key] = value
        elif kind is Kind.ATTRIBUTE and value is not ABSENT:
            object.__setattr__(owner, key, value)
        elif kind is Kind.NAME:  # Of a class.
            setattr(self.value(self.places[parent].parent), key, value)
        return True

    def name_of(self, i: int) -> str | None:
        """The variable or attribute that is the place, if it is one."""
        kind, parent, key, _ = self.places[i]
        return self.labels.get(parent, key) if kind in (Kind.NAME, Kind.ATTRIBUTE) else None

    def describe(self, i: int) -> str:
        """Roughly as the program spells the place, such as "self.layers[0].w"."""
        path = ""
        while (place := self.places[i]).kind is not Kind.ROOT:
            if place.kind is Kind.ITEM:
                path = f"[{place.key!r}]{path}"
            elif place.kind in (Kind.NAME, Kind.ATTRIBUTE):
                path = f".{place.key}{path}"
            i = place.parent
            if i in self.labels:
                return self.labels[i] + path.removeprefix(".cell_contents")
        root = self.value(i)
        return path[1:] if isinstance(root, dict) else type(root).__name__ + path


def _is_by_value(kind: Kind, x: Any) -> bool:
    return kind in (Kind.CONTENTS, Kind.NEWEST) or isinstance(x, ATOMS)


def _equal(old: Any, new: Any) -> bool:
    if type(old) is not type(new):
        return False
    is_float = isinstance(old, float | complex | np.inexact)  # Which has -0 and NaN.
    return repr(old) == repr(new) if is_float else bool(old == new)
