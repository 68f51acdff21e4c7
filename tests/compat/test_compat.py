"""What a released client sends, links and reads must go on working. Additions never fail these.

VYRE_UPDATE_GOLDEN=1 adds today's surface to promises.txt, and removes nothing. The conversation and
the programs are never changed, but may be added to.
"""

import json
import os
import re
import socket
import struct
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
    today = {
        *surface.wire_fields(),
        *surface.symbols(BUILD),
        *surface.declarations(tmp_path),
        *surface.flags(BUILD),
        *(fact for fact in surface.json_fields(status, "status") if OPTIONAL not in fact),
        *surface.ops(),
    }
    golden = HERE / "promises.txt"
    promised = set(golden.read_text().splitlines())
    if os.environ.get("VYRE_UPDATE_GOLDEN"):
        golden.write_text("".join(f"{fact}\n" for fact in sorted(promised | today)))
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
