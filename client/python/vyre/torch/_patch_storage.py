"""Replaces the methods of torch.UntypedStorage that use an allocator or read through an address.

The device has neither, so PyTorch's own would crash. Copying, pickling, saving and loading a
tensor all come down to these. Storages of other devices are passed on unchanged.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing.reductions import reduce_storage

from .. import _graph
from . import _host, _storage
from ._storage import DEVICE, NAME, Storage, allocation_of

_Method = Callable[..., Any]
_Class: Any = torch.UntypedStorage
_Base: Any = torch._C.StorageBase

_METHODS: dict[str, _Method] = {}  # For the device's storages only.


def _replaces(*names: str) -> Callable[[_Method], _Method]:
    def enter(method: _Method) -> _Method:
        _METHODS.update(dict.fromkeys(names, method))
        return method

    return enter


def _new(cls: type, *args: Any, **kwargs: Any) -> Storage:
    device = kwargs.get("device")
    if device is None or torch.device(device).type != NAME:
        return _Base.__new__(cls, *args, **kwargs)
    _storage.require_device(device)
    if args and not hasattr(args[0], "__index__"):
        return _uploaded(_Class(*args))
    return torch.empty(args or 0, dtype=torch.uint8, device=DEVICE).untyped_storage()


def _uploaded(host: Storage) -> Storage:
    return _Class(host.nbytes(), device=DEVICE).copy_(host)


@_replaces("new")
def _empty(storage: Storage) -> Storage:
    return _storage.blank_storage(0)


@_replaces("clone")
def _clone(storage: Storage) -> Storage:
    return _storage.new_storage(storage.nbytes(), _graph.alias(allocation_of(storage).node))


@_replaces("cpu")
def _cpu(storage: Storage) -> Storage:
    host = _host.mirror_storage(storage)
    # The value of a storage that has grown is larger than the storage.
    return host if host.nbytes() == storage.nbytes() else host[: storage.nbytes()].clone()


def _copy(storage: Storage, source: Any, non_blocking: bool | None = None) -> Storage:
    """PyTorch copies a view of bytes, which would take a program to convert the value to bytes."""
    if isinstance(source, _Class) and source.device.type == NAME:
        source = source.cpu()
    return _Base.copy_(storage, source, bool(non_blocking))


def _on_copy(name: str, *, writes: bool) -> _Method:
    """Calls the method on a copy on the CPU."""

    def method(storage: Storage, *args: Any) -> Any:
        with _storage.state.updating:
            host = storage.cpu()
            result = getattr(host, name)(*args)
            if writes:
                storage.copy_(host)
        return storage if result is host else result

    return method


_METHODS |= {name: _on_copy(name, writes=False) for name in ("__iter__", "_write_file", "tolist")}
_METHODS |= {name: _on_copy(name, writes=True) for name in ("_byteswap", "_set_from_file")}


@_replaces("__getitem__")
def _item(storage: Storage, index: Any) -> Any:
    if isinstance(index, slice):
        raise NotImplementedError(
            "a storage on vyre cannot be sliced\nFix: Slice a tensor, or the storage's cpu() copy."
        )
    return _Base.__getitem__(storage, index)


@_replaces("resize_")
def _resize(storage: Storage, size: int) -> Storage:
    if size != storage.nbytes():
        raise RuntimeError(
            "a storage on vyre is not resizable\n"
            "Fix: Call resize_() on the tensor, or set_() to release its memory."
        )
    return storage


@_replaces("share_memory_")
def _share(storage: Storage) -> Storage:
    warnings.warn(
        "another process gets a copy of a tensor on vyre, and does not see later updates\n"
        "Fix: Share weights that do not change with vyre.torch.share(), and others on the CPU.",
        stacklevel=2,
    )
    return storage


@_replaces("_share_fd_cpu_", "_share_filename_cpu_")
def _share_with_host(storage: Storage) -> None:
    raise RuntimeError("a storage on vyre is not in the CPU's memory\nFix: Share its cpu() copy.")


def _reduce_for_process(storage: Storage) -> Any:
    if storage.device.type != NAME:
        return reduce_storage(storage)
    return _uploaded, (storage.cpu(),)


def _either(ours: _Method, original: _Method) -> _Method:
    @functools.wraps(original)
    def method(storage: Storage, *args: Any, **kwargs: Any) -> Any:
        return (ours if storage.device.type == NAME else original)(storage, *args, **kwargs)

    return method


def apply() -> None:
    for name, method in _METHODS.items():
        setattr(_Class, name, _either(method, getattr(_Class, name)))
    _Class.__new__, _Class.copy_ = staticmethod(_new), _copy
    ForkingPickler.register(_Class, _reduce_for_process)
