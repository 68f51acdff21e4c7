"""Ways to change another package's functions."""

from __future__ import annotations

import functools
import importlib.abc
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Function = Callable[..., Any]


def wraps(owner: Any, name: str) -> Callable[[Function], None]:
    """Replaces a function with one that takes the original as its first argument."""

    def replace(function: Function) -> None:
        original = getattr(owner, name)
        wrapper = functools.wraps(original)(lambda *a, **k: function(original, *a, **k))
        setattr(owner, name, wrapper)

    return replace


class _AfterImport(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, change: Callable[[Any], None]) -> None:
        self._name, self._change = name, change

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (other.find_spec(name, path, target) for other in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_change(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # A zip file has one loader for all its modules.
                    self._change(module)

            spec.loader.exec_module = execute_and_change  # type: ignore[method-assign]
        return spec


def after_import(name: str, change: Callable[[Any], None]) -> None:
    """Changes a module if it is ever imported, which may be slow or impossible."""
    if module := sys.modules.get(name):
        change(module)
    else:
        sys.meta_path.insert(0, _AfterImport(name, change))
