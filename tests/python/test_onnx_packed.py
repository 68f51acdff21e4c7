"""Models with 4-bit weights: they agree with onnxruntime, and their weights stay packed."""

import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import vyre
import vyre.onnx
from checks import refused
from onnx_cases import Random, by_onnxruntime, parse

pytestmark = pytest.mark.usefixtures("daemon")

R = Random(21, 0)


def nibbles(dtype, *shape):
    return R.array(*shape, dtype="u1").astype(dtype)


def layer(name, depth, width, dtype=ml_dtypes.int4, block=32, has_zero=False):
    """A node's text, and its constants."""
    scales = (-(-depth // block), width) if block else (width,)
    constants = {f"q{name}": nibbles(dtype, depth, width), f"s{name}": R.array(*scales) / 50}
    constants |= {f"z{name}": nibbles(dtype, *scales)} if has_zero else {}
    settings = f"axis=0, block_size={block}" if block else "axis=1"
    text = f"w{name} = DequantizeLinear<{settings}>({', '.join(constants)})"
    return f"{text}  {name} = MatMul(x, w{name})", constants


def model_of(*layers):
    texts, constants = zip(*layers, strict=True)
    outputs = ", ".join("abcdefgh"[: len(layers)])
    weights = {name: x for each in constants for name, x in each.items()}
    return parse(f"(float[M,K] x) => ({outputs}) {{ {' '.join(texts)} }}", 21, **weights)


def launches(model, x):
    return re.findall(r"^step \d+: launch.*", vyre.explain(model, x), re.MULTILINE)


@pytest.mark.parametrize("depth", [64, 45])
def test_dequantised_matrices_of_every_form(depth):
    forms = [(ml_dtypes.int4, 32, False), (ml_dtypes.int4, 16, True), (ml_dtypes.uint4, 32, False)]
    forms += [(ml_dtypes.uint4, 32, True), (ml_dtypes.int4, 0, True), (ml_dtypes.int4, 6, False)]
    forms += [(ml_dtypes.int4, 100, False)]
    model = model_of(
        *(layer(name, depth, 7, *form) for name, form in zip("abcdefg", forms, strict=True))
    )
    inputs = {"x": R.array(3, depth)}
    # onnxruntime would round x to 8 bits, once it had fused these nodes.
    wanted = ReferenceEvaluator(model).run(None, inputs)
    np.testing.assert_allclose(vyre.onnx.run_model(model, inputs), wanted, atol=1e-5)


def test_layers_of_one_input_read_their_packed_weights_in_one_launch():
    model = model_of(*(layer(name, 512, 256, has_zero=True) for name in "ab"))
    prepared, x = vyre.onnx.prepare(model, share="packed"), R.array(1, 512)
    stored = sum(weight.nbytes for weight in vyre.attach("packed").values())
    assert stored == 512 * 512 // 2 + 16 * 512 * 5
    first, *others = launches(prepared, x)
    assert "product" in first
    assert not any("product" in launch for launch in others)
    wanted = ReferenceEvaluator(model).run(None, {"x": x})
    np.testing.assert_allclose(prepared.run(x), wanted, atol=1e-4)
    np.testing.assert_allclose(vyre.onnx.run_model(model, x, products="f16"), wanted, atol=0.02)
    with refused("E_SHAPE", "length of 512"):
        prepared.run(R.array(1, 500))


def test_both_branches_of_an_if_share_their_packed_weights():
    text = """(float[1,64] x, bool c) => (y) {
        w = DequantizeLinear<axis=0, block_size=32>(q, s)
        y = If(c) <
            then_branch = one () => (a) { a = MatMul(x, w) },
            else_branch = other () => (b) { n = Neg(x)  b = MatMul(n, w) }
        >
    }"""
    model = parse(text, 21, q=nibbles(ml_dtypes.int4, 64, 16), s=R.array(2, 16))
    prepared = vyre.onnx.prepare(model, share="branches")
    assert sum(weight.nbytes for weight in vyre.attach("branches").values()) == 64 * 8 + 32 * 4
    for c in (True, False):
        inputs = {"x": R.array(1, 64), "c": np.array(c)}
        wanted = ReferenceEvaluator(model).run(None, inputs)
        np.testing.assert_allclose(prepared.run(inputs), wanted, atol=1e-4)


def test_only_the_rows_that_are_gathered_are_unpacked():
    text = """(int64[N] x) => (y) {
        rows = com.microsoft.GatherBlockQuantized<block_size=32>(q, x, s)
        y = Mish(rows)
    }"""  # Mish is expanded only if the type of its input is known.
    model = parse(text, 21, q=nibbles(ml_dtypes.int4, 8192, 64), s=R.array(8192, 2))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    prepared, x = vyre.onnx.prepare(model), np.array([5, -1, 4000])
    assert len(launches(prepared, x)) == 1
    np.testing.assert_allclose(prepared.run(x), by_onnxruntime(model, {"x": x}), atol=1e-5)


def test_activations_are_quantised_to_4_bits_and_back():
    text = "(float[N] x) => (q, y) { q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }"
    model = parse(text, 21, s=np.float32(0.5), z=np.array(-3, ml_dtypes.int4))
    q, y = vyre.onnx.run_model(model, np.array([-9, -0.25, 0.75, 4, 9], "f4"))
    assert (q.dtype, q.tolist()) == (ml_dtypes.int4, [-8, -3, -1, 5, 7])
    assert y.tolist() == [-2.5, 0, 1, 4, 5]


def test_packed_weights_may_be_external(tmp_path):
    model, x = model_of(layer("a", 33, 9, has_zero=True)), R.array(2, 33)
    wanted = ReferenceEvaluator(model).run(None, {"x": x})
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    np.testing.assert_allclose(vyre.onnx.run_model(tmp_path / "model.onnx", x), wanted, atol=1e-5)


# One layer, as onnxruntime's builder of language models writes it.
DECODER = """(float[B,S,32] x, int64[B,T] mask, float[B,1,P,16] keys, float[B,1,P,16] values)
    => (y, more_keys, more_values) {
    count = ReduceSum<keepdims=0>(mask, ones)
    last = Sub(count, one)
    last32 = Cast<to=6>(last)
    shape = Shape(mask)
    total = Gather(shape, one)
    total32 = Cast<to=6>(total)
    qkv = com.microsoft.MatMulNBits<K=32, N=64, block_size=16>(x, w, scales)
    heard, more_keys, more_values = com.microsoft.GroupQueryAttention
        <num_heads=2, kv_num_heads=1, do_rotary=1>
        (qkv, "", "", keys, values, last32, total32, cos, sin)
    y = com.microsoft.SkipSimplifiedLayerNormalization(heard, x, gain)
}"""


def test_a_decoder_of_fused_operators_grows_its_cache():
    weights = {"w": R.array(64, 2, 8, dtype="u1"), "scales": R.array(64, 2) / 30}
    weights |= {"cos": R.array(20, 8), "sin": R.array(20, 8), "gain": R.array(32)}
    model = parse(DECODER, 21, one=np.array(1), ones=np.array([1]), **weights)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    prepared, (keys, values) = vyre.onnx.prepare(model), R.array(2, 2, 1, 0, 16)
    mask = np.array([[1] * 6, [1] * 4 + [0] * 2])  # The second prompt is shorter.
    for tokens in (6, 1, 1, 1, 1, 1):
        inputs = {"x": R.array(2, tokens, 32), "mask": mask, "keys": keys, "values": values}
        (y, keys, values), (wanted, _, _) = prepared.run(inputs), by_onnxruntime(model, inputs)
        real = mask[:, -tokens:] == 1
        np.testing.assert_allclose(y[real], wanted[real], atol=1e-4)
        mask = np.pad(mask, [(0, 0), (0, 1)], constant_values=1)
