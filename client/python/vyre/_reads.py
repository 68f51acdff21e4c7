"""Finds in a function's bytecode the names by which it can reach values from outside."""

from __future__ import annotations

import dis
import functools
import itertools
import types
from typing import NamedTuple

# With one of these, code can read attributes that it does not name.
_REFLECTIVE = frozenset(("getattr", "vars", "dir", "__dict__", "__reduce_ex__", "__getattribute__"))
_REFLECTIVE |= {"format", "format_map", "__match_args__"}
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


class Reads(NamedTuple):
    globals: frozenset[str]
    cells: frozenset[str]  # Variables that a function shares with one within it.
    attributes: frozenset[str]
    imports: frozenset[str]  # A relative one begins with its dots.
    appended: frozenset[str]  # Those of its names that it calls `append` on...
    used: frozenset[str]  # ...and those that it uses in any other way.
    codes: frozenset[types.CodeType]  # Its own, and that of the functions within it.

    @property
    def is_reflective(self) -> bool:
        return not _REFLECTIVE.isdisjoint(self.globals | self.attributes)


@functools.lru_cache(maxsize=4096)
def reads_of(code: types.CodeType) -> Reads:
    globals_, cells, attributes, imports, appended, used = (set[str]() for _ in range(6))
    codes = {code}
    instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    for i, (this, following) in enumerate(itertools.pairwise(instructions)):
        kind, name = this.opname, this.argval
        if kind == "IMPORT_NAME":
            imports.add("." * instructions[i - 2].argval + name)
        elif kind.endswith(("_GLOBAL", "_NAME")):
            globals_.add(name)
        elif kind.endswith("DEREF"):
            cells.add(name)
        elif this.opcode in dis.hasname:
            attributes.add(name)
        elif kind == "MATCH_CLASS":
            attributes.add(name := "__match_args__")
        else:
            continue
        appends = following.opname in _ATTRIBUTE_LOADS and following.argval == "append"
        (appended if appends else used).add(name)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            inner = reads_of(constant)
            globals_ |= inner.globals
            cells |= inner.cells
            attributes |= inner.attributes
            imports |= inner.imports
            appended |= inner.appended
            used |= inner.used
            codes |= inner.codes
        else:  # A string may name an attribute.
            items = constant if isinstance(constant, tuple) else (constant,)
            strings = {item for item in items if isinstance(item, str)}
            attributes |= strings
            used |= strings
    names = frozenset(globals_), frozenset(cells), frozenset(attributes), frozenset(imports)
    return Reads(*names, frozenset(appended), frozenset(used), frozenset(codes))
