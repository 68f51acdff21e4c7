"""Hashing, searching and decoding 1 GiB that is on the device, beside one CPU core."""

from __future__ import annotations

import base64
import importlib
import importlib.util
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import vyre
from harness import Bench
from rows import Row, at_least, at_most
from suites._timing import seconds_a_call

PASSAGE = 1 << 20  # An input is one passage of this many bytes, over and over.
NEEDLE = b"the needle"
WORDS = ("the ", "needle", "thread ", "a ", "\n", "naïve ", "слово ", "言葉", "\U0001f9f5")


@dataclass(frozen=True)
class Case:
    name: str
    target: float  # GB/s of input.
    passage: bytes
    ours: Callable[[vyre.Array], Any]
    is_right: Callable[[Any, Any], bool]  # Takes the input, and what `ours` gave.
    peers: Mapping[str, Callable[[Any, bytes], object]]  # By the module that each is given.


def _repeats(y: vyre.Array, period: Any) -> bool:
    return all(np.array_equal(part, period) for part in y.numpy().reshape(-1, len(period)))


def _hashes(noise: bytes) -> Iterator[Case]:
    crcs = dict.fromkeys(("zlib", "isal.isal_zlib", "zlib_ng.zlib_ng"), lambda m, x: m.crc32(x))
    yield Case("crc32", 100, noise, vyre.crc32, lambda x, y: y.numpy() == zlib.crc32(x), crcs)

    def digest(module: Any, x: Any) -> Any:
        return module.blake3(x).digest()

    def is_digest(x: Any, y: vyre.Array) -> bool:
        return bool(y.numpy().tobytes() == digest(importlib.import_module("blake3"), x))

    if importlib.util.find_spec("blake3"):
        yield Case("blake3", 100, noise, vyre.blake3, is_digest, {"blake3": digest})
    else:
        print("  blake3: left out, since only the blake3 package can check the result")


def _searches(prose: bytes) -> Iterator[Case]:
    needle = vyre.array(np.frombuffer(NEEDLE, np.uint8))
    places = np.cumsum([len(part) + len(NEEDLE) for part in prose.split(NEEDLE)[:-1]])
    found = np.isin(np.arange(PASSAGE), places - len(NEEDLE))
    yield Case(
        "substring_search",
        500,
        prose,
        lambda x: vyre.substring_search(x, needle),
        lambda x, y: _repeats(y, found),
        {
            "builtins": lambda m, x: x.count(NEEDLE),
            "stringzilla": lambda m, x: m.Str(x).count(NEEDLE),
        },
    )
    laters = (len(character.encode()) - 1 for character in prose.decode())
    classes = np.array([kind for n in laters for kind in (n, *[4] * n)], np.uint8)
    yield Case(
        "utf8_validate",
        500,
        prose,
        vyre.utf8_validate,
        lambda x, y: _repeats(y, classes),
        {"codecs": lambda m, x: m.decode(x)},
    )


def _cases() -> Iterator[Case]:
    random = np.random.default_rng(0)
    noise = random.bytes(PASSAGE)
    yield from _hashes(noise)
    words = "".join(random.choice(WORDS, PASSAGE // 4)).encode()
    yield from _searches(words[:PASSAGE].decode(errors="ignore").encode().ljust(PASSAGE))
    plain = np.frombuffer(noise, np.uint8, PASSAGE // 4 * 3)
    yield Case(
        "base64_decode",
        500,
        base64.b64encode(plain.tobytes()),
        vyre.base64_decode,
        lambda x, y: _repeats(y[0], plain) and y[1].numpy() == x.size // 4 * 3,
        dict.fromkeys(("base64", "pybase64"), lambda m, x: m.b64decode(x, validate=True)),
    )


def _seconds(case: Case, room: Any) -> float:
    x, ours = vyre.array(room), vyre.jit(case.ours)
    ours(x)
    seconds = seconds_a_call(lambda: ours(x), vyre.synchronize)
    # Afterwards, since a check maps and frees a gigabyte of the host's memory.
    assert case.is_right(room, ours(x)), f"{case.name} of {room.size} bytes is wrong"
    return seconds


def _best_peer(case: Case, data: bytes) -> tuple[str, float | None]:
    """The fastest of the libraries that are installed, and its GB/s."""
    rates = {}
    for name, peer in case.peers.items():
        package = name.partition(".")[0]
        if importlib.util.find_spec(package):
            call, times = partial(peer, importlib.import_module(name), data), []
            for _ in range(2):
                began = time.perf_counter()
                call()
                times.append(time.perf_counter() - began)
            rates[package] = len(data) / 1e9 / min(times)
    best = max(rates, key=rates.__getitem__)
    return f"{best}, one core", rates[best]


def run(bench: Bench) -> Iterator[Row]:
    vyre.connect(bench.daemon.socket)
    passages = 10 if bench.small else 1030
    room = vyre.host_array(passages * PASSAGE, "u8")
    for case in _cases():
        if not bench.wants(case.name):
            continue
        room.reshape(passages, PASSAGE)[...] = np.frombuffer(case.passage, np.uint8)
        tenth = room[: room.size // 10]
        short, long = _seconds(case, tenth), _seconds(case, room)
        peer = _best_peer(case, tenth.tobytes()) if bench.options.peers else ("", None)
        yield Row(case.name, room.size / 1e9 / long, "GB/s", *peer, at_least(case.target))
        yield Row(f"{case.name}: ten times the input", long / short, "x", target=at_most(13))
