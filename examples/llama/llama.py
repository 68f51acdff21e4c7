"""The Llama model, with a cache of keys and values. Each token is one recorded job."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import checkpoint
import vyre
from config import read_config
from vyre import Array

# A prompt is cut into chunks of these lengths, so no other needs compiling. What is too short for
# a long one is padded to a short one.
SHORT_CHUNKS, LONG_CHUNKS = (1, 16, 64, 256), (2048, 1024, 512, 256)

# Reading a token leaves the device idle, so a fast one makes several between two reads.
BURST_SECONDS = 0.01


@vyre.jit
def row(x: Array, number: int) -> Array:
    """With a run-time index, since a constant one, or a view, would compile for each value."""
    return x[number][None].copy()


def chunks(tokens: int) -> Iterator[tuple[int, int]]:
    """The start and the length of each chunk of a prompt."""
    start = 0
    while (left := tokens - start) > 0:
        lengths = [n for n in LONG_CHUNKS if n <= left] or [n for n in SHORT_CHUNKS if n >= left]
        yield start, lengths[0]
        start += lengths[0]


class Sampling(NamedTuple):
    """All are run-time scalars, so new settings compile nothing."""

    temperature: float = 0.0  # 0 always picks the likeliest token.
    top_k: int = 0  # 0 for no limit.
    top_p: float = 1.0
    seed: int = 0


class Layer(NamedTuple):
    attention_gain: Array
    qkv: Array
    out: Array
    mlp_gain: Array
    gate_up: Array
    down: Array
    cache: Array  # The heads of keys and then of values, so that one launch appends to both.


class Llama:
    """One stream of at most `context` tokens. The weights are shared, and the rest is its own.

    `penalty` is transformers' repetition_penalty. It is fixed, so that 1 costs no launches.
    """

    def __init__(
        self, folder: Path, dtype: str = "bf16", context: int = 2048, penalty: float = 1.0
    ) -> None:
        self.config = c = read_config(folder)
        self.context = min(context, c.longest)
        self._dtype, self._penalty = dtype, penalty
        self._weights = w = checkpoint.attach_weights(folder, c, dtype)
        room = self.context + -self.context % SHORT_CHUNKS[-1]  # A padded chunk must fit too.
        angles = np.outer(np.arange(room), c.frequencies).astype(np.float32)
        self._turns = vyre.array(np.cos(angles)), vyre.array(np.sin(angles))
        self._tokens = vyre.zeros(room, "i32")
        self._layers = [
            Layer(
                **{name: w[f"{i}.{name}"] for name in Layer._fields[:-1]},
                cache=vyre.zeros((1, 2 * c.groups, room, c.head_width), dtype),
            )
            for i in range(c.layers)
        ]

    @vyre.jit(static="count")
    def _embed(self, start: int, count: int) -> Array:
        tokens = self._tokens[vyre.arange(count, dtype="i32") + start]
        return vyre.embedding(self._weights["embedding"], tokens).astype("f32")

    def _project(self, x: Array, weight: Array) -> Array:
        """f32 rows times the transposed weight."""
        return (x.astype(self._dtype) @ weight.T).astype("f32")

    def _project_normed(self, x: Array, gain: Array, weight: Array) -> Array:
        """The same, after an RMS norm."""
        return self._project(vyre.rms_norm(x, eps=self.config.eps) * gain, weight)

    def _attend(self, layer: Layer, qkv: Array, start: int) -> Array:
        c, dtype = self.config, self._dtype
        heads = qkv.reshape(1, len(qkv), -1, c.head_width).swapaxes(1, 2)
        q, k, v = heads[:, : c.heads], heads[:, c.heads : -c.groups], heads[:, -c.groups :]
        q, k = (vyre.rope(x, *self._turns, offset=start, interleaved=False) for x in (q, k))
        vyre.kv_cache_append(layer.cache, vyre.concat(k, v, axis=1).astype(dtype), offset=start)
        keys, values = layer.cache[:, : c.groups], layer.cache[:, c.groups :]
        y = vyre.attention(q.astype(dtype), keys, values, causal=True, offset=start)
        return y.swapaxes(1, 2).reshape(len(qkv), -1).astype("f32")

    @vyre.jit
    def _transform(self, layer: Layer, x: Array, start: int) -> Array:
        qkv = self._project_normed(x, layer.attention_gain, layer.qkv)
        x = x + self._project(self._attend(layer, qkv, start), layer.out)
        both, hidden = self._project_normed(x, layer.mlp_gain, layer.gate_up), self.config.hidden
        return x + self._project(vyre.swiglu(both[:, :hidden], both[:, hidden:]), layer.down)

    def _take_in(self, start: int, count: int) -> Array:
        """Puts `count` tokens through the layers, and so into the cache."""
        x = self._embed(start, count)
        for layer in self._layers:
            x = self._transform(layer, x, start)
        return x

    def _penalised(self, logits: Array, position: int) -> Array:
        """Makes each token before `position` less likely."""
        tokens = self._tokens
        seen = vyre.zeros(len(logits), "i32")
        seen[vyre.where(vyre.arange(len(tokens)) < position, tokens, tokens[0])] = 1
        lowered = vyre.where(logits < 0, logits * self._penalty, logits / self._penalty)
        return vyre.where(seen == 1, lowered, logits)

    @vyre.jit
    def _predict(self, x: Array, position: int, how: Sampling) -> Array:
        """Picks the token at `position` from the row for the one before, and gives its logits."""
        w = self._weights
        logits = self._project_normed(x, w["gain"], w.get("head", w["embedding"]))[0]
        if self._penalty != 1:
            logits = self._penalised(logits, position)
        u = vyre.random_uniform(shape=[], seed=how.seed, offset=position)
        token = vyre.sample(logits, u, how.temperature, how.top_k, how.top_p)
        self._tokens[position] = token.astype("i32")
        return logits

    @vyre.jit
    def decode(self, position: int, how: Sampling) -> Array:
        """Takes in the token at `position`, picks the next, and gives its logits.

        The traced functions that this one calls become part of it, so a token is one job.
        """
        return self._predict(self._take_in(position, 1), position + 1, how)

    def prefill(self, prompt: Sequence[int], how: Sampling) -> Array:
        """Starts the stream afresh, picks the token after the prompt, and gives its logits.

        Each layer is a job of the same program, so the first token waits for one layer's trace.
        What the padding leaves in the cache is overwritten before any real token can see it.
        """
        if not 0 < len(prompt) < self.context:
            fix = f"Give from 1 to {self.context - 1}, or a longer context if the model has one."
            raise vyre.Error("E_LIMIT", f"the prompt has {len(prompt)} tokens", fix)
        if not 0 <= min(prompt) <= max(prompt) < self.config.vocabulary:
            cause = f"the prompt has a token that is not among the {self.config.vocabulary} known"
            raise vyre.Error("E_ARGUMENT", cause, "Use the model's own tokenizer.")
        self._tokens[...] = np.pad(np.array(prompt, np.int32), (0, len(self._tokens) - len(prompt)))
        for start, length in chunks(len(prompt)):
            x = self._take_in(start, length)
        return self._predict(row(x, len(prompt) - 1 - start), len(prompt), how)

    def generate(self, prompt: Sequence[int], count: int, how: Sampling) -> Iterator[int]:
        """The next `count` tokens, or as many as the context has room for."""
        self.prefill(prompt, how)
        at, end, burst = len(prompt), min(len(prompt) + count, self.context), 1
        yield from self._tokens.numpy()[at : min(at + 1, end)].tolist()
        while at + 1 < end:
            began, last = time.monotonic(), min(at + burst, end - 1)
            for position in range(at, last):
                self.decode(position, how)
            made = self._tokens.numpy()[at + 1 : last + 1].tolist()
            at, burst = last, max(1, int(len(made) * BURST_SECONDS / (time.monotonic() - began)))
            yield from made
