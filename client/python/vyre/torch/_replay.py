"""Runs the trace of a compiled graph as one program, which is recorded and then replayed."""

from __future__ import annotations

import array
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .. import _c, _evaluate, _graph, _native
from .._client import Client, Region
from .._graph import Input, Node
from .._launch import Launcher
from .._shortcuts import ResultSets
from . import _random, _storage
from ._errors import NoKernelError
from ._trace import Trace, picker

# A recording binds fixed memory. Arguments that are new in each call are copied there, if they are
# this few and this small. Otherwise the job is sent whole, which costs little beside its own time.
_MOST_STAGED, _MOST_STAGED_BYTES = 16, 1 << 22
# Results of up to this size keep their memory for the next call, for the same reason.
_MOST_KEPT_BYTES = 1 << 24


class Replay:
    """A trace on one connection. It updates arguments in their own memory."""

    def __init__(self, client: Client, trace: Trace, nodes: Sequence[Node]) -> None:
        self.client, self._trace, self.updated = client, trace, trace.updated
        updated, results = len(trace.updated), trace.result_specs
        if [(node.type, node.shape) for node in trace.inputs[:updated]] != results[:updated]:
            raise NoKernelError("an argument is updated as another type")
        inputs, captured = [], list[Node]()
        buffers: list[int] = []  # Among the arguments' nodes, and then the captured ones.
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
                buffers.append(place)
                captured += [] if node in trace.places else [node]
        self._captured, self._pick_buffers = captured, picker(buffers)
        self._launcher = Launcher(client, _graph.build("torch", trace.recipe, inputs))
        outputs = [(type_, shape, Node(type_, shape).nbytes) for type_, shape in results[updated:]]
        self._results = ResultSets(outputs)
        self._keeps_results = sum(size for _, _, size in outputs) <= _MOST_KEPT_BYTES
        self._serials: NDArray[np.uint64] | None = None  # Of the latest call's regions.
        self._staging: dict[int, Region] = {}  # By the buffer's place.

    def shares_what_it_updates(self, nodes: list[Node]) -> bool:
        """Whether an updated argument's storage is another's too, which the trace did not know."""
        updated = {nodes[i] for i in self._trace.updated}
        return bool(updated) and sum(map(updated.__contains__, nodes)) > len(updated)

    def __call__(self, tensors: list[torch.Tensor], nodes: list[Node]) -> Any:
        trace, client = self._trace, self.client
        keys = _random.draw_keys(trace.key_count) if trace.key_count else []
        cells = array.array("Q", [keys[i].cell or 0 for i in self._keys]).tobytes()
        nodes = self._pick_buffers(nodes + self._captured)
        state = nodes[: len(trace.updated)]
        _storage.flush()
        with client.lock:
            while True:
                # Making room may show that a job has failed, and then the inputs are checked again.
                failures = client.jobs.failures
                regions = _evaluate.evaluate_inputs(nodes)
                for node in _native.unclaimable(state):
                    _storage.require_writable(node)
                    _evaluate.claim(node)
                results = self._results.free(client)
                self._stage(regions, nodes)
                if client.jobs.failures == failures:
                    break
            job, _ = self._launcher.replay(regions + [result.region for result in results], cells)
            job.is_needed = True
            _native.note_update(state, job)
            values = [result.give(job)._node for result in results]
            if not self._keeps_results:
                self._results.clear()
        return trace.results(tensors, values)

    def _stage(self, regions: list[Region], nodes: list[Node]) -> None:
        before, self._serials = self._serials, np.frombuffer(_native.use_regions(regions), "u8")
        changed = [] if before is None else (before != self._serials).nonzero()[0].tolist()
        places = {*changed, *self._staging}
        is_few = len(places) <= _MOST_STAGED and min(places, default=0) >= len(self._trace.updated)
        if not is_few or sum(nodes[i].nbytes for i in places) > _MOST_STAGED_BYTES:
            self._staging.clear()
        elif places:
            for i in places:
                if i not in self._staging or self._staging[i].origin.error:
                    self._staging[i] = self.client.allocate(nodes[i].nbytes)
            job = self.client.copy_all(
                [((self._staging[i], 0), (regions[i], 0), nodes[i].nbytes) for i in places]
            )
            for i, fixed in self._staging.items():
                fixed.origin, regions[i] = job, fixed
