"""Runs an op on NumPy arrays, in the interpreter or on the daemon, and compares results."""

import ctypes
import keyword
from ctypes import byref, c_size_t, c_void_p

import ml_dtypes
import numpy as np

import vyre
from vyre import _c, _calls, _registry, _types

DTYPES = {_types.name(type_): _types.to_numpy(type_) for type_ in _types.ALL}
NAMES = _registry.names()
find = _registry.find

# The package has no use for vyre_op_program() or vyre_interpret(), and so does not declare them.
_library = _c.lib._library


class _Operand(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("shape", ctypes.POINTER(_c.Shape)))


class _HostArgument(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("scalar", ctypes.c_uint64))


class _InterpretParams(ctypes.Structure):
    _fields_ = (
        ("arguments", ctypes.POINTER(_HostArgument)),
        ("subgroup_size", ctypes.c_uint),
        ("max_turns", ctypes.c_uint64),
    )


def is_float(dtype):
    return dtype.kind == "f" or dtype == ml_dtypes.bfloat16


def type_name(array):
    return _types.name(_types.of(array.dtype))


def spell(value):
    return ",".join(map(spell, value)) if isinstance(value, list) else str(value).lower()


def _interpret(program, inputs):
    """Destroys the program, and gives the buffers that it writes."""
    params = [p.contents for p in _calls.each(_c.lib.vyre_program_param, program)]
    arguments, buffers, written = (_HostArgument * len(params))(), [], {}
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


def interpret_text(text, inputs):
    return _interpret(_calls.create(_c.lib.vyre_parse, text.encode(), len(text), None, 0), inputs)


def in_interpreter(name, call):
    op = find(name)
    operands = (_Operand * len(op.inputs))()
    for operand, key in zip(operands, op.inputs, strict=True):
        if key in call:
            operand.type = _types.of(call[key].dtype)
            operand.shape = ctypes.pointer(_calls.c_shape(call[key].shape))
    given = [
        _c.Setting(k.encode(), spell(v).encode()) for k, v in call.items() if k not in op.inputs
    ]
    arrays = (
        operands,
        c_size_t(len(operands)),
        _calls.c_array(_c.Setting, given),
        c_size_t(len(given)),
    )
    written = _interpret(_calls.create(_library.vyre_op_program, name.encode(), *arrays), call)
    return {key: written[key] for key in (*op.outputs, *op.inputs) if key in written}


def on_daemon(name, call):
    op = find(name)
    call = {key: vyre.array(x) if key in op.inputs else x for key, x in call.items()}
    result = getattr(vyre, f"{name}_" if keyword.iskeyword(name) else name)(**call)
    outputs = dict(zip(op.outputs, result if isinstance(result, tuple) else [result], strict=False))
    outputs |= {key: call[key] for key, entry in op.inputs.items() if entry.inout and key in call}
    vyre.evaluate(*outputs.values())
    return {key: x.numpy() for key, x in outputs.items()}


def widened(x):
    return x.astype(float) if isinstance(x, np.ndarray) and is_float(x.dtype) else x


def assert_close(got, want, rtol, atol, what):
    """Integers and bools must be equal, once `want` has wrapped to their type."""
    want = np.asarray(want)
    assert got.shape == want.shape, what
    if is_float(got.dtype):
        np.testing.assert_allclose(widened(got), want.astype(float), rtol, atol, err_msg=what)
    else:
        np.testing.assert_array_equal(got, want.astype(got.dtype), err_msg=what)
