"""Directs worker processes: clients/worker.c, on vyre, raw Vulkan or CUDA."""

from __future__ import annotations

import json
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daemon import STOP_SECONDS, stop

MAX_GROUPS = 1 << 22
# For 2 s after a light client's last job, the daemon on a GPU cuts the others' work finer.
MEMORY_SECONDS = 2.5


@dataclass(frozen=True)
class Load:
    """As in clients/backend.h. By default, one tiny job at a time."""

    groups: int = 0
    lanes: int = 1
    batch: int = 1


@dataclass(frozen=True)
class Timing:
    jobs_per_s: float
    p50_us: float
    p99_us: float


class Worker:
    """A process that answers in lines of JSON, within a time limit that it sets on itself."""

    def __init__(self, command: Sequence[str | Path], environment: Mapping[str, str]) -> None:
        self.name = Path(command[0]).name
        self.process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.hang_up()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(STOP_SECONDS)
        stop(self.process)
        if self.process.returncode and not failure:
            raise self._failure()

    def _failure(self) -> RuntimeError:
        return RuntimeError(f"{self.name} ended with status {self.process.wait(STOP_SECONDS)}")

    def hang_up(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def tell(self, line: str) -> None:
        assert self.process.stdin
        try:
            self.process.stdin.write(f"{line}\n".encode())
        except BrokenPipeError:
            raise self._failure() from None

    def hear(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise self._failure()
        return json.loads(line)


@dataclass(frozen=True)
class Contender:
    """A way to reach the device."""

    program: Path
    environment: Mapping[str, str]
    small: bool
    options: Sequence[str] = ()

    def worker(self) -> Worker:
        patience = 120 if self.small else 20
        return Worker([self.program, "-t", str(patience), *self.options], self.environment)

    @contextmanager
    def workers(self, count: int) -> Iterator[list[Worker]]:
        with ExitStack() as stack:
            workers = [stack.enter_context(self.worker()) for _ in range(count)]
            for worker in workers:
                stack.callback(worker.hang_up)  # So that they end side by side.
            yield workers


def set_loads(loads: Mapping[Worker, Load]) -> None:
    for worker, load in loads.items():
        worker.tell(f"load {load.groups} {load.lanes} {load.batch}")
    for worker in loads:
        worker.hear()


def run_together(loads: Mapping[Worker, Load], seconds: float) -> list[Timing]:
    """Times the workers over the same stretch, after a fifth as long to warm up."""
    set_loads(loads)
    start = time.monotonic_ns() + int(seconds * 0.2e9)
    for worker in loads:
        worker.tell(f"run {start} {start + int(seconds * 1e9)}")
    return [Timing(**worker.hear()) for worker in loads]


def run_alone(worker: Worker, load: Load, seconds: float) -> Timing:
    return run_together({worker: load}, seconds)[0]


def groups_that_last(worker: Worker, seconds: float) -> int:
    """The size of the long kernel for this length of job, approached from below to be safe."""
    groups = 32
    for _ in range(6):
        factor = seconds * run_alone(worker, Load(groups, lanes=2), 0.02).jobs_per_s
        groups = max(1, min(round(groups * min(factor, 64)), MAX_GROUPS))
        if 0.9 < factor < 1.1:
            break
    return groups
