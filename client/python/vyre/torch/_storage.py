"""The device's storages, each of which holds a lazy value, and when those values are computed.

A tensor on the device is a plain torch.Tensor, so PyTorch keeps track of its views. Its storage has
an address that nothing reads, and an attribute `node` with its value. An update in place gives the
storage a new node.
"""

from __future__ import annotations

import array
import functools
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _client, _evaluate, _graph, _native, _types
from .._c import MAX_RANK
from .._graph import Node
from . import _layout, _undo
from ._errors import translated
from ._layout import Layout, layout_of

NAME = "vyre"
torch.utils.rename_privateuse1_backend(NAME)
DEVICE = torch.device(NAME, 0)

Storage = Any  # A torch.UntypedStorage with a `node`.
Device = torch.device | str | int | None

# A program that never reads a value still starts its work after this many results...
_MOST_PENDING = 8192
# ...or once they have this many bytes, so that the device works while the program goes on. Both are
# checked only at every so many results, so that a short formula is fused, whatever its size.
_MOST_PENDING_BYTES = 1 << 30
_RESULTS_PER_CHECK = 256
_ALIGNMENT = 512
_DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "bf": 4, "bool": 6}

_create_storage = torch._C._construct_storage_from_data_pointer
_create_tensor = torch._C._acc.create_empty_tensor
_set = torch.ops.aten.set_.source_Storage_storage_offset._op_dk
_CPU = torch._C.DispatchKey.CPU

_native.bind_torch(torch.Tensor.__dlpack_c_exchange_api__, torch.Tensor, torch._C.Generator)


class _State:
    def __init__(self) -> None:
        self.address = 1 << 48
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.pending: list[weakref.ref[Storage]] = []  # Those given a value since the last flush.
        self.results = self.nbytes = 0  # Since then too.
        # Held from reading a storage's node until replacing it, since threads may update different
        # views of one storage.
        self.updating = threading.RLock()


state = _State()


def _span(nbytes: int) -> int:
    """Libraries tell tied weights apart by their addresses, so no two storages have the same."""
    return (nbytes | _ALIGNMENT - 1) + 1


def new_storage(nbytes: int, node: Node) -> Storage:
    span = _span(nbytes)
    state.address = end = state.address + span
    storage: Storage = _create_storage(end - span, DEVICE, nbytes)
    _hold(storage, node)
    return storage


def maker(nbytes: int, layout: Layout) -> Callable[[Node], torch.Tensor]:
    """Makes a tensor and its storage, given their value. DLPack does that in one call."""
    type_, span = _layout.TYPES.get(layout.dtype), _span(nbytes)
    if (
        not type_
        or layout.offset
        or not 0 < nbytes == layout.nbytes
        or len(layout.shape) > MAX_RANK
    ):
        return lambda node: tensor_on(new_storage(nbytes, node), layout)
    code = _DLPACK_CODES[_types.name(type_).rstrip("0123456789")]
    packed = array.array("q", [code, 8 * layout.dtype.itemsize, *layout.shape, *layout.strides])
    make_tensor = functools.partial(_native.make_tensor, packed.tobytes())

    def make(node: Node) -> torch.Tensor:
        state.address = end = state.address + span
        x: torch.Tensor = make_tensor(end - span)
        _hold(x.untyped_storage(), node)
        return x

    return make


def _hold(storage: Storage, node: Node) -> None:
    storage.node = node
    if node.step and not _graph.scope.get():
        state.pending.append(weakref.ref(storage))
        state.nbytes += node.nbytes
        state.results += 1
        if not state.results % _RESULTS_PER_CHECK:
            _check_pending()


def _check_pending() -> None:
    if state.results >= _MOST_PENDING or state.nbytes >= _MOST_PENDING_BYTES:
        flush()
    else:
        state.pending = [ref for ref in state.pending if ref() is not None]


def require_writable(node: Node) -> None:
    if (region := node.region) and not region.writable:
        raise RuntimeError(
            "a tensor that vyre.torch.share() has published is read-only\n"
            "Fix: Update a clone() of it, or move the module with to() and do not share it."
        )


def replace(storage: Storage, node: Node) -> None:
    """Gives the storage a new value, which no other storage has."""
    require_writable(storage.node)
    _hold(storage, node)


def place(x: torch.Tensor, storage: Storage, layout: Layout) -> torch.Tensor:
    _set(_CPU, x, storage, layout.offset, layout.shape, layout.strides)
    return x


def tensor_on(storage: Storage, layout: Layout) -> torch.Tensor:
    return place(_create_tensor((), layout.dtype), storage, layout)


def new_tensor(elements: Node, layout: Layout | None = None) -> torch.Tensor:
    """A tensor with a storage of its own, which by default is contiguous."""
    layout = layout or _layout.contiguous(_layout.DTYPES[elements.type], elements.shape)
    value = _graph.alias(_layout.laid_out(elements, layout))
    return tensor_on(new_storage(layout.nbytes, value), layout)


def blank_storage(nbytes: int) -> Storage:
    return new_storage(nbytes, _layout.zeros(_types.U8, [nbytes]))


def load(x: torch.Tensor) -> Node:
    storage: Storage = x.untyped_storage()
    return _layout.read(storage.node, layout_of(x))


def store(x: torch.Tensor, elements: Node) -> None:
    storage: Storage = x.untyped_storage()
    with state.updating:
        replace(storage, _graph.alias(_layout.written(storage.node, layout_of(x), elements)))


def grown(storage: Storage, nbytes: int) -> Storage:
    """A larger storage that shares its value with this one, whose own size cannot change."""
    if nbytes <= storage.nbytes():
        return storage
    count = -(-nbytes // _types.size(storage.node.type))
    if count > storage.node.size:
        replace(storage, _layout.padded(storage.node, count))
    larger = new_storage(nbytes, storage.node)
    larger.__dict__ = storage.__dict__
    return larger


def flush(first: Sequence[Node] = ()) -> None:
    """Starts computing every value that a tensor still holds, as one job.

    Computing only what is read would repeat work, such as a model's layers for each tensor of its
    cache. Values that no tensor holds any longer are fused away.
    """
    if _graph.scope.get():
        return
    pending, state.pending, state.results, state.nbytes = state.pending, [], 0, 0
    held = [storage.node for ref in pending if (storage := ref()) is not None]
    updates = _undo.begin_flush()
    if nodes := [node for node in (*first, *held) if node.step]:
        with translated(), _client.current().lock:
            _undo.keep_until(updates, _evaluate.evaluate(nodes)[0].job)
    else:
        _undo.keep_until(updates, None)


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
