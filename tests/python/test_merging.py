"""Processes that multiply a few rows by the same published weights share their launches."""

from functools import partial

import numpy as np
import pytest

import onnx_cases
import vyre
import vyre.onnx
from crowds import assert_merges_with_the_same_bits

pytestmark = pytest.mark.usefixtures("daemon")

K, N = 512, 1024


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(9).integers(limits.min, limits.max, shape, dtype)


def weights():
    return {
        "bf16": vyre.array(normal(2, N, K)).astype("bf16"),
        "i8": integers(np.int8, N, K),
        "by_row": integers(np.uint32, N, K // 8),
        "by_column": integers(np.uint32, K // 8, N),
        "scale": vyre.array(normal(3, N)).astype("f16"),
        "scales": vyre.array(normal(4, K // 64, N)).astype("f16"),
    }


MODELS = {
    "bf16": lambda w, x: vyre.gelu(vyre.rms_norm(x).astype("bf16") @ w["bf16"].T).astype("f32"),
    "8 bits": lambda w, x: x @ vyre.dequantize_int8(w["i8"], w["scale"]).T,
    "matvec_int4": lambda w, x: vyre.matvec_int4(x, w["by_row"], w["scale"]),
    "linear_4bit": lambda w, x: vyre.linear_4bit(x, w["by_column"], w["scales"]),
}


def load_arrays(name, number):
    """One process traces the model and has one row. The other has two, and does not."""
    model = partial(MODELS[name], vyre.attach("weights", weights))
    x = vyre.array(normal(number, 1 + number, K)).astype("f16")
    call = model if number else vyre.jit(lambda x: model(x))
    return lambda: call(x).numpy()


@pytest.mark.parametrize("name", MODELS)
def test_arrays(name):
    assert_merges_with_the_same_bits(partial(load_arrays, name))


def load_onnx(number):
    model = onnx_cases.parse(
        f"""(float[1,{K}] x) => (float[1,{K}] y) {{
            h = MatMul(x, up)  w = DequantizeLinear<axis=1>(down, scale)  y = MatMul(h, w) }}""",
        up=normal(2, K, N),
        down=integers(np.int8, N, K),
        scale=normal(3, K),
    )
    prepared = vyre.onnx.prepare(model, share="model")
    return lambda: np.asarray(prepared.run([normal(number, 1, K)])[0])


def test_onnx():
    assert_merges_with_the_same_bits(load_onnx)
