"""What ONNX's node tests leave out: plans, rewrites and bad input."""

import math
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import vyre
import vyre.onnx
from berts import TINY, Bert
from checks import counter, random, refused
from embedder import Embedder
from onnx_cases import LAYER, parse

pytestmark = pytest.mark.usefixtures("daemon")

MANUAL = Path(__file__).parents[2] / "docs/onnx.md"


def assert_agrees(model, *inputs, tolerance=1e-5, **options):
    prepared = vyre.onnx.prepare(model, **options)
    named = dict(zip(prepared.input_names, inputs, strict=True))
    wanted = ReferenceEvaluator(model).run(None, named)
    for got, want in zip(prepared.run(named), wanted, strict=True):
        np.testing.assert_allclose(got, want, tolerance, tolerance, strict=True)
    return prepared


def steps(model, *inputs):
    return re.findall(r"^  computes (.*)", vyre.explain(model, inputs), re.MULTILINE)


def problems(model):
    assert not vyre.onnx.is_compatible(model)
    with refused("E_UNSUPPORTED") as caught:
        vyre.onnx.prepare(model)
    return [line.strip() for line in caught.value.cause.splitlines()[1:]]


def layer():
    return parse(LAYER, w=random(20, 20))


def test_shape_arithmetic_is_folded_for_each_shape():
    text = """(float[A,B,C] x) => (float[A,D] y) {
        a = Shape<end=1>(x)  rest = Shape<start=1>(x)  d = ReduceProd(rest)
        shape = Concat<axis=0>(a, d)  flat = Reshape(x, shape)  y = Neg(flat) }"""
    model = vyre.onnx.prepare(parse(text))
    for x in random(2, 3, 4), random(5, 1, 2), random(0, 2, 2):
        np.testing.assert_array_equal(model.run(x).y, -x.reshape(len(x), np.prod(x.shape[1:])))
    assert len(steps(model, random(2, 3, 4))) == 1
    plans = counter("plans.made")
    model.run(random(5, 1, 2))
    assert counter("plans.made") == plans


def test_a_small_input_chooses_the_plan():
    text = """(float[6] x, int64[N] shape, bool flag) => (float[A,B] y) {
        y = If(flag) <
            then_branch = a () => (float[A,B] r) { r = Reshape(x, shape) },
            else_branch = b () => (float[A,B] r) { n = Neg(x)  r = Reshape(n, shape) }> }"""
    model, x = vyre.onnx.prepare(parse(text)), random(6)
    for shape, flag in ((2, 3), True), ((3, 2), True), ((3, 2), False):
        np.testing.assert_array_equal(
            model.run([x, shape, flag]).y, (x if flag else -x).reshape(shape)
        )
    with refused("E_SHAPE", r"in the Reshape of \[6\], \[2\] that makes \"?'?r"):
        model.run([x, (4, 4), True])


def test_a_model_is_part_of_a_traced_function():
    model, x, b = vyre.onnx.prepare(layer()), random(3, 20), random(3, 1)
    total = vyre.jit(lambda x: model([x, b]).y.sum())
    assert total(x).item() == pytest.approx((x @ random(20, 20) + b).sum(), 1e-4)
    slope = vyre.grad(lambda x: model({"x": x, "b": b})["y"].sum())(vyre.array(x))
    np.testing.assert_allclose(slope.numpy()[0], random(20, 20).sum(1), 1e-4)


def test_a_model_is_a_path_or_bytes_and_its_weights_may_be_outside(tmp_path):
    inputs = random(3, 20), random(3, 1)
    wanted = vyre.onnx.run_model(layer().SerializeToString(), inputs).y
    onnx.save(layer(), tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    np.testing.assert_array_equal(vyre.onnx.run_model(tmp_path / "model.onnx", inputs).y, wanted)
    (tmp_path / "weights").unlink()
    with refused("E_ARGUMENT", "tensor 'w' cannot be read"):
        vyre.onnx.prepare(tmp_path / "model.onnx")


def test_one_node_runs():
    node = helper.make_node("Clip", ["x", "", "most"], ["y"])
    assert vyre.onnx.run_node(node, [np.int32([1, 5]), np.int32(3)]).y.tolist() == [1, 3]


def test_a_model_has_functions_of_its_own():
    text = """(float[4] x) => (float[4] y) { y = acme.Twice(x) }
        <domain: "acme", opset_import: ["": 18]> Twice (a) => (b) { b = Add(a, a) }"""
    assert_agrees(parse(text), random(4))


def test_older_opsets_keep_their_meaning():
    text = """(float[2,3,4] x) => (float[A,B,C] p, float[A,B,C] s, float[A,B,C] c, float[A,B] m) {
        p = Pad<pads=[0,1,0,0,0,2], value=7.0>(x)  s = Slice<starts=[1], ends=[3], axes=[2]>(x)
        c = Clip<min=0.0>(x)  soft = Softmax(x)  m = ReduceSum<axes=[1,2], keepdims=0>(soft) }"""
    x = random(2, 3, 4)
    p, s, c, m = vyre.onnx.run_model(parse(text, opset=9), x)
    np.testing.assert_array_equal(p, np.pad(x, ((0, 0), (1, 0), (0, 2)), constant_values=7))
    np.testing.assert_array_equal(s, x[..., 1:3])
    np.testing.assert_array_equal(c, x.clip(0))
    np.testing.assert_allclose(m, [1, 1], 1e-5)


@pytest.mark.parametrize(("products", "tolerance"), [("f32", 1e-4), ("f16", 1e-2)])
def test_an_encoder_layer_takes_seven_launches(products, tolerance):
    ids = np.arange(14).reshape(2, 7)
    inputs = ids, (ids % 7 < [[7], [4]]).astype(np.int64), ids % 2
    model = assert_agrees(Bert(TINY).model, *inputs, products=products, tolerance=tolerance)
    found = steps(model, *inputs)
    assert len(found) <= 2 + 7  # The embeddings and the mask come once for all layers.
    assert sum("attention" in step for step in found) == 1


@pytest.mark.parametrize(
    ("q", "k", "mask", "axis", "fused"),
    [
        ((2, 3, 4), (2, 4, 5), (5,), -1, True),
        ((2, 3, 4), (2, 4, 5), (5,), 1, False),
        ((2, 3, 4), (1, 4, 5), (5,), -1, False),
        ((1, 3, 4), (1, 4, 5), (2, 3, 5), -1, False),
    ],
)
def test_attention_is_fused_only_where_it_is_attention(q, k, mask, axis, fused):
    text = f"""(float[A,B,C] q, float[D,E,F] k) => (float[G,H,I] y) {{
        half = Constant<value_float=0.5>()  small = Mul(half, q)  scores = MatMul(small, k)
        masked = Add(mask, scores)  weights = Softmax<axis={axis}>(masked)
        v = Transpose<perm=[0,2,1]>(k)  y = MatMul(weights, v) }}"""
    model = assert_agrees(parse(text, mask=random(*mask)), random(*q), random(*k))
    assert any("attention" in step for step in steps(model, random(*q), random(*k))) == fused


def test_attention_takes_a_scale_that_is_worked_out_from_a_shape():
    text = """(float[B,S,D] q, float[B,D,T] k) => (float[B,S,D] y) {
        last = Constant<value_int=-1>()  one = Constant<value_float=1.0>()
        shape = Shape(q)  width = Gather(shape, last)  real = Cast<to=1>(width)
        root = Sqrt(real)  scale = Div(one, root)  small = Mul(q, scale)
        scores = MatMul(small, k)  weights = Softmax<axis=-1>(scores)
        v = Transpose<perm=[0,2,1]>(k)  y = MatMul(weights, v) }"""
    for width in 4, 9:
        q, k = random(2, 3, width), random(2, width, 5)
        model = assert_agrees(parse(text), q, k, products="f16", tolerance=5e-3)
        assert not any("mul" in step.split(", ") for step in steps(model, q, k))


def test_gelu_keeps_its_digits_far_below_zero():
    x = np.linspace(-12, 12, 4801, dtype=np.float32)
    model = vyre.onnx.prepare(parse("(float[N] x) => (float[N] y) { y = Gelu(x) }", opset=20))
    wanted = [each * math.erfc(-each / math.sqrt(2)) / 2 for each in x.tolist()]
    np.testing.assert_allclose(model.run(x).y, wanted, rtol=4e-4)
    np.testing.assert_allclose(model.run(x).y, wanted, rtol=2e-7, atol=2e-6)
    assert model.run(np.float32([-1e30, -20, 20, 1e30])).y.tolist() == [0, 0, 20, np.float32(1e30)]


@pytest.mark.parametrize("groups", [1, 16])
def test_a_convolution_reads_its_filters_as_they_are_stored(groups):
    text = f"""(float[1,6,6,16] x) => (float[1,4,4,16] y) {{
        first = Transpose<perm=[0,3,1,2]>(x)  z = Conv<group={groups}>(first, w)
        y = Transpose<perm=[0,2,3,1]>(z) }}"""
    x = random(1, 6, 6, 16)
    model = assert_agrees(parse(text, w=random(16, 16 // groups, 3, 3)), x, tolerance=1e-4)
    assert len(steps(model, x)) == 1


def test_merged_layers_keep_their_other_readers():
    text = """(float[3,8] x) => (float[3,4] a, float[3,4] ab, float[3,6] cd) {
        a = MatMul(x, wa)  c = MatMul(x, wc)  cd = Add(d, c)  ab = Add(a, b) }"""
    weights = {"wa": random(8, 4), "b": random(4), "wc": random(8, 6), "d": random(6)}
    assert_agrees(parse(text, **weights), random(3, 8))


@pytest.mark.parametrize(("products", "transposes"), [("f32", False), ("f16", True)])
def test_16_bit_weights_are_stored_transposed(products, transposes):
    text = """(float[3,8] x) => (float[3,2] y) {
        a = MatMul(x, u)  b = Gemm(a, v)  y = Gemm<transB=1>(b, w) }"""
    model = parse(text, u=random(8, 5), v=random(5, 7), w=random(2, 7))
    assert_agrees(model, random(3, 8), products=products, tolerance=2e-2)
    name = f"transposed-{products}"
    _published = vyre.onnx.prepare(model, products=products, share=name)
    shapes = {weight.shape for weight in vyre.attach(name).values()}
    assert shapes == ({(5, 8), (7, 5), (2, 7)} if transposes else {(8, 5), (5, 7), (2, 7)})


def test_with_narrow_products_an_activation_keeps_f32_for_its_other_readers():
    text = """(float[70,64] x) => (float[70,1] y, float[70,64] z) {
        m = MatMul(x, w)  y = ReduceMax(m, last)  z = MatMul(m, u) }"""
    x, w = np.round(9 * random(70, 64)), np.round(99 * random(64, 64))
    model = parse(text, w=w, u=np.zeros_like(w), last=np.array([1]))
    y = vyre.onnx.prepare(model, products="f16").run(x).y
    np.testing.assert_array_equal(y, (x @ w).max(1, keepdims=True))


def test_narrow_products_halve_the_weights():
    assert_agrees(
        layer(), random(3, 20), random(3, 1), products="f16", share="half", tolerance=0.01
    )
    assert [weight.dtype for weight in vyre.attach("half").values()] == [np.float16]
    vyre.unpublish("half")


def test_a_dropped_model_frees_its_weights():
    model = vyre.onnx.prepare(parse(LAYER, w=random(20, 2**14)))
    model.run([random(1, 20), random(1, 1)])
    held = counter("memory.buffer_bytes")
    del model
    assert held - counter("memory.buffer_bytes") >= 20 * 2**16


def test_all_that_is_unsupported_is_listed_at_once():
    text = """(float[1,1,4,4] x, double[2] d, string s) => (float[N] y, double[2] e, string t) {
        a = Det(x)  b = Frobnicate(a)  c = acme.Widget(b)  m = Celu(c)  f = Relu<colour=3>(m)
        g = Resize<coordinate_transformation_mode="tf_crop_and_resize">(f, , x)
        y = MaxPool<kernel_shape=[2,2], storage_order=1>(g)
        unused = Acos(x)  e = Neg(d)  t = Identity(s) }"""
    assert problems(parse(text)) == [
        "attribute 'colour' of Relu",
        "attribute coordinate_transformation_mode='tf_crop_and_resize' of Resize",
        "attribute storage_order=1 of MaxPool",
        "operator Celu, on a value of unknown type",
        "operator Det",
        "operator Frobnicate",
        "operator acme.Widget",
        "type double, of 'd'",
        "type string, of 's'",
    ]


def test_an_operator_from_before_opset_7_is_refused_if_it_changed():
    text = "(float[2] x) => (float[2] y) { a = Relu(x)  y = PRelu(a, x) }"
    assert problems(parse(text, opset=6)) == ["operator PRelu, as of opset 6"]


def test_what_a_subgraph_cannot_run_is_in_the_same_list():
    text = """(float[2,2] x, int64 n) => (y, z) { z = acme.Widget(x)
        y = Loop(n, , x) <body = b (int64 i, bool c, float[2,2] a) => (bool d, float[2,2] e) {
            d = Identity(c)  e = acme.Gadget(a) }> }"""
    assert problems(parse(text)) == ["operator acme.Gadget", "operator acme.Widget"]


def test_a_missing_attribute_is_in_the_list():
    model = parse("(float[1,2,4] x) => (y) { y = com.microsoft.MultiHeadAttention(x, x, x) }")
    missing = "operator com.microsoft.MultiHeadAttention without the attribute 'num_heads'"
    assert problems(model) == [missing]


def test_a_name_stays_text():
    model = layer()
    model.graph.node[0].op_type = "Clear\x1b[2J"
    assert problems(model) == [r"operator 'Clear\x1b[2J'"]


def test_a_bad_model_is_refused(tmp_path):
    whole = layer().SerializeToString()
    for model in b"", whole[: len(whole) // 2], parse(LAYER):
        with refused("E_ARGUMENT", "the model is not"):
            vyre.onnx.prepare(model)
    with refused("E_IO", "nowhere.onnx"):
        vyre.onnx.prepare(tmp_path / "nowhere.onnx")
    with refused("E_ARGUMENT", "CUDA"):
        vyre.onnx.prepare(layer(), "CUDA")
    with refused("E_ARGUMENT", "f8"):
        vyre.onnx.prepare(layer(), products="f8")


def test_bad_inputs_are_named():
    model, x, b = vyre.onnx.prepare(layer()), random(3, 20), random(3, 1)
    for code, cause, inputs in [
        ("E_ARGUMENT", "has 2 inputs, and is given 1", x),
        ("E_ARGUMENT", "'b' is missing and 'c' is unknown", {"x": x, "c": b}),
        ("E_SHAPE", r"'x' is float32\[3, 21\]", [random(3, 21), b]),
        ("E_TYPE", r"'b' is int32\[3, 1\]", [x, b.astype(np.int32)]),
        ("E_SHAPE", r"the Add of \[3, 20\], \[2, 1\] that makes 'y'", [x, b[:2]]),
    ]:
        with refused(code, cause):
            model.run(inputs)
    assert model.run([x, b]).y.shape == (3, 20)


def test_padding_does_not_change_an_embedding(tmp_path):
    bert = Bert(TINY)
    onnx.save(bert.model, tmp_path / "model.onnx")
    embedder = Embedder(str(tmp_path), "f32")
    for tokens in [7], range(16):
        np.testing.assert_allclose(embedder.embed_tokens(tokens), bert.embedding(tokens), atol=1e-5)
    with refused("E_SHAPE", "513 tokens"):
        embedder.embed_tokens([1] * 513)
    vyre.unpublish(embedder.publication)


def test_the_manual_lists_the_operators():
    listed = MANUAL.read_text().partition("<!-- operators -->")[2].partition("\n\n")[0]
    assert re.findall(r"\w+(?:\.\w+)*", listed) == vyre.onnx.operators()
