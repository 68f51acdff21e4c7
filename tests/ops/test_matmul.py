"""Matmuls and attention on the daemon, at sizes that reach each layout and each of its edges."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import vyre

pytestmark = pytest.mark.usefixtures("daemon")

TYPES = {"f32": (np.float32, 1e-5), "f16": (np.float16, 2e-3), "bf16": (bfloat16, 2e-2)}


def normal(seed, shape, dtype):
    return np.random.default_rng(seed).standard_normal(shape).astype(TYPES[dtype][0])


def check(got, want, dtype):
    got = got.numpy().astype(np.float64)
    assert got.shape == want.shape
    assert np.abs(got - want).max() <= TYPES[dtype][1] * max(np.abs(want).max(), 1)


@pytest.mark.parametrize(
    ("dtype", "batch", "m", "k", "n", "flipped"),
    [
        ("f16", (), 64, 64, 64, ""),
        ("f16", (3,), 63, 65, 257, ""),
        ("f16", (), 40, 72, 24, "ab"),
        ("f16", (), 4, 4100, 48, "b"),
        ("bf16", (2,), 17, 33, 9, "a"),
        ("f32", (2,), 65, 257, 63, "b"),
        ("f32", (), 3, 5000, 7, "a"),
        ("f32", (), 1, 300, 70, "b"),
        ("f16", (2,), 70, 300, 1, ""),
        ("f16", (), 1, 24, 12808, ""),
    ],
)
def test_a_matmul_with_its_bias_and_activation(dtype, batch, m, k, n, flipped):
    a, b = normal(1, (*batch, m, k), dtype), normal(2, (*batch, k, n), dtype)
    bias = normal(3, (n,), dtype)

    def upload(x, name):
        if name not in flipped:
            return vyre.array(x)
        axes = [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]
        return vyre.transpose(vyre.array(np.ascontiguousarray(x.swapaxes(-1, -2))), axes=axes)

    got = vyre.relu(upload(a, "a") @ upload(b, "b") + vyre.array(bias))
    a, b, bias = (x.astype(np.float64) for x in (a, b, bias))
    check(got, np.maximum(a @ b + bias, 0), dtype)


def attention(q, k, v, mask, offset):
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], axis=1) for x in (k, v))
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1]) + mask
    seen = np.tri(*scores.shape[-2:], offset, dtype=bool)
    weights = np.exp(scores - scores.max(-1, keepdims=True, where=seen, initial=-1e9), where=seen,
                     out=np.zeros_like(scores))  # fmt: skip
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-30) @ v


@pytest.mark.parametrize(
    ("dtype", "heads", "groups", "s", "t", "d", "e", "offset", "masked"),
    [
        ("f16", 4, 2, 65, 65, 16, 16, 0, False),
        ("f16", 2, 2, 40, 100, 20, 12, -3, True),
        ("bf16", 2, 1, 33, 63, 8, 8, 63, False),
        ("f32", 3, 3, 65, 63, 5, 7, 10, True),
        ("f16", 4, 2, 1, 5000, 16, 16, 4200, False),
        ("f32", 1, 1, 2, 9, 300, 130, 7, False),
    ],
)
def test_attention(dtype, heads, groups, s, t, d, e, offset, masked):
    # The keys grow, so that the running maximum of the scores keeps rising.
    growth = np.linspace(1, 8, t)[:, None].astype(TYPES[dtype][0])
    q, k = normal(1, (2, heads, s, d), dtype), normal(2, (2, groups, t, d), dtype) * growth
    v, mask = normal(3, (2, groups, t, e), dtype), normal(4, (s, t), dtype)
    want = attention(q, k, v, mask.astype(np.float64) * masked, offset)
    # What lies past the cache's length must not be read into the result.
    k[:, :, s + offset :] = v[:, :, s + offset :] = np.nan
    inputs = map(vyre.array, (q, k, v, mask) if masked else (q, k, v))
    check(vyre.attention(*inputs, causal=True, offset=offset), want, dtype)


def test_the_length_of_a_cache_is_a_run_time_scalar():
    q, k, v = (normal(i, (1, 2, n, 8), "f32") for i, n in enumerate((1, 300, 300)))
    attend = vyre.jit(lambda q, k, v, last: vyre.attention(q, k, v, causal=True, offset=last))
    counts = set()
    for last in (0, 1, 62, 256, 299):
        check(attend(q, k, v, last), attention(q, k, v, 0, last), "f32")
        counts.add(vyre.status()["pipelines"]["compiled"])
    assert len(counts) == 1


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_the_gradient_of_attention(dtype):
    # With grouped heads, a mask that they share, and two queries that see no key.
    shapes = (2, 4, 9, 5), (2, 2, 11, 5), (2, 2, 11, 3), (9, 11)
    inputs = [normal(i, shape, dtype) for i, shape in enumerate(shapes)]
    weights = normal(4, (2, 4, 9, 3), dtype)

    def loss(*inputs):
        return (vyre.attention(*inputs, causal=True, offset=-2) * vyre.array(weights)).sum()

    def loss_moved(which, index, step):
        moved = [x.astype(np.float64) for x in inputs]
        moved[which][index] += step
        return (attention(*moved, -2) * weights).sum()

    for which, got in enumerate(vyre.grad(loss, (0, 1, 2, 3))(*map(vyre.array, inputs))):
        rises = [
            loss_moved(which, index, 1e-5) - loss_moved(which, index, -1e-5)
            for index in np.ndindex(got.shape)
        ]
        check(got, np.reshape(rises, got.shape) / 2e-5, dtype)


def test_the_gradient_of_attention_by_slabs():
    # Over 2^24 scores, which are cut after 512 queries. The offset lets the last ones see all keys.
    shapes = (1, 2, 530, 4), (1, 1, 16000, 4), (1, 1, 16000, 3), (530, 16000)
    inputs = [normal(i, shape, "f32") for i, shape in enumerate(shapes)]
    inputs[1][:, :, -40:] *= 4
    weights, offset = normal(4, (1, 2, 530, 3), "f32"), 15480

    def loss(*inputs):
        return (vyre.attention(*inputs, causal=True, offset=offset) * vyre.array(weights)).sum()

    def loss_moved(which, step):
        moved = [x + step if i == which else x for i, x in enumerate(inputs)]
        return (attention(*moved, offset) * weights).sum()

    for which, got in enumerate(vyre.grad(loss, (0, 1, 2, 3))(*map(vyre.array, inputs))):
        direction = np.random.default_rng(which).standard_normal(got.shape)
        slope = (loss_moved(which, 1e-5 * direction) - loss_moved(which, -1e-5 * direction)) / 2e-5
        assert (got.numpy() * direction).sum() == pytest.approx(slope, rel=1e-3)


def halves(*arrays):
    return [vyre.array(np.full(shape, value, np.float16)) for shape, value in arrays]


def test_scores_within_an_op_may_pass_the_range_of_f16():
    caches = ((300, 16), 1), ((300, 64), 40)
    y = vyre.mla_decode(*halves(((2, 72), 40), *caches, ((16, 16), 0.1), ((16, 16), 1)))
    np.testing.assert_allclose(y.numpy(), 16, rtol=2e-3)


@pytest.mark.parametrize("shape", [(2, 70, 64), (1, 300, 64)])
def test_the_scores_of_a_softmax_may_pass_the_range_of_f16(shape):
    (q,) = halves((shape, 40))
    np.testing.assert_allclose(vyre.softmax(q @ q.mT * 0.01).numpy(), 1 / shape[1], rtol=1e-3)


def test_a_gate_within_an_op_may_pass_the_range_of_f16():
    weights = ((64, 32), 64), ((64, 32), 2**-22), ((32, 8), 1)
    y = vyre.gated_mlp(*halves(((70, 64), 64), *weights))
    np.testing.assert_array_equal(y.numpy(), 2**13)
