"""Loads and saves safetensors files, straight to and from the device."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _evaluate, _sharing, _transfer, _types
from ._array import Array, node_of, stored
from ._errors import Error
from ._reader import Reader

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_METADATA = "__metadata__"


class Tensors(dict[str, Array]):
    """A file's arrays. `left_aside` has the error for each tensor that vyre cannot hold, which is
    raised if that tensor is asked for: it is not merely absent, so no default stands in for it."""

    left_aside: Mapping[str, Error] = MappingProxyType({})

    def _check(self, name: str) -> None:
        if name in self.left_aside and name not in self:
            raise Error(*self.left_aside[name].args)

    def __missing__(self, name: str) -> Array:
        self._check(name)
        raise KeyError(name)

    def get(self, name: str, default: Any = None, /) -> Any:
        self._check(name)
        return super().get(name, default)

    def pop(self, name: str, /, *default: Any) -> Any:
        self._check(name)
        return super().pop(name, *default)


def load_safetensors(
    path: str | os.PathLike[str], *, share: bool | str = False, mode: int = 0o600, group: int = 0
) -> Tensors:
    """Loads a .safetensors file, the shards of an index, or a folder with either, as a dict.

    With `share`, the arrays are read-only, and all of this user's processes that load the same
    files use one copy. It is True, or the name to publish them under, with `mode` and `group`.
    Tensors of types that vyre does not have are left aside, and asking for one raises an error.
    """
    where, tensors = Path(path).absolute(), Tensors()
    left_aside: dict[str, Error] = {}

    def opened() -> Reader:
        nonlocal left_aside
        reader = Reader(where)
        left_aside = reader.left_aside
        return reader

    def load() -> dict[str, Array]:
        return {name: Array(node) for name, node in opened().upload().items()}

    if share is False or share is None:
        tensors |= load()
    else:
        name = _sharing.name_for(where) if share is True else share
        tensors |= _sharing.load_shared(
            name, load, files=lambda: opened().paths, settings="safetensors", mode=mode, group=group
        )
    tensors.left_aside = left_aside
    return tensors


def _header(arrays: Mapping[str, Any], metadata: Mapping[str, str] | None) -> bytes:
    import json

    entries: dict[str, Any] = {_METADATA: dict(metadata)} if metadata else {}
    end = 0
    for name, x in arrays.items():
        type_ = x._node.type if isinstance(x, Array) else _types.of(x.dtype)
        start, end = end, end + x.nbytes
        dtype = _types.name(type_).upper()
        entries[name] = {"dtype": dtype, "shape": x.shape, "data_offsets": [start, end]}
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def _bytes_of(x: Array | NDArray[Any]) -> NDArray[np.uint8]:
    if not isinstance(x, Array):
        return x.reshape(-1).view(np.uint8)
    raw = np.empty(x.nbytes, np.uint8)
    _transfer.download(stored(x), raw)
    return raw


def save_safetensors(
    path: str | os.PathLike[str],
    arrays: Mapping[str, Array | ArrayLike],
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Saves device or NumPy arrays. If it fails, any earlier file at `path` is left as it was."""
    texts = [*arrays, *(metadata or {}), *(metadata or {}).values()]
    if _METADATA in arrays or not all(isinstance(text, str) for text in texts):
        fix = f"Use strings for names and metadata, and no tensor named {_METADATA}."
        raise Error("E_ARGUMENT", "a name or a value of the metadata cannot be saved", fix)
    ready = {k: x if isinstance(x, Array) else _types.host_data(x) for k, x in arrays.items()}
    if nodes := [node_of(x) for x in ready.values() if isinstance(x, Array)]:
        _evaluate.evaluate(nodes)  # NumPy arrays alone need no daemon.
    # The widest elements come first, so that every tensor is aligned.
    ready = dict(sorted(ready.items(), key=lambda item: -item[1].nbytes // max(item[1].size, 1)))
    target = Path(path).resolve()
    partial = target.parent / f".vyre-{os.urandom(8).hex()}"
    try:
        try:
            with partial.open("xb") as file:
                file.write(_header(ready, metadata))
                file.writelines(_bytes_of(x).data for x in ready.values())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        cause = f"{os.fspath(path)!r}: {error.strerror or error}"
        raise Error("E_FILE", cause, "Give a path that can be written.") from None
