"""Downloads that wait in an asyncio loop, on the connection's descriptor."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _c, _transfer
from ._c import lib
from ._client import Client, current
from ._errors import Error
from ._graph import Node
from ._jobs import Job
from ._stored import needs_remaking

if TYPE_CHECKING:
    from numpy.typing import NDArray

# By id, which is what a job's callback is given. A cancelled wait leaves its job a stale id, so a
# wake-up only means that it is time to look.
_waiting: dict[int, tuple[asyncio.AbstractEventLoop, asyncio.Event]] = {}


def _wake(key: int, _job: int, _error: object) -> None:
    if waiter := _waiting.get(key):
        waiter[0].call_soon_threadsafe(waiter[1].set)  # Another thread's loop may be dispatching.


_ON_END = _c.JobCallback(_wake)


def _dispatch(client: Client) -> None:
    with client.lock:  # To the library, a callback is the report of a failure.
        lib.vyre_dispatch(client.pointer, None)
        client.jobs.poll()


@contextlib.contextmanager
def _watching(client: Client) -> Iterator[None]:
    """Has the loop run the client's callbacks."""
    loop, fd = asyncio.get_running_loop(), lib.vyre_fd(client.pointer)
    if fd < 0:
        raise Error("E_LIMIT", "the process is out of file descriptors", "Raise `ulimit -n`.")
    if not client.watchers[loop]:
        loop.add_reader(fd, _dispatch, client)
    client.watchers[loop] += 1
    try:
        yield
    finally:
        client.watchers[loop] -= 1
        if not client.watchers[loop]:
            del client.watchers[loop]
            loop.remove_reader(fd)


async def _ended(client: Client, job: Job, event: asyncio.Event) -> None:
    with _watching(client):
        while not client.jobs.poll(job):
            await event.wait()
            event.clear()


def _would_block(node: Node, client: Client) -> bool:
    """Whether starting to compute the node has to wait for earlier jobs."""
    if not node.region and client.job_in_the_way(node.nbytes).number:
        return True
    return bool(client.jobs.unfinished) and needs_remaking(node, client)


async def download(node: Node, host: NDArray[Any]) -> None:
    event = asyncio.Event()
    params = _c.JobParams(_ON_END, id(event))
    _waiting[id(event)] = asyncio.get_running_loop(), event
    try:
        client = current()
        if _would_block(node, client):
            await _ended(client, client.mark(params), event)
        for client, copy, writer in _transfer.download_jobs(node, host, params):
            try:
                await _ended(client, copy, event)
            except asyncio.CancelledError:
                client.jobs.cancel(copy)
                if writer.awaiters == 1 and not (writer.is_needed or writer.is_copy):
                    client.jobs.cancel(writer)
                raise
    finally:
        del _waiting[id(event)]
