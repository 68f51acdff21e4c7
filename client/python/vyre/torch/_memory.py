"""The ops on a tensor's memory: views, copies between devices, resizing, and reading a value."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._ops import OpOverload

from .. import _evaluate, _graph, _types
from .._c import MAX_RANK
from .._native import describe
from .._registry import Memo, op
from . import _fallback, _host, _invoke, _kernel, _layout, _storage, _trace
from ._errors import NoKernelError, translated
from ._fallback import is_ours
from ._layout import Layout, layout_of
from ._storage import NAME, Storage, allocation_of

Tensor = torch.Tensor
aten = torch.ops.aten

KERNELS: dict[OpOverload, Callable[..., Any]] = {
    # The CPU's kernels for these touch only sizes and strides.
    view: functools.partial(view._op_dk, torch._C.DispatchKey.CPU)
    for view in (
        aten._reshape_alias.default,
        aten.as_strided.default,
        aten.is_set_to.default,
        aten.unfold.default,
        aten.view.default,
        aten.view_as_complex.default,
        aten.view_as_real.default,
    )
}


def _implements(op_: OpOverload) -> Callable[[Any], Any]:
    return lambda function: KERNELS.setdefault(op_, function)


def _require_index(device: torch.device | None) -> None:
    if device is not None and device.type == NAME:
        _storage.require_device(device)


# New tensors


def _blank(layout: Layout) -> Callable[[], Tensor]:
    """Makes a tensor of zeros, which cost nothing if they are overwritten."""
    type_ = _layout.TYPES.get(layout.dtype) or _layout.UNSIGNED[min(layout.dtype.itemsize, 8)]
    count = layout.nbytes // _types.size(type_)
    _storage.require_room(count)
    is_plain = layout.axes == sorted(layout.axes) and len(layout.shape) <= MAX_RANK
    fits = is_plain and math.prod(layout.shape) == count
    step = _layout.zeros(type_, layout.shape if fits else [count]).step
    assert step
    make, first, inputs = _storage.maker(layout.nbytes, layout), step.formula.first, step.inputs
    return lambda: make(first(*inputs))


def _by_meta(op_: OpOverload) -> Callable[..., Tensor]:
    known = Memo[Callable[[], Tensor]]()

    def empty(*args: Any, **kwargs: Any) -> Tensor:
        key = describe(torch.get_default_dtype(), args, kwargs, False)[0]
        if (blank := known.get(key)) is None:
            _require_index(kwargs.get("device"))
            known.note(key, blank := _blank(layout_of(op_(*args, **kwargs | {"device": "meta"}))))
        return blank()

    return empty


KERNELS |= {each: _by_meta(each) for each in (aten.empty.memory_format, aten.empty_strided.default)}


# Changing a tensor's layout


@_implements(aten.set_.source_Storage_storage_offset)
def _set(
    x: Tensor, source: Any, offset: int, shape: Sequence[int], strides: Sequence[int] = ()
) -> Tensor:
    storage: Storage = source.untyped()
    if storage.device.type != NAME:
        raise RuntimeError(
            f"a tensor on {x.device} cannot be set to a storage on {storage.device}\n"
            "Fix: Copy the values with copy_()."
        )
    strides = strides or _layout.contiguous(x.dtype, shape).strides
    layout = Layout(x.dtype, tuple(shape), tuple(strides), offset)
    storage = _storage.grown(storage, layout.nbytes)
    allocation = allocation_of(storage)
    node, type_ = allocation.node, _layout.TYPES.get(x.dtype)
    is_writable = not node.region or node.region.writable
    if node.type == _types.U8 and type_ and type_ > _types.U8 and is_writable:
        # Bytes that were loaded or copied are converted once, and not at each use.
        _storage.replace(allocation, _layout.reinterpreted(node, type_))
    return _storage.place(x, storage, layout)


@_implements(aten.set_.source_Storage)
def _set_to_storage(x: Tensor, source: Any) -> Tensor:
    return _set(x, source, 0, [source.nbytes() // x.itemsize])


@_implements(aten.set_.source_Tensor)
def _set_to_tensor(x: Tensor, source: Tensor) -> Tensor:
    return _set(x, source.untyped_storage(), source.storage_offset(), source.shape, source.stride())


@_implements(aten.set_.default)
def _set_to_nothing(x: Tensor) -> Tensor:
    return _set(x, _storage.blank_storage(0), 0, [0])


@_implements(aten.resize_.default)
def _resize(x: Tensor, shape: Sequence[int], *, memory_format: Any = None) -> Tensor:
    if x.shape == tuple(shape) and memory_format is None:
        return x
    like = torch.empty(shape, dtype=x.dtype, device="meta", memory_format=memory_format)
    layout = layout_of(like)._replace(offset=int(x.storage_offset()))
    _storage.require_room(like.numel())
    return _storage.place(x, _storage.grown(x.untyped_storage(), layout.nbytes), layout)


# Copies


def _copy_elements(x: Tensor, source: Tensor, _non_blocking: bool = False) -> Tensor:
    if layout_of(x).is_expanded:
        raise NoKernelError("its elements overlap")
    elements = _invoke.cast(_storage.load(source), _layout.type_of(x.dtype))
    if elements.shape != x.shape:
        elements = op("broadcast", elements, shape=x.shape)
    _storage.store(x, elements)
    return x


_copy_on_device = _kernel.kernel(aten.copy_.default, _copy_elements)


def _is_same(x: Tensor, source: Tensor) -> bool:
    """Whether the two have the same bytes if they have the same elements."""
    is_alike = layout_of(x)[:3] == layout_of(source)[:3]
    return is_alike and not any(t.is_conj() or t.is_neg() for t in (x, source))


def _copy_to_host(x: Tensor, source: Tensor) -> Tensor:
    if x.is_cpu and _is_same(x, source) and _host.fills_storage(source, layout_of(source)):
        _host.download(source.untyped_storage(), x)
        return x
    return x.copy_(_host.to_host(source))


def _copy_from_host(x: Tensor, source: Tensor, non_blocking: bool) -> Tensor:
    layout, allocation = layout_of(x), allocation_of(x)
    _storage.require_writable(allocation.node)
    if _host.fills_storage(x, layout):
        if not source.is_cpu or not _is_same(x, source):
            host = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="cpu")
            source = host.copy_(source)
        _storage.replace(allocation, _host.to_node(source, wait=not non_blocking))
    elif _host.is_plain(x):
        _copy_on_device(x, _host.upload(source.to("cpu", x.dtype), wait=not non_blocking))
    else:
        with _storage.state.updating:
            mirror = _host.mirror_storage(storage := x.untyped_storage())
            _host.view_on(mirror, x).copy_(source)
            _host.write_back(storage, mirror, x.dtype)
    return x


@_implements(aten.copy_.default)
def _copy(x: Tensor, source: Tensor | _types.Number, non_blocking: bool = False) -> Tensor:
    if not isinstance(source, Tensor):
        return x.fill_(source)
    if is_ours(x) and is_ours(source):
        if not (x.is_neg() or source.is_neg()):
            result: Tensor = _copy_on_device(x, source)
            return result
        _fallback.on_cpu(aten.copy_.default, (x, source), {}, "a tensor is a negated view")
        return x
    with _trace.below_autograd(), translated():
        return _copy_from_host(x, source, non_blocking) if is_ours(x) else _copy_to_host(x, source)


def _converted(x: Tensor, *, dtype: torch.dtype, memory_format: Any) -> Tensor:
    like = torch.empty_strided(x.shape, x.stride(), device="meta")
    layout = layout_of(torch.empty_like(like, dtype=dtype, memory_format=memory_format))
    _storage.require_room(layout.extent)
    return _storage.new_tensor(_invoke.cast(_storage.load(x), _layout.type_of(dtype)), layout)


_convert_on_device = _kernel.kernel(aten._to_copy.default, _converted)


@_implements(aten._to_copy.default)
def _to_copy(
    x: Tensor,
    *,
    dtype: torch.dtype | None = None,
    device: torch.device | None = None,
    non_blocking: bool = False,
    memory_format: Any = None,
    **_: Any,
) -> Any:
    dtype = dtype or x.dtype
    _require_index(device)
    if device is None or (device.type == NAME and is_ours(x)):
        return _convert_on_device(x, dtype=dtype, memory_format=memory_format)
    memory_format = memory_format or torch.preserve_format
    with _trace.below_autograd():
        if device.type == NAME:
            host = x.to("cpu", dtype, memory_format=memory_format)
            if memory_format != torch.preserve_format:
                host = host.contiguous(memory_format=memory_format)
            return _host.upload(host, wait=not non_blocking)
        result = torch.empty_like(x, dtype=dtype, device=device, memory_format=memory_format)
        return result if result.is_meta else result.copy_(x)


@_implements(aten.clone.default)
def _clone(x: Tensor, *, memory_format: Any = None) -> Any:
    if x.is_neg():
        return torch.empty_like(x, memory_format=memory_format).copy_(x)
    return _convert_on_device(x, dtype=x.dtype, memory_format=memory_format)


@_implements(aten._local_scalar_dense.default)
def _item(x: Tensor) -> _types.Number:
    if _graph.scope.get():
        raise _evaluate.no_value()
    with _trace.below_autograd():
        return _host.to_host(x).item()


@_implements(aten._has_compatible_shallow_copy_type.default)
def _can_share_data(x: Tensor, y: Tensor) -> bool:
    """With this, Module.to() keeps each parameter's object, and so keeps tied weights tied."""
    return all(t.layout == torch.strided and (t.is_cpu or t.is_cuda or is_ours(t)) for t in (x, y))
