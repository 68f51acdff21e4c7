"""Computes pending values, each batch of them as one tensor program."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from . import _c, _graph
from ._client import Region, current
from ._errors import Error
from ._graph import Input, Node, Step
from ._launch import Launcher, launcher_for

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
        if not step.ran or (step.is_view and needed.intersection(results)):
            needed.update(step.inputs)
        else:
            kept += [node for node in results if node in needed]
    return kept


def _prepare(steps: list[Step], results: list[Node]) -> tuple[Launcher, list[Region], bytes]:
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
    launcher = launcher_for(current(), key, lambda: _graph.build("python", recipe, inputs))
    return launcher, regions, struct.pack(f"{len(cells)}Q", *cells)


def _launch(steps: list[Step], results: list[Node]) -> list[Region]:
    launcher, inputs, cells = _prepare(steps, results)
    launcher.client.check(inputs)
    outputs = [launcher.client.allocate(node.nbytes) for node in results]
    job = launcher.run(inputs + outputs, cells)
    for region in outputs:
        region.job = job
    return outputs


def evaluate(nodes: Sequence[Node]) -> list[Region]:
    """Starts computing the nodes, and says where each will be."""
    if all(node.region for node in nodes):
        return [node.region for node in nodes if node.region]
    with current().lock:
        wanted = list(dict.fromkeys(node for node in nodes if not node.region))
        steps = _graph.steps_behind(wanted)
        if _graph.scope.get():
            # A gradient needs the steps, so a look at a value must leave them as they are.
            places = dict(zip(wanted, _launch(steps, wanted), strict=True))
            return [node.region or places[node] for node in nodes]
        if results := list(dict.fromkeys(wanted + _worth_keeping(steps, wanted))):
            for node, region in zip(results, _launch(steps, results), strict=True):
                node.region, node.step = region, None
        for step in steps:
            step.ran = True
        return [node.region for node in nodes if node.region]


def bound_depth(nodes: list[Node]) -> list[Node]:
    """Returns the results of a step, having started them if the chain behind them is long."""
    if nodes and nodes[0].step and nodes[0].step.depth > _MOST_DEPTH and not _graph.scope.get():
        evaluate(nodes)
    return nodes


def explain(nodes: list[Node]) -> str:
    with current().lock:
        return _prepare(_graph.steps_behind(nodes), nodes)[0].explain()


def require_writable(node: Node) -> None:
    if node.region and not node.region.writable:
        fix = "Update a copy of it, made with copy()."
        raise Error("E_PERMISSION", "a published array is read-only", fix)


def claim(node: Node) -> Region:
    """The node's region, ready to be overwritten: steps that still read it are given a copy."""
    require_writable(node)
    region = node.region or evaluate([node])[0]
    region.is_state = True
    if readers := [step for ref in list(node.readers) if (step := ref())]:
        old = Node(node.type, node.shape, region.client.allocate(node.nbytes))
        assert old.region
        region.client.copy((old.region, 0), (region, 0), node.nbytes)
        node.readers.clear()
        for step in readers:
            step.read([old if given is node else given for given in step.inputs])
    return region
