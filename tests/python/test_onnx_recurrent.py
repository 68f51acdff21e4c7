"""What a single node test cannot show of recurrent layers: their plans, gradients and errors."""

import re

import numpy as np
import pytest

import vyre
import vyre.onnx
from checks import counter, refused
from onnx_cases import Case, Random, assert_as_peer, by_onnxruntime, model_of, parse

pytestmark = pytest.mark.usefixtures("daemon")

R = Random(18, 0)
WEIGHTS = {"w": R.array(2, 64, 8) / 4, "r": R.array(2, 64, 16) / 4}


def lstm(inputs="", operands="", attributes="", element="float"):
    weights = {name: x.astype("f4" if element == "float" else "f2") for name, x in WEIGHTS.items()}
    return parse(
        f"""({element}[T,B,8] x {inputs}) => (y, h, c) {{
            y, h, c = LSTM<hidden_size=16, direction="bidirectional" {attributes}>
                (x, w, r {operands})
        }}""",
        **weights,
    )


def test_a_long_sequence_has_the_plan_of_a_short_one():
    model = vyre.onnx.prepare(lstm())
    plans = [vyre.explain(model, R.array(steps, 1, 8)) for steps in (50, 5000)]
    short, long = (len(re.findall(r"^step \d+:", plan, re.MULTILINE)) for plan in plans)
    assert short == long < 25
    x = R.array(500, 1, 8)
    for got, wanted in zip(model.run(x), by_onnxruntime(lstm(), {"x": x}), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_a_new_length_compiles_nothing():
    model = vyre.onnx.prepare(lstm())
    model.run(R.array(203, 1, 8))
    before = counter("pipelines.compiled")
    model.run(R.array(331, 1, 8))  # It has the same alignments.
    assert counter("pipelines.compiled") == before


def test_the_batch_may_come_first():
    x, h, c = R.array(11, 3, 8), R.array(2, 3, 16), R.array(2, 3, 16)
    states = ", float[M,N,16] h0, float[M,N,16] c0", ', "", "", h0, c0'
    wanted = by_onnxruntime(lstm(*states), {"x": x, "h0": h, "c0": c})
    y, *last = vyre.onnx.run_model(
        lstm(*states, ", layout=1"), [a.swapaxes(0, 1) for a in (x, h, c)]
    )
    got = y.transpose(1, 2, 0, 3), *(state.swapaxes(0, 1) for state in last)
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


def test_halves_keep_their_state_in_f32():
    x = R.array(40, 1, 8, dtype="f2")
    y, _, _ = vyre.onnx.run_model(lstm(element="float16"), x)
    assert y.dtype == np.float16
    np.testing.assert_allclose(y, by_onnxruntime(lstm(), {"x": x.astype("f4")})[0], atol=3e-3)


@pytest.mark.parametrize("scales", [(2,), (2, 64)])
def test_weights_of_8_bits(scales):
    """onnxruntime rounds the activations too."""
    inputs = [R.array(11, 2, 8), R.array(2, 8, 64, dtype="u1"), R.array(2, 16, 64, dtype="u1")]
    inputs += [R.array(2, 128), *[None] * 4]
    for zero in (120, 135):
        inputs += [(1 + abs(R.array(*scales))) / 1000, np.full(scales, zero, "u1")]
    attributes = {"hidden_size": 16, "direction": "bidirectional"}
    case = Case("com.microsoft.DynamicQuantizeLSTM", inputs, attributes, 3)
    model, given = model_of([case], 18)
    assert_as_peer(model, given, tolerance=1e-2)
    # Sums down the columns of r would make kernels that take minutes to compile.
    assert "columns" not in vyre.explain(vyre.onnx.prepare(model), given)


def test_no_steps_give_the_first_state():
    y, h, _ = vyre.onnx.run_model(lstm(), np.zeros((0, 3, 8), "f4"))
    assert y.shape == (0, 2, 3, 16)
    np.testing.assert_array_equal(h, np.zeros((2, 3, 16)))


def test_a_gradient_goes_through_every_step():
    text = "(float[T,1,8] x) => (y) { y = RNN<hidden_size=4>(x, w, r) }"
    rnn = parse(text, w=R.array(1, 4, 8) / 4, r=R.array(1, 4, 4) / 2)
    model, (x, change) = vyre.onnx.prepare(rnn), R.array(2, 10, 1, 8)
    model.run(x)
    gradient = vyre.grad(lambda x: model(x)[0].sum())(vyre.array(x)).numpy()
    above, below = (by_onnxruntime(rnn, {"x": x + e * change})[0].sum() for e in (1e-2, -1e-2))
    assert (gradient * change).sum() == pytest.approx((above - below) / 2e-2, rel=1e-2)


def test_bad_operands_are_errors():
    x = R.array(3, 1, 8)
    with refused("E_CHECK", "sequence_lens must be from 0"):
        vyre.onnx.run_model(lstm(", int32[B] n", ', "", n'), [x, np.array([4], "i4")])
    with refused("E_SHAPE", "do not fit"):
        vyre.onnx.run_model(lstm(", float[2,2,16] h0", ', "", "", h0'), [x, R.array(2, 2, 16)])
    with refused("E_SHAPE", "no activation 'Swish'"):
        vyre.onnx.run_model(lstm(attributes=', activations=["Swish"]'), x)
