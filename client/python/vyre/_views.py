"""How a view's elements are read from its base, and written back to it.

The device has no strided arrays. A view is a path of rearrangements, which is followed forwards to
read and backwards to write. Its strides serve only to tell when a reshape copies, as in NumPy.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _graph, _indexing, _types
from ._calls import Shape
from ._errors import Error
from ._graph import Node
from ._registry import kind_of, op

# From a view's own key, in which a position may be an array, to one with nodes.
Resolve = Callable[[tuple[Any, ...]], list[Any]]


class Path(NamedTuple):
    """The last rearrangement of a view, and those before it."""

    before: Path | None
    kind: Literal["index", "transpose", "reshape", "broadcast", "layout"]
    setting: Any  # A key, axes, a shape, or a Layout, which moves no element.
    strides: Sequence[int]  # In elements of the base.


class Layout(NamedTuple):
    """What tells a view from a new array with the same values, if its base is out of reach."""

    strides: tuple[int, ...]
    is_writable: bool


def in_order(path: Path | None) -> list[Path]:
    found = []
    while path:
        found.append(path)
        path = path.before
    return found[::-1]


def _read_step(step: Path, x: Node, resolve: Resolve) -> Node:
    if step.kind == "index":
        return _indexing.get(x, resolve(step.setting))
    if step.kind == "transpose":
        return op("transpose", x, axes=step.setting)
    return _graph.alias(x) if step.kind == "layout" else op(step.kind, x, shape=step.setting)


def read(path: Path, base: Node, resolve: Resolve) -> Node:
    for step in in_order(path):
        base = _read_step(step, base, resolve)
    return base


def _is_writable(path: Path | None) -> bool:
    return not any(
        step.kind == "broadcast" or (step.kind == "layout" and not step.setting.is_writable)
        for step in in_order(path)
    )


def written(path: Path | None, base: Node, values: Node, resolve: Resolve) -> Node:
    """What the base holds once its view holds the values."""
    if not _is_writable(path):
        fix = "Update a copy of it, made with copy()."
        raise Error("E_PERMISSION", "a broadcast array is read-only", fix)
    steps, sources = in_order(path), [base]
    for step in steps[:-1]:
        sources.append(_read_step(step, sources[-1], resolve))
    for step, source in zip(reversed(steps), reversed(sources), strict=True):
        if step.kind == "index":
            values = _indexing.updated(source, resolve(step.setting), values)
        elif step.kind == "transpose":
            back = sorted(range(len(step.setting)), key=step.setting.__getitem__)
            values = op("transpose", values, axes=back)
        elif step.kind == "reshape":
            values = op("reshape", values, shape=source.shape)
    return values


def layout(path: Path, shape: Shape) -> Layout | None:
    """None if it is that of a new array."""
    used, natural = (
        tuple(stride * (length > 1) for length, stride in zip(shape, strides, strict=True))
        for strides in (path.strides, strides_of(None, shape))
    )
    found = Layout(used, _is_writable(path))
    return None if found == (natural, True) else found


def strides_of(path: Path | None, shape: Shape) -> Sequence[int]:
    return path.strides if path else _dense_strides(shape)


@functools.lru_cache(maxsize=256)
def _dense_strides(shape: Shape) -> Sequence[int]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _is_position(entry: Any) -> bool:
    if isinstance(entry, Node):
        return not entry.shape and kind_of(entry) == _types.INTEGER
    return isinstance(entry, int | np.integer)


def _fixed(entry: Any, wrap: Callable[[Node], Any]) -> Any:
    """The entry, safe from later changes to the arrays in it."""
    if isinstance(entry, slice):
        bounds = entry.start, entry.stop, entry.step
        return slice(*(bound if bound is None else operator.index(bound) for bound in bounds))
    return wrap(_graph.alias(entry)) if isinstance(entry, Node) else entry


def indexed(
    path: Path | None, shape: Shape, key: Sequence[Any], wrap: Callable[[Node], Any]
) -> Path | None:
    """For a valid key. There is no view if it holds arrays, or if it picks a single value.

    `wrap` makes an array of a node, which a trace can then capture.
    """
    positions = sum(map(_is_position, key))
    slices = sum(isinstance(entry, slice) for entry in key)
    others = sum(entry is None or entry is ... for entry in key)
    if positions + slices + others < len(key) or positions == len(key) == len(shape):
        return None
    key = tuple(_fixed(entry, wrap) for entry in key)
    old, new = list(strides_of(path, shape)), []
    for entry in key:
        if entry is None:
            new.append(0)
        elif entry is ...:
            new += [old.pop(0) for _ in range(len(shape) - positions - slices)]
        elif isinstance(entry, slice):
            new.append(old.pop(0) * (entry.step or 1))
        else:
            del old[0]
    return Path(path, "index", key, new + old)


def transposed(path: Path | None, shape: Shape, axes: Sequence[int]) -> Path:
    strides = strides_of(path, shape)
    return Path(path, "transpose", axes, [strides[axis] for axis in axes])


def _reshaped_strides(strides: Sequence[int], old: Shape, new: Shape) -> list[int] | None:
    runs: list[tuple[int, int]] = []  # The length and stride of each run of evenly spaced elements.
    for length, stride in zip(old, strides, strict=True):
        if length > 1:
            follows = bool(runs) and runs[-1][1] == length * stride
            runs.append((length * runs.pop()[0] if follows else length, stride))
    result, left, stride = [], 1, 0
    for length in reversed(new):
        if left == 1 and length > 1:
            left, stride = runs.pop()
        if left % length:
            return None
        result.append(stride)
        left, stride = left // length, stride * length
    return result[::-1]


def reshaped(path: Path | None, old: Shape, new: Shape) -> Path | None:
    """There is no view if a new axis would have unevenly spaced elements."""
    strides = [0] * len(new) if 0 in old else _reshaped_strides(strides_of(path, old), old, new)
    return None if strides is None else Path(path, "reshape", new, strides)


def broadcast(path: Path | None, old: Shape, new: Shape) -> Path:
    kept = [0 if n == 1 else stride for n, stride in zip(old, strides_of(path, old), strict=True)]
    strides = [0] * (len(new) - len(old)) + kept
    return Path(path, "broadcast", new, strides)
