"""Moves bytes between the host and the device, and makes host arrays that both can reach."""

from __future__ import annotations

import contextlib
import ctypes
import math
import operator
import weakref
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _c, _types
from ._c import lib
from ._calls import c_shape, call
from ._client import Client, Region, current
from ._errors import Error
from ._graph import Node, Step

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

# Downloads pass through shared buffers of these sizes, of which a connection keeps one each.
_STAGING_SIZES = (1 << 16, 1 << 20, 1 << 24)


class _HostMemory:
    """A shared buffer as the base of NumPy arrays, which keep it mapped."""

    def __init__(self, client: Client, size: int) -> None:
        self.region, self.size = client.allocate(size, shared=True), size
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
    dims, numpy_type = as_shape(shape), _types.to_numpy(_types.of(dtype))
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


def upload(region: Region, host: NDArray[Any]) -> None:
    """Writes a contiguous array after the jobs so far. It is free again on return."""
    client, address = region.client, host.ctypes.data
    if place := _shared_place(client, address, host.nbytes):
        client.wait(client.copy((region, 0), place, host.nbytes))
    else:
        call(lib.vyre_buffer_write, region.buffer, region.offset, address, host.nbytes)
        region.job = 0


def to_device(type_: int, shape: tuple[int, ...], host: NDArray[Any]) -> Node:
    """A new value with the bytes of a contiguous array."""
    c_shape(shape)
    region = current().allocate(host.nbytes)
    upload(region, host)
    return Node(type_, shape, region)


def download_jobs(
    node: Node, host: NDArray[Any], params: _c.JobParams | None = None
) -> Generator[int, None, None]:
    """Fills a contiguous array from a stored node. The caller waits for each job that it yields.

    Unlike vyre_buffer_read(), such a wait can be interrupted or left to an event loop.
    """
    assert node.region
    client, address, size = node.region.client, host.ctypes.data, host.nbytes
    client.check([node.region])
    if place := _shared_place(client, address, size):
        yield client.copy(place, (node.region, 0), size, params)
        return
    room = next((room for room in _STAGING_SIZES if room >= size), _STAGING_SIZES[-1])
    staging = client.staging.pop(room, None) or client.allocate(room, shared=True)
    # As a reader it keeps the old value, should the array be updated between two pieces.
    reader = Step((), [node]) if size > room else None
    for start in range(0, max(size, 1), room):
        source, count = (reader.inputs[0] if reader else node).region, min(room, size - start)
        assert source
        yield client.copy((staging, 0), (source, start), count, params)
        ctypes.memmove(address + start, lib.vyre_buffer_data(staging.buffer), count)
    client.staging[room] = staging


@contextlib.contextmanager
def blaming_writer(region: Region) -> Generator[None, None, None]:
    """A copy fails if the job before it did, and that job's error is the one that explains."""
    writer = region.job
    try:
        yield
    except Error as error:
        try:
            region.client.wait(writer)
        except Error as earlier:
            raise earlier from None
        raise error


def download(node: Node, host: NDArray[Any]) -> None:
    assert node.region
    with blaming_writer(node.region):
        for job in download_jobs(node, host):
            node.region.client.wait(job)
