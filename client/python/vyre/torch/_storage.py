"""The device's storages, each of which holds a lazy value, and when those values are computed.

A tensor on the device is a plain torch.Tensor, so PyTorch keeps track of its views. Its storage's
address leads to an allocation, whose `node` is its value. An update in place gives the allocation a
new node.
"""

from __future__ import annotations

import array
import functools
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _client, _evaluate, _graph, _native, _profile, _types
from .._c import MAX_RANK
from .._graph import Node
from .._native import Allocation
from .._native import allocation_of as allocation_of
from . import _layout, _undo
from ._errors import translated
from ._layout import Layout, layout_of

NAME = "vyre"
torch.utils.rename_privateuse1_backend(NAME)
DEVICE = torch.device(NAME, 0)

Storage = Any  # A torch.UntypedStorage on the device.
Device = torch.device | str | int | None

_DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "bf": 4, "bool": 6}
_DLPACK_TYPES = {
    type_: (_DLPACK_CODES[_types.name(type_).rstrip("0123456789")], 8 * _types.size(type_))
    for type_ in _types.ALL
}

_create_tensor = torch._C._acc.create_empty_tensor
_set = torch.ops.aten.set_.source_Storage_storage_offset._op_dk
_CPU = torch._C.DispatchKey.CPU


class _State:
    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        _native.take_pending()
        # Held from reading an allocation's node until replacing it, since threads may update
        # different views of one storage.
        self.updating = threading.RLock()


state = _State()


def _packed(type_: int, shape: Sequence[int], strides: Sequence[int]) -> bytes:
    return array.array("q", [*_DLPACK_TYPES[type_], *shape, *strides]).tobytes()


def new_storage(nbytes: int, node: Node) -> Storage:
    return _native.make_tensor(_packed(_types.U8, [nbytes], [1]), node).untyped_storage()


def maker(nbytes: int, layout: Layout) -> Callable[[Node], torch.Tensor]:
    """Makes a tensor and its storage, given their value. DLPack does that in one call."""
    type_, fills = _layout.TYPES.get(layout.dtype), 0 < nbytes == layout.nbytes
    if not type_ or layout.offset or not fills or len(layout.shape) > MAX_RANK:
        return lambda node: tensor_on(new_storage(nbytes, node), layout)
    return functools.partial(_native.make_tensor, _packed(type_, layout.shape, layout.strides))


def require_writable(node: Node) -> None:
    if (region := node.region) and not region.writable:
        raise RuntimeError(
            "a tensor that vyre.torch.share() has published is read-only\n"
            "Fix: Update a clone() of it, or move the module with to() and do not share it."
        )


def replace(allocation: Allocation, node: Node) -> None:
    """Gives it a new value, which no other allocation has."""
    require_writable(allocation.node)
    allocation.hold(node)


def place(x: torch.Tensor, storage: Storage, layout: Layout) -> torch.Tensor:
    _set(_CPU, x, storage, layout.offset, layout.shape, layout.strides)
    return x


def tensor_on(storage: Storage, layout: Layout) -> torch.Tensor:
    return place(_create_tensor((), layout.dtype), storage, layout)


def new_tensor(elements: Node, layout: Layout | None = None) -> torch.Tensor:
    """A tensor with a storage of its own, which by default is contiguous."""
    layout = layout or _layout.contiguous(_layout.DTYPES[elements.type], elements.shape)
    return maker(layout.nbytes, layout)(_graph.alias(_layout.laid_out(elements, layout)))


def blank_storage(nbytes: int) -> Storage:
    return new_storage(nbytes, _layout.zeros(_types.U8, [nbytes]))


def load(x: torch.Tensor) -> Node:
    return _layout.read(allocation_of(x).node, layout_of(x))


def store(x: torch.Tensor, elements: Node) -> None:
    allocation = allocation_of(x)
    with state.updating:
        replace(allocation, _graph.alias(_layout.written(allocation.node, layout_of(x), elements)))


def grown(storage: Storage, nbytes: int) -> Storage:
    """A larger storage on the same allocation, since a storage's own size cannot change."""
    if nbytes <= storage.nbytes():
        return storage
    allocation = allocation_of(storage)
    count = -(-nbytes // _types.size(allocation.node.type))
    if count > allocation.node.size:
        replace(allocation, _layout.padded(allocation.node, count))
    return allocation.tensor(_packed(_types.U8, [nbytes], [1])).untyped_storage()


def flush(first: Sequence[Node] = ()) -> None:
    """Starts computing every value that a tensor still holds, as one job.

    Computing only what is read would repeat work, such as a model's layers for each tensor of its
    cache. Values that no tensor holds any longer are fused away.
    """
    if _graph.scope.get():
        return
    held, updates = _native.take_pending(), _undo.begin_flush()
    if nodes := [node for node in first if node.step] + held:
        with translated(), _client.current().lock:
            _undo.keep_until(updates, _evaluate.evaluate(nodes)[0].job)
    else:
        _undo.keep_until(updates, None)


_profile.flushes.append(flush)
_native.bind_torch(
    torch.Tensor.__dlpack_c_exchange_api__,
    torch.Tensor,
    torch._C.Generator,
    _graph.scope.get,
    flush,
)


def require_room(count: int) -> None:
    if count >= 1 << 31:
        raise torch.OutOfMemoryError(
            f"vyre is out of memory. A tensor has {count:,} elements, and the limit is 2^31 - 1\n"
            "Fix: Split it, or use a smaller batch."
        )


def names_ours(device: object) -> bool:
    return isinstance(device, str | torch.device | int) and torch.device(device).type == NAME


def require_device(device: Device) -> None:
    index = torch.device(device).index if isinstance(device, str | torch.device) else device
    if index is not None and index > 0:
        raise torch.AcceleratorError(
            f"there is no device {NAME}:{index}, since a daemon has one GPU\n"
            f'Fix: Use "{NAME}", and choose the daemon with $VYRE_SOCKET.'
        )
