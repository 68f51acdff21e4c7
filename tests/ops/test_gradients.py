"""The gradients that the compiler takes of ops, against backward ops and finite differences."""

import numpy as np
import pytest
import reference
from calls import calls
from runners import (
    NAMES,
    assert_close,
    find,
    in_interpreter,
    interpret_text,
    spell,
    type_name,
    widened,
)

# The forward call, in the backward op's names, and what each output is the gradient for.
FORWARD = {
    **{
        f"{name}_backward": (f"{name}(input, {{}})", "input")
        for name in reference.nn.DIFFERENTIATED
    },
    "softmax_backward": ("softmax(x, {})", "x"),
    "swiglu_backward": ("swiglu(gate, up)", "gate up"),
    "skip_gate_backward": ("skip_gate(gate, branch, skip)", "gate"),
    "ln_scale_backward": ("mul(input, scale)", "input scale"),
    "layer_norm_backward": ("layer_norm(input, weight, x, {})", "input weight x"),
    "rms_norm_backward": ("rms_norm(input, weight, {})", "input weight"),
    "cross_entropy_backward": ("cross_entropy(logits, targets)", "logits"),
    "mlp_backward": ("mlp_4x_leaky_sq(x, w1, w2, b1)", "x"),
    "qk_gain_backward": ("qk_gain(x, gain)", "x"),
    "rope_backward": ("rope(x, cos, sin, {})", "x"),
    "attention_backward": ("attention(q, k, v, {})", "q k v"),
}


def declared(name, access, x):
    return f"{name}: {access} {type_name(x)}[{spell(list(x.shape))}]"


def gradients(forward, variables, inputs, outputs=1):
    params = [declared(key, "in", x) for key, x in inputs.items()]
    params += [declared(f"d_{key}", "out", inputs[key]) for key in variables]
    body = [f"let y{', _' * (outputs - 1)} = {forward}", "let loss = sum(y * grad_out)"]
    body += [f"d_{key} = grad(loss, {key})" for key in variables]
    return interpret_text(f"tensor t({', '.join(params)}) {{ {'; '.join(body)} }}", inputs).values()


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("_backward")])
def test_a_backward_op_is_the_gradient(name):
    forward, variables = FORWARD[name]
    for call in calls(name, "f32", 63):
        inputs = {key: x for key, x in call.items() if key in find(name).inputs}
        rest = [f"{key}={spell(x)}" for key, x in call.items() if key not in inputs]
        rest += [f"{key}={key}" for key in ("mask", "offsets") if key in call]
        # What only the forward op takes: its input, or layer_norm's bias.
        inputs.setdefault("x", np.cos(call["weight" if "weight" in call else "grad_out"]))
        if "output" in call:
            call = {**call, "output": reference.nn.softmax(inputs["x"], call["axis"])}
        wanted = gradients(
            forward.format(", ".join(rest)).replace(", )", ")"), variables.split(), inputs
        )
        for (key, got), want in zip(in_interpreter(name, call).items(), wanted, strict=True):
            assert_close(got, want, 1e-4, 1e-5 * abs(want).max(), key)


@pytest.mark.parametrize(("name", "slope"), [("relu", 0), ("sigmoid", 0.25), ("silu", 0.5)])
def test_the_gradient_at_zero_and_far_below(name, slope):
    inputs = {"x": np.array([0, -1000], "f4"), "grad_out": np.ones(2, "f4")}
    (got,) = gradients(f"{name}(x)", ["x"], inputs)
    assert got.tolist() == [slope, 0]


WINDOWED = "conv conv_transpose max_pool avg_pool adaptive_max_pool adaptive_avg_pool group_norm"


@pytest.mark.parametrize("name", WINDOWED.split())
def test_a_gradient_is_the_slope_in_a_random_direction(name):
    op, random, step = find(name), np.random.default_rng(0), 1e-7

    def forward(call):
        y = reference.OPS[name](**{key: widened(x) for key, x in call.items()})
        return np.nan_to_num(y[0] if isinstance(y, tuple) else y, neginf=0)

    for call in calls(name, "f32", 7):
        inputs = {key: random.normal(size=call[key].shape) for key in op.inputs if key in call}
        inputs = {key: x.astype("f4") for key, x in inputs.items()}
        words = [f"{key}={key if key in inputs else str(x).lower()}" for key, x in call.items()]
        y = forward(call | inputs)
        seed = random.normal(size=y.shape).astype("f4")
        text = f"{name}({', '.join(words)})"
        found = gradients(text, list(inputs), inputs | {"grad_out": seed}, len(op.outputs))
        for (key, x), got in zip(inputs.items(), found, strict=True):
            direction = random.normal(size=x.shape)
            moved = forward(call | inputs | {key: x + step * direction})
            assert_close(
                (got * direction).sum(), ((moved - y) * seed).sum() / step, 1e-4, 1e-4, key
            )


@pytest.mark.parametrize(
    ("more", "wanted"),
    [("", [1, 0, 0, 1, 0, 1]), (", split_ties=true", [0.5, 0.5, 0, 1, 0.5, 0.5])],
)
def test_the_gradient_of_max_pool_at_ties(more, wanted):
    inputs = {"x": np.float32([[[7, 7, 0, 1, np.nan, np.nan]]]), "grad_out": np.ones(3, "f4")}
    (got,) = gradients(f"max_pool(x, kernel=2{more})", ["x"], inputs, 2)
    assert got.ravel().tolist() == wanted
