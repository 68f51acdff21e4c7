"""The device's random state. Each call of a random op takes a new key for the library's Philox."""

from __future__ import annotations

from typing import Any

import torch

from .. import _graph, _types
from .._graph import Node
from ._storage import DEVICE, Device, require_device


class Generator(torch._C.Generator):
    """What torch.Generator("vyre") gives. Its state is that of a generator on the CPU."""

    device = DEVICE

    def __new__(cls, device: Device = None) -> Generator:
        require_device(device)
        return super().__new__(cls)

    def __init__(self, device: Device = None) -> None:
        pass

    def __reduce__(self) -> Any:
        return Generator, (), super().__reduce__()[2]

    def clone_state(self) -> torch.Generator:
        return Generator().set_state(self.get_state())


default_generator = Generator()
default_generator.manual_seed(torch.initial_seed())


class RandomScope(_graph.Scope):
    """A trace, in which each key is a stand-in, to be drawn again in every call."""

    def __init__(self) -> None:
        super().__init__({})
        self.keys: list[Node] = []


def draw_keys(count: int, generator: torch.Generator | None = None) -> list[Node]:
    if isinstance(scope := _graph.scope.get(), RandomScope):
        keys = [Node(_types.U64, ()) for _ in range(count)]
        scope.keys += keys
        return keys
    drawn = torch.empty(count, dtype=torch.int64, device="cpu")
    drawn.random_(generator=generator or default_generator)
    return [_graph.number(_types.U64, key) for key in drawn.tolist()]
