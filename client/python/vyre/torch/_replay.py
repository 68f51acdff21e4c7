"""Runs the trace of a compiled graph as one program, which is recorded and then replayed."""

from __future__ import annotations

import array
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import torch

from .. import _c, _evaluate, _graph
from .._client import Client, Region
from .._graph import Input, Node
from .._launch import Launcher
from .._shortcuts import ResultSets
from . import _random, _storage
from ._errors import NoKernelError
from ._trace import Trace

# A recording binds fixed memory. Arguments that are new in each call are copied there, if they are
# this few and this small. Otherwise the job is sent whole, which costs little beside its own time.
_MOST_STAGED, _MOST_STAGED_BYTES = 16, 1 << 22
# Results of up to this size keep their memory for the next call, for the same reason.
_MOST_KEPT_BYTES = 1 << 24

_serial = operator.attrgetter("serial")


class Replay:
    """A trace on one connection. It updates arguments in their own memory."""

    def __init__(self, client: Client, trace: Trace, nodes: Sequence[Node]) -> None:
        self.client, self._trace, self.updated = client, trace, trace.updated
        updated, results = len(trace.updated), trace.result_specs
        if [(node.type, node.shape) for node in trace.inputs[:updated]] != results[:updated]:
            raise NoKernelError("an argument is updated as another type")
        inputs, captured = [], list[Node]()
        self._buffers: list[int] = []  # Among the arguments' nodes, and then the captured ones.
        self._keys: list[int] = []
        for i, node in enumerate(trace.inputs):
            place = trace.places.get(node, len(nodes) + len(captured))
            if node.cell is not None:
                inputs.append(Input(_c.BY_VALUE, node.type, (), node.cell))
            elif node in trace.places and place >= len(nodes):
                inputs.append(Input(_c.BY_VALUE, node.type, ()))
                self._keys.append(place - len(nodes))
            else:
                inputs.append(Input(_c.INOUT if i < updated else _c.IN, node.type, node.shape))
                self._buffers.append(place)
                captured += [] if node in trace.places else [node]
        self._captured = captured
        self._launcher = Launcher(client, _graph.build("torch", trace.recipe, inputs))
        outputs = [(type_, shape, Node(type_, shape).nbytes) for type_, shape in results[updated:]]
        self._results = ResultSets(outputs)
        self._keeps_results = sum(size for _, _, size in outputs) <= _MOST_KEPT_BYTES
        self._serials: list[int] = []  # Of the latest call's regions.
        self._staging: dict[int, Region] = {}  # By the buffer's place.

    def shares_what_it_updates(self, nodes: list[Node]) -> bool:
        """Whether an updated argument's storage is another's too, which the trace did not know."""
        updated = {nodes[i] for i in self._trace.updated}
        return bool(updated) and sum(map(updated.__contains__, nodes)) > len(updated)

    def __call__(self, tensors: list[torch.Tensor], nodes: list[Node]) -> Any:
        trace, client = self._trace, self.client
        for i in trace.updated:
            _storage.require_writable(nodes[i])
        keys = _random.draw_keys(trace.key_count) if trace.key_count else []
        cells = array.array("Q", [keys[i].cell or 0 for i in self._keys]).tobytes()
        nodes = list(map((nodes + self._captured).__getitem__, self._buffers))
        _storage.flush()
        with client.lock:
            while True:
                # Making room may show that a job has failed, and then the inputs are checked again.
                failures = client.jobs.failures
                regions = _evaluate.evaluate_inputs(nodes)
                state = list(map(_evaluate.claim, nodes[: len(trace.updated)], regions))
                results = self._results.free(client)
                self._stage(regions, nodes)
                if client.jobs.failures == failures:
                    break
            job, _ = self._launcher.replay(regions + [result.region for result in results], cells)
            job.is_needed = True
            for region in state:
                region.job = job
            values = [result.give(job)._node for result in results]
            if not self._keeps_results:
                self._results.clear()
        return trace.results(tensors, values)

    def _stage(self, regions: list[Region], nodes: list[Node]) -> None:
        before, self._serials = self._serials, list(map(_serial, regions))
        differs = map(operator.ne, before, self._serials)
        places = {*itertools.compress(itertools.count(), differs), *self._staging}
        is_few = len(places) <= _MOST_STAGED and min(places, default=0) >= len(self._trace.updated)
        if not is_few or sum(nodes[i].nbytes for i in places) > _MOST_STAGED_BYTES:
            self._staging.clear()
            return
        for i in places:
            fixed, size = self._staging.get(i), nodes[i].nbytes
            if fixed is None or fixed.origin.error:
                fixed = self._staging[i] = self.client.allocate(size)
            fixed.origin = self.client.copy((fixed, 0), (regions[i], 0), size)
            regions[i] = fixed
