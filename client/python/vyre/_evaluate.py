"""Computes pending values, each batch of them as one tensor program."""

from __future__ import annotations

import struct
import weakref
from collections.abc import Sequence

from . import _c, _graph
from ._client import Client, Region, current
from ._errors import Error
from ._graph import Input, Node, Redo, Step
from ._launch import Launcher, launcher_for
from ._stored import is_usable

# The first numbers of a program are run-time scalars, so that a loop in which they change compiles
# once. The rest are constants, which cost a job nothing.
_MOST_SCALARS = 64
# A longer chain of steps is started unasked, so that no loop can grow one without end.
_MOST_DEPTH = 512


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


def _worth_keeping(steps: list[Step], wanted: Sequence[Node]) -> list[Node]:
    """What to store besides, so that no step is computed again and again.

    A value between the inputs and the results is fused away the first time. It is stored if a
    second job needs it, or if it is the unread one of several results of a step.
    """
    read = {node for step in steps for node in step.inputs}
    needed = set(wanted)
    kept = []
    for step in reversed(steps):
        results = [node for ref in step.results if (node := ref()) and node.step]
        kept += [node for node in results if node not in read]
        if not step.ran or (step.formula.is_view and needed.intersection(results)):
            needed.update(step.inputs)
        else:
            kept += [node for node in results if node in needed]
    return kept


def _steps_needed(nodes: Sequence[Node], client: Client) -> list[Step]:
    """The steps behind the nodes, with those of any input that has to be computed again."""
    while True:
        steps = _graph.steps_behind(nodes)
        stored = {node for step in steps for node in step.inputs if node.region}
        if not [node for node in stored if not is_usable(node, client)]:
            return steps


def _prepare(
    client: Client, steps: list[Step], results: list[Node]
) -> tuple[Launcher, list[Region], bytes]:
    recipe, leaves = _graph.linearize(steps, results)
    inputs, regions, cells = [], [], list[int]()
    for node in leaves:
        if node.region:
            inputs.append(Input(_c.IN, node.type, node.shape))
            regions.append(node.region)
        elif node.cell is None:
            raise no_value()
        elif len(cells) < _MOST_SCALARS:
            inputs.append(Input(_c.BY_VALUE, node.type, ()))
            cells.append(node.cell)
        else:
            inputs.append(Input(_c.BY_VALUE, node.type, (), node.cell))
    key = (recipe, *inputs)
    launcher = launcher_for(client, key, lambda: _graph.build("python", recipe, inputs))
    return launcher, regions, struct.pack(f"{len(cells)}Q", *cells)


def _launch(client: Client, steps: list[Step], results: list[Node]) -> list[Region]:
    launcher, inputs, cells = _prepare(client, steps, results)
    outputs = [client.allocate(node.nbytes) for node in results]
    job = launcher.run(inputs + outputs, cells)
    for region in outputs:
        region.origin = region.job = job
    return outputs


def _store(client: Client, steps: list[Step], wanted: list[Node], results: list[Node]) -> None:
    regions = _launch(client, steps, results)
    for i, (node, region) in enumerate(zip(results, regions, strict=True)):
        if node.step:
            node.redo = Redo(node.step, i < len(wanted), i == 0 and len(wanted) == 1)
        node.region, node.step = region, None
    for step in steps:
        step.ran = True
    refs = [weakref.ref(node) for node in results]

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
            failures, steps = client.jobs.failures, _steps_needed(wanted, client)
            results = list(dict.fromkeys(wanted + _worth_keeping(steps, wanted)))
            client.jobs.wait(client.job_in_the_way(sum(node.nbytes for node in results)))
            if client.jobs.failures != failures:
                continue
            if _graph.scope.get():
                # A gradient needs the steps, so a look at a value must leave them as they are.
                places = dict(zip(wanted, _launch(client, steps, wanted), strict=True))
                return [node.region or places[node] for node in nodes]
            _store(client, steps, wanted, results)
            break
        return [node.region for node in nodes if node.region]


def evaluate_inputs(nodes: Sequence[Node]) -> list[Region]:
    """The same, for a job that cannot be made again. It must not fail for another array's sake."""
    for node in nodes:
        if node.redo and not node.redo.wanted:
            wait(node)
    return evaluate(nodes)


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
    if nodes and nodes[0].step and nodes[0].step.depth > _MOST_DEPTH and not _graph.scope.get():
        evaluate(nodes)
    return nodes


def explain(nodes: list[Node]) -> str:
    client = current()
    with client.lock:
        return _prepare(client, _graph.steps_behind(nodes), nodes)[0].explain()


def require_writable(node: Node) -> None:
    if node.region and not node.region.writable:
        fix = "Update a copy of it, made with copy()."
        raise Error("E_PERMISSION", "a published array is read-only", fix)


def claim(node: Node) -> Region:
    """The node's region, ready to be overwritten: steps that still read it are given a copy.

    Callers hold the client's lock.
    """
    require_writable(node)
    client = current()
    if node.readers and client.retaining:
        client.jobs.wait(client.retaining[-1][0])  # Most of them are then no longer needed.
    region = evaluate_inputs([node])[0]
    if readers := [step for ref in list(node.readers) if (step := ref())]:
        copy = client.allocate(node.nbytes)
        copy.origin = client.copy((copy, 0), (region, 0), node.nbytes)
        client.wait(copy.origin)  # If there is no room for it, nothing may be overwritten.
        old = Node(node.type, node.shape, copy)
        node.readers.clear()
        for step in readers:
            step.read([old if given is node else given for given in step.inputs])
    node.version += 1
    region.remake = None
    return region
