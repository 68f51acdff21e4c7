"""Importing this makes CUDA mean vyre, in this process and in those that multiprocessing starts.

Only the calls that take a device are wrapped, so other tensor ops cost what they did.
"""

from __future__ import annotations

import importlib
import multiprocessing.forkserver
import multiprocessing.spawn
from typing import Any

from torch._dynamo import trace_rules

from . import calls, devices, module, refusals
from .refusals import explain

__all__ = ["explain"]


class _ImportedByChild:
    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (__name__,)


def _reach_children() -> None:
    """A spawned child unpickles its preparation data before it imports the program."""
    prepare = multiprocessing.spawn.get_preparation_data
    multiprocessing.spawn.get_preparation_data = lambda name: {
        **prepare(name),
        __name__: _ImportedByChild(),
    }
    multiprocessing.forkserver.set_forkserver_preload([__name__, "__main__"])


refusals.install()
devices.install()
calls.install()
module.install()
trace_rules.clear_lru_cache()  # Dynamo knows PyTorch's functions by their objects.
_reach_children()
