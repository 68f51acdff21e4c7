"""Runs a loaded program on regions, as a recorded job once the same regions come again."""

from __future__ import annotations

import collections
import ctypes
import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from . import _c
from ._c import lib
from ._calls import Handle, c_array, create, create_text, each
from ._client import Client, Owned, Region
from ._errors import from_c
from ._jobs import Job
from ._native import use_regions

_MOST_PROGRAMS = 2048  # For each connection, beyond its `program_room`.
_MOST_RECORDINGS = 16  # For each program.

_Value = TypeVar("_Value")
_replay = lib.unchecked("vyre_replay")


def cached(
    cache: collections.OrderedDict[Hashable, _Value],
    limit: int,
    key: Hashable,
    make: Callable[[], _Value],
) -> _Value:
    """The entry for the key, made if need be in place of the least recently used one."""
    value = cache.get(key)
    if value is None:
        value = cache[key] = make()
        if len(cache) > limit:
            cache.popitem(last=False)
    else:
        cache.move_to_end(key)
    return value


class Binding:
    """One choice of regions. Its recording holds their memory, so it ends with any of them."""

    __slots__ = (
        "__weakref__",
        "_add_job",
        "_after",
        "_error",
        "_job",
        "_pointer",
        "_watches",
        "recording",
    )

    def __init__(self, regions: Sequence[Region], forget: Callable[[object], None]) -> None:
        self.recording: Owned | None = None
        self._watches = [weakref.ref(region, forget) for region in regions]

    def record(self, client: Client, task: _c.Task, slot_count: int) -> None:
        pointer = create(lib.vyre_record, client.pointer, ctypes.byref(task), 1)
        self.recording = Owned(client, pointer, lib.vyre_recording_destroy)
        # Made once, since that would take a good part of a replay's time.
        self._job, self._error = ctypes.c_uint64(), _c.Error()
        self._add_job = client.jobs.unfinished.append
        self._pointer = ctypes.c_void_p.from_param(pointer)
        results = ctypes.byref(self._job), ctypes.byref(self._error)
        self._after = ctypes.c_size_t.from_param(slot_count), *results

    def replay(self, cells: bytes) -> Job:
        count, job_out, error_out = self._after
        if _replay(self._pointer, cells, count, None, job_out, error_out):
            raise from_c(self._error)
        job = Job()  # As Jobs.add() does, without the cost of calling it.
        job.number = self._job.value
        self._add_job(job)
        return job


class Launcher:
    """A program in the daemon. Callers hold the client's lock.

    Its calls take a region for each buffer parameter and, as bytes, a cell for each scalar. Both
    are in the parameters' order, and the regions given to `fix` go in at `fixed_at`.
    """

    def __init__(self, client: Client, program: Handle, fixed_at: int = 0) -> None:
        self.client, self._program = client, program
        self._load()
        self._failures = client.jobs.failures
        self._fixed_at = fixed_at
        self._fixed: list[Region] = []
        self._bindings: dict[bytes, Binding] = {}

    @functools.cached_property
    def _is_scalar(self) -> list[bool]:
        params = each(lib.vyre_program_param, self._program.pointer)
        return [param.contents.access == _c.BY_VALUE for param in params]

    def _load(self) -> None:
        module = create(lib.vyre_module_load, self.client.pointer, self._program.pointer)
        self._module = Owned(self.client, module, lib.vyre_module_destroy)
        self._first_job: Job | None = None

    def explain(self) -> str:
        if not self._first_job or self._first_job.error:
            self._load()  # The daemon may have refused it before.
        return create_text(lib.vyre_module_explain, self._module.pointer)

    def fix(self, regions: list[Region]) -> None:
        if regions != self._fixed:
            self._fixed = regions
            self._bindings.clear()

    def module(self) -> int:
        """For a job's task. Whoever submits the job then calls `note`."""
        if self._first_job and self._first_job.error:
            self._load()  # The daemon may have refused it for lack of room.
        return self._module.pointer

    def note(self, job: Job) -> None:
        self._first_job = self._first_job or job

    def run(self, regions: Sequence[Region], cells: bytes) -> Job:
        self.module()
        job = self.client.submit([self._task(regions, _c.ARG_CELL, memoryview(cells).cast("Q"))])
        self.note(job)
        return job

    def replay(self, regions: list[Region], cells: bytes) -> tuple[Job, Binding | None]:
        """The job and, if that is a replay, what was replayed."""
        key = use_regions(regions)
        binding = self._bindings.get(key)
        # The daemon may have refused a recording, so none outlasts a failure.
        if binding is None or self._failures != self.client.jobs.failures:
            self._remember(key, regions)
            return self.run(regions, cells), None
        if binding.recording is None:
            count = len(cells) // 8
            binding.record(self.client, self._task(regions, _c.ARG_SLOT, range(count)), count)
        return binding.replay(cells), binding

    def _remember(self, key: bytes, regions: Sequence[Region]) -> None:
        this = weakref.ref(self)

        def forget(_: object) -> None:
            if launcher := this():
                launcher._bindings.pop(key, None)

        if self._failures != self.client.jobs.failures:
            self._failures = self.client.jobs.failures
            self._bindings.clear()
        for oldest in list(self._bindings)[: 1 - _MOST_RECORDINGS]:
            self._bindings.pop(oldest, None)
        self._bindings[key] = Binding(regions, forget)

    def _task(self, regions: Sequence[Region], kind: int, values: Sequence[int]) -> _c.Task:
        every = [*regions[: self._fixed_at], *self._fixed, *regions[self._fixed_at :]]
        use_regions(every)
        buffers = ((_c.ARG_BUFFER, self.client.buffer_of(r), r.offset) for r in every)
        scalars = ((kind, None, value) for value in values)
        args = [next(scalars if is_scalar else buffers) for is_scalar in self._is_scalar]
        return _c.Task(_c.TASK_RUN, 0, self._module.pointer, c_array(_c.Arg, args), len(args))


def launcher_for(client: Client, key: Hashable, build: Callable[[], Handle]) -> Launcher:
    """The program with this key, which is built and loaded unless the connection has it."""
    programs: collections.OrderedDict[Hashable, Launcher] = client.programs
    limit = _MOST_PROGRAMS + client.program_room
    return cached(programs, limit, key, lambda: Launcher(client, build()))
