"""Orders a graph's nodes, and parts those that one plan can hold from those that wait for data."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Hashable, Iterable

from ._apply import Applier
from ._graph import Graph, Node
from ._place import MEASURES, Placement, host_inputs
from ._steps import Block, Step, grouped
from ._table import OPERATORS


class _Scheduler:
    """What it makes keeps no part of the graph but nodes, and so none of the weights."""

    def __init__(self, graph: Graph, placement: Placement) -> None:
        self._graph, self._makers, self._known = graph, graph.makers(), placement.known
        self._appliers: dict[Hashable, Applier] = {}
        self._group_kinds: dict[Hashable, int] = {}
        self._siblings = collections.defaultdict(list)
        for node in graph.nodes:
            self._siblings[node.control].append(node)

    def steps(self, results: list[str], ready: Iterable[str] = ()) -> list[Step]:
        """Depth first, so that a value is made just before it is read. `ready` need no steps."""
        steps, done, waiting = [], set(ready), results[::-1]
        while waiting:
            if waiting[-1] in done or not (node := self._makers.get(waiting[-1])):
                waiting.pop()
                continue
            if missing := [x for x in node.needs if x in self._makers and x not in done]:
                waiting += reversed(missing)
                continue
            steps.append(step := self._step(node, done))
            done.update(step.outputs)
        return steps

    def block(self, parameters: list[str], results: list[str], ready: Iterable[str] = ()) -> Block:
        block = Block(parameters, [], results, frozenset(self._known.intersection(parameters)))
        return grouped(block, self.steps(results, [*ready, *parameters]), self._group_kinds)

    def _subgraphs(self, node: Node, done: set[str]) -> tuple[list[str], list[Block]]:
        """The node's outputs, and its blocks."""
        if not (control := node.control):
            return node.outputs, []
        if node.operator != "If":
            results = node.inputs[control.operand_count :]
            return node.outputs, [self.block(control.parameters, results, done)]
        choices = self._siblings[control]
        branches = [[choice.inputs[side] for choice in choices] for side in (1, 2)]
        outputs = [choice.outputs[0] for choice in choices]
        return outputs, [self.block([], results, done) for results in branches]

    def _applier(self, node: Node, folds: bool) -> Applier:
        constant = tuple(self._graph.fixed(name) is not None for name in node.inputs)
        kind = node.kind, folds, constant, tuple(map(bool, node.inputs))
        if kind not in self._appliers:
            self._appliers[kind] = Applier(node, self._graph.opset, folds, constant)
        return self._appliers[kind]

    def _step(self, node: Node, done: set[str]) -> Step:
        outputs, blocks = self._subgraphs(node, done)
        operands, entry = node.operands, OPERATORS.get(node.operator)
        folds = node.operator not in MEASURES and not self._known.isdisjoint(node.outputs)
        on_host = [folds or needed for needed in host_inputs(node)[: len(operands)]]
        pairs = zip(operands, on_host, strict=True)
        unknown = [name for name, needed in pairs if name and needed and name not in self._known]
        inner = [step for block in blocks for step in block.steps if isinstance(step, Step)]
        reads = [*filter(None, node.needs), *(x for block in blocks for x in block.outer_names())]
        node = dataclasses.replace(node, inputs=operands, outputs=outputs)
        return Step(
            node=node,
            apply=self._applier(node, folds),
            on_host=on_host,
            blocks=blocks,
            reads=reads,
            waits=bool(unknown or (entry and entry.waits)) or any(x.waits for x in inner),
            is_random=bool(entry and entry.is_random) or any(x.is_random for x in inner),
        )


def schedule(graph: Graph, placement: Placement) -> tuple[Block, Block | None]:
    """The steps that can be planned from the inputs alone, and the rest if there are any.

    The second block takes the results of the first. It computes for itself what follows from
    constants, so that no view of a weight is stored on the way.
    """
    scheduler = _Scheduler(graph, placement)
    varying = {*(declared.name for declared in graph.inputs), *graph.optional}
    early, late, wanted = set[str](), set[str](), list[str]()
    for step in scheduler.steps(graph.outputs):
        if step.waits or not late.isdisjoint(step.reads):
            late.update(step.outputs)
            wanted += step.reads
        elif step.is_random or not varying.isdisjoint(step.reads):
            varying.update(step.outputs)
            early.update(step.outputs)
    if not late:
        return scheduler.block([], graph.outputs), None
    passed = [name for name in dict.fromkeys(wanted + graph.outputs) if name in early]
    return scheduler.block([], passed), scheduler.block(passed, graph.outputs)
