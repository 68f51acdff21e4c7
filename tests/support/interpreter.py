"""Runs a program on NumPy arrays in the IR's interpreter, which compiles nothing."""

import ctypes
from collections.abc import Mapping
from ctypes import byref, c_void_p
from typing import Any

import numpy as np

from vyre import _c, _calls, _types

# The package has no use for vyre_interpret(), and so does not declare it.
_library: Any = _c.lib._library


class _HostArgument(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("scalar", ctypes.c_uint64))


class _InterpretParams(ctypes.Structure):
    _fields_ = (
        ("arguments", ctypes.POINTER(_HostArgument)),
        ("subgroup_size", ctypes.c_uint),
        ("max_turns", ctypes.c_uint64),
    )


def interpret(program: int, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Destroys the program, and gives the buffers that it writes."""
    params = [p.contents for p in _calls.each(_c.lib.vyre_program_param, program)]
    arguments, buffers = (_HostArgument * len(params))(), []
    written: dict[str, Any] = {}
    for param, argument in zip(params, arguments, strict=True):
        name, argument.scalar = param.name.decode(), param.fallback
        if param.access != _c.BY_VALUE:
            buffer = np.zeros(
                _calls.shape_from_c(param.shape.contents), _types.to_numpy(param.type)
            )
            buffer[...] = inputs.get(name, 0) if param.access != _c.OUT else 0
            buffers.append(buffer)
            argument.data = buffer.ctypes.data
            written |= {} if param.access == _c.IN else {name: buffer}
    try:
        _calls.call(_library.vyre_interpret, c_void_p(program), byref(_InterpretParams(arguments)))
    finally:
        _c.lib.vyre_program_destroy(program)
    return written
