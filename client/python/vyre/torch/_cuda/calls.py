"""Wraps the calls outside torch.cuda that take a device, or a type of tensor, by its name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.jit._builtins import _find_builtin, _register_builtin
from torch.utils._device import _device_constructors
from torch.utils._pytree import tree_map_only

from .._patching import Function
from .._storage import DEVICE, NAME
from .devices import for_vyre

Tensor = torch.Tensor

_DEVICE_KEYWORDS = ("device", "device_type")
_TYPE_NAMES = (
    "BFloat16",
    "Bool",
    "Byte",
    "Char",
    "Double",
    "Float",
    "Half",
    "Int",
    "Long",
    "Short",
)


def _by_keyword(function: Function) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            kwargs["device"] = for_vyre(kwargs["device"])
        return function(*args, **kwargs)

    return wrapper


def _anywhere(function: Function) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        for key in _DEVICE_KEYWORDS:
            if key in kwargs:
                kwargs[key] = for_vyre(kwargs[key])
        return function(*map(for_vyre, args), **kwargs)

    return wrapper


def _by_default(function: Function, count: int) -> Function:
    """For a function that means CUDA if it is given only `count` arguments."""

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if len(args) + len(kwargs) == count:
            return function(NAME, *args, **kwargs)
        return function(*args, **kwargs)

    return _anywhere(wrapper)


def _wrap(owner: Any, name: str, how: Callable[..., Function], *settings: Any) -> None:
    """Replaces a function, also in the tables in which PyTorch knows it by its identity."""
    original = getattr(owner, name)
    wrapper = functools.wraps(original)(how(original, *settings))
    if not isinstance(owner, type):
        wrapper.__module__, wrapper.__name__, wrapper.__qualname__ = owner.__name__, name, name
    setattr(owner, name, wrapper)
    if op := _find_builtin(original):
        _register_builtin(wrapper, op)
    if original in _device_constructors():
        _device_constructors().add(wrapper)
    allowed = torch.nn.parameter.UninitializedTensorMixin._allowed_methods  # type: ignore[attr-defined]
    if original in allowed:
        allowed.append(wrapper)


def _device(given: Any) -> torch.device:
    device = DEVICE if given is None else torch.device(given)
    if device.type != NAME:
        raise RuntimeError(f"cuda() cannot move to {device}\nFix: Use to().")
    return device


def _cuda(_original: Function) -> Function:
    def cuda(x: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        return x.to(_device(device), non_blocking=non_blocking, **kwargs)

    return cuda


class _TensorType(type):
    """The class of torch.cuda.FloatTensor and the like."""

    on_cpu: Any
    dtype: torch.dtype
    is_cuda = True

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        if len(args) == 1 and isinstance(args[0], Tensor):
            return args[0].to(_device(device), cls.dtype)
        return cls.on_cpu(*args).to(_device(device))

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, Tensor) and x.dtype == cls.dtype and x.device.type == NAME


def _tensor_type(given: Any) -> _TensorType | None:
    if isinstance(given, str) and given.startswith(("torch.cuda.", f"torch.{NAME}.")):
        given = getattr(torch.cuda, given.split(".", 2)[2], None)
    return given if isinstance(given, _TensorType) else None


def _type(original: Function) -> Function:
    def convert(x: Tensor, dtype: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        if kind := _tensor_type(dtype):
            return x.to(DEVICE, kind.dtype, non_blocking, **kwargs)
        return original(x, dtype, non_blocking, **kwargs) if dtype else original(x)

    return convert


def _set_default_tensor_type(original: Function) -> Function:
    def set_default(t: Any) -> None:
        kind = _tensor_type(t)
        original(kind.on_cpu if kind else t)
        torch.set_default_device(DEVICE if kind else None)

    return set_default


def _tag(storage: Any) -> str | None:
    """A checkpoint is saved as it would be on CUDA, so that it loads without the launcher."""
    return "cuda:0" if storage.device.type == NAME else None


def _restore(storage: Any, location: str) -> Any:
    """What was saved on any of several GPUs goes to the only one."""
    is_cuda = location.startswith("cuda")
    return torch.serialization.default_restore_location(storage, str(DEVICE)) if is_cuda else None


def _scatter(_module: Any, inputs: Any, kwargs: Any, _devices: Any) -> Any:
    """With one GPU, DataParallel only moves the inputs there."""
    return tree_map_only(Tensor, lambda x: x.to(DEVICE), ((inputs,), (kwargs or {},)))


def _wrap_tensor_calls() -> None:
    factories = set(map(id, _device_constructors()))
    for owner in (torch, torch.fft, torch.nested):
        for name, value in list(vars(owner).items()):
            is_factory = name.endswith("_like") or name == "normal" or id(value) in factories
            if is_factory and callable(value) and not name.startswith("_"):
                _wrap(owner, name, _by_keyword)
    for name in dir(Tensor):
        if name.partition("_")[0] == "new":
            _wrap(Tensor, name, _by_keyword)
    _wrap(Tensor, "to", _anywhere)
    _wrap(Tensor, "cuda", _cuda)
    _wrap(Tensor, "type", _type)
    _wrap(torch, "set_default_tensor_type", _set_default_tensor_type)
    for name in (f"{each}Tensor" for each in _TYPE_NAMES):
        on_cpu = getattr(torch, name)
        facts = {"on_cpu": on_cpu, "dtype": on_cpu.dtype, "__module__": "torch.cuda"}
        setattr(torch.cuda, name, _TensorType(name, (), facts))


def _wrap_autocast() -> None:
    for kind in (torch.amp.autocast, torch.amp.GradScaler):
        _wrap(kind, "__init__", _anywhere)
    scaler = torch.amp.GradScaler.__init__.__wrapped__  # type: ignore[attr-defined]
    scaler.__defaults__ = tuple(map(for_vyre, scaler.__defaults__))
    for name in ("custom_fwd", "custom_bwd"):
        _wrap(torch.amp, name, _anywhere)
    for name in ("get_autocast_dtype", "set_autocast_dtype"):
        _wrap(torch, name, _anywhere)
    _wrap(torch, "is_autocast_enabled", _by_default, 0)
    _wrap(torch, "set_autocast_enabled", _by_default, 1)
    _wrap(torch, "get_autocast_gpu_dtype", lambda _: lambda: torch.get_autocast_dtype(NAME))


def install() -> None:
    _wrap_tensor_calls()
    _wrap_autocast()
    torch.serialization.register_package(1, _tag, _restore)
    for kind in (torch.UntypedStorage, torch.TypedStorage):
        _wrap(kind, "cuda", lambda _: lambda x, *_, **__: x.to(device=DEVICE))
    torch.nn.DataParallel.scatter = _scatter  # type: ignore[assignment]
