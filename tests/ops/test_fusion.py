"""What the compiler promises of a plan: few launches and few pipelines."""

import re

import numpy as np
import pytest

import vyre

pytestmark = pytest.mark.usefixtures("daemon")


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def steps(y):
    return re.findall(r"^step \d+: (.*)", vyre.explain(y), re.MULTILINE)


def pipelines():
    vyre.synchronize()
    return vyre.status()["pipelines"]["compiled"]


def test_a_thousand_lengths_make_at_most_eight_pipelines():
    lengths = [*range(1, 961), *(2**i + j for i in range(10, 20) for j in (0, 1, 2, 4))]
    x = normal(max(lengths))
    before = pipelines()
    for length in lengths:
        assert (vyre.floor(vyre.array(x[:length])).numpy() == np.floor(x[:length])).all()
    assert 0 < pipelines() - before <= 8


def test_a_list_of_tokens_needs_no_new_pipeline_as_it_grows():
    tokens = np.random.default_rng(0).integers(-50_000, 50_000, 4096)
    vyre.array(tokens[:2]).sum().numpy()
    before = pipelines()
    for length in (*range(3, 300), 511, 512, 1023, 1025, 4095):
        assert vyre.array(tokens[:length]).sum().numpy() == tokens[:length].sum()
    assert pipelines() == before


def softmax(x):
    e = vyre.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def layer_norm(x):
    weight, bias = (vyre.array(normal(x.shape[1], dtype=x.dtype)) for _ in range(2))
    centred = x - x.mean(axis=1, keepdims=True)
    variance = (centred * centred).mean(axis=1, keepdims=True)
    return centred * vyre.rsqrt(variance + 1e-5) * weight + bias


@pytest.mark.parametrize("function", [softmax, layer_norm])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("shape", [(4096, 128), (63, 257), (64, 4096)])
def test_a_row_function_of_core_ops_is_one_launch(function, dtype, shape):
    (step,) = steps(function(vyre.array(normal(*shape, dtype=dtype))))
    assert step.startswith("launch")


@pytest.mark.parametrize("name", ["log1p", "atan", "sinh", "erfc", "erfinv", "lgamma", "i0"])
def test_a_real_function_fuses(name):
    (step,) = steps(getattr(vyre.ops, name)(vyre.array(normal(1 << 18)) * 2) + 1)
    assert step.startswith("launch")


# With one step there is nowhere for the patches, or the scores, to be stored.
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("groups", "layout"), [(1, "product"), (2, "direct")])
def test_a_convolution_with_its_channels_last_is_one_launch(dtype, groups, layout):
    shapes = (2, 31, 33, 16), (3, 3, 16 // groups, 16), (16,)
    x, w, bias = (vyre.array(normal(*shape, dtype=dtype)) for shape in shapes)
    x, w = x.transpose(0, 3, 1, 2), w.transpose(3, 2, 0, 1)
    y = vyre.conv2d(x, w, bias, stride=[2, 1], padding=[1, 1], groups=groups)
    (step,) = steps(vyre.relu(y).transpose(0, 2, 3, 1))
    assert layout in step


def test_a_chain_of_convolutions_changes_its_layout_only_at_its_ends():
    def count(depth):
        x, w = (vyre.array(normal(*shape)) for shape in [(2, 16, 20, 20), (16, 16, 3, 3)])
        for _ in range(depth):
            x = vyre.relu(vyre.conv2d(x, w, padding=[1, 1]) + x)
        return len(steps(x))

    assert count(5) == count(2) + 3


def test_a_residual_that_is_rounded_and_widened_again_is_stored_in_16_bits():
    x, w = (vyre.array(normal(*shape, dtype=np.float16)) for shape in [(256, 64), (64, 64)])
    for _ in range(3):
        wide = x.astype("f32")
        x = (wide + (vyre.layer_norm(wide).astype("f16") @ w).astype("f32")).astype("f16")
    assert set(re.findall(r"writes (\d+) bytes", vyre.explain(x))) == {str(x.nbytes)}


@pytest.mark.parametrize("shape", [(2, 8, 31), (2, 8, 31, 33)])
def test_a_pool_is_one_launch(shape):
    x, window = vyre.array(normal(*shape)), {"kernel": 3, "stride": 2, "padding": 1}
    assert len(steps(vyre.ops.max_pool(x, **window, split_ties=True)[0])) == 1
    assert len(steps(vyre.ops.avg_pool(x, **window, count_include_pad=False))) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_attention_is_one_launch(dtype):
    q, k, v = (vyre.array(normal(1, heads, 1024, 32, dtype=dtype)) for heads in (4, 2, 2))
    (step,) = steps(vyre.attention(q, k, v, causal=True))
    assert "attention" in step


def test_the_gradient_of_attention_has_no_array_quadratic_in_the_length():
    def most_written(length):
        q, k, v = (vyre.array(normal(1, 4, length, 16)) for _ in range(3))
        slope = vyre.grad(lambda k: vyre.attention(q, k, v, causal=True).sum())(k)
        return max(map(int, re.findall(r"writes (\d+) bytes", vyre.explain(slope))))

    assert most_written(16384) == 2 * most_written(8192)
