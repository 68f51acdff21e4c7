"""PyTorch programs on the vyre device, beside the same programs on CUDA."""

from __future__ import annotations

import importlib.util
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from harness import HERE, Bench
from rows import Row, at_most, times_at_least, times_at_most

from ._workers import Worker
from .llama import used_mebibytes

ROUNDS = 3
FIRST_PROMPT, LONGER_PROMPT = 64, 203  # No length of the second request occurs in the first.
EAGER, INDUCTOR = "eager CUDA", "Inductor with CUDA graphs"


class Case(NamedTuple):
    name: str
    program: str
    how: str
    unit: str
    ratio: float
    peer: str = EAGER


EAGER_GENERATE = Case("generate, eager", "generate", "eager", "tokens/s", 0.6)
COMPILED_GENERATE = Case("generate, compiled", "generate", "compiled", "tokens/s", 1.5, INDUCTOR)
CASES = (
    EAGER_GENERATE,
    COMPILED_GENERATE,
    Case("BERT-base, compiled", "bert", "compiled", "calls/s", 1.5),
    Case("ResNet-50, compiled", "resnet", "compiled", "calls/s", 1.5),
    Case("fine-tuning GPT-2, eager", "finetune", "eager", "steps/s", 0.35),
    Case("fine-tuning GPT-2, compiled", "finetune", "compiled", "steps/s", 0.5),
)


class Round(NamedTuple):
    seconds: float  # From the first start to the last end.
    work: float

    @property
    def rate(self) -> float:
        return self.work / self.seconds


class Program:
    """Processes with empty caches and, on vyre, a daemon of their own."""

    def __init__(self, bench: Bench, stack: ExitStack, arguments: list[str], count: int) -> None:
        self.daemon = stack.enter_context(bench.start_daemon()) if arguments[0] == "vyre" else None
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        variables = {
            **(self.daemon.environment if self.daemon else os.environ),
            "TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor",
            "TRITON_CACHE_DIR": folder,
            "CUDA_MPS_PIPE_DIRECTORY": "/nonexistent",
        }
        size = "small" if bench.small else "full"
        command = [sys.executable, str(HERE / "torch_cases.py"), *arguments, size]
        self.workers = [stack.enter_context(Worker(command, variables)) for _ in range(count)]

    def begin(self, prompt: int = FIRST_PROMPT) -> None:
        for worker in self.workers:
            worker.tell(str(prompt))

    def end(self) -> Round:
        ends = [worker.hear() for worker in self.workers]
        seconds = max(end["ended"] for end in ends) - min(end["began"] for end in ends)
        return Round(seconds, sum(end["work"] for end in ends))

    def round(self, prompt: int = FIRST_PROMPT) -> Round:
        self.begin(prompt)
        return self.end()

    def pipelines(self) -> int:
        return int(self.daemon.status()["pipelines"]["compiled"]) if self.daemon else 0


@contextmanager
def started(bench: Bench, each: list[list[str]], count: int = 1) -> Iterator[list[Program]]:
    """They load their models side by side, and at the end they check their results."""
    with ExitStack() as stack:
        programs = [Program(bench, stack, arguments, count) for arguments in each]
        workers = [worker for program in programs for worker in program.workers]
        for worker in workers:
            worker.hear()
        yield programs
        for worker in workers:
            worker.hang_up()
        for worker in workers:
            worker.process.wait()


def devices(bench: Bench) -> list[str]:
    """This process does not ask PyTorch, since a context of its own would count as memory."""
    return ["vyre", "cuda"] if bench.options.peers and used_mebibytes() is not None else ["vyre"]


def best_rounds(sides: list[Program], prompt: int = FIRST_PROMPT) -> list[Round]:
    """The sides take turns, so that a busy spell of the host's slows both."""
    rounds = [[side.round(prompt) for side in sides] for _ in range(ROUNDS)]
    return [min(each) for each in zip(*rounds, strict=True)]


def rate_row(case: Case, rounds: list[Round], detail: str = "") -> Row:
    ours, peer, *_ = *(each.rate for each in rounds), None
    assert ours is not None
    return Row(case.name + detail, ours, case.unit, case.peer, peer, times_at_least(case.ratio))


def eager_generate(sides: list[Program]) -> Iterator[Row]:
    before = sides[0].pipelines()
    yield rate_row(EAGER_GENERATE, [side.round(LONGER_PROMPT) for side in sides], ": new lengths")
    compiled = sides[0].pipelines() - before
    yield Row(f"{EAGER_GENERATE.name}: those compile", compiled, "pipelines", target=at_most(0))
    yield rate_row(EAGER_GENERATE, best_rounds(sides, LONGER_PROMPT), ": repeated")


def compiled_generate(sides: list[Program]) -> Iterator[Row]:
    firsts, bests = [side.round() for side in sides], best_rounds(sides)
    yield rate_row(COMPILED_GENERATE, bests)
    ours, peer, *_ = *(a.seconds - b.seconds for a, b in zip(firsts, bests, strict=True)), None
    assert ours is not None
    yield Row(f"{COMPILED_GENERATE.name}: ready", ours, "s", INDUCTOR, peer, times_at_most(1 / 3))


def single_processes(bench: Bench, cases: list[Case]) -> list[Row]:
    """One program is timed at a time, while the others wait."""
    each = [
        [device, case.program, case.how if device == "vyre" or case.peer != EAGER else "eager"]
        for case in cases
        for device in devices(bench)
    ]
    rows, step = list[Row](), len(devices(bench))
    with started(bench, each) as programs:
        sides = {case: programs[i * step : (i + 1) * step] for i, case in enumerate(cases)}
        warming = [side for case in cases if case is not COMPILED_GENERATE for side in sides[case]]
        for side in warming:
            side.begin()
        for side in warming:
            side.end()
        for case in cases:
            if case is EAGER_GENERATE:
                rows += eager_generate(sides[case])
            elif case is COMPILED_GENERATE:
                rows += compiled_generate(sides[case])
            else:
                rows.append(rate_row(case, best_rounds(sides[case])))
    return rows


def eight_mebibytes(bench: Bench, device: str) -> list[float]:
    """After the first request, which compiles, and after the second. Empty without a GPU."""
    idle, used = used_mebibytes(), []
    with started(bench, [[device, "generate", "shared"]], 8) as (program,):
        for _ in range(2):
            program.round()
            used.append(used_mebibytes())
    return [each - idle for each in used if each is not None and idle is not None]


def run(bench: Bench) -> Iterator[Row]:
    if not importlib.util.find_spec("transformers"):
        print("  This suite needs torch and transformers.", flush=True)
        return
    yield from single_processes(bench, [case for case in CASES if bench.wants(case.name)])
    if bench.wants(name := "eight processes: GPU memory"):
        sides = [eight_mebibytes(bench, device) for device in devices(bench)]
        for request, *used in zip(("first", "second"), *sides, strict=False):
            ours, peer, *_ = *used, None
            detail = f", after the {request} request"
            if ours:  # A daemon on the CPU device takes none.
                yield Row(name + detail, ours, "MiB", EAGER, peer, times_at_most(1 / 8))
