"""The manual's list of ops is the registry's. VYRE_UPDATE_GOLDEN=1 rewrites it."""

import ctypes
import itertools
import os
from pathlib import Path

from runners import NAMES, find

from vyre._c import lib

PAGE = Path(__file__).parents[2] / "docs" / "ops.md"
MARK = "<!-- The rest is generated from the registry. -->\n"


def row(op):
    room = ctypes.create_string_buffer(1024)
    signature = lib.vyre_op_signature(ctypes.byref(op.entry), room, len(room)).decode()
    notes = [op.entry.description.decode().replace("*", r"\*")]
    for name, attribute in op.attributes.items():
        if attribute.choices:
            notes.append(f"{name} is one of {attribute.choices.decode().replace(',', ', ')}")
    if scalars := [name for name, attribute in op.attributes.items() if attribute.scalar]:
        notes.append(f"Run time: {', '.join(scalars)}")
    example = f"`{op.entry.example.decode()}` gives `{op.entry.expected.decode()}`"
    return f"| `{signature}` | {'. '.join(notes)} | {example} |\n"


def listing():
    for family, ops in itertools.groupby(map(find, NAMES), lambda op: op.entry.family.decode()):
        yield f"\n## {family}\n\n| Op | What it does | Example |\n|---|---|---|\n"
        yield from map(row, ops)


def test_the_manual_is_current():
    current = PAGE.read_text("utf-8").partition(MARK)[0] + MARK + "".join(listing())
    if os.environ.get("VYRE_UPDATE_GOLDEN"):
        PAGE.write_text(current, "utf-8")
    assert PAGE.read_text("utf-8") == current, "Run this test with VYRE_UPDATE_GOLDEN=1."
