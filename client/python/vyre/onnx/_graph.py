"""A model as plain Python: one flat list of nodes, with no functions and no subgraphs."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

Host = np.ndarray[Any, np.dtype[Any]]


@dataclass(frozen=True)
class Node:
    """An operator outside ONNX's own domain is DOMAIN.NAME. An absent input or output is ""."""

    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)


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

    def makers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes for name in node.outputs if name}
