"""Downloads that wait in an asyncio loop, on the connection's descriptor."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _c, _transfer
from ._c import lib
from ._client import Client
from ._errors import Error
from ._graph import Node

if TYPE_CHECKING:
    from numpy.typing import NDArray

# By id, which is what a job's callback is given. A cancelled wait leaves its job a stale id, so a
# wake-up only means that it is time to look.
_waiting: dict[int, tuple[Client, asyncio.AbstractEventLoop, asyncio.Event]] = {}


def _wake(key: int, _job: int = 0, _error: object = None) -> None:
    if waiter := _waiting.get(key):
        waiter[1].call_soon_threadsafe(waiter[2].set)  # Another thread's loop may be dispatching.


_ON_END = _c.JobCallback(_wake)


def _dispatch(client: Client) -> None:
    if lib.vyre_dispatch(client.pointer, None):
        for key, waiter in _waiting.copy().items():
            if waiter[0] is client:
                _wake(key)


@contextlib.contextmanager
def _watching(client: Client, event: asyncio.Event) -> Iterator[_c.JobParams]:
    """Gives the parameters for jobs that set the event when they end."""
    loop, fd = asyncio.get_running_loop(), lib.vyre_fd(client.pointer)
    if fd < 0:
        raise Error("E_LIMIT", "the process is out of file descriptors", "Raise `ulimit -n`.")
    if not client.watchers[loop]:
        loop.add_reader(fd, _dispatch, client)
    client.watchers[loop] += 1
    _waiting[id(event)] = client, loop, event
    try:
        yield _c.JobParams(_ON_END, id(event))
    finally:
        del _waiting[id(event)]
        client.watchers[loop] -= 1
        if not client.watchers[loop]:
            del client.watchers[loop]
            loop.remove_reader(fd)


async def download(node: Node, host: NDArray[Any]) -> None:
    assert node.region
    client, writer, event = node.region.client, node.region.job, asyncio.Event()
    with _watching(client, event) as params, _transfer.blaming_writer(node.region):
        for job in _transfer.download_jobs(node, host, params):
            try:
                while lib.vyre_wait(client.pointer, job, 0, None) == _c.E_TIMEOUT:
                    await event.wait()
                    event.clear()
            except asyncio.CancelledError:
                for unwanted in filter(None, (job, writer)):
                    lib.vyre_cancel(client.pointer, unwanted, None)
                raise
            client.wait(job)
