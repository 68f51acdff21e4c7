"""Makes the views that a traced function takes and returns behave as in the plain function."""

from __future__ import annotations

import collections
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from . import _views
from ._array import Array, View, node_of
from ._shaping import broadcast_to


def layout_of(x: object) -> _views.Layout | None:
    """None for whatever behaves as a new array does."""
    return _views.layout(x._path, x.shape) if isinstance(x, View) else None


def laid_out(x: Array, layout: _views.Layout | None) -> Array:
    """The same elements, of which a reshape copies and a write is refused as the layout says."""
    if layout is None:
        return x
    return x._rearranged(node_of(x), _views.Path(x._path, "layout", layout, layout.strides))


_AGAIN: dict[str, Callable[[Array, Any], Array]] = {
    "transpose": Array.transpose,
    "reshape": Array.reshape,
    "broadcast": broadcast_to,
    "layout": laid_out,
}


class _Slot(NamedTuple):
    """An index that differs in each call."""

    number: int


class Remake(NamedTuple):
    """How to make a returned view from the values of a call's slots."""

    source: int
    steps: Sequence[tuple[str, Any]]

    def __call__(self, values: Sequence[Any], computed: Array) -> Array:
        """The view has the values that the call computed, until its base changes."""
        x: Array = values[self.source]
        for kind, setting in self.steps:
            if kind == "index":
                x = x[tuple(values[e.number] if type(e) is _Slot else e for e in setting)]
            else:
                x = _AGAIN[kind](x, setting)
        return x._rearranged(node_of(computed), x._path)


def remakes(
    returned: Sequence[Array], from_outside: Container[int], slot_of: Callable[[Any], int | None]
) -> dict[int, Remake]:
    """For the slot of each view. `from_outside` has the ids of the arrays that the caller holds.

    If nothing else can reach the base of a view, that base is never stored.
    """

    def slot(x: Array) -> int:
        number = slot_of(x)
        assert number is not None
        return number

    def marked(entry: Any) -> Any:
        return entry if (number := slot_of(entry)) is None else _Slot(number)

    bases = collections.Counter(id(x if x.base is None else x.base) for x in returned)
    found = {}
    for x in returned:
        if x.base is None:
            continue
        if id(x.base) in from_outside or bases[id(x.base)] > 1:
            steps = [
                (step.kind, [*map(marked, step.setting)] if step.kind == "index" else step.setting)
                for step in _views.in_order(x._path)
            ]
            found[slot(x)] = Remake(slot(x.base), steps)
        elif layout := layout_of(x):
            found[slot(x)] = Remake(slot(x), [("layout", layout)])
    return found
