"""Loads vyre._native from the package or, in a checkout, from beside the library, and binds it."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import sys
from pathlib import Path

from . import _c, _types
from ._errors import Error, from_c
from ._jobs import NO_JOB

_NAME, _FILE = f"{__package__}._native", "_native.abi3.so"


def _library_folder() -> Path:
    """Where the library is, even if the system's search found it."""
    found = (ctypes.c_char_p * 4)()  # A Dl_info, which starts with the file's name.
    ctypes.CDLL(None).dladdr(_c.lib.unchecked("vyre_submit"), found)
    return Path(os.fsdecode(found[0] or b"")).parent


def _load() -> None:
    path = Path(__file__).with_name(_FILE)
    if not path.exists() and not (path := _library_folder() / _FILE).exists():
        fix = "Install the wheel, or install Python's headers and build again."
        raise ImportError(f"vyre cannot find its extension, {path}\nFix: {fix}")
    spec = importlib.util.spec_from_file_location(_NAME, path)
    assert spec
    assert spec.loader
    module = sys.modules[_NAME] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.bind(_c.lib.load()._handle, _error_from, _types.cell, NO_JOB)


def _error_from(data: bytes) -> Error:
    return from_c(_c.Error.from_buffer_copy(data))


_load()
