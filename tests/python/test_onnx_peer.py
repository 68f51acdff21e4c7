"""Models and values at the edges of ONNX, which must load and run as they do in onnxruntime."""

import os
import threading

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import vyre
import vyre.onnx
from checks import random, refused
from onnx_cases import LAYER, Case, assert_as_peer, by_onnxruntime, model_of, parse

pytestmark = pytest.mark.usefixtures("daemon")

INF, NAN = np.inf, np.nan


def run_cases(opset, *cases):
    return assert_as_peer(*model_of([Case(*case) for case in cases], opset))


def row(length):
    return np.arange(length, dtype="f4").reshape(1, 1, 1, length)


def scales(scale):
    return np.float32([1, 1, 1, scale])


def test_resize_takes_a_scale_as_it_was_meant():
    floor = {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    by_7, by_9, thirds, image = run_cases(
        19,
        ("Resize", [row(640), None, scales(0.7)], {}),
        ("Resize", [row(640), None, scales(0.9)], {}),
        ("Resize", [row(12), None, scales(1 / 3)], floor),
        ("Resize", [random(1, 1, 10, 20), None, np.float32([1, 1, 0.7, 0.7])], {"mode": "linear"}),
    )
    assert (by_7.size, by_9.size, image.shape) == (448, 576, (1, 1, 7, 14))
    assert thirds.ravel().tolist() == [0, 3, 6, 9]
    (old,) = run_cases(10, ("Resize", [row(7), scales(0.6)], {}))
    assert old.ravel().tolist() == [0, 2, 4, 5]


def test_windows_at_the_end_of_an_axis():
    pool = {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1}
    spread = {"strides": [3], "output_shape": [8]}
    means, longer = run_cases(
        19,
        ("AveragePool", [row(9).reshape(1, 1, 3, 3)], pool),
        ("ConvTranspose", [row(2)[0] + 1, np.ones((1, 1, 3), "f4")], spread),
    )
    assert means.ravel().tolist() == [2, 3.5, 6.5, 8]
    assert longer.ravel().tolist() == [1, 1, 1, 2, 2, 2, 0, 0]


def test_integers_to_the_power_of_floats():
    squares = np.array([0, 1, 169, 168, 999_999, 10**6, 10**14 - 1, 10**14, 94_906_265**2])
    bases, exponents = np.array([3, -7, 11, 81, 4, 2, 1]), np.float32([30, 3, 9, 0.25, 1.5, -1, -2])
    roots, *_ = run_cases(
        15,
        ("Pow", [squares, np.float32(0.5)], {}),
        (
            "Pow",
            [bases, exponents],
            {},
        ),
    )
    assert roots[2] == 13


def test_floats_near_overflow():
    large = np.float32([89, -89, 89.4, 90, 64, 10, -0.001, INF, -INF, NAN])
    cosh, _, clipped, _ = run_cases(
        9, ("Cosh", [large], {}), ("Sinh", [large], {}), ("Clip", [large], {}),
        ("Clip", [large], {"min": 0.0}),
    )  # fmt: skip
    assert cosh[0] == pytest.approx(2.2448e38, 1e-4)
    assert clipped[7] == np.finfo("f4").max
    run_cases(13, ("Clip", [large, None, np.float32(1)], {}))


ATTENTION = """(float[S,D] q, float[D,T] k, float[T,E] v, float[S,T] mask) => (float[S,E] y) {
    s = MatMul(q, k)  masked = Add(s, mask)  p = Softmax(masked)  y = MatMul(p, v) }"""


@pytest.mark.parametrize(("features", "values"), [(2048, 4), (4, 2048), (4, 4)])
def test_attention_of_any_width_and_of_a_query_that_sees_no_key(features, values):
    inputs = {"q": random(2, features) / 16, "k": random(features, 3), "v": random(3, values)}
    mask = np.float32([[0, -INF, 0], [-INF] * 3])
    (y,) = assert_as_peer(parse(ATTENTION), inputs | {"mask": mask}, tolerance=1e-4)
    assert np.isnan(y).all(1).tolist() == [False, True]


@pytest.mark.parametrize(("products", "tolerance"), [("f32", 1e-5), ("f16", 1e-2)])
def test_an_initializer_that_is_an_input_may_be_given(products, tolerance):
    text = """(float[2,20] x, float[20,N] a, float[20,4] b, int64[2] shape) => (y, z) {
        p = MatMul(x, a)  y = Reshape(p, shape)  z = MatMul(x, b) }"""
    model = parse(text, a=random(20, 3), b=random(20, 4), shape=np.array([3, -1]))
    prepared = vyre.onnx.prepare(model, products=products)
    assert (prepared.input_names, prepared.optional_input_names) == (("x",), ("a", "b", "shape"))
    for given in {}, {"a": random(20, 6), "shape": np.array([2, 6])}, {}:
        inputs = {"x": random(2, 20)} | given
        for y, wanted in zip(prepared.run(inputs), by_onnxruntime(model, inputs), strict=True):
            np.testing.assert_allclose(y, wanted, tolerance, tolerance, strict=True)
    with refused("E_SHAPE", r"'b' is float32\[20, 5\]"):
        prepared.run({"x": random(2, 20), "b": random(20, 5)})


BRANCHED = """(float[2] x, bool flag) => (y) {
    n = Neg(x)
    y = If(flag) <
        then_branch = a () => (float[2] r) { t = Add(n, w)  r = Mul(t, x) },
        else_branch = b () => (float[2] r) { r = Add(n, x) }> }"""


def then_branch(model):
    return model.graph.node[1].attribute[0].g


def out_of_order(model):
    model.graph.node.reverse()


def nameless(model):
    model.graph.name = ""


def shapeless(model):
    model.graph.input[0].type.tensor_type.ClearField("shape")


def negative_length(model):
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1


def long_domain(model):
    model.graph.node[0].domain = model.opset_import[0].domain = "ai.onnx"


def opset_twice(model):
    model.opset_import.append(helper.make_opsetid("", 18))


def old_ir(model):
    model.ir_version = 3
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [2]))


def stale_shape(model):
    model.graph.value_info.append(helper.make_tensor_value_info("n", TensorProto.FLOAT, [9, 9]))


def initializer_twice(model):
    model.graph.initializer.append(model.graph.initializer[0])


def sparse(model):
    parts = numpy_helper.from_array(np.float32([7]), "w"), numpy_helper.from_array(np.array([1]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2]))
    del model.graph.initializer[0]


def shadowed(model):
    then_branch(model).initializer.append(numpy_helper.from_array(np.float32([5, 6]), "w"))
    model.graph.node.append(helper.make_node("Neg", ["w"], ["z"]))
    model.graph.output.add(name="z")


def unused_types(model):
    model.graph.initializer.append(helper.make_tensor("s", TensorProto.STRING, [1], [b"a"]))
    model.graph.initializer.append(helper.make_tensor("e", TensorProto.FLOAT8E4M3FN, [1], [1]))


@pytest.mark.parametrize(
    "spoil",
    [
        out_of_order, nameless, shapeless, negative_length, long_domain, opset_twice, old_ir,
        stale_shape, initializer_twice, sparse, shadowed, unused_types,
    ],
)  # fmt: skip
def test_a_model_that_is_valid_only_in_practice(spoil):
    model = parse(BRANCHED, w=np.float32([3, 4]))
    spoil(model)
    before = model.SerializeToString()
    assert_as_peer(model, {"x": np.float32([1, -2]), "flag": np.array(True)})
    assert model.SerializeToString() == before


def test_what_the_float16_converter_writes():
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model = parse("(float[3] x) => (float[3] y) { y = Relu(x) }")
    halved = convert_float_to_float16(model, keep_io_types=True)
    assert assert_as_peer(halved, {"x": np.float32([1, -2, 3])}).y.tolist() == [1, 0, 3]


def test_what_the_optimizer_writes_into_an_old_opset():
    text = """(float[2,8] x) => (y) {
        n = LayerNormalization<axis=-1>(x, g, g)  y = SimplifiedLayerNormalization(n, g) }"""
    assert_as_peer(parse(text, opset=12, g=random(8)), {"x": random(2, 8)})


@pytest.mark.parametrize("fused", ["com.microsoft.FastGelu", "SimplifiedLayerNormalization"])
def test_types_are_known_after_what_the_optimizer_writes(fused):
    """Without them no function is expanded, and `products` rounds nothing."""
    text = f"(float[2,8] x) => (y) {{ n = {fused}(x, g)  p = MatMul(n, w)  y = Mish(p) }}"
    model, x = parse(text, g=random(8), w=random(8, 8)), random(2, 8)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    exact = assert_as_peer(model, {"x": x}).y
    assert 0 < abs(vyre.onnx.run_model(model, x, products="bf16").y - exact).max() < 0.1


def test_the_mean_of_nothing():
    assert_as_peer(*model_of([Case("ReduceMean", [random(0, 2), np.array([0])], {})], 18))


def test_bools_are_added_and_multiplied():
    x, at = np.array([False, True, False, True]), np.array([[0], [0], [1], [2]])
    cases = [Case("ScatterND", [x, at, x[[1, 1, 0, 0]]], {"reduction": r}) for r in ("add", "mul")]
    assert_as_peer(*model_of(cases, 18))
    inputs = [x.reshape(1, 2, 2), np.array([3]), np.array([2])]
    (image,) = vyre.onnx.run_model(*model_of([Case("Col2Im", inputs, {})], 18))
    np.testing.assert_array_equal(image, np.array([[[False, True, True]]]), strict=True)


def test_a_small_input_may_give_a_shape_through_doubles():
    text = """(float[1] x) => (y) { d = Cast<to=11>(x)  r = Sqrt(d)  n = Cast<to=7>(r)
        y = Expand(x, n) }"""
    assert_as_peer(parse(text), {"x": np.float32([9])})


def test_doubles_that_need_not_reach_the_device():
    text = """(float[N] x, double[2] unused) => (y) {
        n = Size(x)  d = Cast<to=11>(n)  r = Sqrt(d)  s = Mul(r, c)  f = Cast<to=1>(s)
        y = Mul(x, f) }"""
    assert_as_peer(parse(text, c=np.array([1.5, 2.5])), {"x": random(2), "unused": np.zeros(2)})


def test_a_table_of_doubles_keeps_their_precision():
    text = """(float[N] x) => (y, odd) {
        n = Size(x)  count = Cast<to=11>(n)  steps = Range(zero, count, one)
        angles = Mul(steps, turn)  sines = Sin(angles)  table = CastLike(sines, x)
        y = Add(x, table)  odd = Greater(sines, zero) }"""
    numbers = {"zero": 0.0, "one": 1.0, "turn": 1e9 + 0.1}
    assert_as_peer(parse(text, **{k: np.array(x) for k, x in numbers.items()}), {"x": random(9)})


def test_a_cast_to_double_and_back():
    text = """(float[2,3] x, int32[1] i) => (y, s, j) {
        d = Cast<to=11>(x)  t = Transpose(d)  y = Cast<to=10>(t)  s = Shape(t)
        e = Cast<to=11>(i)  j = CastLike(e, i) }"""
    assert_as_peer(parse(text), {"x": random(2, 3), "i": np.int32([2**31 - 1])})


@pytest.mark.parametrize(
    "text",
    [
        "(float[2] x) => (y) { d = Cast<to=11>(x)  e = Mul(d, d)  y = Cast<to=1>(e) }",
        "(int64[2] x) => (y) { d = Cast<to=11>(x)  y = Cast<to=7>(d) }",
        "(double[2] d) => (y) { y = Cast<to=1>(d) }",
    ],
)
def test_no_double_is_narrowed(text):
    with refused("E_UNSUPPORTED", "type double, of 'd'"):
        vyre.onnx.prepare(parse(text))


def test_the_phase_of_a_spectrum_is_pytorchs():
    text = """(float[1,20,1] x) => (phase) {
        z = DFT<onesided=1>(x)  re = Gather<axis=2>(z, first)  im = Gather<axis=2>(z, second)
        ratio = Div(im, re)  arc = Atan(ratio)  more = Add(arc, pi)  less = Sub(arc, pi)
        above = Greater(im, zero)  turned = Where(above, more, less)
        left = Less(re, zero)  phase = Where(left, turned, arc) }"""
    numbers = {"first": 0, "second": 1, "pi": np.float32(np.pi), "zero": np.float32(0)}
    model = vyre.onnx.prepare(parse(text, 17, **{k: np.array(x) for k, x in numbers.items()}))
    for x in random(1, 20, 1) - 3, np.zeros((1, 20, 1), np.float32):
        np.testing.assert_allclose(model.run(x).phase, np.angle(np.fft.rfft(x[..., 0])), atol=1e-4)


def test_lists_take_the_type_of_their_input():
    model = parse("(int32[2] x, float16[1] h) => (y, g) { y = Neg(x)  g = Neg(h) }")
    assert_as_peer(model, {"x": [1, 2], "h": np.float16([0.5])})
    for x in [1.5, 2], [2**40, 0]:
        with refused("E_TYPE", "input 'x'"):
            vyre.onnx.run_model(model, {"x": x, "h": [0.5]})


def test_a_slice_of_a_shape_means_what_a_slice_of_data_does():
    text = """(float[2,3] x) => (y) {
        s = Shape(x)  back = Slice(s, last, endless, zero, last)  y = Reshape(x, back) }"""
    bounds = {"last": np.array([-1]), "endless": np.array([2**63 - 1]), "zero": np.array([0])}
    model = parse(text, **bounds)
    assert vyre.onnx.run_model(model, random(2, 3)).y.shape == (3, 2)


def test_a_cycle_is_refused():
    with refused("E_ARGUMENT", "cycle"):
        vyre.onnx.prepare(parse("(float[2] x) => (y) { a = Add(x, y)  y = Neg(a) }"))


LAYER_INPUTS = {"x": random(3, 20), "b": random(3, 1)}


def save_layer(folder):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "model.onnx"
    onnx.save(parse(LAYER, w=random(20, 20)), path, save_as_external_data=True, location="data")
    return path


def test_external_data_in_the_hugging_face_cache(tmp_path):
    path = save_layer(tmp_path / "snapshots/main")
    (tmp_path / "blobs").mkdir()
    for link, blob in (path, "aa"), (path.with_name("data"), "bb"):
        link.rename(tmp_path / "blobs" / blob)
        link.symlink_to(f"../../blobs/{blob}")
    (tmp_path / "backup").hardlink_to(tmp_path / "blobs/bb")
    assert_as_peer(path, LAYER_INPUTS)


def test_external_data_of_branches_and_attributes(tmp_path):
    model = parse(BRANCHED.replace("n = Neg(x)", "n = Constant<value=float[2]{0, 0}>()"))
    model.graph.node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(np.float32([8, 9])))
    then_branch(model).initializer.append(numpy_helper.from_array(np.float32([5, 6]), "w"))
    options = {"size_threshold": 0, "convert_attribute": True, "location": "data"}
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, **options)
    assert (tmp_path / "data").stat().st_size >= 16
    inputs = {"x": np.float32([1, -2]), "flag": np.array(True)}
    assert vyre.onnx.run_model(tmp_path / "model.onnx", inputs).y.tolist() == [13, -30]


def test_external_data_must_be_whole_and_in_the_models_folder(tmp_path):
    path, outside = save_layer(tmp_path / "model"), tmp_path / "outside"
    data = path.with_name("data")
    data.rename(outside)
    data.symlink_to(outside)
    for location in "data", "../outside", str(outside):
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with refused("E_ARGUMENT", "leads out of the model's folder"):
            vyre.onnx.prepare(path)
    path = save_layer(tmp_path / "cut")
    os.truncate(path.with_name("data"), 100)
    with refused("E_ARGUMENT", "ends before byte 1600"):
        vyre.onnx.prepare(path)


def test_a_model_from_a_pipe_or_a_git_lfs_pointer(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    data = parse(LAYER, w=random(20, 20)).SerializeToString()
    threading.Thread(target=pipe.write_bytes, args=[data], daemon=True).start()
    assert vyre.onnx.run_model(pipe, LAYER_INPUTS).y.shape == (3, 20)
    with refused("E_ARGUMENT", "git lfs pull"):
        vyre.onnx.prepare(b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
