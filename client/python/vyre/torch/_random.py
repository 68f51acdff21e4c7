"""The device's random state. Each call of a random op takes a new key for the library's Philox."""

from __future__ import annotations

import torch

from .. import _graph, _types
from .._graph import Node

# The state is that of a generator on the CPU, so that it is seeded, saved and restored as one.
default_generator = torch._C.Generator()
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
