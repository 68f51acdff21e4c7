"""Image models through ONNX and torch.compile, and an encoder, beside CUDA graphs."""

from __future__ import annotations

import importlib
import importlib.util
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from daemon import stop
from harness import HERE, Bench
from rows import Row, at_most, times_at_least
from suites import _encoder
from suites._compare import Comparison, without_tuning
from suites._hosts import norm_error
from suites._workers import Worker

MODELS = ("resnet50", "vit_base_patch16_224", "convnext_tiny", "mobilenetv3_large_100")
SMALL_MODELS = ("test_resnet",)
OTHER = "timm:"  # Before a word of --only, it adds the model of that name.
ONNX, COMPILED, TRAINING = "ONNX", "torch.compile", "training"
PEER = "CUDA graph"
FIRST_RUN_SECONDS = 2.9
TOLERANCE, GRADIENT_TOLERANCE = 0.01, 0.2


class Targets(NamedTuple):
    mean: float
    least: float


TARGETS = {1: Targets(1.1, 0.85), 64: Targets(0.85, 0.6)}


class Case(NamedTuple):
    model: str
    route: str
    batch: int

    @property
    def name(self) -> str:
        if self.route == TRAINING:  # Without the model's name, which selects its other cases.
            return "training step"
        return f"{self.model}, {self.route}, batch {self.batch}"


class Runner:
    """A process of model_runner.py. Its daemon is its own, so a crash loses no other model."""

    def __init__(
        self, bench: Bench, stack: ExitStack, model: str, route: str, batches: list[int]
    ) -> None:
        self.name, self.is_ready = f"{model}, {route}", False
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        daemon = stack.enter_context(bench.start_daemon("", without_tuning()))
        arguments = [route, model.removeprefix(OTHER), self.folder, *batches]
        command = [sys.executable, str(HERE / "model_runner.py"), *map(str, arguments)]
        self._worker = Worker(command, daemon.environment)
        stack.callback(stop, self._worker.process)

    def _hear(self) -> Any:
        self.is_ready = False
        try:
            answer = self._worker.hear()
        except TimeoutError:  # It must not use the GPU while others are timed.
            stop(self._worker.process)
            raise
        self.is_ready = True
        return answer

    def await_compiling(self) -> None:
        self._hear()

    def measure(self, batch: int) -> Any:
        assert self.is_ready, "its process has failed"
        self._worker.tell(str(batch))
        figures = self._hear()
        assert figures, "its first call failed; see the messages above"
        return figures


def _first_run_name(model: str) -> str:
    return f"{model}, first run"


def _wanted(bench: Bench) -> tuple[list[Case], list[str]]:
    """The cases to time, and the models whose first run is timed."""
    usual, many = (SMALL_MODELS, 2) if bench.small else (MODELS, 64)
    others = [word.partition(",")[0] for word in bench.options.only if word.startswith(OTHER)]
    models = list(dict.fromkeys([*usual, *others]))
    cases = [Case(*each) for each in itertools.product(models, (ONNX, COMPILED), (1, many))]
    if bench.options.only:  # It would make the whole suite wait for its long compile.
        cases.append(Case(usual[0], TRAINING, many))
    firsts = [model for model in models if bench.wants(_first_run_name(model))]
    return [case for case in cases if bench.wants(case.name)], firsts


def _start_runners(
    bench: Bench, stack: ExitStack, cases: Sequence[Case], firsts: Sequence[str]
) -> dict[tuple[str, str], Runner]:
    batches: dict[tuple[str, str], list[int]] = {(model, ONNX): [] for model in firsts}
    for case in cases:
        batches.setdefault((case.model, case.route), []).append(case.batch)
    return {key: Runner(bench, stack, *key, each) for key, each in batches.items()}


class Models:
    """This process's side: the references and the peers. It is made once PyTorch is needed."""

    def __init__(self, comparison: Comparison, names: Sequence[str]) -> None:
        self._comparison, self._torch = comparison, comparison.host.xp
        self._zoo = importlib.import_module("image_models")
        self._peers = importlib.import_module("suites._model_peers")
        self._expected: dict[tuple[str, int, bool], Any] = {}
        self._models = {}
        self._torch.set_num_threads(4)  # The runners need the other cores.
        for name in names:
            with comparison.guarded(name):
                self._models[name] = self._zoo.create(name.removeprefix(OTHER))

    def _expect(self, model: str, batch: int, trains: bool = False) -> Any:
        if (key := (model, batch, trains)) not in self._expected:
            arguments = self._comparison, self._models[model], batch
            self._expected[key] = self._peers.expected(*arguments, trains=trains)
        return self._expected[key]

    def measure(self, case: Case, runner: Runner) -> Row:
        trains = case.route == TRAINING
        figures, peer = runner.measure(case.batch), self._expect(case.model, case.batch, trains)
        error = norm_error(np.load(runner.folder / f"{case.batch}.npy"), peer.results.numpy())
        seconds = figures["seconds"]
        line = f"  {case.name:48}{seconds * 1e3:8.3f} ms, error {error:.2%}"
        line += f", {figures['launches']} launches, first {figures['first']:.1f} s"
        if peer.seconds:
            line += f"; peer {peer.seconds * 1e3:.3f} ms, error {peer.error:.2%}"
            line += f", {peer.seconds / seconds:.2f}x"
        print(line, flush=True)
        limit = GRADIENT_TOLERANCE if trains else TOLERANCE
        assert error <= max(limit, 2 * (peer.error or 0)), f"the result is off by {error:.1%}"
        has_target = case.model in MODELS and case.batch in TARGETS and not trains
        target = times_at_least(TARGETS[case.batch].least) if has_target else None
        theirs = peer.seconds and case.batch / peer.seconds
        return Row(case.name, case.batch / seconds, "images/s", PEER, theirs, target)

    def first_run(self, model: str, runner: Runner) -> Row:
        assert runner.is_ready, "its export has failed"
        name, x = _first_run_name(model), self._zoo.images(self._models[model], 1).numpy()
        prepare = importlib.import_module("vyre.onnx").prepare
        self._comparison.restart_daemon()
        began = time.perf_counter()
        prepared = prepare(runner.folder / "model.onnx", products="f16")
        loaded = time.perf_counter()
        (logits,) = prepared.run(x)
        seconds = time.perf_counter() - loaded
        print(f"  {name:48}{seconds:8.3f} s, after {loaded - began:.1f} s to prepare", flush=True)
        with self._torch.no_grad():
            error = norm_error(logits, self._models[model](self._torch.from_numpy(x)).numpy())
        assert error <= TOLERANCE, f"the result is off by {error:.1%}"
        return Row(
            name, seconds, "s", target=at_most(FIRST_RUN_SECONDS) if model in MODELS else None
        )


def _geometric_means(rows: dict[Case, Row]) -> Iterator[Row]:
    for route, batch in itertools.product((ONNX, COMPILED), TARGETS):
        found = [rows[case] for model in MODELS if (case := Case(model, route, batch)) in rows]
        if len(found) == len(MODELS):
            ours = statistics.geometric_mean(row.vyre for row in found)
            peers = [row.peer for row in found if row.peer]
            peer = statistics.geometric_mean(peers) if len(peers) == len(found) else None
            name = f"geometric mean, {route}, batch {batch}"
            yield Row(name, ours, "images/s", PEER, peer, times_at_least(TARGETS[batch].mean))


def run(bench: Bench) -> Iterator[Row]:
    if not all(map(importlib.util.find_spec, ("torch", "timm", "onnx"))):
        print("  This suite needs torch, timm and onnx.", flush=True)
        return
    cases, firsts = _wanted(bench)
    with ExitStack() as stack:
        runners = _start_runners(bench, stack, cases, firsts)
        comparison = stack.enter_context(Comparison(bench))
        models = Models(comparison, list(dict.fromkeys(model for model, _ in runners)))
        for runner in runners.values():  # Nothing is timed until they have all fallen quiet.
            with comparison.guarded(runner.name):
                runner.await_compiling()
        rows: dict[Case, Row] = {}
        for case in cases:
            with comparison.guarded(case.name):
                rows[case] = models.measure(case, runners[case.model, case.route])
                yield rows[case]
        yield from _geometric_means(rows)
        if bench.wants(_encoder.NAME):
            with comparison.guarded(_encoder.NAME):
                yield _encoder.measure(comparison, bench.small)
        for model in firsts:
            with comparison.guarded(_first_run_name(model)):
                yield models.first_run(model, runners[model, ONNX])
        comparison.finish()
