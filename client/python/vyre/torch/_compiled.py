"""Runs a graph of torch.compile's, with a trace for each set of shapes that comes again."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch

from .. import _graph
from .._client import current
from .._launch import cached
from .._native import describe
from . import _trace
from ._errors import NoKernelError, translated
from ._fallback import is_ours
from ._layout import layout_of
from ._replay import Replay
from ._storage import NAME

Tensor = torch.Tensor

_MOST_SHAPES = 32  # For each graph.
# A trace plans the whole graph, where eager calls plan only one of its repeated parts. So with
# dynamic shapes, a set of shapes is traced only when it comes for this time.
_CALLS_TO_TRACE = 3


def _modes() -> tuple[Any, ...]:
    depth = torch.autocast_increment_nesting() and torch.autocast_decrement_nesting()
    types = (NAME, "cpu", "cuda")
    autocast = [(t, torch.is_autocast_enabled(t), torch.get_autocast_dtype(t)) for t in types]
    return torch.is_grad_enabled(), depth, autocast


@contextlib.contextmanager
def _without_other_effects() -> Iterator[None]:
    """Refuses a graph that changes what a replay would not, and undoes the change."""
    modes, random = _modes(), torch.get_rng_state()
    try:
        yield
        if _modes() != modes or not torch.equal(torch.get_rng_state(), random):
            raise NoKernelError("it changes PyTorch's own state")
    finally:
        has_grad, depth, autocast = modes
        torch.set_rng_state(random)
        torch.set_grad_enabled(has_grad)
        while _modes()[1] > depth:
            torch.autocast_decrement_nesting()
        for type_, is_enabled, dtype in autocast:
            torch.set_autocast_enabled(type_, is_enabled)
            torch.set_autocast_dtype(type_, dtype)


class _Shapes:
    """What is known of the calls that have one key."""

    calls = 0
    replay: Replay | None = None
    is_eager = False


class Compiled:
    """A graph that cannot be one program, such as one with an op that runs on the CPU, is run op by
    op, which is right and still lazy."""

    def __init__(
        self, graph: Callable[..., Any], examples: Sequence[Any], *, counts_updates: bool
    ) -> None:
        """`counts_updates` tells autograd of updated arguments, as AOTAutograd does itself."""
        self._graph, self._counts_updates = graph, counts_updates
        self._on_device = [i for i, x in enumerate(examples) if is_ours(x)]
        self._pick_tensors = _trace.picker(self._on_device)
        self._others = [i for i, x in enumerate(examples) if not is_ours(x)]
        self._shapes: collections.OrderedDict[Hashable, _Shapes] = collections.OrderedDict()

    def __call__(self, *args: Any) -> Any:
        settings = tuple([_setting(args[i]) for i in self._others])
        given = self._pick_tensors(args)
        key, tensors, nodes = describe(settings, tuple(given), {}, False)
        is_plain = len(tensors) == len(given) and not any(map(Tensor.is_neg, tensors))
        if _graph.scope.get() or None in settings or not is_plain:
            return self._graph(*args)
        known = cached(self._shapes, _MOST_SHAPES, key, _Shapes)
        known.calls += 1
        if known.is_eager or (len(self._shapes) > 1 and known.calls < _CALLS_TO_TRACE):
            return self._graph(*args)
        with translated():
            client = current()
        if not known.replay or known.replay.client is not client:
            known.replay = self._traced(client, args, tensors, nodes)
            known.is_eager = not known.replay
        if not known.replay or known.replay.shares_what_it_updates(nodes):
            return self._graph(*args)
        with translated():
            result = known.replay(tensors, nodes)
        if self._counts_updates and known.replay.updated:
            torch.autograd.graph.increment_version([tensors[i] for i in known.replay.updated])
        return result

    def _traced(
        self, client: Any, args: Sequence[Any], tensors: list[Tensor], nodes: list[Any]
    ) -> Replay | None:
        def call(*stand_ins: Tensor) -> Any:
            given = [x.clone() if isinstance(x, Tensor) and not is_ours(x) else x for x in args]
            for i, x in zip(self._on_device, stand_ins, strict=True):
                given[i] = x
            result = self._graph(*given)
            is_changed = any(_setting(given[i]) != _setting(args[i]) for i in self._others)
            if is_changed or list(map(layout_of, stand_ins)) != list(map(layout_of, tensors)):
                raise NoKernelError("it changes an argument that is not on the device")
            return result

        if any(map(Tensor.is_complex, tensors)):  # A stand-in would not be conjugated.
            return None
        try:
            with _without_other_effects():
                trace = _trace.trace(call, tensors, {}, in_place=True)
            with client.lock:
                return Replay(client, trace, nodes)
        except Exception:  # If the graph itself is at fault, running it will say so.
            return None


def _setting(x: Any) -> Hashable | None:
    """Stands for an argument that is not on the device. None if a trace cannot hold it."""
    if isinstance(x, Tensor):  # Dynamo passes a float that may change as a tensor on the CPU.
        return (x.dtype, repr(x.item())) if x.is_cpu and not x.ndim else None
    return repr(x) if isinstance(x, int | float) else None
