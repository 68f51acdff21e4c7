"""The sharing suite's cases of tiny jobs. Every contender runs them through the same worker."""

from __future__ import annotations

import os
import pwd
import shutil
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext

from daemon import Daemon
from harness import Bench
from rows import Row, Target, at_least, at_most, beside_peers, times_at_least, times_at_most

from . import _cuda
from ._cuda import CONTEXTS, LOW_PRIORITY, MPS, MPS_PRIORITIES
from ._monitoring import device_times, scraping
from ._processes import processor_seconds, resident_bytes
from ._workers import (
    MEMORY_SECONDS,
    Contender,
    Load,
    Timing,
    Worker,
    groups_that_last,
    run_alone,
    run_together,
    set_loads,
)

CLIENTS = 8
KERNEL_SECONDS = 0.004
IN_FLIGHT = Load(lanes=2, batch=32)
VULKAN = "raw Vulkan"
PAUSE_SECONDS = 0.3

Figures = dict[str, float]


def one_client(workers: list[Worker], seconds: float) -> Figures:
    timing = run_alone(workers[0], Load(), seconds)
    return {"p50": timing.p50_us, "p99": timing.p99_us}


def eight_clients(workers: list[Worker], seconds: float) -> Figures:
    timings = run_together(dict.fromkeys(workers, Load()), seconds)
    return {
        "together": sum(timing.jobs_per_s for timing in timings),
        "p50": statistics.median(timing.p50_us for timing in timings),
    }


def many_in_flight(workers: list[Worker], seconds: float) -> Figures:
    timings = run_together(dict.fromkeys(workers, IN_FLIGHT), seconds)
    return {"together": sum(timing.jobs_per_s for timing in timings)}


def beside_neighbour(
    workers: list[Worker], seconds: float, pause: float = PAUSE_SECONDS
) -> Figures:
    small, big = workers[:2]
    set_loads({small: Load()})
    time.sleep(pause)  # Until the scheduler has forgotten the small worker's first jobs.
    load = Load(groups_that_last(big, KERNEL_SECONDS), lanes=2)
    alone = run_alone(big, load, seconds / 2)
    tiny, slowed = run_together({small: Load(), big: load}, seconds * 1.5)
    return {
        "p99": tiny.p99_us,
        "p50": tiny.p50_us,
        "neighbour keeps": 100 * slowed.jobs_per_s / alone.jobs_per_s,
        "its kernel alone": 1e3 / alone.jobs_per_s,
    }


# The cases that need only a contender's own workers, and how many.
PLAIN_CASES = {
    "one": (one_client, 1),
    "eight": (eight_clients, CLIENTS),
    "flight": (many_in_flight, CLIENTS),
    "neighbour": (beside_neighbour, 2),
}
TITLES = {
    "one": "one client, one tiny job at a time",
    "eight": "eight such clients",
    "flight": "eight clients, 64 jobs in flight each",
    "neighbour": "tiny job by a neighbour",
    "priority": "the same at high priority",
}
UNITS = {
    "p50": "us",
    "p99": "us",
    "together": "jobs/s",
    "neighbour keeps": "%",
    "its kernel alone": "ms",
}
# By case and figure: the peer that it is set against, if any, and the target.
TARGETS = {
    ("one", "p50"): (VULKAN, times_at_most(2)),
    ("eight", "together"): (CONTEXTS, times_at_least(18)),
    ("flight", "together"): ("", at_least(500_000)),
    ("neighbour", "p99"): ("", at_most(120)),
    ("neighbour", "neighbour keeps"): ("", at_least(88)),
    ("priority", "p99"): (MPS_PRIORITIES, times_at_most(1)),
    ("priority", "neighbour keeps"): ("", at_least(80)),
}


class TinyJobs:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.seconds = 0.1 if bench.small else 0.4
        self.pause = PAUSE_SECONDS if bench.small else MEMORY_SECONDS
        self.peers: dict[str, dict[str, Figures]] = defaultdict(dict)  # By case, then by peer.

    def through(self, daemon: Daemon, *options: str) -> Contender:
        program = self.bench.programs / "bench-vyre"
        return Contender(program, daemon.environment, self.bench.small, options)

    # --- Peers

    def measure_plain_cases(self, peer: str, workers: list[Worker]) -> None:
        for case, (measure, _) in PLAIN_CASES.items():
            if self.bench.wants(case):
                self.peers[case][peer] = measure(workers, self.seconds)

    def measure_mps(self, mps: Contender, count: int) -> None:
        with mps.workers(count) as workers:
            set_loads(dict.fromkeys(workers, Load()))
            _cuda.check_used(mps)
            self.measure_plain_cases(MPS, workers)
            if self.bench.wants("priority"):
                with _cuda.with_variables(mps, **LOW_PRIORITY).worker() as big:
                    figures = beside_neighbour([workers[0], big], self.seconds)
                    self.peers["priority"][MPS_PRIORITIES] = figures

    def measure_cuda(self) -> None:
        counts = [count for case, (_, count) in PLAIN_CASES.items() if self.bench.wants(case)]
        cuda = _cuda.own_contexts(self.bench) if counts or self.bench.wants("priority") else None
        if not cuda:
            return
        with _cuda.optional(CONTEXTS), cuda.workers(max(counts, default=0)) as workers:
            set_loads(dict.fromkeys(workers, Load()))  # None is still starting while one is timed.
            self.measure_plain_cases(CONTEXTS, workers)
        if shutil.which(_cuda.MPS_CONTROL):
            with _cuda.optional(MPS), _cuda.private_mps(cuda) as mps:
                self.measure_mps(mps, max(counts, default=1))

    # --- vyre

    def compare(self, case: str, figures: Figures) -> Iterator[Row]:
        for figure, value in figures.items():
            against, target = TARGETS.get((case, figure), ("", None))
            row = Row(f"{TITLES[case]}: {figure}", value, UNITS[figure], against, None, target)
            peers = {peer: theirs[figure] for peer, theirs in self.peers[case].items()}
            yield from beside_peers(row, peers)

    def plain_case(self, case: str) -> Iterator[Row]:
        measure, count = PLAIN_CASES[case]
        with self.through(self.bench.daemon).workers(count) as workers:
            yield from self.compare(case, measure(workers, self.seconds))

    def one(self) -> Iterator[Row]:
        program = self.bench.programs / "bench-vulkan"
        options = ["-d", self.bench.daemon.status()["device"]["name"]]
        with Contender(program, os.environ, self.bench.small, options).workers(1) as workers:
            self.peers["one"] = {VULKAN: one_client(workers, self.seconds), **self.peers["one"]}
        yield from self.plain_case("one")

    def neighbour(self) -> Iterator[Row]:
        with self.through(self.bench.daemon).workers(2) as workers:
            yield from self.compare(
                "neighbour", beside_neighbour(workers, self.seconds, self.pause)
            )

    def priority(self) -> Iterator[Row]:
        with (
            self.bench.start_daemon("[tenant default]\npriority = high\n") as daemon,
            self.through(daemon).worker() as small,
            self.through(daemon, "-n").worker() as big,
        ):
            figures = beside_neighbour([small, big], self.seconds, self.pause)
            yield from self.compare("priority", figures)

    def slicing(self) -> Iterator[Row]:
        testing = ",".join(filter(None, [os.environ.get("VYRE_TESTING"), "no-slicing"]))
        with (
            self.bench.start_daemon(environment={"VYRE_TESTING": testing}) as other,
            self.through(other).worker() as unsliced,
            self.through(self.bench.daemon).worker() as sliced,
        ):
            set_loads({unsliced: Load()})
            load = Load(groups_that_last(sliced, KERNEL_SECONDS), lanes=2)
            # In turns, so that a drifting clock rate treats both alike.
            rates = [
                run_alone(worker, load, self.seconds / 2).jobs_per_s
                for worker in (sliced, unsliced, unsliced, sliced)
            ]
        ours, theirs = (rates[0] + rates[3]) / 2, (rates[1] + rates[2]) / 2
        yield Row("a big job alone", ours, "jobs/s", "unsliced", theirs, times_at_least(0.98))

    def metrics(self) -> Iterator[Row]:
        daemon = self.bench.daemon
        timings: dict[bool, list[Timing]] = {False: [], True: []}
        with self.through(daemon).worker() as worker:
            run_alone(worker, Load(), self.seconds / 2)
            for scraped in (False, True, True, False) * 4:
                with scraping(daemon) if scraped else nullcontext():
                    timings[scraped].append(run_alone(worker, Load(), self.seconds / 2))
        for figure in ("p50", "p99"):
            without, ours = (
                statistics.median(getattr(timing, f"{figure}_us") for timing in timings[scraped])
                for scraped in (False, True)
            )
            name = f"tiny job while metrics are collected: {figure}"
            yield Row(name, ours, "us", "not collected", without, times_at_most(1.05))

    def weights(self) -> Iterator[Row]:
        if os.geteuid() != 0:
            print("The case of weighted tenants needs root, to act as two users.", file=sys.stderr)
            return
        config = "[daemon]\nsocket_mode = 0666\n[tenant heavy]\nuser = nobody\nweight = 3\n"
        with (
            self.bench.start_daemon(config) as daemon,
            self.through(daemon, "-u", str(pwd.getpwnam("nobody").pw_uid)).worker() as heavy,
            self.through(daemon).worker() as light,
        ):
            long = Load(groups_that_last(light, KERNEL_SECONDS), lanes=4)
            short = Load(max(1, long.groups // 4), lanes=8, batch=4)
            set_loads({heavy: short})
            before = device_times(daemon)
            if "heavy" not in before:
                raise RuntimeError("this system does not tell the daemon which user a client is")
            heavy_timing, light_timing = run_together({heavy: short, light: long}, self.seconds * 3)
            charged = {name: ns - before.get(name, 0) for name, ns in device_times(daemon).items()}
        # All groups cost the same, so this does not rest on the daemon's own accounts.
        ratio = heavy_timing.jobs_per_s * short.groups / (light_timing.jobs_per_s * long.groups)
        yield Row("tenants weighted 3 to 1: work done", ratio, "to 1", target=Target(2.85, 3.15))
        ratio = charged.pop("heavy") / sum(charged.values())
        yield Row("tenants weighted 3 to 1: time charged", ratio, "to 1")

    def idle(self) -> Iterator[Row]:
        daemon, count = self.bench.daemon, 100 if self.bench.small else 1000
        device_before = daemon.status()["memory"]["allocated_bytes"]
        resident_before = resident_bytes(daemon.pid)
        with Worker([self.bench.programs / "bench-idle", str(count)], daemon.environment) as holder:
            holder.hear()
            resident = resident_bytes(daemon.pid) - resident_before
            device = daemon.status()["memory"]["allocated_bytes"] - device_before
            time.sleep(self.seconds / 2)
            busy_before, seconds = processor_seconds(daemon.pid), self.seconds * 3
            time.sleep(seconds)
            busy = (processor_seconds(daemon.pid) - busy_before) / seconds
        name = f"{count:,} idle clients"
        yield Row(f"{name}: device memory", device, "bytes", target=at_most(0))
        yield Row(f"{name}: daemon's, each", resident / count / 1024, "KiB", target=at_most(64))
        yield Row(f"{name}: processor", 100 * busy, "% of a core", target=at_most(0.1))

    def cases(self) -> dict[str, Callable[[], Iterator[Row]]]:
        return {
            "idle": self.idle,  # First, before the daemon's heap has room to spare.
            "one": self.one,
            "eight": lambda: self.plain_case("eight"),
            "flight": lambda: self.plain_case("flight"),
            "neighbour": self.neighbour,
            "priority": self.priority,
            "slicing": self.slicing,
            "metrics": self.metrics,
            "weights": self.weights,
        }
