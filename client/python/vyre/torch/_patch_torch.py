"""Mends the parts of PyTorch that expect a device to have hooks, a guard and an allocator in C++.

Each function makes one change, and says why. Storages are in _patch_storage.py.
"""

from __future__ import annotations

import contextlib
import ctypes
import re
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.variables import script_object
from torch._ops import OpOverload

from . import _dispatch, _layout, _module, _random, _statistics, _streams
from ._fallback import is_ours
from ._patching import Function, wraps
from ._storage import names_ours, require_device

_DLPACK_CPU, _DLPACK_OTHER = 1, 12

_aten = torch.library.Library("aten", "IMPL")
_everything = torch.library.Library("_", "IMPL")


def _substitute(name: str, make: Function) -> None:
    """Replaces a class of torch's by one that calls make(original, ...) for its instances."""
    original = getattr(torch, name)

    class Choosing(type(original)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            if cls is substitute:
                return make(original, *args, **kwargs)
            return super().__call__(*args, **kwargs)

        def __instancecheck__(cls, x: object) -> bool:
            return type.__instancecheck__(original if cls is substitute else cls, x)

        def __subclasscheck__(cls, x: type) -> bool:
            return type.__subclasscheck__(original if cls is substitute else cls, x)

    substitute = Choosing(name, (original,), {"__module__": "torch", "__doc__": original.__doc__})
    setattr(torch, name, substitute)


def _classes() -> None:
    """PyTorch's own Generator refuses the device, and its Stream and Event never wait."""

    def generator(original: type, device: Any = "cpu") -> Any:
        return (_random.Generator if names_ours(device) else original)(device)

    def stream(original: type, *args: Any, **kwargs: Any) -> Any:
        device = args[0] if args else kwargs.get("device")
        is_by_id = len(args) > 1 or "stream_id" in kwargs
        is_own = not is_by_id and (device is None or names_ours(device))
        return (_streams.Stream if is_own else original)(*args, **kwargs)

    def event(original: type, device: Any = None, **kwargs: Any) -> Any:
        is_own = device is None or names_ours(device)
        return _streams.Event(**kwargs) if is_own else original(device, **kwargs)

    for name, make in {"Generator": generator, "Stream": stream, "Event": event}.items():
        _substitute(name, make)


def _generators_in_dynamo() -> None:
    """Newer releases break the graph at a Generator, but take a subclass for a custom object."""
    if kind := getattr(script_object, "CustomClassObjectVariable", None):

        @wraps(kind, "is_matching_cls")
        def _(original: Function, given: type) -> Any:
            return given is not _random.Generator and original(given)


def _exchange_device(index: int) -> int:
    require_device(index)
    return 0


def _accelerator() -> None:
    """torch.accelerator calls these, which ask the device's guard and allocator."""
    functions: dict[str, Function] = {
        "emptyCache": _statistics.empty_cache,
        "emptyHostCache": lambda: None,
        "exchangeDevice": _exchange_device,
        "getDefaultGenerator": lambda _index: _random.default_generator,
        "getDeviceCapability": lambda _index: {"supported_dtypes": set(_layout.TYPES)},
        "getDeviceStats": _statistics.memory_stats,
        "getMemoryInfo": _statistics.mem_get_info,
        "getStream": _module.current_stream,
        "isAllocatorInitialized": lambda: True,
        "resetAccumulatedStats": require_device,
        "resetPeakStats": _statistics.reset_peak_memory_stats,
        "setDeviceIndex": _module.set_device,
        "synchronizeDevice": _module.synchronize,
    }
    for name, function in functions.items():
        setattr(torch._C, f"_accelerator_{name}", function)
    _aten.impl("record_stream", lambda _x, _stream: None, _dispatch.KEY)


def _pinned_memory() -> None:
    """Uploads pass through the daemon's own buffers, so ordinary memory serves as pinned memory.

    A factory with pin_memory=True asks a virtual method that Python cannot override. So the hooks
    get a new table of methods, with the function that gives the CPU's allocator in that place. The
    place comes from the headers that PyTorch ships. Without them, such a factory raises an error.
    """
    _aten.impl("_pin_memory", lambda x, _device=None: x.clone(), "CPU")
    folder, library = Path(torch.__file__).parent, ctypes.CDLL(torch._C.__file__)
    with contextlib.suppress(OSError, AttributeError, ValueError):
        base, derived = (
            re.findall(r"^ *virtual [^(]*?(\w+)\(", path.read_text(), re.MULTILINE)
            for kind in ("Accelerator", "PrivateUse1")
            for path in [folder / f"include/ATen/detail/{kind}HooksInterface.h"]
        )
        get_hooks, word = library._ZN2at6detail19getPrivateUse1HooksEv, ctypes.c_void_p
        get_hooks.restype = ctypes.POINTER(word)
        # Two words about the class come before the methods, and the destructor takes two places.
        start, table = 2 * ctypes.sizeof(word), (word * (len(base) + len(derived) + 3))()
        ctypes.memmove(table, get_hooks()[0] - start, ctypes.sizeof(table))
        allocator = ctypes.cast(library._ZN3c1015GetCPUAllocatorEv, word)
        table[base.index("getPinnedMemoryAllocator") + 3] = allocator
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(table))  # It must outlive the interpreter.
        get_hooks()[0] = ctypes.addressof(table) + start


def _other_layouts() -> None:
    """PyTorch's own error for these is a list of all its back ends."""

    def refuse(op: OpOverload, *_args: Any, **_kwargs: Any) -> None:
        raise NotImplementedError(
            f"vyre holds only dense tensors, and {op.name()} needs a sparse, nested or quantized "
            "one\nFix: Convert it with to_dense() or dequantize(), or keep it on the CPU."
        )

    for kind in ("Sparse", "SparseCsr", "NestedTensor", "Quantized"):
        _everything.fallback(refuse, f"{kind}{_dispatch.KEY}")
    # In evaluation, nn.TransformerEncoder would make nested tensors, and call ops of CUDA's.
    torch.backends.mha.set_fastpath_enabled(False)


def _printing() -> None:
    """PyTorch formats a tensor with many small ops, some of them in float64."""

    @wraps(torch._tensor_str, "_tensor_str")
    def _(original: Function, x: torch.Tensor, indent: int) -> Any:
        return original(x.cpu() if is_ours(x) else x, indent)


def _dlpack() -> None:
    """A capsule would hold an address at which there is nothing."""

    @wraps(torch.Tensor, "__dlpack_device__")
    def _(original: Function, x: torch.Tensor) -> Any:
        return (_DLPACK_OTHER, 0) if is_ours(x) else original(x)

    def export(original: Function, x: torch.Tensor, **kwargs: Any) -> Any:
        if not is_ours(x):
            return original(x, **kwargs)
        if kwargs.get("dl_device") != (_DLPACK_CPU, 0) or kwargs.get("copy") is False:
            raise BufferError(
                "a tensor on vyre is in the daemon's memory, which DLPack cannot share\n"
                "Fix: Export its cpu() copy."
            )
        return original(x.cpu(), **kwargs)

    wraps(torch.Tensor, "__dlpack__")(export)
    for module in (torch, torch.utils.dlpack):
        wraps(module, "to_dlpack")(export)


class _NeverDouble(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def double(self) -> torch.Tensor:
        return self


def _grad_scaler() -> None:
    """It inverts its scale in float64. The scale is a power of 2 by default, so f32 is as exact."""

    @wraps(torch.amp.GradScaler, "unscale_")
    def _(original: Function, scaler: Any, optimizer: Any) -> Any:
        if not is_ours(scale := getattr(scaler, "_scale", None)):
            return original(scaler, optimizer)
        scaler._scale = scaler._scale.as_subclass(_NeverDouble)
        try:
            return original(scaler, optimizer)
        finally:
            scaler._scale = scale


def _backward_thread() -> None:
    """Backward would run on a thread of the device's, which aborts the process if it still wants
    the interpreter's lock when Python exits. It gains nothing, since the kernels hold that lock."""
    torch.autograd.set_multithreading_enabled(False)


def apply() -> None:
    _classes()
    _generators_in_dynamo()
    _accelerator()
    _pinned_memory()
    _other_layouts()
    _printing()
    _dlpack()
    _grad_scaler()
    _backward_thread()
