"""The library's ops for transformer layers and their training, on 256 MiB."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import vyre
from harness import Bench
from rows import Row, times_at_least
from suites._compare import Case, Comparison, geometric_mean
from suites._hosts import Random
from suites.fusion import EPS, mean, softmax

LR, STEP, BETA1, BETA2, ADAM_EPS, DECAY = 1e-2, 10, 0.9, 0.999, 1e-8, 0.01


def _rms_norm(xp: Any, x: Any, weight: Any) -> Any:
    return x * (1 / xp.sqrt(mean(x * x) + EPS)) * weight


def _rms_norm_backward(xp: Any, x: Any, g: Any, weight: Any) -> tuple[Any, Any]:
    scale = 1 / xp.sqrt(mean(x * x) + EPS)
    n, d = x * scale, g * weight
    return (d - n * mean(d * n)) * scale, (g * n).sum(axis=0)


def _rope(xp: Any, x: Any, cos: Any, sin: Any) -> Any:
    half = x.shape[-1] // 2
    a, b = x[..., :half], x[..., half:]
    return xp.concatenate([a * cos - b * sin, a * sin + b * cos], -1)


def _rope_backward(xp: Any, g: Any, cos: Any, sin: Any) -> Any:
    return _rope(xp, g, cos, -sin)


def _swiglu(xp: Any, gate: Any, up: Any) -> Any:
    return gate / (1 + xp.exp(-gate)) * up


def _swiglu_backward(xp: Any, gate: Any, up: Any, g: Any) -> tuple[Any, Any]:
    s = 1 / (1 + xp.exp(-gate))
    return g * up * s * (1 + gate * (1 - s)), g * gate * s


def _is_target(xp: Any, logits: Any, targets: Any) -> Any:
    return xp.cumsum(xp.ones_like(logits[0]), 0) - 1 == targets[:, None]


def _cross_entropy(xp: Any, logits: Any, targets: Any) -> Any:
    return -xp.log((softmax(xp, logits) * _is_target(xp, logits, targets)).sum(axis=-1))


def _cross_entropy_backward(xp: Any, logits: Any, targets: Any, g: Any) -> Any:
    p = softmax(xp, logits)
    return g[:, None] * xp.where(_is_target(xp, logits, targets), p - 1, p)


def _torch_cross_entropy(torch: Any, logits: Any, targets: Any) -> Any:
    return torch.nn.functional.cross_entropy(logits, targets, reduction="none")


def _torch_cross_entropy_backward(torch: Any, logits: Any, targets: Any, g: Any) -> Any:
    return torch.func.grad(lambda x: (_torch_cross_entropy(torch, x, targets) * g).sum())(logits)


def _adamw(xp: Any, params: Any, grads: Any, m: Any, v: Any) -> tuple[Any, Any, Any]:
    m = BETA1 * m + (1 - BETA1) * grads
    v = BETA2 * v + (1 - BETA2) * grads * grads
    update = m / (1 - BETA1**STEP) / (xp.sqrt(v / (1 - BETA2**STEP)) + ADAM_EPS)
    return params * (1 - LR * DECAY) - LR * update, m, v


def _torch_adamw(torch: Any, params: Any, grads: Any, m: Any, v: Any) -> None:
    new_params, new_m, new_v = _adamw(torch, params, grads, m, v)
    params.copy_(new_params)
    m.copy_(new_m)
    v.copy_(new_v)


def _in_f32(formula: Callable[..., Any]) -> Callable[..., Any]:
    """A peer that computes a formula in f32, and stores in its first input's type."""

    def peer(torch: Any, *inputs: Any) -> tuple[Any, ...]:
        results = formula(torch, *[x.float() for x in inputs])
        results = results if isinstance(results, tuple) else (results,)
        return tuple([y.to(inputs[0].dtype) for y in results])

    return peer


def _cases(size: int) -> Iterator[Case]:
    def case(op: str, inputs: list[Random], formula: Any, peer: Any = None, **given: Any) -> Case:
        ours = vyre.jit(functools.partial(getattr(vyre, op), **given))
        return Case(f"{op}, bf16", inputs, ours, formula, peer or _in_f32(formula))

    count = size // 2
    x, weight = Random((count // 4096, 4096), "bf16"), Random((4096,), "bf16")
    yield case("rms_norm", [x, weight], _rms_norm)
    yield case("rms_norm_backward", [x, x, weight], _rms_norm_backward)

    length = count // (8 * 32 * 128)
    rotated = [Random((8, 32, length, 128), "bf16"), *[Random((length, 64), "f32")] * 2]
    yield case("rope", rotated, _rope, interleaved=False)
    yield case("rope_backward", rotated, _rope_backward, interleaved=False)
    yield case("swiglu", [x, x], _swiglu)
    yield case("swiglu_backward", [x, x, x], _swiglu_backward)

    rows = count // 32768
    scored = [Random((rows, 32768), "bf16"), Random((rows,), "i64", limit=32768)]
    yield case("cross_entropy", scored, _cross_entropy, _torch_cross_entropy)
    backward = _cross_entropy_backward, _torch_cross_entropy_backward
    yield case("cross_entropy_backward", [*scored, Random((rows,), "bf16")], *backward)

    state = [*[Random((size // 4,), "f32")] * 3, Random((size // 4,), "f32", 1.0, 0.1)]
    step = vyre.jit(functools.partial(vyre.adamw_step, lr=LR, step=STEP))
    yield Case("adamw_step, f32", state, step, _adamw, _torch_adamw, updates=[0, 2, 3])


def run(bench: Bench) -> Iterator[Row]:
    with Comparison(bench) as comparison:
        outcomes = []
        for outcome in filter(None, map(comparison.run, _cases((2 if bench.small else 256) << 20))):
            outcomes.append(outcome)
            yield outcome.row()
        yield from geometric_mean("those", outcomes, times_at_least(1.0))
        comparison.finish()
