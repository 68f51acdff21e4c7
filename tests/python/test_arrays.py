"""Arrays against NumPy: operators, methods, indexing, printing, and when work is done."""

import copy
import operator

import ml_dtypes
import numpy as np
import pytest

import vyre
from checks import assert_same, counter, random, refused

pytestmark = pytest.mark.usefixtures("daemon")

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod"]
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]
BITWISE = ["and_", "or_", "xor", "lshift", "rshift"]


def assert_all_same(formulas, *hosts):
    """As one job, which keeps the number of compiles down."""
    arrays = [vyre.array(host) for host in hosts]
    results = [formula(*arrays) for formula in formulas]
    vyre.evaluate(results)
    for formula, result in zip(formulas, results, strict=True):
        assert_same(result, formula(*hosts))


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_operators(dtype):
    a, b = np.array([[7], [-7], [6], [0]], dtype), np.array([2, -2, 3, -6], dtype)
    assert_all_same([getattr(operator, name) for name in ARITHMETIC + COMPARISONS], a, b)
    with_numbers = [lambda x: x - 3, lambda x: 3 - x, lambda x: -5 // x, lambda x: x >= 2]
    assert_all_same([*with_numbers, lambda x: x**2, operator.neg, operator.pos, abs], b)


def test_bitwise_operators():
    a, b = np.array([-77, 0, 1000], np.int32), np.array([1, 5, 3], np.int32)
    assert_all_same([getattr(operator, name) for name in BITWISE] + [lambda a, b: ~a], a, b)
    assert_all_same([operator.add, operator.mul, lambda a, b: ~a | b], a > 0, b > 2)


def test_operators_promote_and_ops_do_not():
    x = vyre.array([-1.0, 2.0], "f16")
    assert_same(x * (x > 0) + 0.5, np.array([0.5, 2.5], np.float16))
    assert (x + vyre.zeros(2, "i8")).dtype == np.float16
    assert (x + vyre.zeros(2, "bf16")).dtype == np.float32
    assert (vyre.zeros(2, "i8") + vyre.zeros(2, "u8")).dtype == np.int16
    assert_same(np.array([1, 2], np.int32) * vyre.array([3, 4], "i32") * 0.5, [1.5, 4.0])
    with refused("E_TYPE"):
        vyre.mul(x, vyre.zeros(2))
    with refused("E_TYPE", "300"):
        vyre.zeros(2, "u8") + 300
    with refused("E_TYPE", "u64"):
        vyre.zeros(2, "u64") + vyre.zeros(2, "i8")
    with pytest.raises(TypeError):
        x + "1"
    with pytest.raises(TypeError):
        np.exp(x)


def test_methods():
    formulas = [
        lambda x: x.sum(),
        lambda x: x.mean((0, 2), keepdims=True),
        lambda x: x.max(-1) - x.min(axis=2) + x.std(2) * x.var(2) + x.prod(2),
        lambda x: (x > 0).sum(1),
        lambda x: (x > 0).any(0) ^ (x < 1).all(0),
        lambda x: x.argmax() + x.argmin(1),
        lambda x: x.cumsum(1),
        lambda x: x.T.reshape(-1, 2),
        lambda x: x.transpose(1, 0, 2).swapaxes(0, -1).flatten(),
        lambda x: x[:1, :, None].squeeze().astype(np.int32),
        lambda x: x @ x[0].T,
    ]
    assert_all_same(formulas, random(2, 3, 4) * 2)


def test_ops_as_functions():
    x = random(3, 5)
    values, indices = vyre.topk(x, k=2)
    assert_same(values, -np.sort(-x)[:, :2])
    assert_same(indices, np.argsort(-x)[:, :2])
    assert_same(vyre.where(vyre.array(x) > 0, 1.0, x), np.where(x > 0, 1, x))
    assert_same(vyre.clamp(x, min=-0.5), np.maximum(x, -0.5))
    assert_same(vyre.sum(x, axis=[]), x)
    want = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.5) + x[0]
    assert_same(vyre.layer_norm(x, bias=x[0], eps=0.5), want)

    ema = vyre.ones((3, 5))
    assert vyre.ema_apply(ema, x, decay=0.75) is None
    assert_same(ema, 0.75 + 0.25 * x)
    with refused("E_ARGUMENT", "ema"):
        vyre.ema_apply(x, x, decay=0.75)
    with refused("E_SHAPE"):
        vyre.kv_cache_append(vyre.zeros((1, 1, 4, 2)), vyre.ones((1, 1, 2, 2)), offset=3)


def test_constructors():
    x = random(2, 3)
    assert_same(vyre.full((2, 1), 7, "u8"), np.full((2, 1), 7, np.uint8))
    assert_same(vyre.arange(10, -3, -4), np.arange(10, -3, -4))
    assert_same(vyre.arange(0, 1, 0.25), [0, 0.25, 0.5, 0.75])
    assert_same(vyre.concatenate([x, x + 1, x[:, :1]], 1), np.concatenate([x, x + 1, x[:, :1]], 1))
    for axis in (0, 1, -1, -3):
        assert_same(vyre.stack([x, -x], axis), np.stack([x, -x], axis))


s = np.s_
KEYS = [
    *(s[1], s[-1, 2], s[1, 2, 3], s[...], s[()], s[1:, ::2], s[::-1, 3:0:-2], s[..., 1]),
    *(s[None, 1, ..., None], s[2:1], s[-99:99, :, 1:3], s[[2, 0, 2]], s[:, [[0, -1], [1, 2]]]),
    *(s[[0, 2], [1, 3]], s[[0, 2], :, [1, 3]], s[1, :, [0, 4]], s[:, 1, [0, 4]], s[[]]),
    *(s[:, [0, 1], ..., [1, 2]], s[[True, False, True]], s[:, random(4, 5) > 0], s[np.int64(1)]),
]


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_indexing(key):
    host = random(3, 4, 5)
    x = vyre.array(host)
    picked, want = x[key].copy(), host[key].copy()
    host[key] = x[key] = random(*want.shape) + 9
    vyre.evaluate(picked, x)
    assert_same(picked, want)
    assert_same(x, host)


def test_indexing_with_device_arrays():
    host = random(3, 4)
    x = vyre.array(host)
    assert_same(x[vyre.array([-1, 1], "i8"), vyre.array([0, -2])], host[[-1, 1], [0, -2]])
    assert_same(x[x > 0], host[host > 0])
    x[x < 0], host[host < 0] = 0, 0
    x[vyre.array(-1), 1:3], host[-1, 1:3] = 5, 5
    x[vyre.array([0, -2]), 0], host[[0, -2], 0] = 6, 6
    assert_same(x, host)


@pytest.mark.parametrize("key", [2, -3, [0, 2], s[0, 0, 0], s[..., ...], 1.5, "a", [True] * 3])
def test_bad_indices(key):
    with pytest.raises(IndexError, match="Fix:"):
        vyre.zeros((2, 3))[key]


def test_an_update_changes_no_copy_and_no_earlier_result():
    x = vyre.array([1.0, 2.0])
    same, twice, clone, kept = x[:].copy(), x * 2, copy.deepcopy(x), x
    x += 1
    x.wait()
    shifted = x + 1
    x[...] = np.array([7, 8])
    assert kept is x
    results = [y.tolist() for y in (x, same, twice, clone, shifted)]
    assert results == [[7, 8], [1, 2], [2, 4], [1, 2], [3, 4]]
    with refused("E_SHAPE"):
        x += vyre.zeros((2, 2))
    with refused("E_TYPE"):
        vyre.zeros(2, "i32").__imul__(0.5)


def test_printing_and_conversion():
    x = vyre.array([[1.5, 2], [3, 4]], ml_dtypes.bfloat16)
    assert repr(x) == "Array([[1.5, 2. ],\n       [3. , 4. ]], dtype=bfloat16)"
    assert str(x) == str(np.array([[1.5, 2], [3, 4]]))
    assert "..., " in repr(vyre.arange(5000))
    assert f"{x[0, 0]:.2f}" == "1.50"
    assert [float(x[1, 0]), int(x[0, 0]), bool(x[0, 1]), len(x)] == [3.0, 1, True, 2]
    assert [row.tolist() for row in x] == x.tolist() == [[1.5, 2], [3, 4]]
    assert "abc"[vyre.array(1)] == "b"
    with refused("E_SHAPE"):
        bool(x)


def test_work_is_lazy_and_fused():
    x = vyre.array(random(8, 64))
    before = counter("jobs.launches")
    e = vyre.exp(x - x.max(1, keepdims=True))
    y = e / e.sum(1, keepdims=True)
    assert "exp" in vyre.explain(y)
    assert counter("jobs.launches") == before
    assert_same(y, vyre.array(np.exp(random(8, 64)) / np.exp(random(8, 64)).sum(1)[:, None]))
    assert counter("jobs.launches") == before + 1


def test_a_loop_stops_compiling():
    w, want = vyre.array(random(16)), random(16)
    for step in range(30):
        if step == 10:
            before = counter("pipelines.compiled")
        w, want = w - w * (0.1 / (step + 1)), want - want * (0.1 / (step + 1))
        assert_same((w * w).sum(), (want * want).sum())
    assert counter("pipelines.compiled") == before


def test_a_long_chain_is_started_in_pieces():
    x = vyre.array([0, 5], "i32")
    before = counter("jobs.done")
    for _ in range(17_000):
        x += 1
    assert counter("jobs.done") > before
    assert x.tolist() == [17_000, 17_005]


def test_memory_comes_back():
    vyre.array(random(1 << 18))  # The library keeps a buffer for uploads.
    before = counter("memory.buffer_bytes")
    y = (vyre.array(random(1 << 18)) + 1).wait()
    assert counter("memory.buffer_bytes") - before == y.nbytes
    del y
    assert counter("memory.buffer_bytes") == before
