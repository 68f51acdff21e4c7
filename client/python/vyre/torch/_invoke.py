"""Calls an entry of the table, and gives its results the types and strides that PyTorch would."""

from __future__ import annotations

import collections
import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload

from .. import _graph, _operators, _types
from .._array import Array, node_of
from .._graph import Node
from .._indexing import reshape
from .._registry import convert, kind_of, op
from . import _layout, _random, _storage
from ._errors import NoKernelError
from ._layout import layout_of
from ._table import Entry, Kind
from ._trace import Number

_META = torch.device("meta")
# A decomposition may call its own op on simpler arguments, but some call each other for ever.
_MOST_NESTED = 2


class Call:
    """What an entry may need besides its arguments."""

    def __init__(
        self, op_: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any], *, meta: bool = True
    ) -> None:
        _storage.require_device(kwargs.get("device"))
        self.op = op_
        self.generator = kwargs.get("generator")
        self.args = _mapped(_on_meta, args)  # With no data, for their types.
        self.like: Any = None  # The results, likewise, unless their shapes depend on data.
        try:
            named = {key: _mapped(_on_meta, x) for key, x in kwargs.items()}
            self.like = op_(*self.args, **named) if meta else None
        except NotImplementedError:
            pass
        except Exception as error:
            raise NoKernelError("PyTorch cannot tell the shape of its result") from error
        _mapped(_require_supported, (self.args, self.like))

    def key(self) -> Array:
        """A new seed for the library's random ops."""
        return Array(_graph.alias(_random.draw_keys(1, self.generator)[0]))


def _mapped(function: Callable[[Any], Any], x: Any) -> Any:
    if type(x) is list or type(x) is tuple:
        return type(x)(_mapped(function, item) for item in x)
    return function(x)


def _on_meta(x: Any) -> Any:
    if isinstance(x, torch.Tensor):
        layout = layout_of(x)
        count = x.untyped_storage().nbytes() // x.itemsize
        whole = torch.empty(count, dtype=x.dtype, device=_META)
        return whole.as_strided(layout.shape, layout.strides, layout.offset)
    if isinstance(x, Number):
        return x.example
    return (
        _META if isinstance(x, torch.device) else None if isinstance(x, torch._C.Generator) else x
    )


def _require_supported(x: Any) -> None:
    if isinstance(x, torch.Tensor):
        _storage.require_room(layout_of(x).extent)
        _layout.type_of(x.dtype)


def cast(x: Node, type_: int) -> Node:
    """As PyTorch converts. A float goes to a narrow integer by way of a wide one, and so wraps."""
    if kind_of(x) == _types.REAL and _types.I8 <= type_ <= _types.U16:
        x = convert(x, _types.I32)
    return convert(x, type_)


def _conformed(x: Node, like: torch.Tensor, *, exact: bool) -> Node:
    type_ = _layout.type_of(like.dtype)
    if x.type == type_ and type_ in (_types.F16, _types.BF16) and not exact:
        x = op("cast", x, dtype=_types.name(type_))  # Until then it has the digits of an f32.
    x = cast(x, type_)
    return (
        reshape(x, like.shape) if x.size == like.numel() else op("broadcast", x, shape=like.shape)
    )


def _result(x: Any, like: Any, *, exact: bool) -> Any:
    if isinstance(x, list | tuple):
        likes = [None] * len(x) if like is None else like
        kind = list if isinstance(x if like is None else like, list) else tuple
        return kind(_result(a, b, exact=exact) for a, b in zip(x, likes, strict=True))
    if isinstance(x, torch.Tensor):
        node = _storage.load(x)
    elif isinstance(x, Array):
        node = node_of(x)
    elif x is not None and isinstance(like, torch.Tensor):
        node = _operators.stored_as(x, _layout.type_of(like.dtype))
    else:
        return x
    if like is None:
        return _storage.new_tensor(node)
    layout = layout_of(like)._replace(offset=0)
    return _storage.new_tensor(_conformed(node, like, exact=exact), layout)


@functools.cache
def _keywords(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]


def _bound(
    entry: Entry, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    schema = call.op._schema.arguments
    every = [*args, *(kwargs.get(each.name, each.default_value) for each in schema[len(args) :])]
    named = {"call": call, **{each.name: x for each, x in zip(schema, every, strict=True)}}
    positional = [x for each, x in zip(schema, every, strict=True) if not each.kwarg_only]
    return positional, {key: named[key] for key in _keywords(entry.function) if key in named}


def _call_with_arrays(entry: Entry, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """An argument that the entry updates is stored, and returned as its tensor."""
    given: list[tuple[torch.Tensor, Node, Array]] = []

    def to_array(x: Any) -> Any:
        if isinstance(x, torch.Tensor):
            given.append((x, node := _storage.load(x), Array(node)))
            return given[-1][2]
        return Array(x.node) if isinstance(x, Number) else x

    named = {key: _mapped(to_array, x) for key, x in kwargs.items()}
    result = entry.function(*_mapped(to_array, args), **named)
    for tensor, node, array in given:
        if array._node is not node:
            _storage.store(tensor, _conformed(array._node, tensor, exact=entry.exact))
    return result


class _Nesting(threading.local):
    def __init__(self) -> None:
        self.depths: collections.Counter[OpOverload] = collections.Counter()


_nesting = _Nesting()


def invoke(op_: OpOverload, entry: Entry, /, *args: Any, **kwargs: Any) -> Any:
    if _nesting.depths[op_] >= _MOST_NESTED:
        raise NoKernelError("vyre has no kernel for it")
    call = Call(op_, args, kwargs, meta=entry.meta)
    _nesting.depths[op_] += 1
    try:
        if entry.kind is Kind.UPSTREAM:
            result = entry.function(*args, **kwargs)
        elif entry.kind is Kind.TENSORS:
            positional, named = _bound(entry, call, args, kwargs)
            result = entry.function(*positional, **named)
        else:
            result = _call_with_arrays(entry, *_bound(entry, call, args, kwargs))
    finally:
        _nesting.depths[op_] -= 1
    if result is NotImplemented:
        raise NoKernelError("vyre has no kernel for these arguments")
    returns = op_._schema.returns
    if len(returns) == 1 and returns[0].is_write:
        return args[0]
    exact = entry.exact or entry.kind is not Kind.ARRAYS
    return _result(result, call.like, exact=exact) if returns else None


def invoke_in_place(op_: OpOverload, entry: Entry, x: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The in-place variant of an op that has an entry."""
    result = invoke(op_, entry, x, *args, **kwargs)
    fits = result.shape == x.shape and torch.can_cast(result.dtype, x.dtype)
    if not fits or layout_of(x).is_expanded:
        raise NoKernelError("its result does not fit the tensor")
    _storage.store(x, cast(_storage.load(result), _layout.type_of(x.dtype)))
    return x
