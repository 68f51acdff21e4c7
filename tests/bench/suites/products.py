"""Matrix products, matrix-vector products in 16 and 4 bits, and attention."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import vyre
from harness import Bench
from rows import Row, times_at_least
from suites._attention import Attention
from suites._compare import Case, Comparison, Outcome
from suites._hosts import Random
from suites._matmul import Matmul

GROUP = 128  # Weights that share a scale.
ROWS = {1: None, 4: 0.9, 16: 0.9, 32: 0.9, 64: 0.9, 128: 0.6, 512: None, 2048: None}  # Targets.
# Batch, heads, tokens and width; the target; and the target with gradients.
CAUSAL = (
    ((8, 12, 1024, 64), 0.42, 0.7),
    ((2, 32, 4096, 128), 0.42, 0.4),
    ((2, 8, 4096, 256), 0.3, 0.3),
)


def _product(xp: Any, a: Any, b: Any) -> Any:
    return a @ b


def _product_transposed(xp: Any, a: Any, b: Any) -> Any:
    return a @ b.T


def _matmul(dtype: str, m: int, k: int, n: int, *, transposed: bool = False) -> Case:
    formula = _product_transposed if transposed else _product
    inputs = [Random((m, k), dtype), Random((n, k) if transposed else (k, n), dtype)]
    name = (
        f"{'matvec' if m <= 8 else 'matmul'} {m} x {k} x {n}{' T' if transposed else ''}, {dtype}"
    )
    y = vyre.zeros((m, n), dtype)

    # Calls with outputs of their own could overlap, and so share their reads of the matrix.
    @vyre.jit
    def multiply(a: vyre.Array, b: vyre.Array) -> None:
        y[...] = formula(vyre, a, b)

    def ours(a: vyre.Array, b: vyre.Array) -> vyre.Array:
        multiply(a, b)
        return y

    return Case(name, inputs, ours, formula, formula, "cuBLAS", operations=2 * m * k * n * (m > 8))


def _matrix_products(comparison: Comparison, side: int) -> Iterator[Row]:
    for dtype in ("f16", "bf16"):
        aligned = comparison.run(_matmul(dtype, side, side, side))
        layer = comparison.run(_matmul(dtype, side // 2, side, side * 43 // 16, transposed=True))
        yield from (outcome.row(times_at_least(0.42)) for outcome in (aligned, layer) if outcome)
        for sizes in ((side - 24, side + 8, side - 8), (side - 1, side + 1, side + 3)):
            if ragged := comparison.run(_matmul(dtype, *sizes)):
                yield ragged.row()
                name, rate = ragged.case.name, aligned and aligned.rate
                yield Row(name, ragged.rate, ragged.unit, "aligned", rate, times_at_least(0.8))
    if outcome := comparison.run(_matmul("f32", side, side, side)):
        yield outcome.row(times_at_least(0.8))


def _nibbles(xp: Any, words: Any, axis: int) -> Any:
    """Unpacks along an axis, into f32."""
    shape = list(words.shape)
    shape[axis] *= 8
    parts = [xp.asarray((words >> 4 * i) & 15, dtype=xp.float32) for i in range(8)]
    return xp.stack(parts, axis + 1).reshape(shape)


def _linear_4bit(xp: Any, x: Any, words: Any, scale: Any, zero: Any) -> Any:
    weights = _nibbles(xp, words, 0).reshape(len(scale), GROUP, -1)
    weights = (weights - xp.asarray(zero, dtype=xp.float32)[:, None]) * scale[:, None]
    return x @ weights.reshape(x.shape[-1], -1)


def _matvec_int4(xp: Any, x: Any, words: Any, scale: Any) -> Any:
    return x @ ((_nibbles(xp, words, 1) + 8) % 16 - 8).T * scale


def _matrix_vector_products(comparison: Comparison, k: int, n: int) -> Iterator[Row]:
    one_row: dict[bool, Outcome | None] = {}
    for transposed in (False, True):
        for rows in (1, 2, 4, 8):
            outcome = comparison.run(_matmul("f16", rows, k, n, transposed=transposed))
            one_row.setdefault(transposed, outcome)
            if outcome:
                yield outcome.row(times_at_least(1.0))

    x, scales = Random((1, k), "f16"), Random((k // GROUP, n), "f16", 0.02, 0.002)
    grouped = [x, Random((k // 8, n), "u32"), scales, Random(scales.shape, "u32", limit=16)]
    by_row = [x, Random((n, k // 8), "u32"), Random((n,), "f16", 0.02, 0.002)]
    for transposed, op, inputs, reference in (
        (False, vyre.linear_4bit, grouped, _linear_4bit),
        (True, vyre.matvec_int4, by_row, _matvec_int4),
    ):
        name = f"matvec 1 x {k} x {n}, {op.__name__}"
        if outcome := comparison.run(Case(name, inputs, vyre.jit(op), reference)):
            wide = one_row[transposed]
            ours, theirs = 1 / outcome.ours.seconds, wide and 1 / wide.ours.seconds
            yield Row(name, ours, "calls/s", "in 16 bits", theirs, times_at_least(2.5))


def _rows_times_weights(comparison: Comparison, k: int, n: int) -> Iterator[Row]:
    """Llama-3-8B's widest layer, from one stream through a batch of streams to a prompt."""
    for rows, ratio in ROWS.items():
        case = Matmul(rows, k, n, "NT").case(f"rows: {rows} x {k} x {n} T, bf16", "bf16")
        if outcome := comparison.run(case):
            yield outcome.row(times_at_least(ratio) if ratio else None)


def _attention(comparison: Comparison, small: bool) -> Iterator[Row]:
    side, heads = (128, 2) if small else (4096, 32)
    prefill = Attention(4, heads, side, side, 128, "causal")
    decode = Attention(1, heads, 1, 8 * side, 128)
    cases = [
        (prefill.case(f"attention, causal, 4 x {heads} x {side} x 128", "f16"), 0.35),
        (decode.case(f"attention, one query over {8 * side}", "f16"), 0.9),
    ]
    for (batch, heads, tokens, width), *ratios in CAUSAL:
        if small:
            batch, heads, tokens = 1, 2, tokens // 64
        shape = Attention(batch, heads, tokens, tokens, width, "causal")
        name = f"attention in bf16, {batch} x {heads} x {tokens} x {width}"
        both = shape.case(name, "bf16"), shape.gradient_case(f"{name}, gradients", "bf16")
        cases += zip(both, ratios, strict=True)
    for case, ratio in cases:
        if outcome := comparison.run(case):
            yield outcome.row(times_at_least(ratio))


def run(bench: Bench) -> Iterator[Row]:
    side = 128 if bench.small else 4096
    with Comparison(bench) as comparison:
        yield from _matrix_products(comparison, side)
        yield from _matrix_vector_products(comparison, 2 * side, 4 * side)
        yield from _rows_times_weights(comparison, side, side * 7 // 2)
        yield from _attention(comparison, bench.small)
        comparison.finish()
