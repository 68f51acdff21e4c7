"""Digests that tell one set of weights from another: by their files, or by their content."""

from __future__ import annotations

import collections
import os
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _reader, _transfer, _types
from ._client import Region
from ._errors import Error
from ._graph import Node

if TYPE_CHECKING:
    from numpy.typing import NDArray

PathLike = str | os.PathLike[str]

_PIECE_BYTES = 1 << 24
_MOST_THREADS = 8
# How coarse a file's times can be: a tick of the kernel's clock, or more if they are whole seconds.
_FINE_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000


def _sha256(data: Any) -> str:
    import hashlib

    return hashlib.sha256(data).hexdigest()


def digest(facts: object) -> str:
    """Of anything that JSON can hold."""
    import json

    try:
        return _sha256(json.dumps(facts, sort_keys=True).encode())
    except (TypeError, ValueError) as error:
        fix = "Make them of strings, numbers, None, lists and dicts."
        raise Error("E_ARGUMENT", f"the settings cannot be compared: {error}", fix) from None


class FileIdentity(NamedTuple):
    """It has ctime since, unlike mtime, no program can set that back."""

    device: int
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int


def _identities(path: Path, folders: set[tuple[int, int]]) -> Iterator[FileIdentity | str]:
    found = path.stat()
    if stat.S_ISREG(found.st_mode):
        times = found.st_mtime_ns, found.st_ctime_ns
        yield FileIdentity(found.st_dev, found.st_ino, found.st_size, *times)
    elif not stat.S_ISDIR(found.st_mode):
        cause = f"{str(path)!r} is not a regular file, so nothing tells whether it has changed"
        raise Error("E_FILE", cause, "Save it to a file first, or load it without sharing.")
    elif (found.st_dev, found.st_ino) not in folders:  # A link may lead back up.
        folders.add((found.st_dev, found.st_ino))
        for child in sorted(path.iterdir()):
            if not child.name.startswith(".") and (child.is_file() or child.is_dir()):
                yield child.name
                yield from _identities(child, folders)


def of_files(paths: Iterable[PathLike]) -> list[FileIdentity | str]:
    """Follows links. A folder stands for all that it holds, and an index for its shards too."""
    found: list[FileIdentity | str] = []
    for path in map(Path, paths):
        is_index = path.name.endswith(_reader.INDEX)
        try:
            for part in _reader.Reader(path).paths if is_index else [path]:
                found += _identities(part, set())
        except OSError as error:
            cause = f"cannot read {error.filename!r}: {error.strerror}"
            raise Error("E_FILE", cause, "Check the path and its permissions.") from None
    return found


def wait_for_tick(files: Iterable[FileIdentity | str]) -> None:
    """Waits until a further write to any of the files would give it another ctime."""
    now, waits = time.time_ns(), [0]
    for file in files:
        if isinstance(file, FileIdentity):
            tick = _FINE_TICK_NS if file.ctime_ns % 10**9 else _COARSE_TICK_NS
            waits.append(min(tick, file.ctime_ns + tick - now))
    time.sleep(max(waits) / 1e9)


def of_pieces(layout: object, pieces: Iterable[NDArray[np.uint8]]) -> str:
    """Hashes on several threads, and takes only as many pieces as those have room for."""
    from concurrent.futures import Future, ThreadPoolExecutor

    threads = min(_MOST_THREADS, len(os.sched_getaffinity(0)))
    hashes: list[str] = []
    started: collections.deque[Future[str]] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        for piece in pieces:
            started.append(pool.submit(_sha256, piece))
            if len(started) > threads:
                hashes.append(started.popleft().result())
        return digest([layout, hashes + [future.result() for future in started]])


def split(x: NDArray[np.uint8]) -> Iterator[NDArray[np.uint8]]:
    """The same pieces as `downloaded` gives for the same bytes."""
    return (x[at : at + _PIECE_BYTES] for at in range(0, len(x), _PIECE_BYTES))


def of_host(content: bytes | Mapping[str, Any]) -> str:
    """Of bytes, or of named arrays in host memory."""
    named = content if isinstance(content, Mapping) else {"": np.frombuffer(content, np.uint8)}
    arrays = {name: np.asarray(named[name]) for name in sorted(named)}
    for name, x in arrays.items():
        if x.dtype.hasobject:
            cause = f"the content's {name!r} is not an array of numbers"
            raise Error("E_ARGUMENT", cause, "Give bytes, or a dict of NumPy arrays.")
    layout = [(name, x.dtype.name, x.dtype.str, x.shape) for name, x in arrays.items()]
    raw = (np.ascontiguousarray(x).reshape(-1).view(np.uint8) for x in arrays.values())
    return of_pieces(layout, (piece for x in raw for piece in split(x)))


def downloaded(node: Node) -> Iterator[NDArray[np.uint8]]:
    whole = node.region
    assert whole
    whole.client.wait(whole.job)
    for at in range(0, node.nbytes, _PIECE_BYTES):
        piece = np.empty(min(_PIECE_BYTES, node.nbytes - at), np.uint8)
        part = Region(whole.owner, whole.buffer, whole.offset + at, writable=False)
        _transfer.download(Node(_types.U8, piece.shape, part), piece)
        yield piece


def of_device(nodes: Mapping[str, Node]) -> str:
    """Of named values, each in a region."""
    names = sorted(nodes)
    layout = [(name, nodes[name].type, nodes[name].shape) for name in names]
    return of_pieces(layout, (piece for name in names for piece in downloaded(nodes[name])))
