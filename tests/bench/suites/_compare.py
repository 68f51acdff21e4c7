"""Checks and times a computation in vyre and in PyTorch, on the same data and in the same way."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import signal
import statistics
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import vyre
from daemon import Daemon
from harness import Bench
from rows import Row, Target
from suites._graphs import fastest
from suites._hosts import Random, TorchHost, best_host
from suites._timing import ROUND_SECONDS, discarding, seconds_a_call, time_round

CASE_SECONDS = 90
TOLERANCES = {"f32": 2e-4, "f16": 5e-3, "bf16": 4e-2}
# A compile counts as cold only if the driver has no cache of its own either.
NO_DRIVER_CACHE = {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}

COMPILED = "torch.compile"


def without_tuning() -> dict[str, str]:
    """For a daemon. An idle one would try matmul tilings on the GPU while a peer is timed."""
    settings = filter(None, ["tune-bytes=0", os.environ.get("VYRE_TESTING")])
    return {"VYRE_TESTING": ",".join(settings)}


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
    # In place of `peer`: such functions by name, of which the fastest as a CUDA graph counts.
    graphs: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    error: Callable[[Any, Any], float] | None = None  # In place of the host's; it gets f32.


@dataclass(frozen=True)
class Timing:
    seconds: float  # A call's.
    first_seconds: float  # The first call's, compiling included.
    name: str = ""  # Of the fastest of a case's graphs.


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
        peer_name = (self.peer and self.peer.name) or self.case.peer_name
        return Row(self.case.name, self.rate, self.unit, peer_name, self.peer_rate, target)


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


def _as_list(results: Any) -> list[Any]:
    return [] if results is None else list(results) if isinstance(results, tuple) else [results]


def _time_is_up(*_: object) -> None:
    raise TimeoutError(f"the case took more than {CASE_SECONDS} s")


class Comparison(contextlib.ExitStack):
    """Runs cases on a daemon of its own. One that fails is reported, and fails the suite last."""

    def __init__(
        self,
        bench: Bench,
        *,
        round_seconds: float = ROUND_SECONDS,
        meanwhile: Callable[[Daemon], object] | None = None,
    ) -> None:
        """`meanwhile` may start other processes, which then work while PyTorch is imported."""
        super().__init__()
        self._bench, self._round_seconds = bench, round_seconds
        self._failed: list[str] = []
        self._warm = False
        caches = self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=caches, TRITON_CACHE_DIR=f"{caches}/triton")
        self._daemon = self.enter_context(contextlib.ExitStack())
        daemon = self._start_daemon()
        if meanwhile:
            meanwhile(daemon)
        self.host = best_host()  # Slow, so the daemon opens its device meanwhile.
        vyre.connect(daemon.socket)
        is_peer = isinstance(self.host, TorchHost) and (self.host.device == "cuda" or bench.small)
        self.peer: Any = self.host if is_peer and bench.options.peers else None

    def _start_daemon(self) -> Daemon:
        variables = NO_DRIVER_CACHE | without_tuning()
        return self._daemon.enter_context(self._bench.start_daemon("", variables))

    def restart_daemon(self) -> None:
        """Connects to a new daemon, which has compiled nothing."""
        self._daemon.close()
        vyre.connect(self._start_daemon().socket)
        self.host.reconnected()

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
            lost = getattr(error, "code", "") in ("E_DISCONNECTED", "E_DEVICE_LOST", "E_NO_DAEMON")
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
        self.restart_daemon()

    def run(self, case: Case) -> Outcome | None:
        """None if the case is not wanted, or failed."""
        if self._bench.wants(case.name):
            with self.guarded(case.name):
                return self._run(case)
        return None

    def _fault(self, case: Case, results: Iterator[Any], wanted: list[Any]) -> str | None:
        """Says which result is wrong, if one is."""
        measure, limit = case.error or self.host.error, TOLERANCES[case.inputs[0].dtype]
        for i, (got, want) in enumerate(zip(results, wanted, strict=True)):
            if not (error := measure(self.host.widen(got), want)) <= limit:
                return f"result {i} is wrong by {error:.3g}, and {limit:g} is allowed"
        return None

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
        call = functools.partial(case.ours, *arrays)
        first = time_round(lambda: results.extend(_as_list(call())), vyre.synchronize, 1)
        launches = vyre.status()["jobs"]["launches"] - launches
        results += [arrays[i] for i in case.updates]
        fault = self._fault(case, map(host.from_vyre, results), wanted)
        work = case.operations / 1e12 or sum(x.nbytes for x in arrays + results) / 1e9
        results.clear()
        timed = discarding(call) if case.graphs else call
        ours = Timing(seconds_a_call(timed, vyre.synchronize, self._round_seconds), first)

        peer = None
        if self.peer and (case.peer or case.graphs):
            with self.guarded(f"{case.name}, in {case.peer_name}"):
                peer = (self._time_graphs if case.graphs else self._time_peer)(case, data, wanted)
        outcome = Outcome(case, work, ours, peer)
        line = f"  {case.name:44}{outcome.rate:9,.1f} {outcome.unit:8}{ours.seconds * 1e6:9,.1f} us"
        line += f"{launches:3} launches, first {first * 1e3:5,.0f} ms"
        print(line + (f", {peer.seconds / ours.seconds:.2f}x" if peer else ""), flush=True)
        assert not fault, fault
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
        first = time_round(lambda: results.extend(_as_list(function(torch, *data))), wait, 1)
        self._note_fault(case, results + [data[i] for i in case.updates], wanted)
        results.clear()
        seconds = seconds_a_call(lambda: function(torch, *data), wait, self._round_seconds)
        return Timing(seconds, first)

    def _time_graphs(self, case: Case, data: list[Any], wanted: list[Any]) -> Timing:
        torch = self.peer.xp
        calls = {name: functools.partial(f, torch, *data) for name, f in case.graphs.items()}
        best = fastest(self.peer, calls, self._round_seconds)
        self._note_fault(case, _as_list(best.result), wanted)
        return Timing(best.seconds, math.nan, best.name)

    def _note_fault(self, case: Case, results: list[Any], wanted: list[Any]) -> None:
        """The peer's accuracy is not ours to judge, but is worth knowing."""
        if fault := self._fault(case, iter(results), wanted):
            print(f"  {case.name}: in {case.peer_name}, {fault}")
