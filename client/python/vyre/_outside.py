"""Watches a function while it is traced, and finds the Python values that it can have read.

It starts from the function and its arguments, and follows only the names that the code which runs
has in it. Each name is followed before that code begins, so the values are those from before.
"""

from __future__ import annotations

import builtins
import collections
import contextlib
import dataclasses
import enum
import functools
import importlib.util
import operator
import re
import struct
import sys
import types
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ._array import Array
from ._places import ABSENT, ATOMS, MEMOIZER, Kind, Places, is_atom, memoized
from ._reads import reads_of

# Past these, checking in each call would take longer than not tracing.
_MOST_PLACES = 1 << 15
_MOST_BYTES = 1 << 24

# Their own state has no part in what their functions give.
_STATELESS = frozenset(("vyre", "numpy", "math", "operator", "builtins", "typing", "ml_dtypes"))
_STATELESS |= {"abc", "enum"}
_NOT_WATCHED = _STATELESS | {"importlib", "_frozen_importlib", "_frozen_importlib_external"}
# What gives something else each time.
_VOLATILE_MODULES = re.compile(r"(numpy\.random|_?(random|datetime|io|socket)|time|os|posix)\b")
_VOLATILE_IN_NUMPY = frozenset(("random", "load", "loadtxt", "genfromtxt", "fromfile", "memmap"))
_VOLATILE_BUILTINS = frozenset(("open", "input", "eval", "exec", "globals", "__import__"))
_VOLATILE_CALLS = {
    "importlib": {"import_module", "reload"},
    "vyre": {"attach", "load_safetensors", "load_shared", "prepare", "from_file", "status"}
    | {"publish", "published", "save_safetensors", "unpublish"},
}

_CONSTANTS = (re.Pattern, types.EllipsisType, types.UnionType)
# Where callables and descriptors that are written in C keep what they wrap.
_WRAPPED = ("__self__", "__func__", "fget", "fset", "func", "args", "keywords")
_GETTERS = (operator.attrgetter, operator.methodcaller)


def _package(module: object) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def _slots(kind: type) -> list[str]:
    members = (item for base in kind.__mro__ for item in vars(base).items())
    return [name for name, x in members if type(x) is types.MemberDescriptorType]


def _has_hidden_state(kind: type) -> bool:
    """Whether its objects are larger than their attributes need, as iterators and tensors are."""
    fields = len(_slots(kind)) + (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
    return kind.__basicsize__ > object.__basicsize__ + fields * struct.calcsize("P")


def _reads_itself_unseen(kind: type) -> bool:
    """Whether it has methods that are not watched, as `==` of a SimpleNamespace is not."""
    is_numpys = any(_package(base.__module__) == "numpy" for base in kind.__mro__)
    return is_numpys or issubclass(kind, types.SimpleNamespace)


class Outside:
    """`volatile` names something that the function uses, and whose changes cannot be seen."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self.found = Places()
        self.volatile = ""
        self._attributes = {"__wrapped__", "_value_", "_member_map_"}  # For decorators and enums.
        self._appended: set[str] = set()
        self._used: set[str] = set()
        self._unimported: set[str] = set()
        self._logs: list[int] = []  # The places of lists that have only been appended to.
        self._log_lengths: dict[int, int] = {}  # When each was found, by its id.
        self._is_reflective = self._uses_numpy = False
        # Each namespace's place, the names followed in it, and whether it is an instance's.
        self._namespaces: list[tuple[int, set[str], bool]] = []
        self._instances: list[tuple[int, set[str]]] = []  # With the slots still to follow.
        self._globals: dict[int, tuple[int, set[str]]] = {}
        self._functions: dict[types.CodeType, list[int]] = collections.defaultdict(list)
        self._nested: set[types.CodeType] = set()
        self._entered: set[types.CodeType] = set()
        self._waiting = [self.found.add_root(x, is_argument=True) for x in arguments]
        self._waiting.append(self.found.add_root(function))
        self._follow()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        previous: Any = sys.getprofile()
        sys.setprofile(self._on_event)
        try:
            yield
        finally:
            sys.setprofile(previous if callable(previous) else None)
            if hasattr(previous, "enable"):  # Before Python 3.12, cProfile uses the same hook.
                previous.enable()
        if names := self._unimported & sys.modules.keys():  # The next trace finds it in time.
            self.volatile = f"{min(names)}, which it imports"

    def pin(self, x: object) -> bool:
        """Whether an object is from outside. If so, no other may take its place any more."""
        self.found.replaceable.discard(place := self.found.first.get(id(x), -1))
        return place >= 0

    def _on_event(self, frame: types.FrameType, event: str, _: object) -> None:
        if event != "call":
            return
        code, package = frame.f_code, _package(frame.f_globals.get("__name__"))
        if package in _NOT_WATCHED:
            if code.co_name in _VOLATILE_CALLS.get(package, ()) and self._is_called_inside(frame):
                self.volatile = f"{code.co_name}()"
            return
        is_known = code in self._functions or code in self._nested
        if code not in self._entered and (is_known or self._is_called_inside(frame)):
            if code.co_freevars and not is_known:
                self.volatile = f"{code.co_name}, whose variables cannot be seen"
            self._enter(code, frame.f_globals)

    def _is_called_inside(self, frame: types.FrameType) -> bool:
        """Whether its caller is watched. What vyre itself calls does not count."""
        return frame.f_back is not None and frame.f_back.f_code in self._entered

    def _enter(self, code: types.CodeType, globals_: dict[str, Any]) -> None:
        reads = reads_of(code)
        self._entered.add(code)
        self._nested |= reads.codes
        self._attributes |= reads.attributes
        self._is_reflective |= reads.is_reflective
        self._appended |= reads.appended
        self._used |= reads.used
        self._waiting += self._logs
        self._logs.clear()
        if id(globals_) not in self._globals:
            self._globals[id(globals_)] = self.found.add_root(globals_), set()
        place, followed = self._globals[id(globals_)]
        for name in sorted(reads.globals - followed):
            if name in globals_ or not hasattr(builtins, name):
                followed.add(name)
                self._add(Kind.NAME, place, name)
            elif name in _VOLATILE_BUILTINS:
                self.volatile = f"{name}()"
        for name in sorted(reads.imports):
            with contextlib.suppress(ImportError):  # The function meets that itself.
                self._add_import(importlib.util.resolve_name(name, globals_.get("__package__")))
        for i in self._functions.get(code, ()):
            self._follow_closure(i)
        self._follow()

    def _add_import(self, name: str) -> None:
        while name:  # `import a.b` gives the name `a`.
            self._visit_module(name)
            if name in sys.modules:
                self._waiting.append(self.found.add_root(sys.modules[name]))
            else:
                self._unimported.add(name)
            name = name.rpartition(".")[0]

    def _add(self, kind: Kind, parent: int, key: Any = None, *, can_change: bool = True) -> int:
        self._waiting.append(i := self.found.add(kind, parent, key, can_change=can_change))
        return i

    def _follow(self) -> None:
        while not self.volatile:
            self._follow_names()
            if not self._waiting:
                break
            while self._waiting and not self.volatile:
                self._visit(self._waiting.pop())
        if self._uses_numpy and (names := _VOLATILE_IN_NUMPY & self._attributes):
            self.volatile = f"numpy.{min(names)}"

    def _follow_names(self) -> None:
        for place, followed, is_instance in self._namespaces:
            namespace = self.found.values[place]
            names = namespace.keys() - followed
            for name in names if self._is_reflective else names & self._attributes:
                if is_instance or name in self._attributes or _is_setting(namespace, name):
                    followed.add(name)
                    self._add(Kind.NAME, place, name)
        for place, slots in self._instances:
            for name in slots.copy() if self._is_reflective else slots & self._attributes:
                slots.remove(name)
                self._add(Kind.ATTRIBUTE, place, name)

    def _follow_closure(self, i: int) -> None:
        function = self.found.values[i]
        variables = reads_of(function.__code__).cells
        self.found.add(Kind.ATTRIBUTE, i, "__code__")  # Reloading in a notebook replaces it.
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._add(Kind.ATTRIBUTE, i, name)
        cells = self.found.add(Kind.ATTRIBUTE, i, "__closure__", can_change=False)
        for k, name in enumerate(function.__code__.co_freevars):
            if name in variables:
                cell = self.found.add(Kind.ITEM, cells, k, can_change=False)
                self.found.labels[cell] = name
                with contextlib.suppress(ValueError):  # The variable has no value yet.
                    self._add(Kind.ATTRIBUTE, cell, "cell_contents")

    def _visit(self, i: int) -> None:
        x = self.found.values[i]
        if isinstance(x, frozenset):
            self._waiting += (self.found.add_root(item) for item in x if not is_atom(item))
        if x is ABSENT or is_atom(x) or isinstance(x, _CONSTANTS) or id(x) in self.found.first:
            return
        if type(x) is list and self._is_log(i, x):
            self._logs.append(i)
            return
        self.found.first[id(x)] = i
        if callable(x) and _package(getattr(x, "__module__", None)) == "numpy":
            self._uses_numpy = True  # It may have been imported by its name.
            self._attributes.add(getattr(x, "__name__", ""))
        if type(x) is Array:
            self.found.replaceable.add(i)
        elif isinstance(x, Array):
            self._add(Kind.ATTRIBUTE, i, "_base", can_change=False)
        elif isinstance(x, types.ModuleType):
            if self._visit_module(x.__name__):
                self._add_namespace(i)
        elif isinstance(x, type):
            self._visit_class(i, x)
        elif isinstance(x, types.FunctionType):
            self._visit_function(i, x)
        elif isinstance(x, np.ndarray | bytearray):
            self._visit_data(i, x)
        elif isinstance(x, MEMOIZER):
            self._visit_memoizer(i, x)
        elif isinstance(x, (*ATOMS, enum.Enum)):
            self._add_type(i)
            self._add_namespace(i, is_instance=True)
        elif _is_container(x) or _package(type(x).__module__) != "vyre":
            self._visit_object(i, x)

    def _is_log(self, i: int, x: list[Any]) -> bool:
        """Whether a list has only been appended to so far. Like printing, that reads nothing."""
        length, name = self._log_lengths.setdefault(id(x), len(x)), self.found.name_of(i)
        may_be_read = name in self._used or (self._is_reflective and name in self._attributes)
        if name in self._appended and not may_be_read:
            return True
        if len(x) != length:
            self.volatile = f"{self.found.describe(i)}, which it appends to"
        return False

    def _visit_module(self, name: object) -> bool:
        """Whether what is in it has to be followed."""
        if isinstance(name, str) and _VOLATILE_MODULES.match(name):
            self.volatile = name
        self._uses_numpy |= name == "numpy"
        return _package(name) not in _STATELESS

    def _add_namespace(self, i: int, *, is_instance: bool = False) -> int:
        place = self.found.add(Kind.NAMESPACE, i, can_change=is_instance)
        self._namespaces.append((place, set(), is_instance))
        self.found.add(Kind.CONTENTS if is_instance else Kind.NEWEST, place)
        if is_instance and _reads_itself_unseen(type(self.found.values[i])):
            self._attributes |= self.found.values[place].keys()
        return place

    def _add_type(self, i: int) -> None:
        self._add(Kind.TYPE, i, can_change=type(self.found.values[i]).__module__ != "builtins")

    def _visit_class(self, i: int, kind: type) -> None:
        if self._visit_module(kind.__module__):
            self._add(Kind.ATTRIBUTE, i, "__bases__", can_change=False)
            self._add(Kind.TYPE, i, can_change=False)
            place = self._add_namespace(i)
            for name, x in vars(kind).items():  # Operators and calls do not name their methods.
                if name.startswith("__") and isinstance(x, types.FunctionType):
                    self._add(Kind.NAME, place, name)

    def _visit_function(self, i: int, function: types.FunctionType) -> None:
        self._add_namespace(i)
        if self._visit_module(function.__globals__.get("__name__")):
            self._functions[function.__code__].append(i)
            if function.__code__ in self._entered:
                self._follow_closure(i)

    def _visit_data(self, i: int, x: Any) -> None:
        if isinstance(x, bytearray) or (x.nbytes <= _MOST_BYTES and not x.dtype.hasobject):
            self.found.replaceable.add(i)
            self.found.add(Kind.CONTENTS, i)
        elif x.dtype.hasobject or not _is_read_only(x):
            self.volatile = f"the large NumPy array {self.found.describe(i)}"

    def _visit_memoizer(self, i: int, x: Any) -> None:
        """What functools.cache keeps, such as a model, is state like any other."""
        self._add_namespace(i)
        if _package(x.__module__) not in _STATELESS:
            self.found.add(Kind.CONTENTS, i)
            parts = (part for part in memoized(x) if not isinstance(part, type))
            self._waiting += map(self.found.add_root, parts)

    def _visit_object(self, i: int, x: Any) -> None:
        kind = type(x)
        self._is_reflective |= isinstance(x, _GETTERS)
        is_opaque = kind.__module__ == "builtins" or _has_hidden_state(kind)
        if _is_container(x) or not (is_opaque or isinstance(x, functools.partial)):
            self.found.replaceable.add(i)
            self._visit_items(i, x)
            self._instances.append((i, set(_slots(kind)) - {"__dict__", "__weakref__"}))
            self._add_type(i)
        elif isinstance(x, weakref.ref) or not (callable(x) or hasattr(kind, "__get__")):
            if kind is not object:
                self.volatile = f"{self.found.describe(i)}, which is a {kind.__name__}"
            return
        else:
            self._visit_module(getattr(x, "__module__", None))
            for name in filter(lambda name: hasattr(kind, name), _WRAPPED):
                self._add(Kind.ATTRIBUTE, i, name, can_change=False)
        if kind.__dictoffset__:
            self._add_namespace(i, is_instance=i in self.found.replaceable)

    def _visit_items(self, i: int, x: Any) -> None:
        if not _is_container(x):
            return
        if len(self.found.places) + len(x) > _MOST_PLACES:
            self.volatile = f"the large {type(x).__name__} {self.found.describe(i)}"
            return
        can_change = not isinstance(x, tuple)
        self.found.add(Kind.CONTENTS, i, can_change=can_change)
        if isinstance(x, dict | set):
            self._waiting += (self.found.add_root(key) for key in x if not is_atom(key))
        if not isinstance(x, set):
            for key in list(x) if isinstance(x, dict) else range(len(x)):
                self._add(Kind.ITEM, i, key, can_change=can_change)


def _is_setting(namespace: Mapping[str, Any], name: str) -> bool:
    """Whether a name in a class or a module is its own data, which getattr() may be after."""
    x, home = namespace[name], namespace.get("__module__", namespace.get("__name__"))
    kind = x if isinstance(x, type) else type(x)
    is_data = isinstance(x, (*ATOMS, Array, np.ndarray, types.SimpleNamespace)) or _is_container(x)
    is_own = kind.__module__ == home or dataclasses.is_dataclass(kind)
    return not name.startswith("_") and (is_data or is_own)


def _is_read_only(x: Any) -> bool:
    """Whether it is, and so is whatever owns its memory."""
    while isinstance(x, np.ndarray) and not x.flags.writeable:
        x = x.base
    return x is None or isinstance(x, bytes)


def _is_container(x: object) -> bool:
    return isinstance(x, dict | list | tuple | set | collections.deque)
