"""Reads a strided tensor's elements from the value of its storage, and writes them back.

The device has no strided arrays. A storage's value is a node of any shape, whose elements are in
the storage's order. A view of it is a reshape, a slice, a transpose and a broadcast, which all fuse
with whatever reads them. Strides that cannot be put in that form take a gather or a scatter.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import torch

from .. import _graph, _indexing, _types
from .._calls import Shape
from .._graph import Node
from .._indexing import reshape
from .._registry import convert, op
from ._errors import NoKernelError

TYPES = {getattr(torch, _types.numpy_name(type_)): type_ for type_ in _types.ALL}
DTYPES = {type_: dtype for dtype, type_ in TYPES.items()}
UNSIGNED = {1: _types.U8, 2: _types.U16, 4: _types.U32, 8: _types.U64}  # By size.


def type_of(dtype: torch.dtype) -> int:
    if dtype not in TYPES:
        raise NoKernelError(f"the device has no {str(dtype).removeprefix('torch.')}")
    return TYPES[dtype]


class Layout(NamedTuple):
    """Where a tensor's elements are in its storage."""

    dtype: torch.dtype
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def extent(self) -> int:
        """The number of elements from its first to its last."""
        if 0 in self.shape:
            return 0
        return 1 + int(sum(map(operator.mul, self.shape, self.strides))) - sum(self.strides)

    @property
    def nbytes(self) -> int:
        """The size of the smallest storage that holds it."""
        return (self.offset + extent) * self.dtype.itemsize if (extent := self.extent) else 0

    @property
    def axes(self) -> list[int]:
        """The axes along which the position changes, outermost first."""
        moving = (axis for axis, n in enumerate(self.shape) if n > 1 and self.strides[axis])
        return sorted(moving, key=lambda axis: -self.strides[axis])

    @property
    def is_dense(self) -> bool:
        """Whether its elements have no gaps between them, and do not overlap."""
        inner = 1
        for axis in reversed(self.axes):
            if self.strides[axis] != inner:
                return 0 in self.shape
            inner *= self.shape[axis]
        return math.prod(self.shape) in (0, inner)

    @property
    def is_expanded(self) -> bool:
        return len(self.axes) < sum(n > 1 for n in self.shape) and 0 not in self.shape


def layout_of(x: torch.Tensor) -> Layout:
    return Layout(x.dtype, tuple(x.shape), x.stride(), int(x.storage_offset()))


def contiguous(dtype: torch.dtype, shape: Sequence[int]) -> Layout:
    strides = (math.prod(max(n, 1) for n in shape[axis + 1 :]) for axis in range(len(shape)))
    return Layout(dtype, tuple(shape), tuple(strides))


def zeros(type_: int, shape: Sequence[int]) -> Node:
    return op("broadcast", _graph.number(type_, 0), shape=shape)


def _bitcast(x: Node, type_: int) -> Node:
    if x.type == type_:
        return x
    if _types.BOOL in (x.type, type_):
        return convert(x, type_)
    return op("bitcast", x, dtype=_types.name(type_))


def padded(x: Node, size: int) -> Node:
    """The elements in a row, followed by as many zeros as make `size`."""
    return op("pad", reshape(x, [x.size]), before=[0], after=[size - x.size])


def reinterpreted(x: Node, type_: int) -> Node:
    """The same bytes as elements of another type."""
    old, new = _types.size(x.type), _types.size(type_)
    if old == new:
        return _bitcast(x, type_)
    bits, wide = _bitcast(x, UNSIGNED[old]), UNSIGNED[max(old, new)]
    count = max(old, new) // min(old, new)
    shifts = op("mul", op("iota", shape=[count], dtype=_types.name(wide)), 8 * min(old, new))
    if old > new:
        return _bitcast(
            convert(op("shr", reshape(bits, [x.size, 1]), shifts), UNSIGNED[new]), type_
        )
    rows = -(-x.size // count)
    parts = convert(reshape(padded(bits, rows * count), [rows, count]), wide)
    return _bitcast(op("sum", op("shl", parts, shifts), axis=1), type_)


class _Block(NamedTuple):
    """A view as a slice of its storage, reshaped."""

    shape: list[int]
    ranges: list[range]


def _block(size: int, layout: Layout) -> _Block | None:
    block, outer = _Block([], []), size
    for axis in layout.axes:
        inner = math.gcd(layout.strides[axis], outer)
        start, step = layout.offset % outer // inner, layout.strides[axis] // inner
        kept = range(start, start + (layout.shape[axis] - 1) * step + 1, step)
        if kept.stop > outer // inner:
            return None
        block.shape.append(outer // inner)
        block.ranges.append(kept)
        outer = inner
    if outer > 1:
        block.shape.append(outer)
        block.ranges.append(range(layout.offset % outer, layout.offset % outer + 1))
    return block


def _positions(layout: Layout) -> Node:
    """Where each element is in the storage, with the axes in the storage's order."""
    lengths = [layout.shape[axis] for axis in layout.axes]
    total = _graph.number(_types.I32, layout.offset)
    for i, axis in enumerate(layout.axes):
        total = op("add", total, op("mul", op("iota", shape=lengths, axis=i), layout.strides[axis]))
    return total


def _transpose(x: Node, axes: list[int]) -> Node:
    return x if axes == sorted(axes) else op("transpose", x, axes=axes)


def _distinct_shape(layout: Layout) -> list[int]:
    """The shape without the repeats of an expanded tensor."""
    return [n if stride else 1 for n, stride in zip(layout.shape, layout.strides, strict=True)]


def read(value: Node, layout: Layout) -> Node:
    """The tensor's elements."""
    type_ = type_of(layout.dtype)
    if not layout.extent:
        return zeros(type_, layout.shape)
    value, axes = reinterpreted(value, type_), layout.axes
    if layout.is_dense and layout.extent == value.size:
        found = value
    elif block := _block(value.size, layout):
        found = _indexing.sliced(reshape(value, block.shape), block.ranges)
    elif layout.is_dense:
        kept = range(layout.offset, layout.offset + layout.extent)
        found = _indexing.sliced(reshape(value, [value.size]), [kept])
    else:
        found = op("gather", reshape(value, [value.size]), _positions(layout))
    if axes != sorted(axes):
        found = reshape(found, [layout.shape[axis] for axis in axes])
        found = _transpose(found, [axes.index(axis) for axis in sorted(axes)])
    found = reshape(found, _distinct_shape(layout))
    return found if found.shape == layout.shape else op("broadcast", found, shape=layout.shape)


def _in_storage_order(elements: Node, layout: Layout) -> Node:
    axes = layout.axes
    elements = _indexing.sliced(elements, list(map(range, _distinct_shape(layout))))
    if axes == sorted(axes):
        return elements
    elements = reshape(elements, [layout.shape[axis] for axis in sorted(axes)])
    return _transpose(elements, [sorted(axes).index(axis) for axis in axes])


def written(value: Node, layout: Layout, elements: Node) -> Node:
    """The storage's value once the tensor holds these elements."""
    if not layout.extent:
        return value
    if elements.type == _types.BOOL != value.type:  # The other bytes need not be 0 or 1.
        elements = convert(elements, _types.U8)
    value, elements = reinterpreted(value, elements.type), _in_storage_order(elements, layout)
    block = _block(value.size, layout)
    if layout.is_dense and layout.extent == value.size:
        new = elements
    elif block and all(kept.step == 1 for kept in block.ranges):
        update = reshape(elements, list(map(len, block.ranges)))
        start = [kept.start for kept in block.ranges]
        new = op("update_slice", reshape(value, block.shape), update, start=start)
    elif layout.is_dense:
        line, update = reshape(value, [value.size]), reshape(elements, [elements.size])
        new = op("update_slice", line, update, start=[layout.offset])
    else:
        positions = _positions(layout)
        line, update = reshape(value, [value.size]), reshape(elements, positions.shape)
        new = op("scatter", line, positions, update)
    return reshape(new, value.shape)


def laid_out(elements: Node, layout: Layout) -> Node:
    """The value of a new storage that holds only this tensor."""
    if not layout.extent:
        return elements
    if layout.is_dense:
        return _in_storage_order(elements, layout)
    return written(zeros(elements.type, [layout.extent]), layout, elements)
