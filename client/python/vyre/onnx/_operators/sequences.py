"""Operators on sequences, which are lists of device arrays that the client keeps."""

from __future__ import annotations

import itertools

import vyre

from ..._array import Array
from .._graph import Host
from .._table import operator
from .common import axis_of


def _place(position: int, most: int, count: int) -> int:
    if not -count <= position <= most:
        raise IndexError(f"there is no position {position} in a sequence of {count}")
    return position + count * (position < 0)


@operator("SequenceEmpty")
def empty(*, dtype: int = 0) -> tuple[list[Array]]:
    return ([],)


@operator("SequenceConstruct")
def construct(*items: Array) -> tuple[list[Array]]:
    return (list(items),)


@operator("SequenceInsert")
def insert(items: list[Array], item: Array, position: int | None = None) -> tuple[list[Array]]:
    at = len(items) if position is None else _place(position, len(items), len(items))
    return ([*items[:at], item, *items[at:]],)


@operator("SequenceErase")
def erase(items: list[Array], position: int | None = None) -> tuple[list[Array]]:
    at = _place(-1 if position is None else position, len(items) - 1, len(items))
    return (items[:at] + items[at + 1 :],)


@operator("SequenceAt")
def item_at(items: list[Array], position: int) -> Array:
    return items[_place(position, len(items) - 1, len(items))]


@operator("ConcatFromSequence")
def concatenate(items: list[Array], *, axis: int, new_axis: int = 0) -> Array:
    return vyre.stack(items, axis) if new_axis else vyre.concatenate(items, axis)


@operator("SplitToSequence")
def split(
    x: Array, lengths: Host | None = None, *, axis: int = 0, keepdims: int = 1
) -> tuple[list[Array]]:
    """`lengths` has each part's, or one for all of them."""
    axis = axis_of(axis, x.ndim)
    whole = x.shape[axis]
    if lengths is not None and lengths.ndim:
        edges = list(itertools.accumulate(lengths.tolist(), initial=0))
        if edges[-1] != whole or edges != sorted(edges):
            raise ValueError(f"parts of {lengths.tolist()} do not make a length of {whole}")
    elif (step := 1 if lengths is None else lengths.item()) > 0:
        edges = [*range(0, whole, step), whole]
    else:
        raise ValueError(f"its parts cannot have a length of {step}")
    parts = [x[(*[slice(None)] * axis, slice(*pair))] for pair in itertools.pairwise(edges)]
    return (parts if keepdims or lengths is not None else [part.squeeze(axis) for part in parts],)
