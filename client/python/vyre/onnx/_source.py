"""Reads a model and its tensors, from memory, from its file and from the files beside that."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, SparseTensorProto, TensorProto, helper

from .. import _identity
from .._errors import Error
from . import _repair
from ._graph import Constant, Host
from ._packing import NARROW_TYPES

Given = ModelProto | bytes | str | os.PathLike[str]

# What the onnx package raises for a damaged model. A name that is not UTF-8 gives a TypeError.
DAMAGED = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


def invalid(what: str, error: Exception, fix: str = "") -> Error:
    # The message quotes the model's own names.
    reason = repr(" ".join(str(error).split()))[1:-1]
    fix = fix or "Export it again, or upgrade the onnx package."
    return Error("E_ARGUMENT", f"{what}: {reason}", fix)


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def external_tensors(model: ModelProto) -> list[TensorProto]:
    tensors: list[TensorProto] = []
    for body in _repair.every_body(model):
        tensors += (attribute.t for node in body.node for attribute in node.attribute)
        tensors += body.initializer if isinstance(body, GraphProto) else []
    return list(filter(is_external, tensors))


def _read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        cause = f"cannot read {str(path)!r}: {error.strerror}"
        raise Error("E_IO", cause, "Give the path of an ONNX file.") from None


class Source:
    """Can read a model again. Of one that is in a file, it holds only the path.

    Links are followed once, so it keeps to the same files when a deployment moves a link.
    """

    def __init__(self, given: Given) -> None:
        self._model: ModelProto | bytes | Path
        self._data: dict[str, Path] = {}  # The files of external data, by the model's names.
        self._identities: dict[Path, object] = {}  # As each file was before it was last read.
        if isinstance(given, ModelProto | bytes):
            self._model, self._folder = given, Path.cwd()
        elif isinstance(given, str | os.PathLike):
            is_file = os.path.isfile(given)  # noqa: PTH113 (pathlib's raises if it may not look)
            self._model = Path(os.path.realpath(given)) if is_file else _read_bytes(Path(given))
            self._folder = Path(os.path.realpath(Path(given).parent))
        else:
            cause = f"the model is given as a {type(given).__name__}"
            raise Error("E_ARGUMENT", cause, "Give a path, bytes or an onnx.ModelProto.")

    @property
    def path(self) -> Path | None:
        return self._model if isinstance(self._model, Path) else None

    def files(self) -> list[Path]:
        """Those of the model as it was last read."""
        return list(self._identities)

    def require_unchanged(self) -> None:
        for path, identity in self._identities.items():
            if _identity.of_files([path]) != identity:
                cause = f"{str(path)!r} changed while it was read"
                raise Error("E_FILE", cause, "Try again once it has been written.")

    def _note(self, path: Path) -> None:
        self._identities[path] = identity = _identity.of_files([path])
        _identity.wait_for_tick(identity)

    def read(self) -> ModelProto:
        model = self._model if isinstance(self._model, ModelProto) else self._parse(self._model)
        entries = (entry for tensor in external_tensors(model) for entry in tensor.external_data)
        for location in sorted({entry.value for entry in entries if entry.key == "location"}):
            with contextlib.suppress(OSError, ValueError):  # No output may need it.
                self._note(self._file(location))
        return model

    def _parse(self, given: bytes | Path) -> ModelProto:
        if isinstance(given, Path):
            self._note(given)
        data = given if isinstance(given, bytes) else _read_bytes(given)
        try:
            model: ModelProto = ModelProto.FromString(data)
        except DecodeError as error:
            is_pointer = data.startswith(b"version https://git-lfs")
            fix = "It is a Git LFS pointer: run `git lfs pull`." if is_pointer else ""
            raise invalid("the model is not in ONNX's format", error, fix) from None
        return model

    def _file(self, location: str) -> Path:
        """A model may name only files in its own folder. If it is a link, as in Hugging Face's
        cache, they may also be links into the folder that it leads to."""
        path = self._data.get(location) or Path(os.path.realpath(self._folder / location))
        target = self.path.parent if self.path else self._folder
        if not (path.is_relative_to(self._folder) or path.is_relative_to(target)):
            raise OSError(f"{location} leads out of the model's folder")
        if not path.is_file():
            raise OSError(f"there is no file {self._folder / location}")
        return self._data.setdefault(location, path)

    def _external(self, tensor: TensorProto) -> Host:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        dtype, count = helper.tensor_dtype_to_np_dtype(tensor.data_type), math.prod(tensor.dims)
        path, offset = self._file(entries.get("location", "")), int(entries.get("offset", 0))
        narrow = NARROW_TYPES.get(dtype.name)
        size = math.ceil(count * narrow.bits / 8) if narrow else count * dtype.itemsize
        if int(entries.get("length", 0)) not in (0, size) or offset < 0:
            raise ValueError(f"its length or offset does not suit its {size} bytes")
        if offset + size > path.stat().st_size:
            raise OSError(f"{path} ends before byte {offset + size}")
        if narrow:
            data = np.fromfile(path, np.uint8, size, offset=offset).tobytes()
            packed = TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=data)
            return onnx.numpy_helper.to_array(packed)
        return np.fromfile(path, dtype, count, offset=offset).reshape(tensor.dims)

    def constant(self, tensor: TensorProto) -> Constant:
        def load() -> Host:
            what = f"the model's tensor {tensor.name!r} cannot be read"
            try:
                read = self._external if is_external(tensor) else onnx.numpy_helper.to_array
                return read(tensor)
            except OSError as error:
                fix = "Put the whole file of its data beside the model, and give the model's path."
                raise invalid(what, error, fix) from None
            except DAMAGED as error:
                raise invalid(what, error) from None

        return Constant(tensor.data_type, tuple(tensor.dims), load)

    def dense(self, sparse: SparseTensorProto) -> Constant:
        def load() -> Host:
            values, at = self.constant(sparse.values).load(), self.constant(sparse.indices).load()
            try:
                whole = np.zeros(sparse.dims, values.dtype)
                whole.flat[np.ravel_multi_index(at.T, whole.shape) if at.ndim > 1 else at] = values
            except DAMAGED as error:
                what = f"the model's tensor {sparse.values.name!r} cannot be read"
                raise invalid(what, error) from None
            return whole

        return Constant(sparse.values.data_type, tuple(sparse.dims), load)
