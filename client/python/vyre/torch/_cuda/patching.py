"""How the launcher changes other packages, and tells their code from the program's."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from collections.abc import Callable, Iterator
from typing import Any

_IMMUTABLE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_WORDS_BEFORE_FLAGS = 19  # In a PyTypeObject, after the header of every object.
_NEW_SLOT = 65  # Py_tp_new

# Functions that are exceptions to the rule of `caller_expects_cuda`.
_EXPECTS_CUDA = {
    # With these, torch.compile evaluates the program's `x.is_cuda` and `torch.cuda.is_available()`.
    ("torch._dynamo.variables.tensor", "method_attr_is_cuda"): True,
    ("torch._dynamo.variables.torch", "call_function"): True,
    # For CUDA's allocator, it makes one tensor of the model's size, which may be over vyre's limit.
    ("transformers.modeling_utils", "caching_allocator_warmup"): False,
}


def caller_expects_cuda() -> bool:
    """Whether the function that calls this was called by the program or by one of its libraries.

    PyTorch and vyre are told the truth, or they would choose kernels that only CUDA has.
    """
    frame = sys._getframe(1).f_back
    if frame is None:
        return False
    name = str(frame.f_globals.get("__name__"))
    usual = name.partition(".")[0] not in ("torch", "vyre")
    return _EXPECTS_CUDA.get((name, frame.f_code.co_name), usual)


@contextlib.contextmanager
def mutable(kind: type) -> Iterator[None]:
    """Allows the attributes of a class that is written in C to be set."""
    offset = object.__basicsize__ + _WORDS_BEFORE_FLAGS * ctypes.sizeof(ctypes.c_void_p)
    flags = ctypes.c_ulong.from_address(id(kind) + offset)
    if sys.implementation.name != "cpython" or flags.value != kind.__flags__:
        raise RuntimeError(
            f"the launcher cannot change {kind.__name__} in this build of Python\n"
            'Fix: Use CPython, or import vyre.torch and name the device "vyre".'
        )
    was = flags.value & _IMMUTABLE
    flags.value &= ~_IMMUTABLE
    try:
        yield
    finally:
        flags.value |= was


def constructor_of(kind: type) -> Callable[[type, tuple[Any, ...], dict[str, Any]], Any]:
    """The C function itself. The class's `__new__` would call whatever has replaced it."""
    obj = ctypes.py_object
    slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, obj, ctypes.c_int)
    address = slot(("PyType_GetSlot", ctypes.pythonapi))(kind, _NEW_SLOT)
    return ctypes.PYFUNCTYPE(obj, obj, obj, obj)(address)
