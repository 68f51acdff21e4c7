"""Keeps the record of a connection's jobs: which have ended, and which of those failed."""

from __future__ import annotations

import collections
import ctypes
import threading
import time
from collections.abc import Callable

from . import _c
from ._c import lib
from ._errors import Error, from_c

# Python runs signal handlers only between calls, so a wait is made of short ones.
WAIT_MS = 50
_CANCEL_MS = 1000
# News from the daemon is read at least this often while the connection is in use. No daemon
# restarts in less time.
_POLL_SECONDS = 0.001
_MOST_UNREPORTED = 256
# A job that fails with one of these has not begun, or was stopped on purpose.
_LEAVE_STATE_READABLE = frozenset(
    ("E_QUOTA", "E_DEVICE_MEMORY", "E_HOST_MEMORY", "E_LIMIT", "E_DEPENDENCY", "E_CANCELLED")
)

_progress = lib.unchecked("vyre_job_progress")


class Job:
    """Its fields are defaults of the class, which makes one quicker to create."""

    number = 0
    error: Error | None = None  # Set once it is known to have failed.
    reported = False  # The program has been told of that error.
    is_copy = False
    is_needed = False  # Cancelling it would lose more than one array's value.
    spoils_state = False  # What it was updating may hold garbage, from it or from an earlier job.
    awaiters = 0
    on_success: Callable[[], None] | None = None
    culprit: Job | None = None  # An earlier job, whose failure was the reason for this one's.

    def report(self) -> Error:
        """The error to raise. Each is new, since an exception keeps its frames' arrays alive."""
        assert self.error
        self.reported = True
        if self.culprit:
            return self.culprit.report()
        return type(self.error)(*self.error.args)


NO_JOB = Job()


class Jobs:
    """The daemon refuses to read what a failed job should have written, but only until the library
    hands over the failure. That happens under `lock`, so whoever holds it from checking the inputs'
    jobs until submitting never computes with garbage."""

    def __init__(self, pointer: int) -> None:
        self.lock = threading.RLock()
        self.ended = 0  # How all requests up to this one ended is known.
        self.failures = 0
        self.lost: Error | None = None  # Why the connection is over, once it is.
        self.poll_at = 0.0
        self.unfinished: collections.deque[Job] = collections.deque()
        self.unreported: list[Job] = []
        self._refusal: Error | None = None
        self._spoiled_until = 0  # Jobs up to this one were sent before a failure was known.
        self._pointer = ctypes.c_void_p(pointer)

    def add(self, number: int) -> Job:
        job = Job()
        job.number = number
        self.unfinished.append(job)
        return job

    def add_write(self) -> Job:
        """The job with which the library has just written to a buffer."""
        progress = _c.JobProgress()
        lib.vyre_job_progress(self._pointer, 0, 0, ctypes.byref(progress), None)
        job = self.add(progress.last_job)
        job.is_copy = True
        return job

    def poll(self, job: Job = NO_JOB, timeout_ms: int = 0) -> bool:
        """Reads the news, and says whether the job has ended, in whatever way."""
        number, progress = ctypes.c_uint64(job.number), _c.JobProgress()
        status = _progress(self._pointer, number, timeout_ms, ctypes.byref(progress), None)
        self.poll_at = time.monotonic() + _POLL_SECONDS
        if self.lost or (status and status != _c.E_TIMEOUT):
            self._lose()
        elif progress.ended > self.ended:
            with self.lock:
                self._settle(progress)
        return job.number <= self.ended

    def wait(self, job: Job) -> None:
        """Until the job has ended, in whatever way. Ctrl-C cancels."""
        try:
            while job.number > self.ended:
                self.poll(job, WAIT_MS)
        except KeyboardInterrupt:
            self.interrupt()
            raise

    def _settle(self, progress: _c.JobProgress) -> None:
        failures = self._take_failures() if progress.last_failure > self.ended else []
        ended = max(progress.ended, failures[0][0]) if failures else progress.ended
        unfinished = self.unfinished
        while unfinished and unfinished[0].number <= ended:
            job = unfinished.popleft()
            if not (failures or job.on_success or self._refusal):
                continue
            failed = False
            while failures and failures[-1][0] <= job.number:
                number, error = failures.pop()
                self._refusal, failed = self._refusal or error, number == job.number
            if failed and self._refusal:
                self._fail(job, self._refusal)
            elif job.on_success:
                job.on_success()
            job.on_success = self._refusal = None
        # The refusal of a buffer or a program explains the failure of the job that follows it.
        self._refusal = self._refusal or (failures[-1][1] if failures else None)
        if ended > self.ended:
            self.ended = ended

    def _take_failures(self) -> list[tuple[int, Error]]:
        """Latest first."""
        failures, number, error = [], ctypes.c_uint64(), _c.Error()
        while lib.vyre_take_failure(self._pointer, ctypes.byref(number), ctypes.byref(error)):
            failures.append((number.value, from_c(error)))
        return sorted(failures, key=lambda failure: -failure[0])

    def _fail(self, job: Job, error: Error) -> None:
        job.error = error
        self.failures += 1
        if error.code not in _LEAVE_STATE_READABLE:
            self._spoiled_until = (self.unfinished[-1] if self.unfinished else job).number
        job.spoils_state = job.number <= self._spoiled_until
        # The daemon quotes the failure that a job depended on. After a refused upload, it may
        # refuse the job's other buffers as well, with other figures.
        is_dependent = error.code == "E_DEPENDENCY"
        for earlier in reversed(self.unreported):
            assert earlier.error
            is_quoted = is_dependent and earlier.error.cause in error.cause
            is_repeated = earlier.is_copy and earlier.error.code == error.code
            if is_quoted or (is_repeated and not earlier.reported):
                job.culprit = earlier
                return
        if not is_dependent:
            self.unreported = [earlier for earlier in self.unreported if not earlier.reported]
            self.unreported.append(job)
            del self.unreported[_MOST_UNREPORTED:]

    def _lose(self) -> None:
        with self.lock:
            progress, error = _c.JobProgress(), _c.Error()
            lib.vyre_job_progress(self._pointer, 0, 0, ctypes.byref(progress), ctypes.byref(error))
            self._settle(progress)
            why = from_c(error)
            fix = "Make the call again, with new arrays. Python connects again by itself."
            self.lost = Error(why.code, why.cause, fix)
            while self.unfinished:
                self.ended = self.unfinished[0].number
                self._fail(self.unfinished.popleft(), self.lost)
            self.poll_at = 0.0

    def cancel(self, job: Job) -> None:
        """Whoever cancels a job need not be told that it failed."""
        if job.number > self.ended:
            job.reported = True
            lib.vyre_cancel(self._pointer, job.number, None)

    def interrupt(self) -> None:
        # Newest first, so that none starts when the one before it stops. Copies are short, and
        # some hold the only copy of their data.
        jobs = [job for job in reversed(self.unfinished.copy()) if not job.is_copy]
        for job in jobs:
            self.cancel(job)
        if jobs:
            self.poll(jobs[0], _CANCEL_MS)

    def synchronize(self) -> None:
        """Waits for all jobs, and raises the first error that the program has not been told of."""
        with self.lock:
            last = self.unfinished[-1] if self.unfinished else NO_JOB
        self.wait(last)
        with self.lock:
            failed = self.unreported = [job for job in self.unreported if not job.reported]
            if failed:
                error = failed[0].report()
                for job in failed:  # Such as all that were under way at a restart.
                    job.reported = bool(job.error and job.error.args == error.args)
                raise error
