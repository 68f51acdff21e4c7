"""Makes what a traced function returns again, with each call's own arrays and numbers."""

from __future__ import annotations

import io
import operator
import pickle
import types
from collections.abc import Callable
from typing import Any

from ._errors import Error
from ._places import ATOMS

Rebuild = Callable[[list[Any]], Any]


def template(result: Any, slot_of: Callable[[Any], int | None], is_outside: Any) -> Rebuild:
    """A function from the values of the slots to a copy of `result` that holds them.

    `slot_of` numbers the objects that differ in each call. Those for which `is_outside` is true
    were not made by the function, and are returned as themselves.
    """
    if (slot := slot_of(result)) is not None:
        return operator.itemgetter(slot)
    if isinstance(result, ATOMS) or is_outside(result):
        return lambda _: result
    kind = type(result)
    if kind in (tuple, list):
        items = [template(item, slot_of, is_outside) for item in result]
        return lambda slots: kind([item(slots) for item in items])
    if kind is dict and all(type(key) is str for key in result):
        fields = [(key, template(item, slot_of, is_outside)) for key, item in result.items()]
        return lambda slots: {key: item(slots) for key, item in fields}
    return _pickled(result, slot_of, is_outside)


def _pickled(result: Any, slot_of: Callable[[Any], int | None], is_outside: Any) -> Rebuild:
    """Pickle knows how to take any other object apart, and to leave some of its parts out."""
    kept: list[Any] = []

    class Writer(pickle.Pickler):
        def persistent_id(self, x: Any) -> int | None:
            slot = slot_of(x)
            if slot is None and (isinstance(x, type | types.FunctionType) or is_outside(x)):
                kept.append(x)
                return -len(kept)
            return slot

    file = io.BytesIO()
    try:
        Writer(file, pickle.HIGHEST_PROTOCOL).dump(result)
    except (TypeError, pickle.PicklingError) as error:
        cause = f"a traced function cannot return a {type(result).__name__}: {error}"
        fix = "Return arrays and numbers, or containers and objects that hold them."
        raise Error("E_ARGUMENT", cause, fix) from None
    data = file.getvalue()
    kept.reverse()
    return lambda slots: _Reader(data, slots + kept).load()


class _Reader(pickle.Unpickler):
    def __init__(self, data: bytes, parts: list[Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._parts = parts

    def persistent_load(self, number: int) -> Any:
        return self._parts[number]
