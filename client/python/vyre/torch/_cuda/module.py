"""Gives torch.cuda the functions and classes that torch.vyre has under the same names."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.variables import torch as dynamo

from .. import _module
from .patching import caller_expects_cuda

_OWNERS = (torch.cuda, torch.cuda.memory, torch.cuda.random, torch.cuda.streams)
# They tune or mark what vyre does not have, and change no result.
_IGNORED = {
    torch.cuda: ("ipc_collect", "set_per_process_memory_fraction", "set_sync_debug_mode"),
    torch.cuda.nvtx: ("mark", "range_end", "range_pop", "range_push", "range_start"),
    torch.cuda.profiler: ("start", "stop"),
}


def _forwarding(function: Callable[..., Any]) -> Callable[..., Any]:
    """Another object, since torch.compile has a rule for each name, and finds it by the object."""
    return lambda *args, **kwargs: function(*args, **kwargs)


def _for_the_program(function: Callable[[], bool]) -> Callable[[], bool]:
    return lambda: caller_expects_cuda() and function()


def _replace(owner: Any, name: str, function: Callable[..., Any]) -> None:
    """It keeps the old name, by which torch.compile and pickle find it."""
    original = getattr(owner, name)
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = original.__module__, original.__doc__
    for each in {owner, *_OWNERS}:
        if getattr(each, name, None) is original:
            setattr(each, name, function)
    folded: Any
    for folded in (dynamo.constant_fold_functions, dynamo.constant_fold_functions_need_guards):
        if original in folded:
            folded[function] = None


def install() -> None:
    for name in torch.cuda.__all__:
        ours = getattr(_module, name, None)
        if name in ("is_available", "is_initialized"):
            _replace(torch.cuda, name, _for_the_program(getattr(_module, name)))
        elif inspect.isroutine(ours):
            _replace(torch.cuda, name, _forwarding(ours))
        elif ours is not None and not inspect.ismodule(ours):
            for owner in filter(lambda owner: hasattr(owner, name), _OWNERS):
                setattr(owner, name, ours)
    for owner, names in _IGNORED.items():
        for name in names:
            _replace(owner, name, lambda *_, **__: None)
    _replace(torch.cuda, "_is_in_bad_fork", lambda: False)
