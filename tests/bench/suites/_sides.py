"""Runs one of the sharing suite's model cases on vyre and on each peer, and makes its rows."""

from __future__ import annotations

import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from harness import Bench
from rows import Row, Target, beside_peers
from suites import _cuda, _on_torch, _on_vyre
from suites._cuda import CONTEXTS, LOW_PRIORITY, MPS, MPS_PRIORITIES
from suites._remote import Remote, has_torch
from suites._workers import MEMORY_SECONDS, Contender


class Figure(NamedTuple):
    unit: str
    target: Target | None = None  # A relative one is set against the best peer.


@dataclass(frozen=True)
class Side:
    """vyre or a peer, in one case."""

    case: str
    name: str
    environment: Mapping[str, str]
    small: bool
    daemon_jobs: Callable[[], dict[str, int]] | None = None  # The counts in vyre's status.
    neighbour_variables: Mapping[str, str] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)

    @property
    def is_vyre(self) -> bool:
        return self.daemon_jobs is not None

    @property
    def workloads(self) -> ModuleType:
        return _on_vyre if self.is_vyre else _on_torch

    @property
    def memory_seconds(self) -> float:
        """For how long one process's last job may affect another's speed."""
        return MEMORY_SECONDS if self.is_vyre and not self.small else 0

    def start(self, make: Callable[..., object], *arguments: object, **variables: str) -> Remote:
        uses_torch = make.__module__ == _on_torch.__name__
        return Remote(make, arguments, {**self.environment, **variables}, uses_torch=uses_torch)

    def say(self, words: str) -> None:
        print(f"  {self.case}, {self.name}: {words}", flush=True)

    def note(self, figure: str, value: float) -> None:
        self.figures[figure] = value
        self.say(f"{figure}: {value:,.2f}")


Measure = Callable[[Side], None]


def _timed(measure: Measure, side: Side) -> dict[str, float]:
    began = time.monotonic()
    measure(side)
    side.say(f"done in {time.monotonic() - began:.1f} s")
    return side.figures


def _on_peers(
    bench: Bench, case: str, measure: Measure, names: Sequence[str]
) -> dict[str, dict[str, float]]:
    """Each one's figures, which are empty if it failed."""
    found: dict[str, dict[str, float]] = {name: {} for name in names}
    cuda = Contender(Path(sys.executable), _cuda.without_mps(), bench.small)
    with _cuda.optional(CONTEXTS):
        found[CONTEXTS] = _timed(measure, Side(case, CONTEXTS, cuda.environment, bench.small))
    for name in names if shutil.which(_cuda.MPS_CONTROL) else ():
        if name == CONTEXTS:
            continue
        # A new MPS for each, since a client's failure can take its server with it.
        with _cuda.optional(name), _cuda.private_mps(cuda) as mps:
            side = Side(case, name, mps.environment, bench.small)
            if name == MPS_PRIORITIES:
                side = replace(side, neighbour_variables=LOW_PRIORITY)
            figures = _timed(measure, side)
            _cuda.check_used(mps)
            found[name] = figures
    return found


def compare(
    bench: Bench,
    case: str,
    measure: Measure,
    figures: Mapping[str, Figure],
    *,
    config: str = "",
    peers: Sequence[str] = (CONTEXTS, MPS, MPS_PRIORITIES),
) -> Iterator[Row]:
    """The daemon, which has this config, ends before the peers start."""
    with bench.start_daemon(config) as daemon:
        side = Side(case, "vyre", daemon.environment, bench.small, lambda: daemon.status()["jobs"])
        ours = _timed(measure, side)
    theirs = {}
    if bench.options.peers and has_torch():
        theirs = _on_peers(bench, case, measure, peers)
    elif bench.options.peers:
        print(f"  {case}: its peers need torch.", flush=True)
    for figure, (unit, target) in figures.items():
        values = {peer: found.get(figure) for peer, found in theirs.items()}
        best = ""
        if target and target.relative:
            known = {peer: value for peer, value in values.items() if value is not None}
            best = (min if target.high else max)(known, key=known.__getitem__, default="")
        yield from beside_peers(
            Row(f"{case}: {figure}", ours[figure], unit, best, None, target), values
        )
