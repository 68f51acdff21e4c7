"""The peers of a switch: ways in which PyTorch brings a Llama's weights to the device."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from suites import _cuda, _llama
from suites._hosts import TorchHost
from suites._remote import Remote, group, has_torch
from suites._swap_daemon import say
from suites._torch_llama import Weights

BUS, PINNED, FILE = "the bus", ".to(), pinned", "cached file"
ROUNDS = 3

Tensors = Mapping[str, Any]


def _safetensors_header(tensors: Tensors) -> bytes:
    """For tensors in bf16 that follow one another."""
    entries, offset = {}, 0
    for name, x in tensors.items():
        span = [offset, offset := offset + x.nbytes]
        entries[name] = {"dtype": "BF16", "shape": list(x.shape), "data_offsets": span}
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


class Loader:
    """Each peer's method gives its best time in milliseconds."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._host = host = TorchHost(importlib.import_module("torch"))
        self._weights = Weights(host, _llama.config_of(settings))
        flat = self._weights.flat
        self._pinned = host.xp.empty_like(flat, device="cpu", pin_memory=flat.is_cuda).copy_(flat)

    def has_gpu(self) -> bool:
        return self._host.device == "cuda"

    def _views(self, flat: Any) -> Tensors:
        return Weights(self._host, self._weights.config, flat).tensors

    def _to_device(self, tensors: Tensors) -> Tensors:
        return {name: x.to(self._host.device, non_blocking=True) for name, x in tensors.items()}

    def _best(self, load: Callable[[], Tensors]) -> float:
        times, wanted = [], self._weights.tensors
        for _ in range(ROUNDS):
            began = time.perf_counter()
            loaded = load()
            self._host.synchronize()
            times.append(time.perf_counter() - began)
            if not all(self._host.xp.equal(loaded[name], x) for name, x in wanted.items()):
                raise RuntimeError("the weights that were loaded are wrong")
            del loaded  # The next round reuses its memory.
        self._host.xp.cuda.empty_cache()
        return 1e3 * min(times)

    def bus(self) -> float:
        tensors = self._views(target := self._host.xp.zeros_like(self._weights.flat))

        def copy() -> Tensors:
            target.copy_(self._pinned, non_blocking=True)
            return tensors

        return self._best(copy)

    def pinned(self) -> float:
        tensors = self._views(self._pinned)
        return self._best(lambda: self._to_device(tensors))

    def file(self) -> float:
        """A memfd is a file that is wholly in the page cache, and takes no disk."""
        header = _safetensors_header(self._weights.tensors)
        with os.fdopen(os.memfd_create("weights"), "wb", buffering=0) as file:
            file.write(header)
            path, start = f"/proc/self/fd/{file.fileno()}", len(header) // self._pinned.itemsize
            size, dtype = start + len(self._pinned), self._pinned.dtype
            file.truncate(size * dtype.itemsize)  # PyTorch writes to a file that it must lengthen.

            def mapped() -> Any:
                return self._host.xp.from_file(path, shared=True, size=size, dtype=dtype)[start:]

            mapped().copy_(self._pinned)  # On all cores, and so faster than write().
            if not importlib.util.find_spec("safetensors"):
                return self._best(lambda: self._to_device(self._views(mapped())))
            load_file = importlib.import_module("safetensors.torch").load_file
            return self._best(lambda: load_file(path, device=self._host.device))


def measure(settings: dict[str, Any]) -> dict[str, float]:
    """The milliseconds of each peer that ran. There are none unless PyTorch has a GPU."""
    found: dict[str, float] = {}
    if not has_torch():
        return found
    with _cuda.optional("PyTorch"), group() as remotes:
        say("switch: the peers start")
        remotes.append(loader := Remote(Loader, [settings], _cuda.without_mps(), uses_torch=True))
        loader.answer()
        if loader.call("has_gpu"):
            for name, method in {BUS: "bus", PINNED: "pinned", FILE: "file"}.items():
                found[name] = loader.call(method)
                say(f"switch: {name}: {found[name]:,.0f} ms, for the weights alone")
    return found
