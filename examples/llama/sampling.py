"""Picks the next token, on the device."""

from __future__ import annotations

import math
from typing import NamedTuple

import vyre

BLOCK = 32


class Sampling(NamedTuple):
    temperature: float = 0.0  # 0 always picks the likeliest token.
    top_k: int = 0  # 0 for no limit.
    top_p: float = 1.0
    seed: int = 0

    @property
    def choices(self) -> int:
        """All that a trace depends on; the other fields are run-time scalars."""
        return self.top_k if self.temperature else 1


def _shortlist(logits: vyre.Array, k: int) -> tuple[vyre.Array, vyre.Array]:
    """Logits that include the k greatest, and their tokens.

    Those k lie in the k blocks with the greatest peaks, so two short sorts replace a long one.
    """
    padded = vyre.pad(logits, before=[0], after=[-len(logits) % BLOCK], value=-math.inf)
    blocks = padded.reshape(-1, BLOCK)
    _, best = vyre.topk(blocks.max(axis=1), k=min(k, len(blocks)))
    return blocks[best].flatten(), (best[:, None] * BLOCK + vyre.arange(BLOCK)).flatten()


def pick(logits: vyre.Array, choices: int, how: Sampling, position: vyre.Array) -> vyre.Array:
    """One of the `choices` likeliest tokens, or of all if that is 0. Each position has its draw."""
    if choices == 1:
        return vyre.argmax(logits)
    logits, tokens = _shortlist(logits, choices) if choices else (logits, vyre.arange(len(logits)))
    u = vyre.random_uniform(shape=[], seed=how.seed, offset=position)
    return tokens[vyre.sample(logits, u, how.temperature, choices, how.top_p)]
