"""A model as plain Python: one flat list of nodes, those of its functions and subgraphs too."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

Host = np.ndarray[Any, np.dtype[Any]]
Frozen = tuple[np.dtype[Any], tuple[int, ...], bytes]  # A host array that can be part of a key.

# These only rearrange their first input.
VIEWS = frozenset(("Flatten", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"))


def freeze(value: Host) -> Frozen:
    return value.dtype, value.shape, value.tobytes()


def thaw(value: Frozen) -> Host:
    dtype, shape, content = value
    return np.frombuffer(content, dtype).reshape(shape)


@dataclass(eq=False)
class Control:
    """What an If, a Loop or a Scan has besides. Its inputs end with the results of its subgraphs.

    An If is a node for each of its outputs, and those nodes share this.
    """

    operand_count: int  # How many inputs come before those results.
    parameters: list[str]
    captured: list[str]  # What the subgraphs take from outside, and so do not compute themselves.


@dataclass(frozen=True)
class Node:
    """An operator outside ONNX's own domain is DOMAIN.NAME. An absent input or output is ""."""

    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    control: Control | None = None

    @property
    def operands(self) -> list[str]:
        return self.inputs[: self.control.operand_count] if self.control else self.inputs

    @property
    def needs(self) -> list[str]:
        """What must be computed before it."""
        return self.operands + self.control.captured if self.control else self.inputs

    @property
    def kind(self) -> Hashable:
        """It is equal for nodes that make the same of the same inputs."""
        attributes = tuple(
            (name, freeze(value) if isinstance(value, np.ndarray) else repr(value))
            for name, value in self.attributes.items()
        )
        return self.operator, attributes, tuple(map(bool, self.outputs))


class Constant(NamedTuple):
    """Read only if it is needed, which a weight that another process has published is not."""

    type: int  # One of TensorProto's.
    shape: tuple[int, ...]
    load: Callable[[], Host]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Input(NamedTuple):
    name: str
    type: int
    # A length that varies is its name, or "" if it has none. None admits any number of axes.
    shape: tuple[int | str, ...] | None
    is_sequence: bool  # The type and the shape are then those of its items.


@dataclass
class Graph:
    opset: int
    inputs: list[Input] = field(default_factory=list)
    optional: dict[str, Input] = field(default_factory=dict)  # Constants, unless they are given.
    outputs: list[str] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)  # Each comes after those that it reads.
    constants: dict[str, Constant] = field(default_factory=dict)
    narrowed: dict[str, str] = field(default_factory=dict)  # The 16-bit copy of each constant.
    types: dict[str, str] = field(default_factory=dict)  # By ONNX's names, such as "float16".
    unsupported: set[str] = field(default_factory=set)
    _names: set[str] = field(default_factory=set)

    def new_name(self, wanted: str) -> str:
        """A name that no other value has."""
        while wanted in self._names:
            wanted += "'"
        self._names.add(wanted)
        return wanted

    def fixed(self, name: str) -> Constant | None:
        """A constant that no input can replace."""
        return None if name in self.optional else self.constants.get(name)

    def makes_double(self, node: Node) -> bool:
        """The host computes such a node, which must therefore stay as ONNX defines it."""
        return self.types.get(node.outputs[0]) == "double"

    def makers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes for name in node.outputs if name}
