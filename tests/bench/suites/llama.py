"""The Llama example, with random weights of SmolLM2-135M's shape."""

from __future__ import annotations

import importlib.util
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import llamas
from harness import HERE, ROOT, Bench
from rows import Row, at_least, at_most, times_at_least, times_at_most

from . import _cuda, _llama
from ._workers import Contender, Worker

PROMPT = np.random.default_rng(0).integers(256, size=64).tolist()
ROUNDS = 2
PEER = "transformers"


@dataclass
class Decoding:
    rates: dict[int, float] = field(default_factory=dict)  # Tokens a second, by processes.
    mebibytes: float | None = None  # With eight.
    streams: set[tuple[int, ...]] = field(default_factory=set)


def used_mebibytes() -> float | None:
    """The memory in use on the GPUs, with every context and the driver's own."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(float, subprocess.check_output(query, timeout=20).split()))


def race(workers: Sequence[Worker], into: Decoding) -> None:
    """The best of some rounds, each from the common start to the end of the slowest."""
    for _ in range(ROUNDS):
        began = time.monotonic()
        for worker in workers:
            worker.tell("go")
        ends = [worker.hear() for worker in workers]
        seconds = max(end["ended"] for end in ends) - began
        rate = sum(len(end["tokens"]) - 1 for end in ends) / seconds
        into.rates[len(workers)] = max(rate, into.rates.get(len(workers), 0))
        into.streams.update(tuple(end["tokens"]) for end in ends)
        for worker in workers:
            worker.hear()


def decode(
    command: Sequence[str],
    environment: Mapping[str, str],
    crowds: Sequence[int],
    idle: float | None,
    into: Decoding,
) -> None:
    """Races each number of processes in turn. The later ones find the caches of the first."""
    workers: list[Worker] = []
    with ExitStack() as stack:
        for crowd in crowds:
            new = [
                stack.enter_context(Worker(command, environment))
                for _ in range(crowd - len(workers))
            ]
            workers += new
            for worker in new:
                worker.hear()
            race(workers, into)
            print(f"  {command[2]}, {crowd} at once: {into.rates[crowd]:,.0f} tokens/s", flush=True)
        if idle is not None and (used := used_mebibytes()):
            into.mebibytes = used - idle
        for worker in workers:
            worker.hang_up()  # So that they end side by side.


def check(config: dict[str, object], tensors: llamas.Tensors, ours: Decoding) -> None:
    assert len(ours.streams) == 1, "the streams differ from one another"
    (stream,) = ours.streams
    logits = llamas.logits(config, tensors, [*PROMPT, *stream])[len(PROMPT) - 1 : -1]
    assert _llama.worst_choice(logits, stream) <= _llama.CHOICE_TOLERANCE, "a token is not likely"


def first_token_seconds(folder: Path, environment: Mapping[str, str], runs: int) -> float:
    """The median, for the example as it is. One more run comes first, to fill caches."""
    command = [sys.executable, f"{ROOT}/examples/llama", "--model", str(folder), "--tokens", "1"]
    bytecode = {"PYTHONPYCACHEPREFIX": str(folder / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    times = []
    for _ in range(1 + runs):
        began = time.monotonic()
        with subprocess.Popen(
            command, env={**environment, **bytecode}, stdout=subprocess.PIPE
        ) as p:
            assert p.stdout
            p.stdout.read(1)
            times.append(time.monotonic() - began)
            p.stdout.read()
        assert p.returncode == 0, "the example failed"
    return statistics.median(times[1:])


def run_peers(
    bench: Bench, command: Sequence[str], folder: Path, crowds: Sequence[int]
) -> tuple[Decoding, Decoding]:
    """With a CUDA context each, and under MPS."""
    plain, shared = Decoding(), Decoding()
    if not bench.options.peers or not importlib.util.find_spec("transformers"):
        return plain, shared
    caches = {
        "TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor",
        "TRITON_CACHE_DIR": f"{folder}/triton",
    }
    environment = _cuda.without_mps() | caches
    with _cuda.optional(PEER):
        decode(command, environment, crowds, used_mebibytes(), plain)
    if bench.wants("MPS") and plain.rates and shutil.which(_cuda.MPS_CONTROL):
        cuda = Contender(Path(sys.executable), environment, bench.small)
        with _cuda.optional("MPS"), _cuda.private_mps(cuda) as mps:
            decode(command, mps.environment, [8], used_mebibytes(), shared)
    return plain, shared


def run(bench: Bench) -> Iterator[Row]:
    config, count = (llamas.TINY, 8) if bench.small else (llamas.SMOLLM2_135M, 256)
    crowds = [1, 8] if bench.wants("eight") or bench.wants("MPS") else [1]
    idle, ours = used_mebibytes(), Decoding()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        tensors = llamas.write(folder, config)

        def command(backend: str) -> list[str]:
            return [
                sys.executable,
                f"{HERE}/decoder.py",
                backend,
                name,
                *map(str, [count, *PROMPT]),
            ]

        with bench.start_daemon() as daemon:
            decode(command("vyre"), daemon.environment, crowds, idle, ours)
            check(config, tensors, ours)
            if bench.wants("first"):
                seconds = first_token_seconds(folder, daemon.environment, 1 if bench.small else 5)
                yield Row(
                    "from process start to the first token", seconds, "s", target=at_most(0.5)
                )
        plain, shared = run_peers(bench, command(PEER), folder, crowds)

    one, eight, memory = "one stream", "eight processes", "eight processes: GPU memory"
    yield Row(one, ours.rates[1], "tokens/s", PEER, plain.rates.get(1), times_at_least(4))
    yield Row(one, ours.rates[1], "tokens/s", target=at_least(1000))
    if 8 in ours.rates:
        yield Row(eight, ours.rates[8], "tokens/s", PEER, plain.rates.get(8), times_at_least(3))
        yield Row(eight, ours.rates[8], "tokens/s", f"{PEER}, MPS", shared.rates.get(8))
    if 8 in ours.rates and ours.mebibytes:
        yield Row(memory, ours.mebibytes, "MiB", PEER, plain.mebibytes, times_at_most(1 / 8))
