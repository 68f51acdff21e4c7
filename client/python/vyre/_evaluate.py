"""Computes pending values, each batch of them as one job."""

from __future__ import annotations

import functools
import itertools
import operator
import weakref
from collections.abc import Sequence
from typing import cast

from . import _graph
from ._calls import Handle
from ._client import Client, Region, current
from ._errors import Error
from ._graph import Input, Node, Recipe, Redo
from ._launch import Launcher, launcher_for
from ._native import Batch, sound_regions
from ._stored import is_usable

# A loop may have several graphs, such as a forward pass, an update and a test, and its programs
# must all stay loaded.
_GRAPHS_KEPT = 4


class NoValueError(Error):
    """A value depends on the arguments of a traced function."""


def no_value() -> NoValueError:
    scope = _graph.scope.get()
    if scope and scope.proxies is not None:
        cause = "an array or number has no value while its function is being traced"
        fix = "Return it, choose with vyre.where, or name the argument in jit(static=...)."
    else:
        cause = "an array that was made while a function was traced is used outside it"
        fix = "Return it, or update an existing array in place with x[...] = value."
    return NoValueError("E_ARGUMENT", cause, fix)


def _batch(wanted: list[Node], client: Client, *, keeps_more: bool) -> Batch:
    """The steps behind the nodes, with those of any input that has to be computed again."""
    while True:
        batch = Batch(wanted, keeps_more)
        doubtful = batch.doubtful(client, client.jobs.failures > 0)
        if not [node for node in doubtful if not is_usable(node, client)]:
            return batch


def _build(batch: Batch, program: int) -> Handle:
    calls, results, inputs = batch.describe(program)
    return _graph.build("python", Recipe(calls, results), list(map(Input._make, inputs)))


def _launchers(client: Client, batch: Batch) -> list[Launcher]:
    if not batch.has_values:
        raise no_value()
    client.program_room = max(client.program_room, _GRAPHS_KEPT * (len(batch.keys) - 1))
    return [
        launcher_for(client, key, functools.partial(_build, batch, i))
        for i, key in enumerate(batch.keys)
    ]


def _launch(client: Client, batch: Batch) -> list[Region]:
    launchers = _launchers(client, batch)
    client.allocated += batch.nbytes
    number, regions = batch.submit(client, [launcher.module() for launcher in launchers])
    job = client.jobs.add(number)
    for launcher in launchers:
        launcher.note(job)
    for region in regions:
        region.origin = region.job = job
    return regions


def _store(client: Client, batch: Batch, wanted: int) -> None:
    """`wanted` is how many of the results were asked for."""
    regions = _launch(client, batch)
    for i, (node, region) in enumerate(zip(batch.results, regions, strict=True)):
        if step := node.step:
            node.redo = Redo(step, i < wanted, i == 0 and wanted == 1)
        node.region, node.step = region, None
    batch.mark_ran()
    refs = list(map(weakref.ref, batch.results))

    def forget_steps() -> None:
        for node in filter(None, (ref() for ref in refs)):
            node.redo = None

    regions[0].job.on_success = forget_steps
    client.retaining.append((regions[0].job, client.allocated))


def evaluate(nodes: Sequence[Node]) -> list[Region]:
    """Starts computing the nodes, and says where each will be.

    Whoever submits a job that reads them holds the client's lock from before this call.
    """
    client = current()
    with client.lock:
        while wanted := list(dict.fromkeys(x for x in nodes if not is_usable(x, client))):
            # A gradient needs the steps, so a look at a value must leave them as they are.
            failures, is_look = client.jobs.failures, _graph.scope.get() is not None
            batch = _batch(wanted, client, keeps_more=not is_look)
            client.jobs.wait(client.job_in_the_way(batch.nbytes))
            if client.jobs.failures != failures:
                continue
            if is_look:
                places = dict(zip(wanted, _launch(client, batch), strict=True))
                return [node.region or places[node] for node in nodes]
            _store(client, batch, len(wanted))
            break
        return [node.region for node in nodes if node.region]


def evaluate_inputs(nodes: Sequence[Node]) -> list[Region]:
    """The same, for a job that cannot be made again. It must not fail for another array's sake."""
    client = current()
    failures = client.jobs.failures
    known = sound_regions(list(nodes), client, failures > 0)
    if all(known):
        return cast(list[Region], known)
    others = list(itertools.compress(nodes, map(operator.not_, known)))
    for node in others:
        if node.redo and not node.redo.wanted:
            wait(node)
    found = iter(evaluate(others))
    if client.jobs.failures != failures:
        return evaluate(nodes)
    return [region or next(found) for region in known]


def stored(node: Node) -> Node:
    """A node with the value in a region, which may be on an earlier connection that is open."""
    client = current()
    with client.lock:
        region = node.region
        is_earlier = region and region.client is not client and region.client.is_open()
        if not region or not is_earlier or region.job.error or region.origin.error:
            region = evaluate([node])[0]
        return node if node.region else Node(node.type, node.shape, region)


def wait(node: Node) -> None:
    """Until the node has its value. If its job fails for another's sake, it gets a new one."""
    client, region = current(), node.region
    while True:
        if not region or region.client is not client or region.job.error or region.origin.error:
            with client.lock:
                region = (node := stored(node)).region
            assert region
        job, jobs = region.job, region.client.jobs
        was_known = job.error
        jobs.wait(job)
        if not job.error or was_known:
            return
        if jobs.lost:
            raise job.report()


def bound_depth(nodes: list[Node]) -> list[Node]:
    """Returns the results of a step, having started them if the chain behind them is long."""
    if nodes and nodes[0].is_overdue and not _graph.scope.get():
        evaluate(nodes)
    return nodes


def explain(nodes: list[Node]) -> str:
    client = current()
    with client.lock:
        launchers = _launchers(client, Batch(nodes, keeps_more=False))
        return "\n".join(launcher.explain() for launcher in launchers)


def require_writable(node: Node) -> None:
    if node.region and not node.region.writable:
        fix = "Update a copy of it, made with copy()."
        raise Error("E_PERMISSION", "a published array is read-only", fix)


def _give_readers_a_copy(node: Node) -> Region:
    client = current()
    if node.has_readers and client.retaining:
        client.jobs.wait(client.retaining[-1][0])  # Most of them are then no longer needed.
    region = evaluate_inputs([node])[0]
    if node.has_readers:
        copy = client.allocate(node.nbytes)
        copy.origin = client.copy((copy, 0), (region, 0), node.nbytes)
        client.wait(copy.origin)  # If there is no room for it, nothing may be overwritten.
        node.move_readers(Node(node.type, node.shape, copy))
    return region


def claim(node: Node) -> Region:
    """The node's region, ready to be overwritten: steps that still read it are given a copy.

    Callers hold the client's lock.
    """
    require_writable(node)
    region = _give_readers_a_copy(node)
    node.version += 1
    region.remake = None
    return region
