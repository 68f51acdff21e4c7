"""Undoes the updates in place whose operands turn out to have failed.

On other devices an op raises its error at once, so a training step whose forward pass runs out of
memory never touches the weights. Here the updates have been recorded by then. So each is kept with
the value before it, until its job has succeeded. A tensor that has never had a computed value is
not restored, since it may be an op's result: it keeps raising the error.
"""

from __future__ import annotations

import contextlib
import os
import weakref

from .. import _client, _evaluate
from .._errors import Error
from .._graph import Node, Step
from .._jobs import Job
from .._native import Allocation

# By each new value, oldest first: its allocation, and the old value.
_Updates = dict[Node, tuple[weakref.ref[Allocation], Node]]

_recent: _Updates = {}  # Since the last flush.
_flushed: dict[int, _Updates] = {}  # Each by its id.


def note(allocation: Allocation, new: Node) -> None:
    """Before it is given the result of a step."""
    old = allocation.node
    if old.region or old in _recent or any(old in each for each in [*_flushed.values()]):
        _recent[new] = weakref.ref(allocation), old


def begin_flush() -> int:
    """Gives what `keep_until` needs."""
    global _recent
    updates, _recent = _recent, {}
    if updates:
        _flushed[id(updates)] = updates
    return id(updates) if updates else 0


def keep_until(flush: int, job: Job | None) -> None:
    """The caller holds the client's lock. With no job, no updated tensor was left to compute."""
    if job and (job.on_success or job.error):
        before = job.on_success

        def forget() -> None:
            _flushed.pop(flush, None)
            if before:
                before()

        job.on_success = forget
    else:
        _flushed.pop(flush, None)


def _step_of(node: Node) -> Step | None:
    """The step that makes it, unless its job is known to have succeeded."""
    return node.step or (node.redo.step if node.redo else None)


class _Trial:
    """Computes operands one by one, without trying a failed step again for each that reads it."""

    def __init__(self) -> None:
        self._failed: set[Step] = set()

    def fails(self, node: Node) -> bool:
        steps, waiting = set[Step](), [node]
        while waiting:
            if (step := _step_of(waiting.pop())) and step not in steps:
                if step in self._failed:
                    return True
                steps.add(step)
                waiting += step.inputs
        try:
            if node.cell is None:
                _evaluate.wait(node)
        except Error:
            self._failed |= steps
            return True
        return False


def roll_back(*, for_memory: bool) -> None:
    """After a job's failure. An update that lacks only the memory for its own result is kept, to be
    tried again, since it would need none on other devices."""
    client = _client.current()
    with contextlib.suppress(Error):
        _client.synchronize()
    with client.lock:
        if not _flushed:
            return
        begin_flush()
        updates = {new: rest for each in [*_flushed.values()] for new, rest in each.items()}
        _flushed.clear()
    trial, earlier = _Trial(), dict[Node, Node]()
    for new, (_, old) in updates.items():
        step = _step_of(new)
        operands = step.inputs if step else ()
        has_failed = any(x in earlier if x in updates else trial.fails(x) for x in operands)
        if has_failed or (not for_memory and trial.fails(new)):
            earlier[new] = earlier.get(old, old)
    for ref, _ in updates.values():
        if (allocation := ref()) and allocation.node in earlier:
            allocation.restore(earlier[allocation.node])
    for job in client.jobs.unreported:
        job.reported = True


def _forget() -> None:
    _recent.clear()
    _flushed.clear()


os.register_at_fork(after_in_child=_forget)
