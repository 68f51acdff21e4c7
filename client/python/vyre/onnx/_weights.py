"""Puts a model's weights on the device, so that they are never stale and can be made again."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .. import _identity, _sharing
from .._array import Array, array
from ._graph import Constant, Graph, Host
from ._place import Placement
from ._source import Source


class Sharing(NamedTuple):
    name: str
    mode: int
    group: int


def weights_of(graph: Graph, placement: Placement) -> dict[str, Constant]:
    """The constants that take buffers. The rest are part of the plans."""
    on_device = placement.on_device.difference(placement.known)
    return {name: c for name, c in graph.constants.items() if name in on_device and c.size > 1}


def _on_device(weight: Host) -> Array:
    """The device transposes a matrix, since NumPy would take longer than all the rest."""
    if weight.ndim != 2 or weight.flags.c_contiguous:
        return array(weight)
    transposed = array(weight.T).T.copy()
    transposed.wait()
    return transposed


def upload(
    weights: dict[str, Constant],
    source: Source,
    read_again: Callable[[], dict[str, Constant]],
    sharing: Sharing | None,
) -> dict[str, Array]:
    """Afterwards nothing refers to `weights`, and so to the host's copy of a model from a file."""
    if not weights:
        return {}
    at_hand = [weights]

    def load() -> dict[str, Array]:
        if at_hand:  # They must not be published as those of newer files.
            source.require_unchanged()
        constants = at_hand[0] if at_hand else read_again()
        return {name: _on_device(constant.load()) for name, constant in constants.items()}

    files = source.files if source.path else None
    if sharing:
        # The layout tells apart the rewrites of one file. Hashing one weight at a time needs no
        # second copy of a model that is in memory.
        settings = [
            (name, c.type, c.shape, None if files else _identity.of_host({name: c.load()}))
            for name, c in weights.items()
        ]
        name, mode, group = sharing
        arrays = _sharing.load_shared(
            name, load, files=files or list, settings=settings, mode=mode, group=group
        )
    else:
        arrays = _sharing.load_private(source.path.name if source.path else "model", load, files)
    at_hand.clear()
    source.require_unchanged()  # Or an old graph might have attached new weights.
    return arrays
