"""Formulas written from core ops, on 256 MiB, and ug's softmax benchmark."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import vyre
from harness import HERE, ROOT, Bench
from rows import Row, times_at_least, times_at_most
from suites._compare import COMPILED, Case, Comparison, Outcome, geometric_mean, reusing
from suites._hosts import Random

EPS = 1e-5

# Each formula takes its library first. Given vyre, it is what is timed; given NumPy or PyTorch, it
# is the reference.


def softmax(xp: Any, x: Any) -> Any:
    if xp is vyre:  # The shift cancels out, so it needs no gradient.
        e = xp.exp(x - xp.detach(x.max(axis=-1, keepdims=True)))
    else:
        e = xp.exp(x - xp.amax(x, axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def mean(x: Any) -> Any:
    return x.mean(axis=-1, keepdims=True)


def layer_norm(xp: Any, x: Any, weight: Any, bias: Any) -> Any:
    centred = x - mean(x)
    return centred * (1 / xp.sqrt(mean(centred * centred) + EPS)) * weight + bias


def residual_rms_norm(xp: Any, x: Any, residual: Any, weight: Any) -> tuple[Any, Any]:
    h = x + residual
    return h, h * (1 / xp.sqrt(mean(h * h) + EPS)) * weight


def erf(xp: Any, x: Any) -> Any:
    return np.vectorize(math.erf, [np.float32])(x) if xp is np else xp.erf(x)


def bias_gelu(xp: Any, x: Any, bias: Any) -> Any:
    z = x + bias
    return 0.5 * z * (1 + erf(xp, z * math.sqrt(0.5)))


def softmax_gradient(xp: Any, x: Any, g: Any) -> Any:
    if xp is vyre:
        return vyre.grad(lambda x: (softmax(vyre, x) * g).sum())(x)
    y = softmax(xp, x)
    return y * (g - (g * y).sum(axis=-1, keepdims=True))


def layer_norm_gradient(xp: Any, x: Any, weight: Any, bias: Any, g: Any) -> tuple[Any, ...]:
    if xp is vyre:
        return vyre.grad(lambda *xs: (layer_norm(vyre, *xs) * g).sum(), (0, 1, 2))(x, weight, bias)
    n, d = layer_norm(xp, x, 1, 0), g * weight
    deviation = xp.sqrt(mean((x - mean(x)) ** 2) + EPS)
    return (d - mean(d) - n * mean(d * n)) / deviation, (g * n).sum(axis=0), g.sum(axis=0)


# The peers, as a user of PyTorch writes them.


def torch_softmax(torch: Any, x: Any) -> Any:
    return torch.softmax(x, -1)


def torch_layer_norm(torch: Any, x: Any, weight: Any, bias: Any) -> Any:
    return torch.nn.functional.layer_norm(x, x.shape[-1:], weight, bias, EPS)


def torch_residual_rms_norm(torch: Any, x: Any, residual: Any, weight: Any) -> tuple[Any, Any]:
    h = x + residual
    return h, torch.nn.functional.rms_norm(h, h.shape[-1:], weight, EPS)


def torch_softmax_gradient(torch: Any, x: Any, g: Any) -> Any:
    return torch.func.grad(lambda x: (torch_softmax(torch, x) * g).sum())(x)


def torch_layer_norm_gradient(torch: Any, x: Any, weight: Any, bias: Any, g: Any) -> Any:
    def loss(x: Any, weight: Any, bias: Any) -> Any:
        return (torch_layer_norm(torch, x, weight, bias) * g).sum()

    return torch.func.grad(loss, (0, 1, 2))(x, weight, bias)


def _traced(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Computes in f32 and stores in the inputs' type, as PyTorch does."""

    def function(*inputs: vyre.Array) -> tuple[vyre.Array, ...]:
        results = formula(vyre, *(x.astype("f32") for x in inputs))
        results = results if isinstance(results, tuple) else (results,)
        return tuple(y.astype(inputs[0].dtype) for y in results)

    return vyre.jit(function)


def _fused_cases(dtype: str, size: int) -> Iterator[Case]:
    count = size // (4 if dtype == "f32" else 2)

    def rows(width: int, mean: float = 0.0) -> Random:
        return Random((count // width, width), dtype, mean)

    def case(name: str, inputs: list[Random], formula: Any, peer: Any = None) -> Case:
        return Case(f"{name}, {dtype}", inputs, _traced(formula), formula, peer or formula)

    x, row = rows(4096), Random((4096,), dtype)
    for width in (128, 1024, 4096, 131072):
        yield case(f"softmax, rows of {width}", [rows(width)], softmax, torch_softmax)
    yield case("layer norm", [x, row, row], layer_norm, torch_layer_norm)
    yield case("residual + RMS norm", [x, x, row], residual_rms_norm, torch_residual_rms_norm)
    yield case("bias + GELU", [x, row], bias_gelu, lambda t, x, b: t.nn.functional.gelu(x + b))
    # The mean keeps the total away from 0, where its relative error would say nothing.
    yield case("sum of everything", [rows(4096, mean=0.1)], lambda xp, x: x.sum())
    yield case("column sums", [x], lambda xp, x: x.sum(axis=0))
    yield case("transpose", [x], lambda xp, x: x.T, lambda torch, x: x.T.contiguous())
    yield case("softmax gradient", [x, x], softmax_gradient, torch_softmax_gradient)
    norm_inputs = [x, row, row, x]
    yield case("layer norm gradient", norm_inputs, layer_norm_gradient, torch_layer_norm_gradient)


def _compile_time(outcomes: list[Outcome]) -> Row:
    ours = sum(outcome.ours.first_seconds - outcome.ours.seconds for outcome in outcomes)
    peers = [peer.first_seconds - peer.seconds for outcome in outcomes if (peer := outcome.peer)]
    peer = sum(peers) if len(peers) == len(outcomes) else None
    return Row("compiling those from cold", ours, "s", COMPILED, peer, times_at_most(0.1))


def _ug_cases(height: int, width: int) -> Iterator[Case]:
    """The tensor form comes first. Each side makes one call from Python for each launch."""
    forms = {"tensor": vyre.jit(functools.partial(softmax, vyre))}
    block = vyre.Program.from_file(HERE / "programs/softmax_block.vyre")
    forms["block"] = reusing(block, "y", T=min(width, 1024))
    for form in ("reduce", "barrier") if width <= 1024 else ():
        program = vyre.Program.from_file(ROOT / f"examples/programs/softmax_{form}.vyre")
        forms[form] = reusing(program, "y")
    inputs = [Random((height, width), "f32")]
    for form, ours in forms.items():
        yield Case(f"ug {form}, {height} x {width}", inputs, ours, softmax, torch_softmax, "eager")


def run(bench: Bench) -> Iterator[Row]:
    size = (2 if bench.small else 256) << 20
    with Comparison(bench) as comparison:
        cases = (case for dtype in ("f32", "bf16") for case in _fused_cases(dtype, size))
        outcomes = []
        for outcome in filter(None, map(comparison.run, cases)):
            outcomes.append(outcome)
            yield outcome.row(times_at_least(0.85))
        yield from geometric_mean("those", outcomes, times_at_least(0.97))
        if outcomes:
            yield _compile_time(outcomes)
        for width in (128, 256, 512, 1024, 2048, 4096):
            for i, case in enumerate(_ug_cases(64 if bench.small else 4096, width)):
                if outcome := comparison.run(case):
                    yield outcome.row(times_at_least(1.0) if i == 0 else None)
        comparison.finish()
