"""Remembers the Python values that a trace was made with, and tells whether they still hold."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import gc
import keyword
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
    SIZE = "len({parent})"  # Of a namespace, which shows that a name was added.
    TYPE = "type({parent})"


def is_atom(x: object) -> bool:
    """Whether it is its value and no more. An object of a subclass may also have attributes."""
    return isinstance(x, ATOMS) and not type(x).__dictoffset__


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
    Kind.SIZE: lambda parent, _: len(parent),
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

    def compile(self) -> None:
        """Makes `hold`, which is true if every place has the very object that it had."""
        tests = [self._test(i) for i, place in enumerate(self.places) if place.can_change]
        self._names |= {f"k{i}": place.key for i, place in enumerate(self.places)}
        self._names |= {"ABSENT": ABSENT, "contents": contents}
        self._set(self.values)
        body = "".join(f"  if not {test}: return False\n" for test in tests)
        source = f"def hold():\n try:\n{body}  return True\n except Exception: return False"
        exec(source, self._names)
        self.hold = self._names.pop("hold")

    def _test(self, i: int) -> str:
        """The quickest expression that is true if a place is unchanged. Otherwise it may raise."""
        (kind, parent, key, _), value = self.places[i], self.values[i]
        if kind is Kind.NAME and value is not ABSENT:
            return f"v{parent}[k{i}] is v{i}"
        if kind is Kind.ATTRIBUTE and value is not ABSENT and not keyword.iskeyword(key):
            return f"v{parent}.{key} is v{i}"
        read = kind.value.format(parent=f"v{parent}", key=f"k{i}")
        if kind not in (Kind.CONTENTS, Kind.SIZE):
            return f"{read} is v{i}"
        if isinstance(value, int):
            return f"len(v{parent}) == {value}"
        if self.places[parent].kind is Kind.NAMESPACE:
            return f"len(v{parent}) == {len(value)}"
        if isinstance(self.values[parent], dict) and all(type(key) is str for key in value):
            return f"tuple(v{parent}) == v{i}"
        return f"{read} == v{i}"

    def _set(self, values: list[Any]) -> None:
        self.values = values
        self._names.update((f"v{i}", value) for i, value in enumerate(values))

    def has_arguments(self, arguments: Sequence[Any]) -> bool:
        return all(x is y for x, y in zip(arguments, self.values, strict=False))

    def refresh(self, arguments: Sequence[Any]) -> bool:
        """Reads every place again. If tracing would give the same program, it keeps the new values
        and is true: arrays may be replaced by others of their type and shape."""
        values: list[Any] = []
        new_of: dict[int, Any] = {}
        old_of: dict[int, Any] = {}
        for i, ((kind, parent, key, _), old) in enumerate(
            zip(self.places, self.values, strict=True)
        ):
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
            if kind is Kind.CONTENTS or isinstance(old, ATOMS):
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
                    old, new = self.values[i], _READERS[kind](self.values[parent], key)
                    by_value = kind is Kind.CONTENTS or isinstance(old, ATOMS)
                    if not (new is old or (by_value and _equal(old, new))):
                        found.append(i)
        return found

    def restore(self, changed: Sequence[int]) -> None:
        """Puts back what was rebound, added to a dict or a list, or taken from one."""
        for i in changed:
            (kind, parent, key, _), value = self.places[i], self.values[i]
            owner = self.values[parent]
            if kind in (Kind.SIZE, Kind.TYPE):
                continue
            if isinstance(owner, dict | list) and kind is Kind.CONTENTS:
                self._restore_contents(parent, value)
            elif isinstance(owner, dict | list | collections.deque) and value is not ABSENT:
                owner[key] = value
            elif isinstance(owner, dict):
                del owner[key]
            elif kind is Kind.ATTRIBUTE and value is not ABSENT:
                object.__setattr__(owner, key, value)
            elif kind is Kind.NAME:  # Of a class.
                setattr(self.values[self.places[parent].parent], key, value)

    def undo(self) -> bool:
        """Whether all that has changed could be put back."""
        self.restore(self.changed())
        return not self.changed()

    def _restore_contents(self, parent: int, keys: Any) -> None:
        owner, pairs = self.values[parent], zip(self.places, self.values, strict=True)
        items = {p.key: x for p, x in pairs if p.parent == parent and p.kind is Kind.ITEM}
        if isinstance(owner, list):
            owner[:] = items.values()
        else:
            owner.update(items)
            for key in owner.keys() - keys - items.keys():
                del owner[key]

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
        root = self.values[i]
        return path[1:] if isinstance(root, dict) else type(root).__name__ + path


def _equal(old: Any, new: Any) -> bool:
    if type(old) is not type(new):
        return False
    is_float = isinstance(old, float | complex | np.inexact)  # Which has -0 and NaN.
    return repr(old) == repr(new) if is_float else bool(old == new)
