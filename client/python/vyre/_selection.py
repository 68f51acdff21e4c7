"""Selections whose size depends on the values. Each waits for the device to count them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from . import _shaping, _types, ops
from ._array import Array


def _iota(length: int) -> Array:
    positions: Array = ops.iota(shape=[length])
    return positions


def positions(mask: Array) -> Array:
    """Of the true elements of the flattened mask, in i32."""
    found, count = ops.compact(_iota(mask.size), mask.flatten())
    kept: Array = found[: int(count)]
    return kept


def unravelled(flat: Array, shape: Sequence[int]) -> list[Array]:
    """The coordinates, along each axis, of positions in the flattened array."""
    return [flat // math.prod(shape[axis + 1 :]) % n for axis, n in enumerate(shape)]


def coordinates(mask: Array) -> list[Array]:
    """Of the true elements, along each axis."""
    return unravelled(positions(mask), mask.shape)


def _row_order(rows: Array) -> Array:
    """The order of a dictionary. Each round replaces two columns with the ranks of their pairs."""
    keys = (rows.astype("u8") if rows._node.type == _types.BOOL else rows).T
    while len(keys) > 1:
        ranks = ops.searchsorted(ops.sort(keys), keys).astype("i64")
        ranks = ops.pad(ranks, before=[0, 0], after=[len(keys) % 2, 0])
        keys = ranks[::2] * len(rows) + ranks[1::2]
    order: Array = ops.argsort(keys[0])
    return order


class Groups(NamedTuple):
    """Equal slices of an array."""

    firsts: Array  # The position of each group's first member.
    members: Array  # For each slice, its group.
    sizes: Array


def groups(x: Array, axis: int, *, sorts: bool) -> Groups:
    """Of an array that is not empty. Unless they are sorted, only neighbours form a group."""
    length = x.shape[axis]
    rows, places = _shaping.moveaxis(x, axis, 0).reshape(length, -1), _iota(length)
    order = _row_order(rows) if sorts else places
    rows = ops.gather(rows, order)
    is_first = ops.pad((rows[1:] != rows[:-1]).any(1), before=[1], after=[0]) | (places == 0)
    starts = positions(is_first)
    return Groups(
        ops.gather(order, starts),
        ops.scatter(places, order, ops.cumsum(is_first.astype("i32")) - 1),
        ops.pad(starts[1:], before=[0], after=[1], value=length) - starts,
    )
