"""What the planner runs: steps in blocks, and the groups of them that it remembers."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ._apply import Applier
from ._graph import Node
from ._rewrite import PRODUCTS
from ._table import OPERATORS


@dataclass
class Step:
    node: Node  # Its inputs are only its operands, and an If has all its outputs.
    apply: Applier
    on_host: list[bool]  # For each operand, whether the host needs its value.
    blocks: list[Block]
    reads: list[str]  # With what its blocks take from outside.
    waits: bool  # It, or a step of its blocks, reads a result from the device.
    is_random: bool
    drops: list[str] = field(default_factory=list)  # The values that nothing later reads.

    @property
    def outputs(self) -> list[str]:
        return self.node.outputs


@dataclass
class Group:
    """Steps whose ops follow from the shapes of their inputs, and from the host's values."""

    kind: int  # Groups that differ only in their values have the same.
    reads: list[str]
    steps: list[Step]
    outputs: list[str]
    drops: list[str] = field(default_factory=list)


class Block(NamedTuple):
    parameters: list[str]
    steps: Sequence[Step | Group]
    results: list[str]
    known: frozenset[str] = frozenset()  # The parameters that stay on the host.

    def outer_names(self) -> Iterator[str]:
        own = {*self.parameters, *(name for step in self.steps for name in step.outputs)}
        read = (*(name for step in self.steps for name in step.reads), *self.results)
        return (name for name in read if name not in own)


def _stands_alone(step: Step) -> bool:
    entry = OPERATORS.get(step.node.operator)
    return bool(step.waits or step.blocks or step.is_random or (entry and entry.makes_sequence))


def _runs(steps: list[Step]) -> Iterator[list[Step]]:
    """Each starts at a matmul or a convolution, and so a model's layers are cut alike."""
    starts = [
        i
        for i, step in enumerate(steps)
        if not i or step.node.operator in PRODUCTS or any(map(_stands_alone, steps[i - 1 : i + 1]))
    ]
    return (steps[start:end] for start, end in itertools.pairwise([*starts, len(steps)]))


def _group(steps: list[Step], read_later: set[str], kinds: dict[Hashable, int]) -> Group:
    made = [name for step in steps for name in step.outputs if name]
    reads = list(dict.fromkeys(Block([], steps, []).outer_names()))
    outputs = [name for name in made if name in read_later]
    places = {name: i for i, name in enumerate(reads + made)}
    form = [(step.apply, *map(places.__getitem__, step.reads)) for step in steps]
    kind = kinds.setdefault((*form, *map(places.__getitem__, outputs)), len(kinds))
    return Group(kind, reads, steps, outputs)


def grouped(block: Block, steps: list[Step], kinds: dict[Hashable, int]) -> Block:
    """The block with these steps in groups. `kinds` numbers the kinds of a whole model's groups."""
    own = {*block.parameters, *(name for step in steps for name in step.outputs)} - {""}
    read_later = set(block.results)
    parts = []
    for run in reversed(list(_runs(steps))):
        part = run[0] if _stands_alone(run[0]) else _group(run, read_later, kinds)
        part.drops = list(own.intersection(part.reads + part.outputs) - read_later)
        read_later.update(part.reads)
        parts.append(part)
    return block._replace(steps=parts[::-1])
