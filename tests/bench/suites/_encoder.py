"""A service's model: a transformer encoder on one sentence, as one call that is waited for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import vyre
from rows import Row, times_at_least
from suites._attention import with_each_back_end
from suites._compare import Comparison
from suites._graphs import fastest
from suites._hosts import Random, norm_error
from suites._timing import seconds_a_call, waiting

NAME = "encoder, waiting for each call"
HEAD_WIDTH = 64
TOLERANCE = 0.01
ROUND_SECONDS = 0.05

Layer = Sequence[Sequence[Any]]  # Weights and a bias for each of a layer's six steps.


def _layer(width: int) -> Layer:
    def bias(length: int) -> Random:
        return Random((length,), "f16", deviation=0.1)

    def linear(inputs: int, outputs: int) -> list[Random]:
        return [Random((outputs, inputs), "f16", deviation=inputs**-0.5), bias(outputs)]

    norm = [Random((width,), "f16", mean=1, deviation=0.1), bias(width)]
    attention = [norm, linear(width, 3 * width), linear(width, width)]
    return [*attention, norm, linear(width, 4 * width), linear(4 * width, width)]


def on_vyre(layers: Sequence[Layer], x: vyre.Array) -> vyre.Array:
    def linear(x: vyre.Array, weight: vyre.Array, bias: vyre.Array) -> vyre.Array:
        return x @ weight.T + bias

    for first, qkv, out, second, up, down in layers:
        heads = linear(vyre.layer_norm(x, *first), *qkv).reshape(len(x), 3, 1, -1, HEAD_WIDTH)
        q, k, v = heads.transpose(1, 2, 3, 0, 4)
        x = x + linear(vyre.attention(q, k, v)[0].swapaxes(0, 1).reshape(x.shape), *out)
        x = x + linear(vyre.gelu(linear(vyre.layer_norm(x, *second), *up)), *down)
    return x


def on_torch(torch: Any, layers: Sequence[Layer], x: Any) -> Any:
    nn, width = torch.nn.functional, x.shape[1:]
    for first, qkv, out, second, up, down in layers:
        heads = nn.linear(nn.layer_norm(x, width, *first), *qkv)
        q, k, v = heads.reshape(1, len(x), 3, -1, HEAD_WIDTH).permute(2, 0, 3, 1, 4)
        mixed = nn.scaled_dot_product_attention(q, k, v)
        x = x + nn.linear(mixed.transpose(1, 2).reshape(x.shape), *out)
        x = x + nn.linear(nn.gelu(nn.linear(nn.layer_norm(x, width, *second), *up)), *down)
    return x


def _each(function: Any, layers: Sequence[Layer]) -> list[Layer]:
    return [[[function(x) for x in step] for step in layer] for layer in layers]


def inputs(random: Callable[[Random], Any], small: bool) -> tuple[list[Layer], Any]:
    """The layers and a sentence, as `random` makes them."""
    depth, width, tokens = (2, HEAD_WIDTH, 8) if small else (12, 768, 128)
    return _each(random, [_layer(width)] * depth), random(Random((tokens, width), "f16"))


def measure(comparison: Comparison, small: bool) -> Row:
    host: Any = comparison.host
    layers, x = inputs(host.random, small)
    wanted = on_torch(host.xp, _each(host.widen, layers), host.widen(x))
    weights = _each(functools.partial(host.to_vyre, dtype="f16"), layers)
    call = functools.partial(vyre.jit(lambda x: on_vyre(weights, x)), host.to_vyre(x, "f16"))
    error = norm_error(host.widen(host.from_vyre(call())), wanted)
    seconds = seconds_a_call(waiting(call, vyre.synchronize), vyre.synchronize, ROUND_SECONDS)
    line, rate = f"  {NAME:48}{seconds * 1e3:8.3f} ms, error {error:.2%}", None
    if comparison.peer:
        forms = with_each_back_end(on_torch).items()
        calls = {name: functools.partial(form, host.xp, layers, x) for name, form in forms}
        best = fastest(comparison.peer, calls, ROUND_SECONDS, waits=True)
        line += f"; peer {best.seconds * 1e3:.3f} ms ({best.name}), {best.seconds / seconds:.2f}x"
        rate = 1 / best.seconds
    print(line, flush=True)
    assert error <= TOLERANCE, f"the result is off by {error:.1%}"
    return Row(NAME, 1 / seconds, "calls/s", "CUDA graph", rate, times_at_least(0.9))
