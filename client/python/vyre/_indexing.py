"""NumPy's indexing, as slices, gathers and scatters."""

from __future__ import annotations

import ctypes
import itertools
import math
from collections.abc import Sequence
from types import EllipsisType
from typing import Any

import numpy as np

from . import _graph, _transfer, _types
from ._c import lib
from ._calls import Shape, c_array, labelled
from ._errors import BadIndexError, Error
from ._evaluate import bound_depth, evaluate
from ._graph import Formula, Node
from ._numbers import Traced
from ._registry import Memo, Operand, kind_of, op

# One entry of a key, once masks have become positions. A node is as `checked` gives it.
_Entry = int | slice | Node | EllipsisType | None
_PLAIN_ENTRIES = frozenset((int, EllipsisType, type(None)))


def _refuse(cause: str, fix: str) -> BadIndexError:
    return BadIndexError("E_SHAPE", cause, fix)


def _in_range(index: Any, axis: int, length: int) -> Any:
    """An integer or an array of them, counted from the start."""
    for extreme in (
        (np.min(index, initial=0), np.max(index, initial=-1)) if np.ndim(index) else [index]
    ):
        if not -length <= extreme < length and np.size(index):
            cause = f"index {extreme} is out of range for axis {axis}, of length {length}"
            raise BadIndexError("E_INDEX", cause, f"Give an index from {-length} to {length - 1}.")
    return index + (index < 0) * length


def _emit_check(builder: int, values: list[int], length: int, name: str) -> list[int]:
    with labelled(builder, name):
        return [lib.vyre_check_index(builder, values[0], length, True)]


def checked(index: Node, shape: Shape, axis: int, name: str) -> Node:
    """In i32, counted from the start. One out of range becomes the axis's length, and fails the job
    with an error that starts with `name`."""
    action = (_emit_check, shape[axis], f"{name} on axis {axis}")
    return bound_depth(_graph.defer(action, [index]))[0]


def _from_user(entry: Any) -> Any:
    if entry is None or entry is ... or isinstance(entry, slice):
        return entry
    if (
        type(entry) is Traced
        and isinstance(entry, int | np.integer)
        and entry.__class__ is not bool
    ):
        return _graph.number(_types.I64, entry)
    if not isinstance(entry, Node):
        entry = np.asarray(entry, None if np.size(entry) else getattr(entry, "dtype", np.int64))
        if entry.dtype.kind in "iu":
            return entry.astype(np.int64) if entry.ndim else int(entry)
        if entry.dtype.kind == "b" and entry.ndim:
            return entry
    elif kind_of(entry) == _types.INTEGER:
        return entry
    elif entry.type == _types.BOOL and entry.shape:
        # The shape of the result depends on the mask's values.
        host = np.empty(entry.shape, np.bool_)
        _transfer.download(Node(entry.type, entry.shape, evaluate([entry])[0]), host)
        return host
    fix = "Index with integers, slices, None, ..., and arrays of integers or bools."
    raise BadIndexError("E_TYPE", "an index is not an integer", fix)


def _rank(entry: Any) -> int:
    """How many axes an entry indexes."""
    if isinstance(entry, np.ndarray) and entry.dtype.kind == "b":
        return int(entry.ndim)
    return entry is not None and entry is not ...


def _positions(index: Any) -> Node:
    return _transfer.to_device(_types.I32, index.shape, np.ascontiguousarray(index, np.int32))


def _normalize(key: Sequence[Any], shape: Shape, name: str) -> list[_Entry]:
    """An entry for each axis and each None. An ellipsis that stands for no axis stays."""
    entries = [_from_user(entry) for entry in key]
    spare = len(shape) - sum(map(_rank, entries))
    ellipses = sum(entry is ... for entry in entries)
    if spare < 0 or ellipses > 1:
        fix = f"Give at most {len(shape)} indices and one ellipsis."
        raise _refuse(f"there are too many indices for shape {shape}", fix)
    result: list[_Entry] = []
    axis = 0
    for entry in entries if ellipses else [*entries, ...]:
        if entry is ...:
            result += [slice(None)] * spare if spare else [entry]
            axis += spare
        elif isinstance(entry, np.ndarray) and entry.dtype.kind == "b":
            if entry.shape != (covered := shape[axis : axis + entry.ndim]):
                cause = f"a mask of shape {entry.shape} indexes axes of shape {covered}"
                raise _refuse(cause, "Give a mask with the shape of those axes.")
            result += map(_positions, entry.nonzero())
        elif isinstance(entry, np.ndarray):
            result.append(_positions(_in_range(entry, axis, shape[axis])))
        elif isinstance(entry, Node):
            result.append(checked(entry, shape, axis, name))
        else:
            result.append(_in_range(entry, axis, shape[axis]) if isinstance(entry, int) else entry)
        axis += _rank(entry)
    return result


def _ranges(entries: Sequence[_Entry], shape: Shape) -> list[range]:
    """What each axis keeps before arrays pick from it."""
    ranges = []
    for entry, length in zip(filter(_rank, entries), shape, strict=True):
        if isinstance(entry, int):
            ranges.append(range(entry, entry + 1))
        else:
            ranges.append(range(length)[entry] if isinstance(entry, slice) else range(length))
    return ranges


def reshape(x: Node, shape: Sequence[int]) -> Node:
    return x if x.shape == tuple(shape) else op("reshape", x, shape=shape)


def sliced(x: Node, ranges: Sequence[range]) -> Node:
    if all(kept == range(length) for kept, length in zip(ranges, x.shape, strict=True)):
        return x
    # A range that counts down to 0 stops at -1, which a slice would take for the last element.
    bounds = [
        (r.start, r.stop if r.stop >= 0 else -length - 1, r.step) if r else (0, 0, 1)
        for r, length in zip(ranges, x.shape, strict=True)
    ]
    start, stop, step = zip(*bounds, strict=True)
    return op("slice", x, start=start, stop=stop, step=step)


def flat_index(indices: Sequence[Node], lengths: Sequence[int]) -> Node:
    """One index into merged axes, which is out of range if any of its checked parts is."""
    if len(indices) == 1:
        return indices[0]
    flat: Operand = 0
    inside: Operand = True
    for index, length in zip(indices, lengths, strict=True):
        inside = op("and", inside, op("lt", index, length))
        flat = op("add", op("mul", flat, length), index)
    return op("where", inside, flat, math.prod(lengths))


def _select(x: Node, entries: Sequence[_Entry]) -> Node:
    x = sliced(x, _ranges(entries, x.shape))
    lengths = iter(x.shape)
    axes = [(e, 1 if e is None else next(lengths)) for e in entries if e is not ...]
    axes = [(entry, length) for entry, length in axes if not isinstance(entry, int)]
    x = reshape(x, [length for _, length in axes])
    picked = [i for i, (entry, _) in enumerate(axes) if isinstance(entry, Node)]
    if not picked:
        return x

    # The indices' axes go where they stood if they stood together, and otherwise in front.
    groups = itertools.groupby(entries, lambda entry: isinstance(entry, int | Node))
    at = picked[0] if sum(picks for picks, _ in groups) == 1 else 0
    others = [i for i in range(len(axes)) if i not in picked]
    if (order := [*others[:at], *picked, *others[at:]]) != sorted(order):
        x = op("transpose", x, axes=order)
    merged = x.shape[at : at + len(picked)]
    x = reshape(x, [*x.shape[:at], math.prod(merged), *x.shape[at + len(picked) :]])
    indices = [entry for entry, _ in axes if isinstance(entry, Node)]
    return op("gather", x, flat_index(indices, merged), axis=at)


def _as_hashable(key: Sequence[Any]) -> tuple[object, ...] | None:
    """None unless the key is made of Python's own integers, slices of them, None and `...`."""
    entries: list[object] = []
    for entry in key:
        parts = (entry.start, entry.stop, entry.step) if type(entry) is slice else (entry,)
        if not _PLAIN_ENTRIES.issuperset(map(type, parts)):
            return None
        entries.append(parts)
    return tuple(entries)


# The views that a plain key comes to, in order.
_views = Memo[list[Formula]]()


def get(x: Node, key: Sequence[Any], name: str = "indexing") -> Node:
    plain = _as_hashable(key)
    if formulas := _views.get((x.spec, plain)):
        for formula in formulas:
            x = formula.first(x)
        return bound_depth([x])[0]
    result = _select(x, _normalize(key, x.shape, name))
    node = result = _graph.alias(x) if result is x else result
    formulas = []
    while plain is not None and node is not x and (step := node.step):
        formulas.append(step.formula)
        (node,) = step.inputs
    if node is x:
        _views.note((x.spec, plain), formulas[::-1])
    return result


def spread(value: Node, shape: Shape) -> Node:
    """Broadcasts as an assignment does, which also drops leading axes of length 1."""
    extra = len(value.shape) - len(shape)
    if extra > 0 and math.prod(value.shape[:extra]) == 1:
        value = reshape(value, value.shape[extra:])
    return op("broadcast", value, shape=shape)


def _emit_update(builder: int, values: list[int]) -> list[int]:
    x, update, *starts = values
    return [lib.vyre_update_slice(builder, x, update, c_array(ctypes.c_uint32, starts))]


def _update_block(x: Node, entries: Sequence[_Entry], value: Node) -> Node:
    """Where the key picks one block, whose start may be computed."""
    starts, counts = [], []
    for entry, kept in zip(filter(_rank, entries), _ranges(entries, x.shape), strict=True):
        first = kept.start if kept else 0
        starts.append(entry if isinstance(entry, Node) else _graph.number(_types.I32, first))
        counts.append(1 if isinstance(entry, Node) else len(kept))
    block = reshape(value, counts)
    if block.shape == x.shape and not any(isinstance(entry, Node) for entry in entries):
        return block
    return bound_depth(_graph.defer((_emit_update,), [x, block, *starts]))[0]


def _from_one(count: int) -> Node:
    """Positions that leave 0 for "none", which is also what an index out of range reads."""
    return op("add", op("iota", shape=[count]), 1)


def _update_elements(x: Node, entries: Sequence[_Entry], value: Node) -> Node:
    """Finds for each element of x which element of the value replaces it, if any."""
    picked = _select(reshape(_from_one(x.size), x.shape), entries)
    count, values = picked.size, spread(value, picked.shape)
    if not count:
        return _graph.alias(x)
    targets, sources = reshape(picked, [count]), _from_one(count)
    if any(isinstance(entry, Node) for entry in entries):
        # Of the values for one element, the last wins.
        order = op("argsort", targets)
        targets, sources = op("gather", targets, order), op("gather", sources, order)
        sources = op(
            "where", op("eq", targets, op("gather", targets, _from_one(count))), 0, sources
        )
    nothing = spread(_graph.number(_types.I32, 0), (x.size + 1,))
    source = sliced(op("scatter_add", nothing, targets, sources), [range(1, x.size + 1)])
    source = reshape(source, x.shape)
    new = op("gather", reshape(values, [count]), op("sub", source, 1))
    return op("where", op("gt", source, 0), new, x)


def _is_block(entry: _Entry) -> bool:
    if isinstance(entry, slice):
        return entry.step is None or entry.step == 1
    return not (isinstance(entry, Node) and entry.shape)


def updated(x: Node, key: Sequence[Any], value: Node, name: str = "assignment") -> Node:
    """What x holds after `x[key] = value`."""
    mask = key[0] if len(key) == 1 and isinstance(key[0], Node) else None
    if mask and mask.type == _types.BOOL and value.size == 1:
        if mask.shape != x.shape[: len(mask.shape)]:
            cause = f"a mask of shape {mask.shape} indexes an array of shape {x.shape}"
            raise Error("E_SHAPE", cause, "Give a mask with the shape of the leading axes.")
        mask = reshape(mask, mask.shape + (1,) * (len(x.shape) - len(mask.shape)))
        return op("where", mask, reshape(value, ()), x)

    entries = _normalize(key, x.shape, name)
    if all(map(_is_block, entries)):
        return _update_block(x, entries, spread(value, _select(x, entries).shape))
    return _update_elements(x, entries, value)
