"""The library's conventions: errors, results by pointer, ownership, strings and shapes."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from . import _c
from ._errors import Error, from_c

Shape = tuple[int, ...]


def call(function: Any, *arguments: Any, file: str = "") -> None:
    """Makes a call whose last parameter is an error, and raises that."""
    error = _c.Error()
    if function(*arguments, ctypes.byref(error)):
        raise from_c(error, file)


def create(function: Any, *arguments: Any, file: str = "") -> int:
    """Makes a call that ends with a pointer to its result and an error. NULL is 0."""
    result = ctypes.c_void_p()
    call(function, *arguments, ctypes.byref(result), file=file)
    return result.value or 0


def create_text(function: Any, *arguments: Any) -> str:
    """The same, where the result is text for free()."""
    pointer = create(function, *arguments)
    try:
        return ctypes.string_at(pointer).decode(errors="replace")
    finally:
        _c.free(pointer)


def each(function: Any, *arguments: Any) -> Iterator[Any]:
    """The results of a call whose last parameter is an index, up to the first NULL."""
    return itertools.takewhile(bool, (function(*arguments, i) for i in itertools.count()))


class Handle:
    """Owns an object of the library."""

    __slots__ = ("_destroy", "pointer")

    def __init__(self, pointer: int, destroy: Any) -> None:
        self.pointer, self._destroy = pointer, destroy

    def __del__(self) -> None:
        pointer, self.pointer = self.pointer, 0
        self._destroy(pointer)


def c_text(text: str) -> bytes:
    if not isinstance(text, str) or "\0" in text:
        raise Error("E_ARGUMENT", f"{text!r} cannot be a name", "Give a string with no NUL in it.")
    return text.encode(errors="surrogateescape")


def c_array(element: Any, items: Sequence[Any]) -> Any:
    return (element * len(items))(*items)


def c_shape(shape: Shape) -> _c.Shape:
    if len(shape) > _c.MAX_RANK:
        cause = f"an array has {len(shape)} axes, and the limit is {_c.MAX_RANK}"
        raise Error("E_LIMIT", cause, "Merge some axes with reshape.")
    return _c.Shape(len(shape), shape)


def shape_from_c(shape: _c.Shape) -> Shape:
    return tuple(shape.dims[: shape.rank])


@contextlib.contextmanager
def labelled(builder: int, name: str) -> Iterator[None]:
    """Errors and explanations call the instructions that are made meanwhile by this name."""
    outer = _c.lib.vyre_set_label(builder, _c.Label(name.encode()))
    try:
        yield
    finally:
        _c.lib.vyre_set_label(builder, outer)
