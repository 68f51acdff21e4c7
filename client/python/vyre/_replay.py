"""Runs a trace's program on the arguments of a call."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _evaluate, _transfer, _types
from ._array import Array
from ._client import Client, Region
from ._errors import Error
from ._graph import clock
from ._launch import Launcher
from ._native import use_regions
from ._shortcuts import ResultSets, Shortcut, Shortcuts
from ._trace import Call, Trace


class Replayer:
    """A trace on one connection. Callers hold the client's lock."""

    def __init__(self, client: Client, trace: Trace, call: Call) -> None:
        self.trace = trace
        self.launcher = Launcher(client, trace.program, fixed_at=len(call.arrays))
        self._places = [trace.outside.first.get(id(x)) for x in trace.captured]
        self._checked_at = -1
        self._fixed: set[Region] = set()
        self._state: list[Region] = []
        self._uploads: dict[int, Region] = {}
        self._result_sets = ResultSets(trace.outputs)
        self.bytes_per_call = sum(size for _, _, size in trace.outputs) + sum(
            x.nbytes for x in call.arrays if isinstance(x, np.ndarray)
        )

    def release(self) -> None:
        """Frees the memory that is only kept for the next call."""
        self._result_sets.clear()
        self._uploads.clear()

    @property
    def is_broken(self) -> bool:
        """Whether data that was uploaded while tracing did not arrive."""
        return any(x.region and x.region.origin.error for x in self.trace.constants)

    def refresh(self, call: Call) -> bool:
        """Whether the values from outside, which have changed, still suit the trace."""
        outside, captured = self.trace.outside, self.trace.captured
        if not outside.refresh(call.objects):
            return False
        pairs = zip(captured, self._places, strict=True)
        captured[:] = [x if place is None else outside.value(place) for x, place in pairs]
        self._checked_at = -1
        return True

    def writes_through_a_view(self, arrays: list[Any]) -> bool:
        """Whether a view among the arguments is of an array that the call updates."""
        trace = self.trace
        if not (trace.written or trace.captured_written):
            return False
        bases = {id(x._base) for x in arrays if type(x) is not Array and isinstance(x, Array)}
        written = [arrays[i] for i in trace.written]
        written += [trace.captured[i] for i in trace.captured_written]
        return any(type(x) is not Array or id(x) in bases for x in written)

    def __call__(self, call: Call, cells: bytes, shortcuts: Shortcuts) -> Any:
        trace, arrays, jobs = self.trace, call.arrays, self.launcher.client.jobs
        while True:
            # Making room may show that a job has failed, and then the inputs are checked again.
            failures = jobs.failures
            regions = self._store_arguments(arrays)
            # No captured array can have changed, or gained a reader, unless some step was made.
            if self._checked_at != (now := clock.now + failures):
                self._bind_captured()
                self._checked_at = now
            if trace.written or self._state:
                self._claim_arguments(arrays, regions)
            results = self._result_sets.free(self.launcher.client)
            if jobs.failures == failures:
                break

        job, binding = self.launcher.replay(regions + [r.region for r in results], cells)
        state = self._state + [regions[i] for i in trace.written]
        job.is_needed = bool(state) or len(results) > 1
        for region in state:
            region.job = job
        if binding and shortcuts.missed is not None and not trace.why_once:
            shortcut = Shortcut(binding, trace.arithmetic.compute, trace.written, trace.assemble)
            shortcut.add_trace(trace.outside.hold, trace.captured, self._state, results)
            shortcuts.remember(shortcut)
        return trace.assemble(arrays, trace.captured, [result.give(job) for result in results])

    def _store_arguments(self, arrays: list[Any]) -> list[Region]:
        nodes = [x._node for x in arrays if isinstance(x, Array)]
        regions = _evaluate.evaluate_inputs(nodes)
        if len(regions) < len(arrays):
            for i, x in enumerate(arrays):
                if not isinstance(x, Array):
                    regions.insert(i, self._upload(i, _types.host_data(x)))
        return regions

    def _upload(self, i: int, host: Any) -> Region:
        region = self._uploads.get(i)
        if region is None or region.origin.error:
            region = self._uploads[i] = self.launcher.client.allocate(host.nbytes)
        _transfer.fill(region, host)
        return region

    def _bind_captured(self) -> None:
        trace = self.trace
        nodes = [x._node for x in trace.captured]
        regions = _evaluate.evaluate_inputs(nodes + trace.constants)
        self._state = [_evaluate.claim(nodes[i]) for i in trace.captured_written]
        use_regions(regions)
        self.launcher.fix(regions)
        self._fixed = set(regions)

    def _claim_arguments(self, arrays: list[Any], regions: list[Region]) -> None:
        written = self.trace.written
        if len(set(regions)) < len(regions) or not self._fixed.isdisjoint(regions):
            for region in self._state + [regions[i] for i in written]:
                if regions.count(region) + (region in self._fixed) > 1:
                    cause = "an array that a traced function updates reaches it in two ways"
                    raise Error("E_ARGUMENT", cause, "Pass it once, or pass a copy() of it.")
        for i in written:
            _evaluate.claim(arrays[i]._node)
