"""The cells of LSTM and GRU, to which PyTorch gives the products with their weights.

Each forward op also returns a workspace, with the gates that its backward op needs.
"""

from __future__ import annotations

from typing import Any

from ... import _shaping, ops
from ..._array import Array
from .._table import kernel
from .common import f32


def _gates(products: Array, bias: Array | None, count: int) -> list[Array]:
    return _shaping.split(f32(products) if bias is None else f32(products) + f32(bias), count, 1)


@kernel("_thnn_fused_lstm_cell")
def lstm_cell(
    from_input: Array, from_hidden: Array, c: Array, bias: Array | None, hidden_bias: Array | None
) -> tuple[Array, Array, Array]:
    pairs = zip(_gates(from_input, bias, 4), _gates(from_hidden, hidden_bias, 4), strict=True)
    i, f, g, o = (a + b for a, b in pairs)
    i, f, g, o = ops.sigmoid(i), ops.sigmoid(f), ops.tanh(g), ops.sigmoid(o)
    c = f * f32(c) + i * g
    return o * ops.tanh(c), c, _shaping.concatenate([i, f, g, o], 1)


@kernel("_thnn_fused_lstm_cell_backward_impl")
def lstm_cell_backward(
    for_h: Any, for_c: Any, old_c: Array, c: Array, workspace: Array, has_bias: bool
) -> tuple[Array, Array, Array | None]:
    for_h, for_c = (f32(0 if grad is None else grad) for grad in (for_h, for_c))
    (i, f, g, o), squashed = _gates(workspace, None, 4), ops.tanh(f32(c))
    for_c = for_c + for_h * o * (1 - squashed * squashed)
    parts = [
        for_c * g * i * (1 - i),
        for_c * f32(old_c) * f * (1 - f),
        for_c * i * (1 - g * g),
        for_h * squashed * o * (1 - o),
    ]
    for_gates = _shaping.concatenate(parts, 1)
    return for_gates, for_c * f, for_gates.sum(0) if has_bias else None


@kernel("_thnn_fused_gru_cell")
def gru_cell(
    from_input: Array, from_hidden: Array, h: Array, bias: Array | None, hidden_bias: Array | None
) -> tuple[Array, Array]:
    input_r, input_z, input_n = _gates(from_input, bias, 3)
    hidden_r, hidden_z, hidden_n = _gates(from_hidden, hidden_bias, 3)
    r, z = ops.sigmoid(input_r + hidden_r), ops.sigmoid(input_z + hidden_z)
    n = ops.tanh(input_n + r * hidden_n)
    return n + z * (f32(h) - n), _shaping.concatenate([r, z, n, f32(h), hidden_n], 1)


@kernel("_thnn_fused_gru_cell_backward")
def gru_cell_backward(grad: Array, workspace: Array, has_bias: bool) -> tuple[Any, ...]:
    grad, (r, z, n, h, hidden_n) = f32(grad), _gates(workspace, None, 5)
    for_n = grad * (1 - z) * (1 - n * n)
    shared = [for_n * hidden_n * r * (1 - r), grad * (h - n) * z * (1 - z)]
    for_input, for_hidden = (_shaping.concatenate([*shared, a], 1) for a in (for_n, for_n * r))
    biases = (a.sum(0) if has_bias else None for a in (for_input, for_hidden))
    return for_input, for_hidden, grad * z, *biases
