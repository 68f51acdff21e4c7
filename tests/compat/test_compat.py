"""What the manual showed to users of a release must go on working. Additions never fail these.

promises.txt holds a fact only if it is one of these:

- a field of protocol 1, or a number that travels in one, such as an opcode or an error's code;
- a flag, a field of the status or an op's signature, all of which the manual lists;
- the exported prototype of a C call that the manual names, or that is declared in a header to which
  the manual sends its readers, such as <vyre/client.h>;
- what a compiled program needs for such a call, since libvyre-client.so.0 keeps its name: the
  layout and numbers of the call's types, the calls that make and free them, and the call behind an
  inline function.

VYRE_UPDATE_GOLDEN=1 adds what the manual shows today, and removes nothing. A promise holds even if
the manual stops showing it. The conversation, the programs and the config file are version 1's:
they are never changed, but may be added to.
"""

import json
import os
import re
import socket
import struct
import subprocess
from pathlib import Path

import pytest
import surface

HERE = Path(__file__).parent
BUILD = Path(os.environ["VYRE_LIBRARY"]).parents[1]
CLIENT = BUILD / "bin/vyre-client"
# Only some devices have this field.
OPTIONAL = "no_tensor_cores_because"


def spaces(text):
    return [at for at, letter in enumerate(text) if letter == " "]


def test_every_promise_is_kept(daemon, tmp_path):
    status = json.loads(surface.output(CLIENT, "status", "--json"))
    listed = {
        *surface.wire_fields(),
        *surface.flags(BUILD),
        *(fact for fact in surface.json_fields(status, "status") if OPTIONAL not in fact),
        *surface.ops(),
    }
    today = {*listed, *surface.c_interface(BUILD, tmp_path)}
    golden = HERE / "promises.txt"
    promised = set(golden.read_text().splitlines())
    if os.environ.get("VYRE_UPDATE_GOLDEN"):
        shown = surface.c_interface(BUILD, tmp_path, surface.shown_names(surface.manual()))
        golden.write_text("".join(f"{fact}\n" for fact in sorted({*promised, *listed, *shown})))
    assert promised
    # A list may get longer at its end.
    kept = today | {fact[:end] for fact in today for end in spaces(fact) if fact.startswith("op ")}
    assert sorted(promised - kept) == []


@pytest.mark.parametrize("path", sorted(HERE.glob("programs/*.vyre")), ids=lambda path: path.stem)
def test_a_text_means_what_it_did(path):
    given, wanted = (re.findall(rf"^# {word} (.*)", path.read_text(), re.M) for word in ("<", ">"))
    printed = surface.output(CLIENT, "run", "--reference", "--json", path, *given)
    results = {name: array["data"] for name, array in json.loads(printed).items()}
    assert results == {name: json.loads(data) for name, data in (w.split("=") for w in wanted)}


def test_a_config_of_format_1_is_accepted():
    command = [BUILD / "bin/vyred", "--check-config", "--config", HERE / "vyred.ini"]
    checked = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (checked.returncode, checked.stderr) == (0, "")


def varint(data, at):
    end = next(i for i in range(at, len(data)) if data[i] < 128) + 1
    return sum((byte & 127) << 7 * i for i, byte in enumerate(data[at:end])), end


def fields(data):
    """A message of numbers and byte strings, with the last value of each field."""
    found, at = {}, 0
    while at < len(data):
        key, at = varint(data, at)
        value, at = varint(data, at)
        if key & 7:
            value, at = data[at : at + value], at + value
        found[key >> 3] = value
    return found


def outcome(replies, serial):
    """The error's code and the data of a request's reply, which is empty if it was silent."""
    while True:
        reply = fields(replies.read(*struct.unpack("<I", replies.read(4))))
        if reply.get(2) == serial or reply.get(1, 0) >= serial:
            mine = reply if reply.get(2) == serial else {}
            return fields(mine.get(3, b"")).get(1, 0), mine.get(4, b"")


def test_a_conversation_goes_as_it_did(daemon):
    text = re.sub(r"#.*", "", (HERE / "conversation.txt").read_text())
    with socket.socket(socket.AF_UNIX) as line, line.makefile("rb") as replies:
        line.connect(str(daemon))
        serial = 0
        for word, digits in re.findall(r"^(\w+)(.*(?:\n .*)*)", text, re.M):
            data = bytes.fromhex(digits)
            if word == "send":
                line.sendall(data)
                serial += 1
                continue
            code, answer = outcome(replies, serial)
            if word == "error":
                assert code == data[0], serial
            elif word == "fields":
                assert (code, fields(data).items() - fields(answer).items()) == (0, set()), serial
            else:
                assert (word, code, answer) == ("data", 0, data), serial
    assert serial > 0
