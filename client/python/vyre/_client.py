"""The process's connection to the daemon: its buffers, and connecting again."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from time import monotonic
from typing import Any

from . import _c, _native
from ._c import lib
from ._calls import Handle, c_array, c_text, call, create_text
from ._errors import Error, from_c
from ._jobs import NO_JOB, WAIT_MS, Job, Jobs
from ._native import Region as Region

_MOST_BYTES_AHEAD = 1 << 24
_VYRED = bytes(Path(__file__).absolute().with_name("bin") / "vyred")
LOSSES = frozenset(("E_DEVICE_LOST", "E_DISCONNECTED", "E_NO_DAEMON"))  # Of the connection.

Place = tuple[Region, int]  # A byte within a region.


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


class Client(Handle):
    __slots__ = (
        "allocated",
        "host_memory",
        "jobs",
        "lock",
        "name",
        "pid",
        "program_room",
        "programs",
        "retaining",
        "socket",
        "staging",
        "vyred",
        "watchers",
    )

    def __init__(self, socket: bytes | None, name: bytes | None, vyred: bytes | None) -> None:
        params = _c.ConnectParams(socket, name, vyred=vyred)
        super().__init__(0, lib.vyre_disconnect)
        pointer = ctypes.c_void_p()
        try:
            call(lib.vyre_connect, ctypes.byref(params), ctypes.byref(pointer))
        finally:  # A KeyboardInterrupt is raised after the call has connected.
            self.pointer = pointer.value or 0
            if message := lib.vyre_start_message(self.pointer):
                with contextlib.suppress(AttributeError, OSError, ValueError):  # It may be closed.
                    sys.stderr.write(message.decode(errors="replace") + "\n")
        # The library knows the socket of the user's own daemon by its spelling.
        path = lib.vyre_socket_path(self.pointer)
        self.socket = path if path.startswith(b"/") else bytes(Path.cwd() / os.fsdecode(path))
        self.name, self.vyred, self.pid = name, vyred, os.getpid()
        self.jobs = Jobs(self.pointer)
        self.lock = self.jobs.lock  # Held from deciding where values are until the job is sent.
        self.allocated = 0  # Bytes, ever.
        # Jobs that keep their inputs alive until they end, each with `allocated` as it began.
        self.retaining: collections.deque[tuple[Job, int]] = collections.deque()
        # What other modules keep for each connection.
        self.programs: collections.OrderedDict[Hashable, Any] = collections.OrderedDict()
        self.program_room = 0  # Grows with the most programs that one job has had.
        self.staging: dict[int, Region] = {}
        self.host_memory: list[weakref.ref[Any]] = []
        self.watchers: collections.Counter[object] = collections.Counter()

    def job_in_the_way(self, size: int) -> Job:
        """The job that must end before this much more is allocated.

        The daemon makes an allocation wait for memory that has been released. It cannot know that
        retained inputs soon will be, so only a little is allocated ahead of them.
        """
        if not self.retaining:
            return NO_JOB
        with self.lock:
            while self.retaining and self.retaining[0][0].number <= self.jobs.ended:
                self.retaining.popleft()
            limit = self.allocated + size - _MOST_BYTES_AHEAD
            early = itertools.takewhile(lambda entry: entry[1] < limit, self.retaining)
            return max((job for job, _ in early), key=lambda job: job.number, default=NO_JOB)

    def allocate(self, size: int, *, shared: bool = False) -> Region:
        """The caller holds the lock until it has submitted the job that first writes it."""
        if not shared:
            self.jobs.wait(self.job_in_the_way(size))
            self.allocated += size
        return _native.allocate(self, size, shared)

    def buffer_of(self, region: Region) -> int:
        if region.client is not self:
            raise region.client.why_out_of_reach()
        return region.buffer

    def is_open(self) -> bool:
        if self.pid == os.getpid():
            self.jobs.poll()
        return self.pid == os.getpid() and not self.jobs.lost

    def why_out_of_reach(self) -> Error:
        """The error for using an array of this connection once it has been replaced."""
        if not self.is_open() and (lost := self.jobs.lost):
            fix = (
                "Make the array again, or restore all of it, and not a view, with x[...] = values."
            )
            return Error(lost.code, f"an array's data was lost: {lost.cause}", fix)
        cause = "an array belongs to a connection from before fork() or vyre.connect()"
        fix = "Make the array again here, or share it with vyre.publish and vyre.attach."
        return Error("E_DISCONNECTED", cause, fix)

    def submit(self, tasks: Sequence[_c.Task], params: _c.JobParams | None = None) -> Job:
        number, array = ctypes.c_uint64(), c_array(_c.Task, tasks)
        arguments = array, len(tasks), params and ctypes.byref(params), ctypes.byref(number)
        with self.lock:
            call(lib.vyre_submit, self.pointer, *arguments)
            return self.jobs.add(number.value)

    def copy(self, to: Place, from_: Place, size: int, params: Any = None) -> Job:
        return self.copy_all([(to, from_, size)], params)

    def copy_all(self, copies: Sequence[tuple[Place, Place, int]], params: Any = None) -> Job:
        """Submits one job that makes all these copies: each to, from, and of how many bytes."""
        tasks = []
        for to, from_, size in copies:
            tasks.append(task := _c.Task(_c.TASK_COPY, size=size))
            task.to, task.to_offset = self.buffer_of(to[0]), to[0].offset + to[1]
            task.from_, task.from_offset = self.buffer_of(from_[0]), from_[0].offset + from_[1]
        job = self.submit(tasks, params)
        job.is_copy = True
        for (region, _), _, _ in copies:
            region.job = job
        return job

    def mark(self, params: _c.JobParams | None = None) -> Job:
        """Submits a job that does nothing, and so ends when those before it have."""
        job = self.submit([], params)
        job.is_copy = True
        return job

    def patiently(self, attempt: Callable[[int, Any], int]) -> None:
        """Repeats the library's call attempt(timeout_ms, error) for as long as it times out."""
        error = _c.Error()
        while (status := attempt(WAIT_MS, ctypes.byref(error))) == _c.E_TIMEOUT:
            pass
        if status:
            raise from_c(error)

    def wait(self, job: Job) -> None:
        """Raises the job's error, if it fails."""
        self.jobs.wait(job)
        if job.error:
            raise job.report()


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

    def open(self) -> Client:
        """Connects for the first time, or to the same socket if the connection has ended."""
        with self.lock:
            old = self.client
            if old and not old.jobs.lost:
                return old
            client = Client(old.socket, old.name, old.vyred) if old else _first_client(self.socket)
            client.jobs.unreported = old.jobs.unreported if old else []
            self.replace(client)
            return client


_process = _Process()


def _script_name() -> bytes | None:
    script = os.fsencode(sys.argv[0] if sys.argv else "").rpartition(b"/")[2]
    return script if script.endswith(b".py") else None


def _first_client(socket: bytes | None, name: bytes | None = None) -> Client:
    """A daemon that the user named is theirs to start, now and after it has ended."""
    is_named = socket is not None or os.environ.get("VYRE_SOCKET")
    return Client(socket, name or _script_name(), None if is_named else _VYRED)


def current() -> Client:
    client = _process.client
    if client and monotonic() > client.jobs.poll_at:
        client.jobs.poll()
    return client if client and not client.jobs.lost else _process.open()


def connect(socket: str | os.PathLike[str] | None = None, *, name: str | None = None) -> None:
    """Opens a new connection, which all later work uses. `name` is shown by status.

    Without this call, the first use connects to $VYRE_SOCKET, else to the user's own daemon, else
    to the system's. If there is neither, it starts the user's own. Arrays of an earlier connection
    can be read, but not computed with.
    """
    path = None if socket is None else c_text(os.fsdecode(socket))
    with _process.lock:
        _process.replace(_first_client(path, c_text(name) if name else None))
        _process.socket = path


def synchronize() -> None:
    """Waits for all work that has been started, and raises its first unreported error."""
    current().jobs.synchronize()


def note_loss_reported() -> bool:
    """The program has been told that a connection ended, which covers the jobs under way on it.

    Says whether it is the latest connection.
    """
    if not (client := _process.client):
        return False
    is_lost = not client.is_open()  # That also fails those jobs.
    for job in client.jobs.unreported:
        job.reported |= job.error is not None and job.error.code in LOSSES
    return is_lost


def ask(function: Any) -> Any:
    """The answer to a call that gives JSON."""
    import json

    client = current()
    return json.loads(create_text(function, client.pointer))


def status() -> dict[str, Any]:
    """The daemon's device, tenants, connections and counters, as `vyre-client status --json`."""
    return dict(ask(lib.vyre_daemon_status))
