"""The gradient of six residual MLP blocks in bf16: one job of the size that training has."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import vyre
from harness import Bench
from rows import Row
from suites._compare import Case, Comparison
from suites._hosts import Random
from suites.fusion import EPS, bias_gelu, erf, layer_norm, layer_norm_gradient

BLOCKS = 6


def _by_block(weights: Sequence[Any]) -> list[Sequence[Any]]:
    """Each block's gain, bias, and matrices up and down."""
    return [weights[i : i + 4] for i in range(0, len(weights), 4)]


@vyre.jit
def _ours(x: vyre.Array, g: vyre.Array, *weights: vyre.Array) -> Any:
    def loss(weights: Sequence[vyre.Array]) -> vyre.Array:
        y = x
        for gain, bias, up, down in _by_block(weights):
            y = y + vyre.gelu(vyre.layer_norm(y, gain, bias, eps=EPS) @ up) @ down
        return (y * g).sum()

    return vyre.grad(loss)(weights)


def _peer(torch: Any, x: Any, g: Any, *weights: Any) -> Any:
    nn = torch.nn.functional

    def loss(weights: Sequence[Any]) -> Any:
        y = x
        for gain, bias, up, down in _by_block(weights):
            y = y + nn.gelu(nn.layer_norm(y, gain.shape, gain, bias, EPS) @ up) @ down
        return (y * g).sum()

    return torch.func.grad(loss)(weights)


def _reference(xp: Any, x: Any, g: Any, *weights: Any) -> tuple[Any, ...]:
    blocks, inputs = _by_block(weights), [x]
    for gain, bias, up, down in blocks[:-1]:
        x = x + bias_gelu(xp, layer_norm(xp, x, gain, bias) @ up, 0) @ down
        inputs.append(x)
    gradients: tuple[Any, ...] = ()
    for x, (gain, bias, up, down) in zip(inputs[::-1], blocks[::-1], strict=True):
        normed = layer_norm(xp, x, gain, bias)
        z = normed @ up
        below = (1 + erf(xp, z * math.sqrt(0.5))) / 2
        dz = (g @ down.T) * (below + z * xp.exp(-z * z / 2) / math.sqrt(2 * math.pi))
        dx, d_gain, d_bias = layer_norm_gradient(xp, x, gain, bias, dz @ up.T)
        gradients = (d_gain, d_bias, normed.T @ dz, (z * below).T @ g, *gradients)
        g = g + dx
    return gradients


def case(tokens: int, width: int) -> Case:
    hidden = 4 * width
    block = [
        Random((width,), "bf16", mean=1, deviation=0.1),
        Random((width,), "bf16", deviation=0.1),
        Random((width, hidden), "bf16", deviation=width**-0.5),
        Random((hidden, width), "bf16", deviation=hidden**-0.5),
    ]
    inputs = [Random((tokens, width), "bf16")] * 2 + block * BLOCKS
    # Each block has two matmuls forward and four back, but no gradient needs the last output.
    operations = (6 * BLOCKS - 1) * 2 * tokens * width * hidden
    name = f"{BLOCKS} MLP blocks, {tokens:,} tokens"
    return Case(name, inputs, _ours, _reference, _peer, operations=operations)


def run(bench: Bench) -> Iterator[Row]:
    with Comparison(bench) as comparison:
        if outcome := comparison.run(case(32, 16) if bench.small else case(16384, 1536)):
            yield outcome.row()
        comparison.finish()
