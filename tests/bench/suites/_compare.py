"""Checks and times a computation in vyre and in PyTorch, on the same data and in the same way."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import vyre
from harness import Bench
from rows import Row, Target
from suites._hosts import Random, TorchHost, best_host

ROUNDS = 5
ROUND_SECONDS = 0.015
MOST_CALLS_A_ROUND = 2000
CASE_SECONDS = 90
TOLERANCES = {"f32": 2e-4, "f16": 5e-3, "bf16": 4e-2}
# A compile counts as cold only if the driver has no cache of its own either.
NO_DRIVER_CACHE = {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}

COMPILED = "torch.compile"


@dataclass(frozen=True)
class Case:
    """One computation. Its results are what it returns, then the inputs numbered in `updates`."""

    name: str
    inputs: Sequence[Random]
    ours: Callable[..., Any]  # Takes the inputs, and allocates nothing after its first call.
    reference: Callable[..., Any]  # Takes NumPy or torch, and the inputs in f32; gives all results.
    peer: Callable[..., Any] | None = None  # Takes torch and the inputs.
    peer_name: str = COMPILED
    updates: Sequence[int] = ()
    operations: int = 0  # If given, the figure is TFLOP/s rather than GB/s.


@dataclass(frozen=True)
class Timing:
    seconds: float  # A call's.
    first_seconds: float  # The first call's, compiling included.


@dataclass(frozen=True)
class Outcome:
    case: Case
    work: float  # In what the unit counts: GB that must move, or TFLOP.
    ours: Timing
    peer: Timing | None

    @property
    def unit(self) -> str:
        return "TFLOP/s" if self.case.operations else "GB/s"

    @property
    def rate(self) -> float:
        return self.work / self.ours.seconds

    @property
    def peer_rate(self) -> float | None:
        return self.work / self.peer.seconds if self.peer else None

    def row(self, target: Target | None = None) -> Row:
        name, peer_name = self.case.name, self.case.peer_name
        return Row(name, self.rate, self.unit, peer_name, self.peer_rate, target)


def geometric_mean(name: str, outcomes: Sequence[Outcome], target: Target) -> Iterator[Row]:
    if outcomes:
        peers = [outcome.peer_rate for outcome in outcomes if outcome.peer_rate]
        peer = statistics.geometric_mean(peers) if len(peers) == len(outcomes) else None
        ours = statistics.geometric_mean(outcome.rate for outcome in outcomes)
        yield Row(
            f"{name}, geometric mean of {len(outcomes)}", ours, "GB/s", COMPILED, peer, target
        )


def reusing(program: vyre.Program, output: str, **named: Any) -> Callable[..., vyre.Array]:
    """Calls a text program as it is, always with the output buffer of its first call."""

    def call(*inputs: vyre.Array) -> vyre.Array:
        named[output] = program(*inputs, **named)
        return named[output]

    return call


def _round(call: Callable[[], object], wait: Callable[[], None], count: int) -> float:
    wait()
    began = time.perf_counter()
    for _ in range(count):
        _latest = call()  # Held during the next call, as in y = f(x).
    wait()
    return (time.perf_counter() - began) / count


def seconds_a_call(call: Callable[[], object], wait: Callable[[], None]) -> float:
    """The median of rounds of queued calls. Finding how many fill a round also warms up."""
    count = 2
    for _ in range(2):
        count = min(math.ceil(ROUND_SECONDS / _round(call, wait, count)), MOST_CALLS_A_ROUND)
    return statistics.median(_round(call, wait, count) for _ in range(ROUNDS))


def _as_list(results: Any) -> list[Any]:
    return [] if results is None else list(results) if isinstance(results, tuple) else [results]


def _time_is_up(*_: object) -> None:
    raise TimeoutError(f"the case took more than {CASE_SECONDS} s")


class Comparison(contextlib.ExitStack):
    """Runs cases on a daemon of its own. One that fails is reported, and fails the suite last."""

    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench = bench
        self._failed: list[str] = []
        self._warm = False
        caches = self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=caches, TRITON_CACHE_DIR=f"{caches}/triton")
        self._daemon = self.enter_context(contextlib.ExitStack())
        daemon = self._daemon.enter_context(bench.start_daemon("", NO_DRIVER_CACHE))
        self.host = best_host()  # Slow, so the daemon opens its device meanwhile.
        vyre.connect(daemon.socket)
        is_peer = isinstance(self.host, TorchHost) and (self.host.device == "cuda" or bench.small)
        self.peer: Any = self.host if is_peer and bench.options.peers else None

    def finish(self) -> None:
        if self._failed:
            raise RuntimeError(f"these cases failed: {'; '.join(self._failed)}")

    @contextlib.contextmanager
    def guarded(self, name: str) -> Iterator[None]:
        """Contains a failure or a hang, and replaces the daemon if that needs it."""
        signal.signal(signal.SIGALRM, _time_is_up)
        signal.alarm(CASE_SECONDS)
        try:
            yield
        except Exception as error:
            signal.alarm(0)
            self._failed.append(name)
            expected = isinstance(error, vyre.Error | AssertionError | TimeoutError)
            print(f"  {name}: FAILED: {error if expected else traceback.format_exc()}", flush=True)
            lost = getattr(error, "code", "") in ("E_DISCONNECTED", "E_DEVICE_LOST")
            if lost or isinstance(error, TimeoutError):
                self._replace_daemon(error)
            with contextlib.suppress(vyre.Error):
                vyre.synchronize()  # Takes the errors of the case's other jobs.
        finally:
            signal.alarm(0)

    def _replace_daemon(self, error: Exception) -> None:
        try:
            with self._daemon:
                raise error
        except Exception:  # Leaving the daemon's block has added the end of its log.
            print(*getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        daemon = self._daemon.enter_context(self._bench.start_daemon("", NO_DRIVER_CACHE))
        vyre.connect(daemon.socket)
        self.host.reconnected()

    def run(self, case: Case) -> Outcome | None:
        """None if the case is not wanted, or failed."""
        if self._bench.wants(case.name):
            with self.guarded(case.name):
                return self._run(case)
        return None

    def _check(self, case: Case, results: Iterator[Any], wanted: list[Any]) -> None:
        for i, (got, want) in enumerate(zip(results, wanted, strict=True)):
            error, limit = self.host.error(got, want), TOLERANCES[case.inputs[0].dtype]
            assert error <= limit, f"result {i} is wrong by {error:.3g}, and {limit:g} is allowed"

    def _run(self, case: Case) -> Outcome:
        host = self.host
        data = [host.random(given) for given in case.inputs]
        wanted = _as_list(case.reference(host.xp, *map(host.widen, data)))
        arrays = [host.to_vyre(x, given.dtype) for x, given in zip(data, case.inputs, strict=True)]
        if self.peer:
            self._warm_compilers(case)
        if isinstance(host, TorchHost):
            host.synchronize()

        launches = vyre.status()["jobs"]["launches"]
        results: list[Any] = []
        first = _round(lambda: results.extend(_as_list(case.ours(*arrays))), vyre.synchronize, 1)
        launches = vyre.status()["jobs"]["launches"] - launches
        results += [arrays[i] for i in case.updates]
        self._check(case, map(host.from_vyre, results), wanted)
        work = case.operations / 1e12 or sum(x.nbytes for x in arrays + results) / 1e9
        results.clear()
        ours = Timing(seconds_a_call(lambda: case.ours(*arrays), vyre.synchronize), first)

        peer = None
        if self.peer and case.peer:
            with self.guarded(f"{case.name}, in {case.peer_name}"):
                peer = self._time_peer(case, data, wanted)
        outcome = Outcome(case, work, ours, peer)
        line = f"  {case.name:44}{outcome.rate:9,.1f} {outcome.unit:8}{ours.seconds * 1e6:9,.1f} us"
        line += f"{launches:3} launches, first {first * 1e3:5,.0f} ms"
        print(line + (f", {peer.seconds / ours.seconds:.2f}x" if peer else ""), flush=True)
        return outcome

    def _warm_compilers(self, case: Case) -> None:
        """Has both load their compilers, so that no case is charged with that."""
        if not self._warm and case.peer_name == COMPILED:
            self._warm = True
            vyre.sin(vyre.ones(1000)).wait()
            torch = self.peer.xp
            torch.compile(lambda x: torch.sin(x))(torch.ones(1000, device=self.peer.device))

    def _time_peer(self, case: Case, data: list[Any], wanted: list[Any]) -> Timing:
        torch, wait, function = self.peer.xp, self.peer.synchronize, case.peer
        assert function
        if case.peer_name == COMPILED:
            torch.compiler.reset()  # Or it gives up on a function after eight shapes and types.
            function = torch.compile(function, fullgraph=True, dynamic=False)
        results: list[Any] = []
        first = _round(lambda: results.extend(_as_list(function(torch, *data))), wait, 1)
        try:
            self._check(case, iter(results + [data[i] for i in case.updates]), wanted)
        except AssertionError as error:  # Its accuracy is not ours to judge, but is worth knowing.
            print(f"  {case.name}: in {case.peer_name}, {error}")
        results.clear()
        return Timing(seconds_a_call(lambda: function(torch, *data), wait), first)
