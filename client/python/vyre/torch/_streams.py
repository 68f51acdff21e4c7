"""The device's one stream, in which all work runs in order, and events in it."""

from __future__ import annotations

import time
from typing import Any

import torch

from .. import _client
from .._jobs import Job
from . import _host, _storage
from ._errors import translated
from ._storage import DEVICE, Device, require_device

_DEVICE_TYPE = int(torch._C._autograd.DeviceType.PrivateUse1.value)


def started() -> tuple[_client.Client, Job]:
    """Starts all pending work, and gives a job that has ended once that work has."""
    _storage.flush()
    with translated():
        client = _client.current()
    with client.lock:
        return client, client.jobs.unfinished[-1] if client.jobs.unfinished else Job()


def finish() -> _client.Client:
    """Waits for all work, and leaves any failure to be raised by the next read."""
    client, job = started()
    client.jobs.wait(job)
    return client


class Stream(torch.Stream):
    """All instances are equal, and one never has to wait for another."""

    __module__ = "torch.vyre"

    def __new__(cls, device: Device = None, priority: int = 0) -> Stream:
        require_device(device)
        return super().__new__(cls, stream_id=0, device_index=0, device_type=_DEVICE_TYPE)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def query(self) -> bool:
        return self.record_event().query()

    def synchronize(self) -> None:
        _host.synchronize()

    def record_event(self, event: torch.Event | None = None) -> torch.Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: torch.Event) -> None:
        pass

    def wait_stream(self, stream: torch.Stream) -> None:
        pass


class Event(torch.Event):
    """With `enable_timing`, record() waits for the work so far, and then reads the clock.

    Work starts only when it is needed, so no earlier moment would divide it as the program means.
    """

    __module__ = "torch.vyre"

    _is_timed: bool
    _is_recorded = False
    _seconds: float | None = None
    _end: tuple[_client.Client, Job] | None = None

    def __new__(
        cls,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> Event:
        if interprocess:
            raise NotImplementedError(
                "vyre's events cannot be shared between processes\n"
                "Fix: Call torch.vyre.synchronize(), and then set a multiprocessing.Event."
            )
        event = super().__new__(cls, DEVICE)
        event._is_timed = enable_timing
        return event

    def record(self, stream: torch.Stream | None = None) -> None:
        self._is_recorded, self._end = True, None
        if self._is_timed:
            self._end = finish(), Job()
            self._seconds = time.perf_counter()

    def wait(self, stream: torch.Stream | None = None) -> None:
        pass

    def query(self) -> bool:
        if not self._is_recorded:
            return True
        client, job = self._end = self._end or started()
        return client.jobs.poll(job)

    def synchronize(self) -> None:
        if self._is_recorded:
            _host.synchronize()

    def elapsed_time(self, end_event: Any) -> float:
        """In milliseconds."""
        if self._seconds is None or end_event._seconds is None:
            raise RuntimeError(
                "an event has no time\n"
                "Fix: Make both events with enable_timing=True, and call record() on both."
            )
        return float(end_event._seconds - self._seconds) * 1000
