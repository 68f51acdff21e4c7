"""Moves tensors between the host and the device, and waits for the device."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from .. import _c, _client, _evaluate, _graph, _transfer, _types
from .._errors import Error
from .._graph import Node
from . import _layout, _storage
from ._errors import OUT_OF_MEMORY, translated
from ._layout import Layout, layout_of
from ._storage import Storage, allocation_of

# A storage of up to this size is read whole, which needs no program, whatever part is wanted.
_SMALL_BYTES = 1 << 16
# An upload of this size is waited for, so that a lack of memory is raised at the line that asked.
_LARGE_BYTES = 1 << 20
# Pending work keeps its inputs alive, so it is started after this much has been uploaded.
_MOST_UPLOADED = 1 << 22

_uploaded = 0


def bytes_in(host: torch.UntypedStorage, start: int, count: int) -> NDArray[np.uint8]:
    """A part of the memory of a storage on the CPU."""
    line = torch.empty(0, dtype=torch.uint8, device="cpu")
    return line.set_(host, start, (count,), (1,)).numpy()


def _bytes(x: torch.Tensor) -> NDArray[np.uint8]:
    """The memory of a dense tensor on the CPU."""
    start = int(x.storage_offset()) * x.itemsize if x.numel() else 0
    return bytes_in(x.untyped_storage(), start, x.nbytes)


def to_node(host: torch.Tensor, *, wait: bool = True) -> Node:
    """The value of a storage that holds a dense tensor of the CPU's."""
    global _uploaded
    layout, type_ = layout_of(host), _layout.TYPES.get(host.dtype)
    if type_ and host.numel() == 1 and (number := host.item()) == number:
        return _graph.alias(_graph.number(type_, number))
    if not type_:
        type_ = _layout.UNSIGNED[min(host.itemsize, 8)]
    shape = layout.shape if host.is_contiguous() else tuple(host.shape[a] for a in layout.axes)
    if len(shape) > _c.MAX_RANK or math.prod(shape) * _types.size(type_) != host.nbytes:
        shape = (host.nbytes // _types.size(type_),)
    _storage.require_room(math.prod(shape))
    if _uploaded > _MOST_UPLOADED:
        _uploaded = 0
        _storage.flush()
    _uploaded += host.nbytes
    with translated():
        node = _transfer.to_device(type_, shape, _bytes(host))
        if wait and host.nbytes >= _LARGE_BYTES and not _has_room(node):
            _storage.flush()  # Pending work may be all that holds some memory.
            _client.synchronize()
            _evaluate.wait(node := _transfer.to_device(type_, shape, _bytes(host)))
    return node


def _has_room(uploaded: Node) -> bool:
    try:
        _evaluate.wait(uploaded)
    except Error as error:
        if error.code in OUT_OF_MEMORY:
            return False
        raise
    return True


def upload(host: torch.Tensor, *, wait: bool = True) -> torch.Tensor:
    """A copy on the device, with the same strides if the tensor is dense."""
    if host.layout != torch.strided or host.is_quantized or host.is_nested:
        raise NotImplementedError(
            "vyre holds only dense tensors\nFix: Convert it with to_dense(), or keep it on the CPU."
        )
    host = host.detach().resolve_conj().resolve_neg()
    if not layout_of(host).is_dense:
        host = host.contiguous()
    make = _storage.maker(host.nbytes, layout_of(host)._replace(offset=0))
    return make(to_node(host, wait=wait))


@contextlib.contextmanager
def _waiting() -> Iterator[None]:
    """Raises the failure of any job so far, once, whatever is waited for."""
    with translated():
        try:
            yield
        except _evaluate.NoValueError:
            raise
        except Error:
            with contextlib.suppress(Error):  # It is the same failure, from the first attempt.
                _client.synchronize()
            raise
        _client.synchronize()


def synchronize() -> None:
    _storage.flush()
    with _waiting():
        pass


def download(storage: Storage, host: torch.Tensor) -> None:
    """Fills a dense tensor that has the size of the storage's value."""
    node = allocation_of(storage).node
    _storage.flush([node])
    with _waiting():
        _transfer.download(node, _bytes(host))


def mirror_storage(storage: Storage) -> torch.UntypedStorage:
    """A copy on the CPU."""
    host = torch.empty(allocation_of(storage).node.nbytes, dtype=torch.uint8, device="cpu")
    download(storage, host)
    return host.untyped_storage()


def view_on(host: torch.UntypedStorage, x: torch.Tensor) -> torch.Tensor:
    """The same view of a copy of the tensor's storage."""
    view = torch.empty(0, dtype=x.dtype, device="cpu")
    view.set_(host, x.storage_offset(), x.shape, x.stride())
    torch._C._set_conj(view, x.is_conj())
    torch._C._set_neg(view, x.is_neg())
    return view


def is_plain(x: torch.Tensor) -> bool:
    """Whether the device can read the tensor's elements."""
    return x.dtype in _layout.TYPES and x.ndim <= _c.MAX_RANK and not x.is_neg()


def fills_storage(x: torch.Tensor, layout: Layout) -> bool:
    is_whole = allocation_of(x).node.nbytes == x.nbytes and not layout.offset
    return is_whole and layout.is_dense and not x.is_conj() and not x.is_neg()


def to_host(x: torch.Tensor) -> torch.Tensor:
    """The values on the CPU, perhaps as a view of a larger storage."""
    if x.untyped_storage().nbytes() > max(_SMALL_BYTES, 2 * x.nbytes) and is_plain(x):
        x = x.clone()
    return view_on(mirror_storage(x.untyped_storage()), x)


def write_back(storage: Storage, host: torch.UntypedStorage, dtype: torch.dtype) -> None:
    """Gives a storage the bytes of its copy on the CPU."""
    whole = dtype if host.nbytes() % dtype.itemsize == 0 else torch.uint8
    node = to_node(torch.empty(0, dtype=whole, device="cpu").set_(host))
    _storage.replace(allocation_of(storage), node)
