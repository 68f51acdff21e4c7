"""The steps of the GPU test. Each raises a Failure, or says what it did."""

import itertools
import json
import os
import random
import re
import shlex
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from answers import Answer, known_answers
from watched import Daemon, Failure, Setup, cold_daemon

CORES = len(os.sched_getaffinity(0))
CROWD = min(64, max(16, 8 * CORES))
SHORT_ANSWERS = 48
SHORT_OPS = 16
# The kinds of random program, and how many of each one process tries.
BATCHES = {"kernel": 4, "tensor": 4, "block": 2, "large": 1}
SWAPPED_PROGRAMS = 8  # One batch of test_property's.
SWAPPING_CLIENTS = 24


@dataclass(frozen=True)
class Run:
    setup: Setup
    seed: int
    short: bool
    enough_at: float  # No more work is started after this time.
    deadline: float


def selftest(run: Run) -> str:
    """Runs each op's example, from a few clients that stay connected."""
    with cold_daemon(run.setup, run.deadline) as daemon:
        listing = subprocess.check_output([daemon.client, "ops"], text=True, timeout=10)
        ops = re.findall(r"^  (\w+) ", listing, re.MULTILINE)
        if run.short:
            ops = random.Random(run.seed).sample(ops, SHORT_OPS)
        parts = [ops[i::4] for i in range(4)]
        daemon.watch(lambda part: daemon.run(daemon.client, "selftest", *part), parts, len(parts))
    device = daemon.status["device"]
    return f"{len(ops)} ops on {device['name']}, {device['driver']}"


def check_answer(daemon: Daemon, answer: Answer) -> None:
    words = ["run", *answer.arguments(), "--json"]
    output = daemon.run(daemon.client, *words)
    if difference := answer.difference(json.loads(output[output.index("{") :])):
        raise Failure(f"{difference} ({answer.source}), from\nvyre-client {shlex.join(words)}")


def crowd(run: Run) -> str:
    """Has a new process check each known answer, many at once, on one cold daemon after another.

    The daemon then makes pipelines and submits work at the same time. A race between those two in
    a driver may show in only one round of five, and hardly ever with a dozen clients.
    """
    chance = random.Random(run.seed)
    rounds = checked = pipelines = 0
    while not rounds or time.monotonic() < run.enough_at:
        answers = known_answers(chance)[: SHORT_ANSWERS if run.short else None]
        with cold_daemon(run.setup, run.deadline) as daemon:
            daemon.watch(partial(check_answer, daemon), answers, CROWD)
            compiled = daemon.status["pipelines"]["compiled"]
            if compiled < len(answers) / 2:
                raise Failure(f"{len(answers)} answers made only {compiled} new pipelines")
        rounds, checked, pipelines = rounds + 1, checked + len(answers), pipelines + compiled
    return f"{checked} answers, {pipelines} pipelines, {CROWD} at a time, cold starts: {rounds}"


def try_programs(daemon: Daemon, kind: str, seed: int, count: int) -> None:
    daemon.run(
        daemon.setup.build / "tests/bin/test_property",
        VYRE_PROPERTY_SEED=str(seed),
        VYRE_PROPERTY_COUNT=str(count),
        CK_RUN_CASE=kind,
        CK_FORK="no",  # A child of Check's would outlive a kill.
        VYRE_TEST_SOCKET=str(daemon.socket),
    )


def random_programs(run: Run) -> str:
    """Compares the device with the interpreter, from several processes with seeds of their own."""
    kinds = [kind for kind in BATCHES if kind != "large" or not run.short]
    workers = max(len(kinds), min(CORES // 2, 8))
    seeds = {kind: itertools.count(run.seed, BATCHES[kind]) for kind in kinds}
    tried: list[str] = []

    def work(daemon: Daemon, kind: str) -> None:
        while True:
            try_programs(daemon, kind, next(seeds[kind]), BATCHES[kind])
            tried.extend([kind] * BATCHES[kind])
            if time.monotonic() >= run.enough_at:
                return

    # The last job may wait alone for a large kernel's compile. A stall shows in the health sooner.
    patient = replace(run.setup, silence_seconds=2 * run.setup.silence_seconds)
    with cold_daemon(patient, run.deadline) as daemon:
        each = itertools.islice(itertools.cycle(kinds), workers)
        daemon.watch(partial(work, daemon), each, workers)
        if daemon.status["jobs"]["done"] < len(tried):
            raise Failure(f"the daemon ran fewer jobs than the {len(tried)} programs")
    counts = Counter(tried)
    return f"{len(tried)} programs: " + ", ".join(f"{counts[kind]} {kind}" for kind in kinds)


def soak(run: Run) -> str:
    """Has unruly clients share a daemon, and kills them at random. Each kernel ends by itself."""
    seconds = max(1, round(run.enough_at - time.monotonic()))
    with cold_daemon(run.setup, run.deadline) as daemon:
        command = [run.setup.build / "bin/vyre-soak", daemon.socket, seconds, run.seed, CROWD]
        daemon.watch(lambda words: daemon.run(*map(str, words)), [command], 1)
    return f"{daemon.status['jobs']['done']} jobs in {seconds} s, {CROWD} clients"


def swap(run: Run) -> str:
    """Runs the soak and then random programs, each with four times more data than `memory`."""
    settings = "memory = 8MiB\nswap = 512MiB\nhost_memory = 1GiB\n"
    with cold_daemon(run.setup, run.deadline, settings) as daemon:
        # The soak counts what the daemon holds, so it comes first and runs alone.
        seconds = max(1, round(run.enough_at - time.monotonic()))
        command = [run.setup.build / "bin/vyre-soak", "--swap", daemon.socket, seconds, run.seed]
        clients = SWAPPING_CLIENTS // (3 if run.short else 1)
        daemon.watch(lambda words: daemon.run(*map(str, words)), [[*command, clients]], 1)
        seeds = [run.seed + i * SWAPPED_PROGRAMS for i in range(0 if run.short else 2)]
        daemon.watch(lambda seed: try_programs(daemon, "swap", seed, SWAPPED_PROGRAMS), seeds, 2)
    jobs = daemon.status["jobs"]["done"]
    return f"{jobs} jobs, from {seconds} s of the soak and {len(seeds) * SWAPPED_PROGRAMS} programs"


@dataclass(frozen=True)
class Step:
    perform: Callable[[Run], str]
    seconds: float  # For how long it starts more work.
    time_out: float


# With the bounded waits after a failure, the time-outs add up to less than three minutes.
STEPS = {
    "selftest": Step(selftest, 0, 25),
    "crowd": Step(crowd, 30, 45),
    "random": Step(random_programs, 15, 50),
    "soak": Step(soak, 12, 25),
    "swap": Step(swap, 4, 20),
}
