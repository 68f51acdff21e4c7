"""The rules of the source tree that the compiler cannot check: see docs/architecture.md."""

import json
import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["VYRE_LIBRARY"]).parents[1]
FOLDERS = ("ir", "ops", "proto", "vulkan", "daemon", "client")
LARGEST_CYCLE = 3


def sources(*folders):
    return sorted(path for folder in folders for path in (ROOT / folder).rglob("*.[ch]"))


def code(path):
    """A file without its comments and strings."""
    return re.sub(r'//.*|"(?:\\.|[^"\\\n])*"', "", path.read_text())


def module(path):
    """A source file and the header of the same name count as one."""
    return path.relative_to(ROOT).with_suffix("")


def dependencies(top):
    """For each module under a folder, the others that it includes or whose symbols it uses."""
    uses = defaultdict(set)
    for path in sources(top):
        for name in re.findall(rf'^#include "({top}/.*)"', path.read_text(), re.M):
            uses[module(path)].add(module(ROOT / name))

    defined, needed = {}, []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        path = Path(entry["file"]).resolve()
        if not path.is_relative_to(ROOT / top):
            continue
        target = Path(entry["directory"], re.search(r" -o (\S+)", entry["command"])[1])
        for line in subprocess.check_output(["nm", "-gP", target], text=True).splitlines():
            name, kind = line.split()[:2]
            if kind == "U":
                needed.append((module(path), name))
            else:
                defined[name] = module(path)
    for user, name in needed:
        if name in defined:
            uses[user].add(defined[name])
    assert defined
    return uses


def cycles(uses):
    """The groups of two or more nodes that all reach one another."""
    reach = {node: set(used) for node, used in uses.items()}
    for via in reach:
        for reached in reach.values():
            if via in reached:
                reached |= reach[via]
    groups = {frozenset(b for b in reach[a] if a in reach.get(b, ())) for a in reach}
    return sorted(sorted(map(str, group)) for group in groups if len(group) > 1)


@pytest.mark.parametrize("top", ["ir", "vulkan", "daemon"])
def test_folders_use_one_another_in_one_direction(top):
    folders = defaultdict(set)
    for user, used in dependencies(top).items():
        folders[user.parent] |= {other.parent for other in used}
    assert cycles(folders) == []


@pytest.mark.parametrize("top", ["ir", "vulkan", "daemon"])
def test_cycles_of_files_are_small(top):
    assert [group for group in cycles(dependencies(top)) if len(group) > LARGEST_CYCLE] == []


def test_vulkan_stays_in_its_folder():
    others = (folder for folder in FOLDERS if folder != "vulkan")
    outside = [*sources(*others), ROOT / "vulkan/backend.h"]
    assert [path for path in outside if re.search(r"\b(Vk[A-Z]|vk[A-Z]|VK_)", code(path))] == []


def test_no_tag_is_defined_twice():
    files = defaultdict(list)
    for path in sources(*FOLDERS):
        for tag in re.findall(r"\b(?:struct|union|enum) (\w+) \{", code(path)):
            files[tag].append(str(path.relative_to(ROOT)))
    assert files
    assert {tag: paths for tag, paths in files.items() if len(paths) > 1} == {}
