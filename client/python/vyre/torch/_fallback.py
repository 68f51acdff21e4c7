"""Runs a call that the device has no kernel for on the CPU, and tells the user."""

from __future__ import annotations

import os
import warnings
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves, tree_map

from .. import _graph
from . import _host, _random, _storage
from ._errors import NoKernelError
from ._layout import layout_of
from ._storage import NAME, Storage

# Batch norm updates these, though its schema does not say so.
_UPDATED_UNDECLARED = ("running_mean", "running_var")


class FallbackWarning(UserWarning):
    """An op ran on the CPU."""

    __module__ = "vyre.torch"


class strict:
    """Makes it an error for an op to run on the CPU, from this call on, or within a `with` block.

    The default is on if $VYRE_TORCH_STRICT is 1.
    """

    __module__ = "vyre.torch"
    is_on = os.environ.get("VYRE_TORCH_STRICT") == "1"

    def __init__(self, on: bool = True) -> None:
        self._before, strict.is_on = strict.is_on, on

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        strict.is_on = self._before


_reported: set[str] = set()


def report(op: OpOverload, reason: str) -> None:
    name = op._schema.name
    if strict.is_on:
        raise NotImplementedError(
            f"{name} would run on the CPU, since {reason}, and vyre is in strict mode\n"
            "Fix: Move its inputs with cpu(), or call vyre.torch.strict(False)."
        )
    if name not in _reported:
        _reported.add(name)
        warnings.warn(f"{name} runs on the CPU, since {reason}", FallbackWarning, stacklevel=2)


def is_ours(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.device.type == NAME


class _Mirror:
    """Copies of a call's tensors on the CPU, which overlap as the originals do."""

    def __init__(self) -> None:
        self._storages: dict[int, torch.UntypedStorage] = {}
        self._views: dict[int, torch.Tensor] = {}  # By the original's id.
        self._originals: dict[int, torch.Tensor] = {}  # By the copy's id.

    def to_host(self, x: Any) -> Any:
        if isinstance(x, torch.device) and x.type == NAME:
            _storage.require_device(x)
            return torch.device("cpu")
        if not is_ours(x):
            return x
        if id(x) not in self._views:
            storage: Storage = x.untyped_storage()
            if storage._cdata not in self._storages:
                self._storages[storage._cdata] = _host.mirror_storage(storage)
            self._views[id(x)] = view = _host.view_on(self._storages[storage._cdata], x)
            self._originals[id(view)] = x
        return self._views[id(x)]

    def write_back(self, x: torch.Tensor) -> None:
        view, storage = self._views[id(x)], x.untyped_storage()
        _host.write_back(storage, view.untyped_storage(), x.dtype)
        if (layout := layout_of(view)) != layout_of(x):  # An `out` tensor may be resized.
            _storage.place(x, _storage.grown(storage, layout.nbytes), layout)

    def to_device(self, x: Any) -> Any:
        if id(x) in self._originals:
            return self._originals[id(x)]
        return _host.upload(x) if isinstance(x, torch.Tensor) and x.is_cpu else x


def updated_by(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """The tensors that a call may write to."""
    found = [
        args[i] if i < len(args) else kwargs.get(argument.name)
        for i, argument in enumerate(op._schema.arguments)
        if argument.is_write or argument.name in _UPDATED_UNDECLARED
    ]
    return [x for x in tree_leaves(found) if x is not None]


def _with_generator(at: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The default is the device's own, and not the CPU's."""
    if at < len(args):
        return (*args[:at], args[at] or _random.default_generator, *args[at + 1 :]), kwargs
    return args, kwargs | {"generator": kwargs.get("generator") or _random.default_generator}


def on_cpu(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any], reason: str) -> Any:
    """If the call is wrong, the CPU's error is raised, and there is no warning."""
    if _graph.scope.get():
        raise NoKernelError(reason)
    if op.is_view:
        raise NotImplementedError(f"vyre has no {op.name()}\nFix: Keep this tensor on the CPU.")
    mirror = _Mirror()
    with _storage.state.updating:
        host_args, host_kwargs = tree_map(mirror.to_host, (args, kwargs))
        for i, argument in enumerate(op._schema.arguments):
            if argument.name == "generator":
                host_args, host_kwargs = _with_generator(i, host_args, host_kwargs)
        with torch._C._AutoDispatchBelowAutograd(), torch.autocast("cpu", enabled=False):
            result = op(*host_args, **host_kwargs)
            report(op, reason)
            for x in filter(is_ours, updated_by(op, args, kwargs)):
                mirror.write_back(x)
            stays = (device := kwargs.get("device")) is not None and device.type != NAME
            return result if stays else tree_map(mirror.to_device, result)
