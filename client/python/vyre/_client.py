"""The process's connection to the daemon: its buffers, and waiting for its jobs."""

from __future__ import annotations

import collections
import ctypes
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from . import _c
from ._c import lib
from ._calls import Handle, c_text, call, create, create_text
from ._errors import Error, from_c

# Python runs signal handlers only between calls, so a wait is made of short ones.
_WAIT_MS = 50
_CANCEL_MS = 1000
_CANCELLABLE_JOBS = 65536


class Owned(Handle):
    """An object of the library that keeps its connection open."""

    __slots__ = ("client",)

    def __init__(self, client: Client, pointer: int, destroy: Any) -> None:
        super().__init__(pointer, destroy)
        self.client = client

    def __del__(self) -> None:
        # The collector finalises a cycle in any order, and disconnecting destroys everything.
        if self.client.pointer:
            self._destroy(self.pointer)


class Region:
    """Where an array's bytes begin in a buffer, and the job that last wrote them, or 0."""

    __slots__ = (
        "__weakref__",
        "buffer",
        "client",
        "is_state",
        "job",
        "offset",
        "owner",
        "serial",
        "writable",
    )

    def __init__(self, owner: Owned, buffer: int, offset: int, *, writable: bool) -> None:
        self.owner, self.client = owner, owner.client
        self.buffer, self.offset, self.writable = buffer, offset, writable
        self.serial = next(self.client.serials)  # Unlike its id, never that of another.
        self.job = 0
        self.is_state = False  # It is updated in place, so it had a value before that job.


class Client(Handle):
    __slots__ = (
        "failures",
        "host_memory",
        "jobs",
        "lock",
        "programs",
        "serials",
        "staging",
        "watchers",
    )

    def __init__(self, pointer: int) -> None:
        super().__init__(pointer, lib.vyre_disconnect)
        self.lock = threading.RLock()  # Held from deciding where values are until the job is sent.
        self.jobs: collections.deque[int] = collections.deque(maxlen=_CANCELLABLE_JOBS)
        self.serials = itertools.count()
        self.failures = 0  # That waits have reported.
        # What other modules keep for each connection.
        self.programs: collections.OrderedDict[Hashable, Any] = collections.OrderedDict()
        self.staging: dict[int, Region] = {}
        self.host_memory: list[weakref.ref[Any]] = []
        self.watchers: collections.Counter[object] = collections.Counter()

    def allocate(self, size: int, *, shared: bool = False) -> Region:
        params = _c.BufferParams(size, shared)
        buffer = create(lib.vyre_buffer_create, self.pointer, ctypes.byref(params))
        return Region(Owned(self, buffer, lib.vyre_buffer_destroy), buffer, 0, writable=True)

    def buffer_of(self, region: Region) -> int:
        if region.client is not self:
            cause = "an array belongs to a connection from before fork() or vyre.connect()"
            fix = "Make the array again here, or share it with vyre.publish and vyre.attach."
            raise Error("E_DISCONNECTED", cause, fix)
        return region.buffer

    def submit(self, task: _c.Task, params: _c.JobParams | None = None) -> int:
        job = ctypes.c_uint64()
        arguments = ctypes.byref(task), 1, params and ctypes.byref(params), ctypes.byref(job)
        call(lib.vyre_submit, self.pointer, *arguments)
        self.jobs.append(job.value)
        return job.value

    def copy(
        self, to: tuple[Region, int], from_: tuple[Region, int], size: int, params: Any = None
    ) -> int:
        """Submits a copy between two places, each a region and a byte within it."""
        task = _c.Task(_c.TASK_COPY, size=size)
        task.to, task.to_offset = self.buffer_of(to[0]), to[0].offset + to[1]
        task.from_, task.from_offset = self.buffer_of(from_[0]), from_[0].offset + from_[1]
        to[0].job = self.submit(task, params)
        return to[0].job

    def patiently(self, attempt: Callable[[int, Any], int]) -> None:
        """Repeats attempt(timeout_ms, error) for as long as it times out. Ctrl-C cancels."""
        error = _c.Error()
        try:
            while (status := attempt(_WAIT_MS, ctypes.byref(error))) == _c.E_TIMEOUT:
                pass
        except KeyboardInterrupt:
            self.failures += 1
            self._cancel_unfinished()
            raise
        if status:
            self.failures += 1
            raise from_c(error)

    def wait(self, job: int) -> None:
        if job and lib.vyre_wait(self.pointer, job, 0, None):
            self.patiently(lambda ms, error: lib.vyre_wait(self.pointer, job, ms, error))

    def check(self, regions: Iterable[Region]) -> None:
        """Refuses to read the result of a failed job, which the daemon does only until the failure
        is reported. State stays readable, so that an interrupted training run can be saved."""
        for region in regions if self.failures else ():
            if region.job and not region.is_state and region.client is self:
                error = _c.Error()
                status = lib.vyre_wait(self.pointer, region.job, 0, ctypes.byref(error))
                if status and status != _c.E_TIMEOUT:
                    raise from_c(error)

    def _cancel_unfinished(self) -> None:
        # Jobs end in order. Newest first, so that none starts when the one before it stops.
        for job in reversed(self.jobs.copy()):
            if lib.vyre_wait(self.pointer, job, 0, None) != _c.E_TIMEOUT:
                break
            lib.vyre_cancel(self.pointer, job, None)
        lib.vyre_sync(self.pointer, _CANCEL_MS, None)  # The interruption stands for their errors.


class _Process:
    """Holds the connection that arrays use. A forked child starts with none."""

    def __init__(self) -> None:
        self.socket: bytes | None = None
        self.forget()
        os.register_at_fork(after_in_child=self.forget)

    def forget(self) -> None:
        self.lock = threading.Lock()
        self.replace(None)

    def replace(self, client: Client | None) -> None:
        old: Client | None = getattr(self, "client", None)
        self.client = client
        if old:  # Its caches would keep it open after its last array had gone.
            old.programs.clear()
            old.staging.clear()


_process = _Process()


def _open(socket: bytes | None, name: str | None) -> Client:
    script = os.fsencode(sys.argv[0] if sys.argv else "").rpartition(b"/")[2]
    label = c_text(name) if name else script if script.endswith(b".py") else None
    return Client(create(lib.vyre_connect, ctypes.byref(_c.ConnectParams(socket, label))))


def current() -> Client:
    if _process.client is None:
        with _process.lock:
            _process.client = _process.client or _open(_process.socket, None)
    return _process.client


def connect(socket: str | os.PathLike[str] | None = None, *, name: str | None = None) -> None:
    """Opens a new connection, which all later work uses. `name` is shown by status.

    Without this call, the first use connects to $VYRE_SOCKET, else to the user's own daemon, else
    to the system's. Arrays of an earlier connection can be read, but not computed with.
    """
    path = None if socket is None else c_text(os.fsdecode(socket))
    with _process.lock:
        _process.replace(_open(path, name))
        _process.socket = path


def synchronize() -> None:
    """Waits for all work that has been started, and raises its first unreported error."""
    client = current()
    client.patiently(lambda ms, error: lib.vyre_sync(client.pointer, ms, error))


def ask(function: Any) -> Any:
    """The answer to a call that gives JSON."""
    import json

    client = current()
    return json.loads(create_text(function, client.pointer))


def status() -> dict[str, Any]:
    """The daemon's device, tenants, connections and counters, as `vyre-client status --json`."""
    return dict(ask(lib.vyre_daemon_status))
