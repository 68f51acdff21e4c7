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
    shape: tuple[int | str, ...]  # A length that varies is its name, or "" if it has none.


@dataclass
class Graph:
    opset: int
    inputs: list[Input] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)  # Each comes after those that it reads.
    constants: dict[str, Constant] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)  # By ONNX's names, such as "float16".
    unsupported: set[str] = field(default_factory=set)
    _names: set[str] = field(default_factory=set)

    def new_name(self, wanted: str) -> str:
        """A name that no other value has."""
        while wanted in self._names:
            wanted += "'"
        self._names.add(wanted)
        return wanted

    def makers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes for name in node.outputs if name}
