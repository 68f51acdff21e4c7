"""Finds the C libraries, and declares their structs and calls as the headers do."""

from __future__ import annotations

import ctypes
import os
from ctypes import (
    POINTER,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

# Each is VYRE_ and its name in C.
MAX_RANK = 8
NO_VALUE = 0
TENSOR = 3
OP_RESHAPE = 133
BY_VALUE, IN, OUT, INOUT = range(4)
ARG_BUFFER, ARG_CELL, ARG_SLOT = range(1, 4)
TASK_RUN, TASK_COPY = range(2)
ATTRIBUTE_TYPE = 6
E_TIMEOUT = 17
FORMAT_SAFETENSORS = 2

JobCallback = ctypes.CFUNCTYPE(None, c_void_p, c_uint64, c_void_p)


class Error(ctypes.Structure):
    _fields_ = (
        ("code", c_int),
        ("line", c_uint),
        ("column", c_uint),
        ("cause", c_char * 512),
        ("fix", c_char * 256),
    )


class Shape(ctypes.Structure):
    _fields_ = (("rank", c_int), ("dims", c_int64 * MAX_RANK))


class Param(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("access", c_int),
        ("type", c_int),
        ("shape", POINTER(Shape)),
        ("size", c_uint64),
        ("has_default", c_bool),
        ("fallback", c_uint64),
    )


class Label(ctypes.Structure):
    _fields_ = (("op", c_char_p), ("line", c_uint), ("column", c_uint))


class Operation(ctypes.Structure):
    _fields_ = (
        ("op", c_int),
        ("type", c_int),
        ("operands", POINTER(c_uint32)),
        ("operand_count", c_size_t),
        ("attributes", POINTER(c_int64)),
        ("attribute_count", c_size_t),
        ("name", c_char_p),
    )


class Given(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("shape", POINTER(Shape)), ("size", c_int64))


class Op(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("family", c_char_p),
        ("description", c_char_p),
        ("example", c_char_p),
        ("expected", c_char_p),
    )


class OpInput(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("shape", c_char_p),
        ("types", c_uint32),
        ("usual", c_int),
        ("shares_type", c_bool),
        ("optional", c_bool),
        ("inout", c_bool),
    )


class OpAttribute(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("kind", c_int),
        ("fallback", c_char_p),
        ("choices", c_char_p),
        ("scalar", c_int),
        ("derived", c_bool),
    )


class Setting(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("text", c_char_p),
        ("list", POINTER(c_int64)),
        ("list_length", c_size_t),
        ("number", c_double),
        ("value", c_uint32),
    )


class ConnectParams(ctypes.Structure):
    _fields_ = (
        ("socket", c_char_p),
        ("name", c_char_p),
        ("timeout_ms", c_uint32),
        ("vyred", c_char_p),
        ("reserved", c_uint32 * 6),
    )


class BufferParams(ctypes.Structure):
    _fields_ = (("size", c_uint64), ("shared", c_bool), ("reserved", c_uint32 * 8))


class Arg(ctypes.Structure):
    _fields_ = (("kind", c_int), ("buffer", c_void_p), ("value", c_uint64))


class Task(ctypes.Structure):
    _fields_ = (
        ("kind", c_int),
        ("pattern", c_uint32),
        ("module", c_void_p),
        ("args", POINTER(Arg)),
        ("arg_count", c_size_t),
        ("to", c_void_p),
        ("from_", c_void_p),
        ("to_offset", c_uint64),
        ("from_offset", c_uint64),
        ("size", c_uint64),
        ("reserved", c_uint64 * 4),
    )


class JobParams(ctypes.Structure):
    _fields_ = (
        ("callback", JobCallback),
        ("user", c_void_p),
        ("timed", c_bool),
        ("reserved", c_uint32 * 7),
    )


class JobProgress(ctypes.Structure):
    _fields_ = (
        ("last_job", c_uint64),
        ("ended", c_uint64),
        ("last_failure", c_uint64),
        ("reserved", c_uint64 * 4),
    )


class ProfileRow(ctypes.Structure):
    _fields_ = (
        ("source", c_char_p),
        ("layout", c_char_p),
        ("count", c_uint64),
        ("device_ns", c_uint64),
        ("bytes", c_uint64),
        ("operations", c_uint64),
        ("time_share", c_double),
        ("memory_share", c_double),
        ("matmul_share", c_double),
        ("uses_tensor_cores", c_bool),
        ("reserved", c_uint64 * 4),
    )


class ProfileSummary(ctypes.Structure):
    _fields_ = (
        ("device_ns", c_uint64),
        ("contended_ns", c_uint64),
        ("memory_speed", c_double),
        ("copy_bytes", c_uint64),
        ("matmul_speed", c_double),
        ("matmul_side", c_uint64),
        ("has_tensor_cores", c_bool),
        ("launch_ns", c_uint64),
        ("reserved", c_uint64 * 4),
    )


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("shape", Shape),
        ("buffer", c_void_p),
        ("offset", c_uint64),
        ("reserved", c_uint64 * 2),
    )


class PublishParams(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("tensors", POINTER(Tensor)),
        ("tensor_count", c_size_t),
        ("mode", c_uint32),
        ("replace", c_bool),
        ("group", c_uint32),
        ("version", c_char_p),
        ("digest", c_char_p),
        ("expire_after_ms", c_uint32),
        ("reserved", c_uint32 * 1),
    )


class FileTensor(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("stored", c_char_p), ("type", c_int), ("shape", Shape))


_p, _text, _size, _u64, _value = c_void_p, c_char_p, c_size_t, c_uint64, c_uint32

# The result, then the parameters, of each call.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    # <vyre/error.h>, <vyre/types.h> and <vyre/program.h>
    "vyre_status_name": (_text, c_int),
    "vyre_type_name": (_text, c_int),
    "vyre_type_size": (_size, c_int),
    "vyre_cell_from_double": (_u64, c_int, c_double),
    "vyre_program_destroy": (None, _p),
    "vyre_program_param": (POINTER(Param), _p, _size),
    # <vyre/builder.h> and <vyre/grad.h>
    "vyre_builder_create": (_p, c_int, _text),
    "vyre_builder_finish": (c_int, _p, _p, _p),
    "vyre_builder_destroy": (None, _p),
    "vyre_builder_error": (POINTER(Error), _p),
    "vyre_type_of": (c_int, _p, _value),
    "vyre_shape_of": (POINTER(Shape), _p, _value),
    "vyre_param_buffer": (_value, _p, _text, c_int, c_int, _p),
    "vyre_param_scalar": (_value, _p, _text, c_int, _p),
    "vyre_const": (_value, _p, c_int, _u64),
    "vyre_emit": (_value, _p, _p),
    "vyre_update_slice": (_value, _p, _value, _value, _p),
    "vyre_set_label": (Label, _p, Label),
    "vyre_check": (None, _p, _value),
    "vyre_check_index": (_value, _p, _value, c_int64, c_bool),
    "vyre_detach": (_value, _p, _value),
    "vyre_call": (_value, _p, _p, _p),
    "vyre_result": (_value, _p, _value, _size),
    "vyre_assign": (None, _p, _value, _value),
    "vyre_output": (None, _p, _text, _value),
    "vyre_repeat_if": (None, _p, _value),
    "vyre_gradients": (None, _p, _value, _value, _p, _size, _p),
    # <vyre/text.h> and <vyre/ops.h>
    "vyre_signature_read": (c_int, _text, _size, _p, _p),
    "vyre_signature_destroy": (None, _p),
    "vyre_signature_name": (_text, _p),
    "vyre_signature_param": (POINTER(Param), _p, _size),
    "vyre_signature_size": (_text, _p, _size),
    "vyre_parse": (c_int, _text, _size, _p, _size, _p, _p),
    "vyre_op_at": (POINTER(Op), _size),
    "vyre_op_find": (POINTER(Op), _text, _p),
    "vyre_op_input": (POINTER(OpInput), _p, _size),
    "vyre_op_attribute": (POINTER(OpAttribute), _p, _size),
    "vyre_op_output": (_text, _p, _size),
    "vyre_op_signature": (_text, _p, _p, _size),
    "vyre_apply": (_value, _p, _text, _p, _size, _p, _size, _p, _size),
    # <vyre/client.h>
    "vyre_connect": (c_int, _p, _p, _p),
    "vyre_disconnect": (None, _p),
    "vyre_socket_path": (_text, _p),
    "vyre_start_message": (_text, _p),
    "vyre_buffer_create": (c_int, _p, _p, _p, _p),
    "vyre_buffer_destroy": (None, _p),
    "vyre_buffer_data": (_p, _p),
    "vyre_buffer_write": (c_int, _p, _u64, _p, _size, _p),
    "vyre_module_load": (c_int, _p, _p, _p, _p),
    "vyre_module_destroy": (None, _p),
    "vyre_module_explain": (c_int, _p, _p, _p),
    "vyre_submit": (c_int, _p, _p, _size, _p, _p, _p),
    "vyre_job_progress": (c_int, _p, _u64, c_int, _p, _p),
    "vyre_take_failure": (c_int, _p, _p, _p),
    "vyre_cancel": (c_int, _p, _u64, _p),
    "vyre_fd": (c_int, _p),
    "vyre_dispatch": (c_int, _p, _p),
    "vyre_record": (c_int, _p, _p, _size, _p, _p),
    "vyre_recording_destroy": (None, _p),
    "vyre_replay": (c_int, _p, _text, _size, _p, _p, _p),
    "vyre_profile_start": (c_int, _p, _p),
    "vyre_profile_stop": (c_int, _p, _p, _p),
    "vyre_profile_destroy": (None, _p),
    "vyre_profile_row": (POINTER(ProfileRow), _p, _size),
    "vyre_profile_summary": (POINTER(ProfileSummary), _p),
    "vyre_profile_text": (_text, _p),
    "vyre_publish": (c_int, _p, _p, _p),
    "vyre_unpublish": (c_int, _p, _text, _p),
    "vyre_attach": (c_int, _p, _text, _p, _p),
    "vyre_attach_version": (c_int, _p, _text, _text, c_int, _p, _p),
    "vyre_unclaim": (c_int, _p, _text, _p),
    "vyre_publication_close": (None, _p),
    "vyre_publication_digest": (_text, _p),
    "vyre_publication_tensor": (POINTER(Tensor), _p, _size),
    "vyre_list_published": (c_int, _p, _p, _p),
    "vyre_daemon_status": (c_int, _p, _p, _p),
}

# <vyre/files.h>
FILE_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "vyre_file_open": (c_int, _text, c_int, _p, _p),
    "vyre_file_close": (None, _p),
    "vyre_file_path": (_text, _p, _size),
    "vyre_file_check_unchanged": (c_int, _p, _p),
    "vyre_file_tensor": (POINTER(FileTensor), _p, _size),
    "vyre_file_find": (c_int, _p, _text, _p, _p),
    "vyre_file_read": (c_int, _p, _p, c_int, _u64, _size, _p, _p),
}


class _Library:
    """Has each of its calls as an attribute, bound on first use to keep the import short."""

    def __init__(self, path: str, prototypes: dict[str, tuple[Any, ...]], fix: str) -> None:
        self._path, self._prototypes, self._fix = path, prototypes, fix
        self._library: ctypes.CDLL | None = None

    def load(self) -> ctypes.CDLL:
        try:
            self._library = self._library or ctypes.CDLL(self._path)
        except OSError as error:
            raise ImportError(f"vyre cannot load its library: {error}\nFix: {self._fix}") from None
        return self._library

    def __getattr__(self, name: str) -> Any:
        if name not in self._prototypes:
            raise AttributeError(name)
        function = self.load()[name]
        function.restype, *parameters = self._prototypes[name]
        function.argtypes = parameters
        setattr(self, name, function)
        return function

    def unchecked(self, name: str) -> Any:
        """A call that is quicker, since it must be given ctypes objects, bytes or None."""
        return self.load()[name]


_bundled = Path(__file__).with_name("libvyre-client.so.0")
_path = os.environ.get("VYRE_LIBRARY") or str(_bundled if _bundled.exists() else _bundled.name)
lib = _Library(
    _path, PROTOTYPES, "Install the wheel, or set VYRE_LIBRARY to the path of libvyre-client.so."
)
lib.load()
# A bare name is left to the system's search. Only those who read files need this one.
files = _Library(
    str(Path(_path).absolute().with_name("libvyre-files.so.0"))
    if "/" in _path
    else "libvyre-files.so.0",
    FILE_PROTOTYPES,
    "Install the wheel, or keep libvyre-files.so.0 beside libvyre-client.so.",
)
free = ctypes.CFUNCTYPE(None, c_void_p)(("free", ctypes.CDLL(None)))
