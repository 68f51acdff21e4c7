"""What a suite reports: rows of figures, each with its peer and its target."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Target:
    """Bounds on a row's figure or, if `relative`, on its ratio to the peer's."""

    low: float | None = None
    high: float | None = None
    relative: bool = False
    needs_gpu: bool = True  # It is judged only on a GPU, at full size.

    def holds(self, figure: float) -> bool:
        low = -math.inf if self.low is None else self.low
        high = math.inf if self.high is None else self.high
        return low <= figure <= high


def at_least(value: float) -> Target:
    return Target(low=value)


def at_most(value: float) -> Target:
    return Target(high=value)


def times_at_least(ratio: float) -> Target:
    return Target(low=ratio, relative=True)


def times_at_most(ratio: float) -> Target:
    return Target(high=ratio, relative=True)


@dataclass(frozen=True)
class Row:
    """One figure beside one peer. To show several peers, repeat the name in the next rows."""

    name: str
    vyre: float
    unit: str
    peer_name: str = ""
    peer: float | None = None  # In the same unit, or None if the peer could not run.
    target: Target | None = None

    @property
    def ratio(self) -> float | None:
        return self.vyre / self.peer if self.peer else None

    def met(self, *, on_gpu: bool) -> bool | None:
        """None if there is no target, or this run cannot judge it."""
        if self.target is None or (self.target.needs_gpu and not on_gpu):
            return None
        figure = self.ratio if self.target.relative else self.vyre
        return None if figure is None else self.target.holds(figure)

    @staticmethod
    def from_json(fields: dict[str, Any]) -> Row:
        target = fields["target"]
        return Row(**{**fields, "target": target and Target(**target)})


def beside_peers(row: Row, peers: Mapping[str, float | None]) -> Iterator[Row]:
    """The row once for each peer. Its target goes with the peer that it names, or the first."""
    first = row.peer_name or next(iter(peers), "")
    for name, figure in {first: None, **peers}.items():
        yield replace(
            row, peer_name=name, peer=figure, target=row.target if name == first else None
        )
