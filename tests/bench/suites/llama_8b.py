"""The Llama example, with random weights of Llama-3-8B's shape."""

from __future__ import annotations

import importlib.util
import statistics
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import llamas
import vyre
from harness import Bench
from llama import Sampling
from rows import Row, Target, at_least
from suites import _llama, _torch_llama
from suites._compare import Comparison
from suites._hosts import TorchHost, norm_error
from suites._timing import Call, time_round

PREFILL_ROUNDS, DECODE_ROUNDS = 5, 2
TOLERANCE = 0.07  # Of the logits after a prompt.
PEER = "eager transformers"


def _median_seconds(call: Call, wait: Call) -> float:
    return statistics.median(time_round(call, wait, 1) for _ in range(PREFILL_ROUNDS))


class Model:
    """The example and PyTorch, each with its own copy of the same weights."""

    def __init__(self, comparison: Comparison, settings: dict[str, Any], context: int) -> None:
        assert isinstance(comparison.host, TorchHost)
        self._comparison, self._host, self._settings = comparison, comparison.host, settings
        self._weights = _torch_llama.Weights(self._host, _llama.config_of(settings))
        self._ours = _llama.Example(settings, self._weights.on_vyre(), context)

    def prefill(self, name: str, prompt: list[int]) -> Row:
        def call() -> vyre.Array:
            return self._ours.prefill(prompt, Sampling())

        wanted, peer = _torch_llama.logits(self._host.xp, self._weights, prompt, 1)[0], None
        self._host.synchronize()
        error = norm_error(self._host.widen(self._host.from_vyre(call())), wanted)
        rate = len(prompt) / _median_seconds(call, vyre.synchronize)
        print(f"  {name:36}{rate:9,.0f} tokens/s, error {error:.2%}", flush=True)
        assert error <= TOLERANCE, f"the logits are off by {error:.1%}"
        if self._comparison.peer and importlib.util.find_spec("transformers"):
            with self._comparison.guarded(f"{name}, in {PEER}"):
                peer = self._peer_prefill(prompt, wanted)
        return Row(name, rate, "tokens/s", PEER, peer, at_least(20_000))

    def _peer_prefill(self, prompt: list[int], wanted: Any) -> float:
        host, torch = self._host, self._host.xp
        model = _torch_llama.in_transformers(host, self._settings, self._weights.tensors)
        tokens = torch.tensor([prompt], device=host.device)
        call = torch.inference_mode()(lambda: model(tokens, logits_to_keep=1).logits[0, 0])
        error = norm_error(call().float(), wanted)
        rate = len(prompt) / _median_seconds(call, host.synchronize)
        print(f"  {f'the same, in {PEER}':36}{rate:9,.0f} tokens/s, error {error:.2%}", flush=True)
        return rate

    def _stream(self, prompt: list[int], count: int) -> tuple[float, list[int]]:
        """The tokens, and their rate from the first to the last."""
        made = self._ours.generate(prompt, count, Sampling())
        first, began = next(made), time.perf_counter()
        rest = list(made)
        return len(rest) / (time.perf_counter() - began), [first, *rest]

    def decode(self, name: str, prompt: list[int], count: int, target: Target | None) -> Row:
        self._host.synchronize()
        self._stream(prompt, 4)
        rate, stream = max(self._stream(prompt, count) for _ in range(DECODE_ROUNDS))
        behind = self._weights.worst_choice(prompt, stream)
        print(f"  {name:36}{rate:9,.1f} tokens/s, the worst choice {behind:.2f} behind", flush=True)
        assert behind <= _llama.CHOICE_TOLERANCE, "a token is not a likely one"
        return Row(name, rate, "tokens/s", target=target)


def run(bench: Bench) -> Iterator[Row]:
    if not importlib.util.find_spec("torch"):
        print("  This suite needs torch.", flush=True)
        return
    settings: dict[str, Any] = llamas.TINY if bench.small else llamas.LLAMA3_8B
    short, long, count = (8, 300, 8) if bench.small else (64, 2048, 128)
    prompt = np.random.default_rng(0).integers(settings["vocab_size"], size=long).tolist()
    with Comparison(bench) as comparison:
        began = time.monotonic()
        model = Model(comparison, settings, long + count)
        print(f"  The weights took {time.monotonic() - began:.1f} s.", flush=True)
        for length, target in ((short, at_least(175)), (long, None)):
            if bench.wants(name := f"decode, after {length:,} tokens"):
                with comparison.guarded(name):
                    yield model.decode(name, prompt[:length], count, target)
        if bench.wants(name := f"prefill of {long:,} tokens"):
            with comparison.guarded(name):
                yield model.prefill(name, prompt)
        comparison.finish()
