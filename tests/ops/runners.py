"""Runs an op on NumPy arrays, in the interpreter or on the daemon, and compares results."""

import ctypes
import keyword
from ctypes import c_size_t

import ml_dtypes
import numpy as np

import vyre
from interpreter import interpret
from vyre import _c, _calls, _registry, _types

DTYPES = {_types.name(type_): _types.to_numpy(type_) for type_ in _types.ALL}
NAMES = _registry.names()
find = _registry.find

# The package has no use for vyre_op_program(), and so does not declare it.
_library = _c.lib._library


class _Operand(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("shape", ctypes.POINTER(_c.Shape)))


def is_float(dtype):
    return dtype.kind == "f" or dtype == ml_dtypes.bfloat16


def type_name(array):
    return _types.name(_types.of(array.dtype))


def spell(value):
    return ",".join(map(spell, value)) if isinstance(value, list) else str(value).lower()


def interpret_text(text, inputs):
    return interpret(_calls.create(_c.lib.vyre_parse, text.encode(), len(text), None, 0), inputs)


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
    written = interpret(_calls.create(_library.vyre_op_program, name.encode(), *arrays), call)
    return {key: written[key] for key in (*op.outputs, *op.inputs) if key in written}


def on_daemon(name, call):
    op = find(name)
    call = {key: vyre.array(x) if key in op.inputs else x for key, x in call.items()}
    if "seed" in op.attributes:  # The library's default. Python would draw a fresh one.
        call.setdefault("seed", 0)
    result = getattr(vyre.ops, f"{name}_" if keyword.iskeyword(name) else name)(**call)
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
