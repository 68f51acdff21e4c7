"""Orders a graph's nodes, and parts those that one plan can hold from those that wait for data."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ._graph import Graph, Node
from ._place import MEASURES, Placement, host_inputs
from ._table import OPERATORS


@dataclass
class Step:
    node: Node  # Its inputs are only its operands, and an If has all its outputs.
    folds: bool  # The host computes it.
    on_host: list[bool]  # For each operand, whether the host needs its value.
    blocks: list[Block]
    reads: list[str]  # With what its blocks take from outside.
    waits: bool  # It, or a step of its blocks, reads a result from the device.
    is_random: bool
    drops: list[str] = field(default_factory=list)  # The values that no later step reads.


class Block(NamedTuple):
    """Steps in order. `known` has the parameters and results that are to be on the host."""

    parameters: list[str]
    steps: list[Step]
    results: list[str]
    known: frozenset[str] = frozenset()

    def outer_names(self) -> Iterator[str]:
        own = {*self.parameters, *(name for step in self.steps for name in step.node.outputs)}
        read = (*(name for step in self.steps for name in step.reads), *self.results)
        return (name for name in read if name not in own)


def _note_drops(block: Block) -> None:
    unseen = {*block.parameters, *(name for step in block.steps for name in step.node.outputs)}
    unseen.difference_update(block.results, [""])
    for step in reversed(block.steps):
        step.drops = list(unseen.intersection(step.reads + step.node.outputs))
        unseen.difference_update(step.drops)


class _Scheduler:
    def __init__(self, graph: Graph, placement: Placement) -> None:
        self._makers, self._known = graph.makers(), placement.known
        self._siblings = collections.defaultdict(list)
        for node in graph.nodes:
            self._siblings[node.control].append(node)

    def block(self, parameters: list[str], results: list[str], ready: Iterable[str] = ()) -> Block:
        """Depth first, so that a value is made just before it is read. `ready` need no steps."""
        block, done = Block(parameters, [], results), {*ready, *parameters}
        waiting = results[::-1]
        while waiting:
            if waiting[-1] in done or not (node := self._makers.get(waiting[-1])):
                waiting.pop()
                continue
            needs = node.operands + (node.control.captured if node.control else [])
            if missing := [name for name in needs if name in self._makers and name not in done]:
                waiting += reversed(missing)
                continue
            block.steps.append(step := self._step(node, done))
            done.update(step.node.outputs)
        _note_drops(block)
        return block

    def _subgraphs(self, node: Node, done: set[str]) -> tuple[list[str], list[Block]]:
        """The node's outputs, and its blocks."""
        if not node.control:
            return node.outputs, []
        if node.operator == "If":
            choices = self._siblings[node.control]
            branches = [[choice.inputs[side] for choice in choices] for side in (1, 2)]
            outputs = [choice.outputs[0] for choice in choices]
            return outputs, [self.block([], results, done) for results in branches]
        parameters, count = node.control.parameters, node.control.operand_count
        known = self._known.intersection(parameters)
        body = self.block(parameters, node.inputs[count:], done)
        return node.outputs, [body._replace(known=frozenset(known))]

    def _step(self, node: Node, done: set[str]) -> Step:
        outputs, blocks = self._subgraphs(node, done)
        operands, entry = node.operands, OPERATORS.get(node.operator)
        folds = node.operator not in MEASURES and not self._known.isdisjoint(node.outputs)
        on_host = [folds or needed for needed in host_inputs(node)[: len(operands)]]
        pairs = zip(operands, on_host, strict=True)
        unknown = [name for name, needed in pairs if name and needed and name not in self._known]
        inner = [step for block in blocks for step in block.steps]
        return Step(
            node=dataclasses.replace(node, inputs=operands, outputs=outputs),
            folds=folds,
            on_host=on_host,
            blocks=blocks,
            reads=[*operands, *(name for block in blocks for name in block.outer_names())],
            waits=bool(unknown or (entry and entry.waits)) or any(x.waits for x in inner),
            is_random=bool(entry and entry.is_random) or any(x.is_random for x in inner),
        )


def schedule(graph: Graph, placement: Placement) -> tuple[Block, Block | None]:
    """The steps that can be planned from the inputs alone, and the rest if there are any.

    The second block takes the results of the first. It computes for itself what follows from
    constants, so that no view of a weight is stored on the way.
    """
    scheduler = _Scheduler(graph, placement)
    whole = scheduler.block([], graph.outputs)
    varying = {*(declared.name for declared in graph.inputs), *graph.optional}
    early, late, wanted = set[str](), set[str](), list[str]()
    for step in whole.steps:
        outputs = list(filter(None, step.node.outputs))
        if step.waits or not late.isdisjoint(step.reads):
            late.update(outputs)
            wanted += step.reads
        elif step.is_random or not varying.isdisjoint(step.reads):
            varying.update(outputs)
            early.update(outputs)
    if not late:
        return whole, None
    passed = [name for name in dict.fromkeys(wanted + graph.outputs) if name in early]
    return scheduler.block([], passed), scheduler.block(passed, graph.outputs)
