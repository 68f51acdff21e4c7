"""Reads and writes safetensors files, straight to and from the device."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _evaluate, _transfer, _types
from ._array import Array, node_of, stored
from ._errors import Error

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_MOST_HEADER_BYTES = 100_000_000
_METADATA = "__metadata__"


class _MalformedError(Exception):
    pass


def _file_error(path: Path, error: Exception, fix: str) -> Error:
    return Error("E_FILE", f"{str(path)!r}: {getattr(error, 'strerror', None) or error}", fix)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise _MalformedError(f"the name {name!r} appears twice")
        found[name] = value
    return found


def _json_object(text: bytes) -> dict[str, Any]:
    import json

    try:
        found = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise _MalformedError(f"its JSON does not parse: {error}") from None
    if not isinstance(found, dict):
        raise _MalformedError("its JSON is not an object")
    return found


def _are_counts(values: object) -> bool:
    return isinstance(values, list) and all(type(n) is int and 0 <= n < 2**63 for n in values)


def _check_entry(name: str, entry: Any, sizes: dict[str, int]) -> None:
    fields = entry if isinstance(entry, dict) else {}
    dtype, shape, offsets = map(fields.get, ("dtype", "shape", "data_offsets"))
    if not (_are_counts(shape) and _are_counts(offsets) and len(entry["data_offsets"]) == 2):
        raise _MalformedError(f"tensor {name!r} has no valid shape and data_offsets")
    if not isinstance(dtype, str) or dtype not in sizes:
        raise _MalformedError(f"tensor {name!r} is of {dtype!r}, which vyre does not have")
    start, end = entry["data_offsets"]
    if end - start != math.prod(entry["shape"]) * sizes[dtype]:
        raise _MalformedError(f"tensor {name!r}, {dtype}{shape}, has {end - start} bytes")


def _read_header(file: NDArray[np.uint8]) -> tuple[dict[str, Any], NDArray[np.uint8]]:
    """The tensors' entries, all checked, and the bytes that their offsets count in."""
    length = int.from_bytes(file[:8].tobytes(), "little")
    if length > min(_MOST_HEADER_BYTES, len(file) - 8):
        raise _MalformedError("it is cut short, or is not a safetensors file")
    entries, data = _json_object(file[8 : 8 + length].tobytes()), file[8 + length :]
    entries.pop(_METADATA, None)
    sizes = {_types.name(type_).upper(): _types.size(type_) for type_ in _types.ALL} | {"F64": 8}
    for name, entry in entries.items():
        _check_entry(name, entry, sizes)
    covered = 0
    for (start, end), name in sorted((e["data_offsets"], name) for name, e in entries.items()):
        if start != covered:
            raise _MalformedError(f"tensor {name!r} starts at byte {start}, not {covered}")
        covered = end
    if covered != len(data):
        raise _MalformedError(f"its tensors take {covered} bytes, but it holds {len(data)}")
    return entries, data


def _load_file(path: Path) -> dict[str, Array]:
    file = np.memmap(path, np.uint8, "r") if path.stat().st_size else np.empty(0, np.uint8)
    entries, data = _read_header(file)
    arrays = {}
    for name, entry in entries.items():
        raw, dtype = data[slice(*entry["data_offsets"])], entry["dtype"].lower()
        if dtype == "f64":
            raw, dtype = raw.view("<f8").astype(np.float32), "f32"
        arrays[name] = Array(_transfer.to_device(_types.of(dtype), tuple(entry["shape"]), raw))
    return arrays


def _load_shards(index: Path) -> dict[str, Array]:
    places = _json_object(index.read_bytes()).get("weight_map")
    if not isinstance(places, dict) or not all(isinstance(x, str) for x in places.values()):
        raise _MalformedError("it has no weight_map from tensors to files")
    for shard in places.values():
        if "/" in shard or "\0" in shard or not shard.endswith(".safetensors"):
            raise _MalformedError(f"{shard!r} is not a .safetensors file in its folder")
    shards = {shard: load_safetensors(index.with_name(shard)) for shard in set(places.values())}
    for name, shard in places.items():
        if name not in shards[shard]:
            raise _MalformedError(f"tensor {name!r} is not in {shard!r}")
    return {name: shards[shard][name] for name, shard in places.items()}


def load_safetensors(path: str | os.PathLike[str]) -> dict[str, Array]:
    """Loads a .safetensors file, or the shards of a .safetensors.index.json, onto the device."""
    path = Path(path)
    try:
        return _load_shards(path) if path.suffix == ".json" else _load_file(path)
    except (OSError, _MalformedError) as error:
        fix = "Give a whole .safetensors file, or the index of a sharded one."
        raise _file_error(path, error, fix) from None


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
    _evaluate.evaluate([node_of(x) for x in ready.values() if isinstance(x, Array)])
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
        raise _file_error(Path(path), error, "Give a path that can be written.") from None
