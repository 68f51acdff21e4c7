"""Walks nested lists, tuples and dicts, in which functions take and give their arrays."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any


def map_leaves(
    function: Callable[[Any], Any], tree: Any, is_leaf: Callable[[Any], bool] = lambda _: False
) -> Any:
    """Containers of the same types, with what the function gives for each of the other values."""
    if is_leaf(tree):
        return function(tree)
    if isinstance(tree, dict):
        mapped = copy.copy(tree)
        for key, item in tree.items():
            mapped[key] = map_leaves(function, item, is_leaf)
        return mapped
    if isinstance(tree, list | tuple):
        items = [map_leaves(function, item, is_leaf) for item in tree]
        return getattr(type(tree), "_make", type(tree))(items)
    return function(tree)


def parts(tree: Any) -> Iterator[Any]:
    """The tree, and then every container, key and leaf in it."""
    yield tree
    if isinstance(tree, dict):
        yield from tree
    for item in _items(tree) or ():
        yield from parts(item)


def leaves(tree: Any) -> list[Any]:
    items = _items(tree)
    return [tree] if items is None else [leaf for item in items for leaf in leaves(item)]


def _items(tree: Any) -> Any:
    if isinstance(tree, dict):
        return tree.values()
    return tree if isinstance(tree, list | tuple) else None
