"""Lists the public surface, one fact to a line, and the part that users are shown."""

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
# The numbers in these enums travel in the fields of protocol 1.
WIRE_ENUMS = {"vyre_opcode", "vyre_type", "vyre_access", "vyre_level", "vyre_status"}
DEVELOPERS_PAGES = {"architecture.md", "contributing.md", "testing.md"}


def output(*command: object, text: str = "") -> str:
    return subprocess.check_output(list(map(str, command)), input=text, text=True)


def wire_fields() -> Iterator[str]:
    text = re.sub(r"//.*", "", (ROOT / "proto/vyre.proto").read_text())
    for name, body in re.findall(r"^message (\w+) \{(\}|.*?^\})", text, re.M | re.S):
        for field, number in re.findall(r"(\w[\w ]*) = (-?\d+);", body):
            yield f"wire {name}: {field} = {number}"


def exported_symbols(build: Path) -> set[str]:
    libraries = (build / f"lib/libvyre-{name}.so" for name in ("client", "files"))
    return set(re.findall(r"\bvyre_\w+", output("nm", "-D", "--defined-only", *libraries)))


def declarations() -> Iterator[tuple[str, str, str]]:
    """The kind, name and text of each function, enum and struct in the public headers."""
    text = " ".join(output(*COMPILE, "-E", "-P", "-", text=INCLUDES).split())
    for prototype in re.findall(r'visibility\("default"\)\)\) (.*?\))(?: __attr.*?)?;', text):
        unnamed = re.sub(r"(?<=[\w*]) ?(?<!\w)(?<!\()\w+(?=(\[\w*\])?[,)])", "", prototype)
        yield "call", re.findall(r"(\w+)\(", prototype)[0], unnamed
    yield from re.findall(r"static (inline) [\w *]*?(vyre_\w+)(\(.*?\})", text)
    yield from re.findall(r"(enum|struct) (vyre_\w+) \{(.*?)\}", text)


def c_interface(build: Path, folder: Path, names: set[str] | None = None) -> Iterator[str]:
    """Exported calls, the numbers in enums, and the layout of structs where pointers have 64 bits.

    With `names`, only the declarations that have those names.
    """
    exported, probes = exported_symbols(build), {}
    for kind, name, text in declarations():
        if names is not None and name not in names:
            continue
        if kind == "call" and name in exported:
            yield f"call {text}"
        elif kind == "enum":
            for constant in re.findall(r"(VYRE_\w+)\s*(?:=[^,]*)?(?:,|$)", text.strip()):
                if constant != "VYRE_TYPE_COUNT":
                    probes[f"enum {constant}"] = constant
        elif kind == "struct":
            if name not in GROWING:
                probes[f"size {name}"] = f"sizeof(struct {name})"
            for field in re.findall(r"(\w+)(?:\[\w+\])?[,;]", text):
                if field != "reserved":
                    probes[f"offset {name}.{field}"] = f"offsetof(struct {name}, {field})"
    lines = "".join(f'printf("{fact} = %ld\\n", (long){value});' for fact, value in probes.items())
    source = f"#include <stdio.h>\n{INCLUDES}int main(void) {{ {lines} }}"
    output(*COMPILE, "-xc", "-", "-o", folder / "probe", text=source)
    yield from output(folder / "probe").splitlines()


def manual() -> str:
    """The pages for users, and the headers to which those send the reader for the C calls."""
    pages = [page for page in ROOT.glob("docs/*.md") if page.name not in DEVELOPERS_PAGES]
    text = "".join(map(Path.read_text, [*pages, ROOT / "README.md", *ROOT.glob("deploy/man/*")]))
    headers = set(HEADERS)
    while named := {path for path in headers if f"<vyre/{path.name}>" in text}:
        text += "".join(path.read_text() for path in named)  # These may include others.
        headers -= named
    return text


def shown_names(text: str) -> set[str]:
    """The C names in a text, and those that a program needs in order to use them."""
    names = set(re.findall(r"\bvyre_\w+", text)) | WIRE_ENUMS
    needs = {name: set(re.findall(r"\bvyre_\w+", body)) for _, name, body in declarations()}
    # A program must also be able to make and free an object of an opaque type.
    for name in list(needs):
        if match := re.fullmatch(r"(\w+)_(?:create|finish|destroy)", name):
            needs.setdefault(match[1], set()).add(name)
    while more := {needed for name in names for needed in needs.get(name, ())} - names:
        names |= more
    return names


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
