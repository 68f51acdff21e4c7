"""Lists, one fact to a line, what programs that were built against this version rely on."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HEADERS = sorted([*ROOT.glob("*/include/vyre/*.h"), *ROOT.glob("client/*/include/vyre/*.h")])
COMPILE = [os.environ.get("CC", "cc"), *{f"-I{header.parents[1]}" for header in HEADERS}]
INCLUDES = "".join(f"#include <vyre/{header.name}>\n" for header in HEADERS)
# Callers reach these only by the library's pointers, so they may get longer.
GROWING = {"vyre_op", "vyre_op_input", "vyre_op_attribute", "vyre_param", "vyre_file_tensor"}


def output(*command: object, text: str = "") -> str:
    return subprocess.check_output(list(map(str, command)), input=text, text=True)


def wire_fields() -> Iterator[str]:
    text = re.sub(r"//.*", "", (ROOT / "proto/vyre.proto").read_text())
    for name, body in re.findall(r"^message (\w+) \{(\}|.*?^\})", text, re.M | re.S):
        for field, number in re.findall(r"(\w[\w ]*) = (-?\d+);", body):
            yield f"wire {name}: {field} = {number}"


def symbols(build: Path) -> Iterator[str]:
    for line in output("nm", "-D", "--defined-only", build / "lib/libvyre-client.so").splitlines():
        if (name := line.split()[-1]).startswith("vyre_"):
            yield f"symbol {name}"


def declarations(folder: Path) -> Iterator[str]:
    """Prototypes, the numbers in enums, and the layout of structs where pointers have 64 bits."""
    text = " ".join(output(*COMPILE, "-E", "-P", "-", text=INCLUDES).split())
    for prototype in re.findall(r'visibility\("default"\)\)\) (.*?\))(?: __attr.*?)?;', text):
        yield "call " + re.sub(r"(?<=[\w*]) ?(?<!\w)(?<!\()\w+(?=(\[\w*\])?[,)])", "", prototype)

    facts = {}
    for body in re.findall(r"enum vyre_\w+ \{(.*?)\}", text):
        for name in re.findall(r"(VYRE_\w+)\s*(?:=[^,]*)?(?:,|$)", body.strip()):
            if name != "VYRE_TYPE_COUNT":
                facts[f"enum {name}"] = name
    for name, body in re.findall(r"struct (vyre_\w+) \{(.*?)\}", text):
        if name not in GROWING:
            facts[f"size {name}"] = f"sizeof(struct {name})"
        for field in re.findall(r"(\w+)(?:\[\w+\])?[,;]", body):
            if field != "reserved":
                facts[f"offset {name}.{field}"] = f"offsetof(struct {name}, {field})"
    lines = "".join(f'printf("{fact} = %ld\\n", (long){value});' for fact, value in facts.items())
    source = f"#include <stdio.h>\n{INCLUDES}int main(void) {{ {lines} }}"
    output(*COMPILE, "-xc", "-", "-o", folder / "probe", text=source)
    yield from output(folder / "probe").splitlines()


def ops() -> Iterator[str]:
    """From the manual, whose table another test compares with the registry."""
    table = re.findall(r"^\| `(\w+)\((.*?)\) -> (.*?)`", (ROOT / "docs/ops.md").read_text(), re.M)
    for name, parameters, outputs in table:
        # Types are left out, since an input may come to take more of them.
        yield f"op {name}: " + " ".join(re.findall(r"(\w+)\??:", parameters))
        yield f"op {name} -> " + outputs.replace(",", "")
        for attribute in re.findall(r"\w+=(?:<.*?>|\S*[^\s,])?", parameters):
            yield f"op {name} takes {attribute.removesuffix('=...').split('=<')[0]}"


def flags(build: Path) -> Iterator[str]:
    for program in ("vyred", "vyre-client"):
        for flag in re.findall(r"--[a-z-]+", output(build / "bin" / program, "--help")):
            yield f"flag {program} {flag}"


def json_fields(value: object, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from json_fields(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from json_fields(inner, f"{path}[]")
    else:
        yield f"json {path}: {type(value).__name__}"
