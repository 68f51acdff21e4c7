"""Moves bytes between the host and the device, and makes host arrays that both can reach."""

from __future__ import annotations

import ctypes
import math
import operator
import weakref
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _c, _evaluate, _graph, _types
from ._c import lib
from ._calls import c_shape, call
from ._client import Client, Region, current
from ._errors import Error
from ._graph import Node
from ._jobs import Job

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

# Downloads pass through shared buffers of these sizes, of which a connection keeps one each.
_STAGING_SIZES = (1 << 16, 1 << 20, 1 << 24)


class _HostMemory:
    """A shared buffer as the base of NumPy arrays, which keep it mapped."""

    def __init__(self, client: Client, size: int) -> None:
        self.region, self.size = client.allocate(size, shared=True), size
        # Its refusal would otherwise show only in a later copy.
        client.wait(client.copy((self.region, 0), (self.region, 0), 0))
        self.address: int = lib.vyre_buffer_data(self.region.buffer)
        data = (self.address, False)
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": data}


def as_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))


def host_array(shape: int | Sequence[int], dtype: DTypeLike = "f32") -> NDArray[Any]:
    """A NumPy array of zeros in memory that the device reads and writes directly.

    `x[...] = host` and `x.numpy(out=host)` then make one copy, at the speed of the bus. So do
    contiguous parts of it. Making one is slow, so reuse it.
    """
    dims, numpy_type = as_shape(shape), _types.to_numpy(_types.asked_for(dtype))
    if min(dims, default=0) < 0 or (size := math.prod(dims) * numpy_type.itemsize) >= 2**63:
        raise Error("E_SHAPE", f"{dims} is not a shape", "Give lengths of 0 or more that fit.")
    if not size:
        return np.zeros(dims, numpy_type)
    client = current()
    memory = _HostMemory(client, size)
    client.host_memory.append(weakref.ref(memory, client.host_memory.remove))
    return np.asarray(memory).view(numpy_type).reshape(dims)


def _shared_place(client: Client, address: int, size: int) -> tuple[Region, int] | None:
    for ref in client.host_memory.copy():
        memory = ref()
        if memory and 0 <= address - memory.address <= memory.size - size:
            return memory.region, address - memory.address
    return None


def _upload(region: Region, host: NDArray[Any], at: int = 0) -> None:
    """Writes a contiguous array after the jobs so far. It is free again on return."""
    client, address = region.client, host.ctypes.data
    if place := _shared_place(client, address, host.nbytes):
        client.wait(client.copy((region, at), place, host.nbytes))
    elif host.nbytes:
        try:
            call(lib.vyre_buffer_write, region.buffer, region.offset + at, address, host.nbytes)
        except Error:
            region.job = client.jobs.add_write()
            client.wait(region.job)
            raise
        region.job = client.jobs.add_write()


def fill(region: Region, host: NDArray[Any], at: int = 0) -> None:
    """Writes a new array's first value, from byte `at` on. Callers hold the client's lock."""
    try:
        _upload(region, host, at)
    finally:
        region.origin = region.job


def to_device(type_: int, shape: tuple[int, ...], host: NDArray[Any]) -> Node:
    """A new value with the bytes of a contiguous array."""
    c_shape(shape)
    client = current()
    with client.lock:
        region = client.allocate(host.nbytes)
        fill(region, host)
    return Node(type_, shape, region)


def overwrite(node: Node, host: NDArray[Any]) -> bool:
    """Uploads into the node's own memory, which recorded jobs can then go on using. False if it
    has none that can be used."""
    client = current()
    with client.lock:
        region = node.region
        if not region or region.client is not client or region.origin.error or region.job.error:
            return False
        _upload(_evaluate.claim(node), host)
    return True


class Piece(NamedTuple):
    """A part of a download."""

    client: Client
    copy: Job
    writer: Job  # Of the array.


def _copy_out(
    node: Node, to: Region, at: int, part: range, params: _c.JobParams | None
) -> Generator[Piece, None, bool]:
    """Copies some of a node's bytes. False if its own job turned out to have failed."""
    client = to.client
    with client.lock:
        region = _evaluate.stored(node).region
        assert region
        writer, was_known = region.job, region.job.error
        copy = client.copy((to, at), (region, part.start), len(part), params)
    writer.awaiters += 1
    try:
        yield Piece(client, copy, writer)
    finally:
        writer.awaiters -= 1
    if copy.error and (was_known or not writer.error or client.jobs.lost):
        writer.reported |= bool(client.jobs.lost)
        raise copy.report()
    copy.reported = True
    return not copy.error


def download_jobs(
    node: Node, host: NDArray[Any], params: _c.JobParams | None = None
) -> Generator[Piece, None, None]:
    """Fills a contiguous array from a node. The caller waits for the copy of each piece.

    Unlike vyre_buffer_read(), such a wait can be interrupted or left to an event loop.
    """
    with current().lock:
        region = (node := _evaluate.stored(node)).region
    assert region
    client, address, size = region.client, host.ctypes.data, host.nbytes
    if place := _shared_place(client, address, size):
        while not (yield from _copy_out(node, *place, range(size), params)):
            pass
        return
    room = next((room for room in _STAGING_SIZES if room >= size), _STAGING_SIZES[-1])
    staging = client.staging.pop(room, None) or client.allocate(room, shared=True)
    # As a reader it keeps the old value, should the array be updated between two pieces.
    reader = _graph.alias(node).step if size > room else None
    for start in range(0, max(size, 1), room):
        part = range(start, min(start + room, size))
        while not (
            yield from _copy_out(reader.inputs[0] if reader else node, staging, 0, part, params)
        ):
            pass
        ctypes.memmove(address + start, lib.vyre_buffer_data(staging.buffer), len(part))
    client.staging[room] = staging


def download(node: Node, host: NDArray[Any]) -> None:
    for piece in download_jobs(node, host):
        piece.client.jobs.wait(piece.copy)
