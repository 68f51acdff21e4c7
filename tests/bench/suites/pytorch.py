"""PyTorch programs on the vyre device, beside the same programs on CUDA."""

from __future__ import annotations

import importlib.util
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from harness import HERE, Bench
from rows import Row, at_most, times_at_least, times_at_most

from ._workers import Worker
from .llama import used_mebibytes

ROUNDS = 3
FIRST_PROMPT, LONGER_PROMPT = 64, 203  # No length of the second request occurs in the first.
EAGER, INDUCTOR = "eager CUDA", "Inductor with CUDA graphs"


class Figures(NamedTuple):
    rate: float | None = None  # The best round's work in a second.
    ready: float | None = None  # The seconds that the first round took, beyond a later one's.
    mebibytes: float | None = None


@contextmanager
def started(
    bench: Bench, environment: Mapping[str, str], arguments: Sequence[str], count: int = 1
) -> Iterator[tuple[list[Worker], float]]:
    """Processes that have done their first round, with empty caches, and how long that took."""
    command = [sys.executable, HERE / "torch_cases.py", *arguments]
    command.append("small" if bench.small else "full")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        caches = {"TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor", "TRITON_CACHE_DIR": folder}
        variables = {**environment, **caches, "CUDA_MPS_PIPE_DIRECTORY": "/nonexistent"}
        workers = [stack.enter_context(Worker(command, variables)) for _ in range(count)]
        yield workers, max([worker.hear()["seconds"] for worker in workers])
        for worker in workers:
            worker.hang_up()
        for worker in workers:
            worker.process.wait()  # It checks its results first.


def one_round(workers: Sequence[Worker], prompt: int = FIRST_PROMPT) -> tuple[float, float]:
    """The work that they do together, and the seconds from the first start to the last end."""
    for worker in workers:
        worker.tell(str(prompt))
    ends = [worker.hear() for worker in workers]
    seconds = max(end["ended"] for end in ends) - min(end["began"] for end in ends)
    return sum(end["work"] for end in ends), seconds


def rate(workers: Sequence[Worker], prompt: int = FIRST_PROMPT) -> float:
    work, seconds = one_round(workers, prompt)
    return work / seconds


def measure(bench: Bench, device: str, case: str, how: str, count: int = 1) -> Figures:
    if device == "cuda" and not has_cuda(bench):
        return Figures()
    with ExitStack() as stack:
        idle = used_mebibytes()
        daemon = stack.enter_context(bench.start_daemon()) if device == "vyre" else None
        environment = daemon.environment if daemon else os.environ
        workers, first = stack.enter_context(
            started(bench, environment, [device, case, how], count)
        )
        work, seconds = min(one_round(workers) for _ in range(ROUNDS))
        used = used_mebibytes()
        mebibytes = None if used is None or idle is None else used - idle
        return Figures(work / seconds, first - seconds, mebibytes)


def has_cuda(bench: Bench) -> bool:
    """This process does not ask PyTorch, since a context of its own would count as memory."""
    return bench.options.peers and used_mebibytes() is not None


def eager_generate(bench: Bench) -> Iterator[Row]:
    peer_new = peer_seen = None
    if has_cuda(bench):
        with started(bench, os.environ, ["cuda", "generate", "eager"]) as (workers, _):
            peer_new = rate(workers, LONGER_PROMPT)
            peer_seen = max(rate(workers, LONGER_PROMPT) for _ in range(ROUNDS))
    with (
        bench.start_daemon() as daemon,
        started(bench, daemon.environment, ["vyre", "generate", "eager"]) as (workers, _),
    ):
        before = daemon.status()["pipelines"]["compiled"]
        new = rate(workers, LONGER_PROMPT)
        compiled = daemon.status()["pipelines"]["compiled"] - before
        seen = max(rate(workers, LONGER_PROMPT) for _ in range(ROUNDS))
    target = times_at_least(0.6)
    yield Row("generate, eager, new lengths", new, "tokens/s", EAGER, peer_new, target)
    yield Row("generate, eager, lengths seen", seen, "tokens/s", EAGER, peer_seen, target)
    yield Row("generate, eager, a second request", compiled, "pipelines", target=at_most(0))


def rows(bench: Bench) -> Iterator[Row]:
    def row(name: str, ours: float | None, unit: str, *peer: object) -> Row:
        assert ours is not None
        return Row(name, ours, unit, *peer)  # type: ignore[arg-type]

    if bench.wants(name := "generate, compiled"):
        ours, peer = (measure(bench, each, "generate", "compiled") for each in ("vyre", "cuda"))
        yield row(name, ours.rate, "tokens/s", INDUCTOR, peer.rate, times_at_least(1.5))
        yield row(f"{name}: ready", ours.ready, "s", INDUCTOR, peer.ready, times_at_most(1 / 3))
    for title, case in (("BERT-base", "bert"), ("ResNet-50", "resnet")):
        if bench.wants(name := f"{title}, compiled"):
            ours, peer = (
                measure(bench, "vyre", case, "compiled"),
                measure(bench, "cuda", case, "eager"),
            )
            yield row(name, ours.rate, "calls/s", EAGER, peer.rate, times_at_least(1.5))
    ratios = {
        how: r for how, r in (("eager", 0.35), ("compiled", 0.5)) if bench.wants(f"GPT-2, {how}")
    }
    peer = measure(bench, "cuda", "finetune", "eager") if ratios else Figures()
    for how, ratio in ratios.items():
        ours = measure(bench, "vyre", "finetune", how)
        yield row(
            f"fine-tuning GPT-2, {how}",
            ours.rate,
            "steps/s",
            EAGER,
            peer.rate,
            times_at_least(ratio),
        )
    if bench.wants(name := "eight generate processes"):
        ours, peer = (measure(bench, each, "generate", "shared", 8) for each in ("vyre", "cuda"))
        yield row(name, ours.rate, "tokens/s", EAGER, peer.rate)
        if ours.mebibytes:
            memory = f"{name}: GPU memory"
            yield row(memory, ours.mebibytes, "MiB", EAGER, peer.mebibytes, times_at_most(1 / 8))


def run(bench: Bench) -> Iterator[Row]:
    if not importlib.util.find_spec("transformers"):
        print("  This suite needs torch and transformers.", flush=True)
        return
    if bench.wants("generate, eager"):
        yield from eager_generate(bench)
    yield from rows(bench)
