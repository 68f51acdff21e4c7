"""RNN, GRU and LSTM: one matmul for the inputs of all steps, and then a loop over the steps.

Both directions advance together, so a step's arrays are [directions, batch, hidden], in f32.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Literal

from ... import _flow
from ..._array import Array, requiring
from ..._creation import ones, zeros
from ..._repeat import repeat
from ..._shaping import concatenate, stack
from .._rewrite import QUANTIZED_LSTM
from .._table import operator
from . import elementwise
from .common import iota, op, positions, widened

_Direction = Literal["forward", "reverse", "bidirectional"]
_Activation = Callable[[Array], Array]
# Gives the next state, from the input's part of each gate and the state. The first is the output.
_Cell = Callable[[list[Array], Sequence[Array]], list[Array]]

# The daemon waits for the device after each iteration of a loop, so an iteration has several steps.
_STEPS_IN_AN_ITERATION = 8
_MOST_SUMMED_ROWS = 4

# Each with the defaults of the alpha and the beta that it takes, if any.
_ACTIVATIONS: dict[str, tuple[Callable[..., Array], dict[str, float]]] = {
    "affine": (lambda x, alpha, beta: alpha * x + beta, {"alpha": 1, "beta": 0}),
    "elu": (elementwise.elu, {"alpha": 1}),
    "hardsigmoid": (elementwise.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "leakyrelu": (elementwise.leaky_relu, {"alpha": 0.01}),
    "relu": (elementwise.relu, {}),
    "scaledtanh": (lambda x, alpha, beta: alpha * op("tanh", beta * x), {"alpha": 1, "beta": 1}),
    "sigmoid": (functools.partial(op, "sigmoid"), {}),
    "softplus": (functools.partial(op, "softplus"), {}),
    "softsign": (elementwise.softsign, {}),
    "tanh": (functools.partial(op, "tanh"), {}),
    "thresholdedrelu": (elementwise.thresholded_relu, {"alpha": 1}),
}


def _activations(
    usual: list[bytes],
    direction: _Direction,
    names: list[bytes] | None,
    alphas: list[float] | None,
    betas: list[float] | None,
) -> list[_Activation]:
    """The function in each role. The alphas and betas go, in order, to those that take them."""
    count = len(usual) * (2 if direction == "bidirectional" else 1)
    given = {"alpha": iter(alphas or ()), "beta": iter(betas or ())}
    chosen = []
    for name in (names or usual * 2)[:count]:
        if not (entry := _ACTIVATIONS.get(name.decode().lower())):
            raise ValueError(f"ONNX has no activation {name.decode()!r}")
        chosen.append((entry[0], {key: next(given[key], x) for key, x in entry[1].items()}))
    if len(chosen) < count:
        raise ValueError(f"it has {len(chosen)} activations, and needs {count}")

    def activate(role: int, x: Array) -> Array:
        each = chosen[role :: len(usual)]
        results = [function(x, **settings) for function, settings in each]
        return results[0] if each[0] == each[-1] else stack([results[0][0], results[1][1]])

    return [functools.partial(activate, role) for role in range(len(usual))]


def _clipped(x: Array, clip: float | None) -> Array:
    return x if clip is None else elementwise.clip(x, -clip, clip)


def _parts(weights: Array, count: int) -> list[Array]:
    """[directions, count * hidden, ...] as `count` of [directions, 1, hidden, ...]."""
    directions, length, *rest = weights.shape
    parts = widened(weights).reshape(directions, count, length // count, *rest)
    return [parts[:, i : i + 1] for i in range(count)]


def _products(h: Array, r: Array, count: int) -> list[Array]:
    """h times each of the `count` gates' weights in r.

    For a small batch they are written as sums, which share one launch with the rest of the step.
    """
    if h.shape[1] <= _MOST_SUMMED_ROWS:
        return [(h[:, :, None] * weights).sum(-1) for weights in _parts(r, count)]
    y = op("matmul", h, widened(r).mT).reshape(*h.shape[:2], count, h.shape[2])
    return [y[:, :, i] for i in range(count)]


def _biases(b: Array | None, r: Array) -> list[Array]:
    """That of the input, and that of the state."""
    return _parts(zeros((r.shape[0], 2 * r.shape[1])) if b is None else b, 2)


def _in_order(x: Array, direction: _Direction) -> Array:
    """Reverses the steps of [steps, directions, ...] for the direction that goes backwards."""
    if direction == "bidirectional":
        return concatenate([x[:, :1], x[::-1, 1:]], 1)
    return x if direction == "forward" else x[::-1]


def _scan(cell: _Cell, inputs: Array, is_live: Array, state: list[Array]) -> list[Array]:
    """Every step's output, and then the last state. A step that is not live keeps the state."""

    def advance(inputs: Array, is_live: Array, state: Sequence[Array]) -> list[Array]:
        outputs = []
        for step, live in zip(inputs, is_live, strict=True):
            updated = cell([step[:, :, i] for i in range(step.shape[2])], state)
            state = [op("where", live, *pair) for pair in zip(updated, state, strict=True)]
            outputs.append(state[0])
        return [stack(outputs), *state]

    steps, shape = len(inputs), state[0].shape
    if not steps or 0 in shape:
        return [zeros((steps, *shape)), *state]
    if steps <= _STEPS_IN_AN_ITERATION or _flow.is_differentiating():  # A loop has no gradient.
        return advance(inputs, is_live, state)
    count = -(-steps // _STEPS_IN_AN_ITERATION)

    def iteration(i: Array, y: Array, *state: Array) -> tuple[Array, list[Array]]:
        at = i * _STEPS_IN_AN_ITERATION + iota(_STEPS_IN_AN_ITERATION)
        # Past the end a gather reads 0, so those steps are not live.
        y[i], *last = advance(op("gather", inputs, at), op("gather", is_live, at), state)
        return i + 1 < count, [i + 1, y, *last]

    room = zeros((count, _STEPS_IN_AN_ITERATION, *shape))
    _, y, *state = repeat(iteration, [zeros((), "i32"), room, *state])
    return [y.reshape(-1, *shape)[:steps], *state]


def _layer(
    cell: _Cell,
    gates: int,
    x: Array,
    weights: tuple[Array, Array, Array],
    lengths: Array | None,
    initial: list[Array | None],
    direction: _Direction,
    layout: int,
) -> list[Array]:
    """Runs a cell over x. The weights are W, R, and the bias to add to x @ W."""
    (w, r, bias), x = weights, x.swapaxes(0, layout)
    (steps, batch, width), hidden = x.shape, r.shape[-1]
    directions = 2 if direction == "bidirectional" else 1
    shape, rows = (directions, batch, hidden), (directions, gates * hidden)
    state = [zeros(shape) if s is None else widened(s).swapaxes(0, layout) for s in initial]
    fits = w.shape == (*rows, width) and r.shape == (*rows, hidden)
    if not fits or any(s.shape != shape for s in state):
        raise ValueError("its weights and states do not fit its input and direction")

    inputs = op("matmul", x, w.reshape(directions * gates * hidden, width).T)
    inputs = widened(inputs) + bias.reshape(-1)
    inputs = inputs.reshape(steps, batch, directions, gates, hidden).swapaxes(1, 2)
    is_live = ones((steps, directions, batch, 1), "bool")
    if lengths is not None:
        label = "a recurrent layer, whose sequence_lens must be from 0 to its number of steps"
        ends = requiring(lengths, (lengths >= 0) & (lengths <= steps), label).reshape(batch, 1)
        is_live = is_live & (positions(steps, 0, 4) < ends)

    y, *state = _scan(cell, _in_order(inputs, direction), _in_order(is_live, direction), state)
    y = _in_order(y, direction)
    if lengths is not None:  # As in onnxruntime, an empty sequence ends with a state of 0.
        y, state = op("where", is_live, y, 0), [op("where", ends > 0, s, 0) for s in state]
    results = [y.transpose(2, 0, 1, 3) if layout else y, *(s.swapaxes(0, layout) for s in state)]
    return [result.astype(x.dtype) for result in results]


@operator("RNN")
def rnn(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    *,
    activation_alpha: list[float] | None = None,
    activation_beta: list[float] | None = None,
    activations: list[bytes] | None = None,
    clip: float | None = None,
    direction: _Direction = "forward",
    hidden_size: int = 0,
    layout: Literal[0, 1] = 0,
) -> list[Array]:
    (f,) = _activations([b"Tanh"], direction, activations, activation_alpha, activation_beta)

    def cell(inputs: list[Array], state: Sequence[Array]) -> list[Array]:
        return [f(_clipped(inputs[0] + _products(state[0], r, 1)[0], clip))]

    weights = w, r, op("add", *_biases(b, r))
    return _layer(cell, 1, x, weights, lengths, [initial_h], direction, layout)


@operator("GRU")
def gru(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    *,
    activation_alpha: list[float] | None = None,
    activation_beta: list[float] | None = None,
    activations: list[bytes] | None = None,
    clip: float | None = None,
    direction: _Direction = "forward",
    hidden_size: int = 0,
    layout: Literal[0, 1] = 0,
    linear_before_reset: int = 0,
) -> list[Array]:
    usual = [b"Sigmoid", b"Tanh"]
    f, g = _activations(usual, direction, activations, activation_alpha, activation_beta)
    input_bias, state_bias = _biases(b, r)
    biases, split = _parts(state_bias[:, 0], 3), 2 * r.shape[-1]

    def cell(inputs: list[Array], state: Sequence[Array]) -> list[Array]:
        (h,) = state
        own = _products(h, r, 3) if linear_before_reset else _products(h, r[:, :split], 2)
        update, reset = (f(_clipped(inputs[i] + own[i] + biases[i], clip)) for i in range(2))
        if linear_before_reset:
            recalled = reset * (own[2] + biases[2])
        else:
            recalled = _products(reset * h, r[:, split:], 1)[0] + biases[2]
        return [(1 - update) * g(_clipped(inputs[2] + recalled, clip)) + update * h]

    return _layer(cell, 3, x, (w, r, input_bias), lengths, [initial_h], direction, layout)


@operator("LSTM")
def lstm(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    initial_c: Array | None = None,
    peepholes: Array | None = None,
    *,
    activation_alpha: list[float] | None = None,
    activation_beta: list[float] | None = None,
    activations: list[bytes] | None = None,
    clip: float | None = None,
    direction: _Direction = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: Literal[0, 1] = 0,
) -> list[Array]:
    usual = [b"Sigmoid", b"Tanh", b"Tanh"]
    f, g, squash = _activations(usual, direction, activations, activation_alpha, activation_beta)

    def cell(inputs: list[Array], state: Sequence[Array]) -> list[Array]:
        h, c = state
        sums = [a + b for a, b in zip(inputs, _products(h, r, 4), strict=True)]

        def gate(i: int, c: Array) -> Array:
            """ONNX's order is input, output and forget."""
            total = sums[i] if peepholes is None else sums[i] + _parts(peepholes, 3)[i] * c
            return f(_clipped(total, clip))

        admit = gate(0, c)
        c = (1 - admit if input_forget else gate(2, c)) * c + admit * g(_clipped(sums[3], clip))
        return [gate(1, c) * squash(c), c]

    weights = w, r, op("add", *_biases(b, r))
    return _layer(cell, 4, x, weights, lengths, [initial_h, initial_c], direction, layout)


@operator(QUANTIZED_LSTM, typed_as=0)
def quantized_lstm(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None,
    lengths: Array | None,
    initial_h: Array | None,
    initial_c: Array | None,
    peepholes: Array | None,
    *scales_and_zeros: Array,
    activation_alpha: list[float] | None = None,
    activation_beta: list[float] | None = None,
    activations: list[bytes] | None = None,
    clip: float | None = None,
    direction: _Direction = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
) -> list[Array]:
    """Its weights are transposed. Unlike onnxruntime, it rounds no activations to 8 bits."""
    w_scale, w_zero, r_scale, r_zero = (widened(y).reshape(len(w), -1, 1) for y in scales_and_zeros)
    w, r = (widened(w.mT) - w_zero) * w_scale, (widened(r.mT) - r_zero) * r_scale
    return lstm(
        *(x, w, r, b, lengths, initial_h, initial_c, peepholes),
        activation_alpha=activation_alpha,
        activation_beta=activation_beta,
        activations=activations,
        clip=clip,
        direction=direction,
        input_forget=input_forget,
    )
