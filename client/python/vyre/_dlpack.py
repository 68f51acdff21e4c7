"""DLPack in host memory. NumPy does the work, with bfloat16, which it refuses, passed as uint16."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _types
from ._errors import Error

if TYPE_CHECKING:
    from numpy.typing import NDArray

CPU = (1, 0)
_HOST_DEVICES = (1, 3, 11)  # The CPU's memory, and what CUDA and ROCm have pinned of it.
_UINT, _BFLOAT = 1, 4
_TYPE_CODE_OFFSET = 20  # In DLTensor, with which a capsule of the unversioned kind starts.

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _type_code(capsule: object) -> ctypes.c_uint8:
    return ctypes.c_uint8.from_address(_capsule_pointer(capsule, b"dltensor") + _TYPE_CODE_OFFSET)


def to_capsule(host: NDArray[Any], type_: int) -> object:
    if type_ != _types.BF16:
        return host.__dlpack__()
    capsule = host.view(np.uint16).__dlpack__()
    _type_code(capsule).value = _BFLOAT
    return capsule


class _Exporter:
    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU


def to_numpy(source: Any) -> NDArray[Any]:
    if source.__dlpack_device__()[0] not in _HOST_DEVICES:
        cause = "DLPack data is in a device's memory, which the daemon cannot reach"
        raise Error("E_UNSUPPORTED", cause, "Copy it to the host first, as with tensor.cpu().")
    capsule = source.__dlpack__()
    code = _type_code(capsule)
    if code.value != _BFLOAT:
        return np.from_dlpack(_Exporter(capsule))
    code.value = _UINT
    return np.from_dlpack(_Exporter(capsule)).view(_types.to_numpy(_types.BF16))
