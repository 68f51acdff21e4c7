"""ONNX's random operators: their distributions, and when their numbers repeat."""

import numpy as np
import pytest

import vyre
import vyre.onnx
from checks import refused
from onnx_cases import parse

pytestmark = pytest.mark.usefixtures("daemon")

COUNT = 40_000


def prepared(nodes, outputs="y", **constants):
    return vyre.onnx.prepare(parse(f"(float[N] x) => ({outputs}) {{ {nodes} }}", **constants))


@pytest.mark.parametrize(
    ("node", "dtype", "mean", "deviation"),
    [
        (f"RandomNormal<shape=[{COUNT}], mean=3.0, scale=2.0>()", "f4", 3, 2),
        ("RandomNormalLike<dtype=10>(x)", "f2", 0, 1),
        (f"RandomUniform<shape=[{COUNT}], low=-1.0, high=5.0>()", "f4", 2, 3**0.5),
        ("RandomUniformLike(x)", "f4", 0.5, 12**-0.5),
        ("Bernoulli<dtype=7>(x)", "i8", 0.2, 0.4),
        ("Dropout(x, ratio, on)", "f4", 0.2, 0.2 * 3**0.5),
    ],
)
def test_each_run_draws_afresh_from_the_distribution(node, dtype, mean, deviation):
    model = prepared(f"y = {node}", ratio=np.float32(0.75), on=np.array(True))
    runs = [model.run(np.full(COUNT, 0.2, "f4"))[0] for _ in range(4)]
    assert (runs[0].dtype, runs[0].shape) == (dtype, (COUNT,))
    draws = np.array(runs, "f8")
    np.testing.assert_allclose(draws.mean(1), mean, atol=0.04 * deviation)
    np.testing.assert_allclose(draws.std(1), deviation, rtol=0.04)
    np.testing.assert_allclose(np.corrcoef(draws), np.eye(4), atol=0.04)


def test_uniform_halves_stay_below_their_end():
    (y,) = prepared("y = RandomUniformLike<dtype=10>(x)").run(np.zeros(COUNT, "f4"))
    assert 0 <= y.min() <= y.max() < 1


def test_multinomial_follows_its_logits():
    model = vyre.onnx.prepare(
        parse(f"(float[2,4] x) => (y) {{ y = Multinomial<sample_size={COUNT}>(x) }}")
    )
    shares = np.array([[0.1, 0, 0.6, 0.3], [0, 0.5, 0.5, 0]], "f4")
    with np.errstate(divide="ignore"):
        (y,) = model.run(np.log(shares) + 100)
    found = np.array([np.bincount(row, minlength=4) for row in y]) / COUNT
    np.testing.assert_allclose(found, shares, atol=0.02)
    assert y.dtype == np.int32
    assert not found[shares == 0].any()
    with refused("E_CHECK", "Multinomial"):
        model.run(np.full((2, 4), -np.inf, "f4"))


def test_dropout_gives_its_mask_and_checks_its_ratio():
    nodes, x = "y, mask = Dropout(x, ratio, on)", np.arange(1, 101, dtype="f4")
    y, mask = prepared(nodes, "y, mask", ratio=np.float32(0.5), on=np.array(True)).run(x)
    np.testing.assert_array_equal(y, 2 * x * mask)
    with refused("E_CHECK", "ratio"):
        prepared(nodes, ratio=np.float32(1), on=np.array(True)).run(x)


def draws(nodes, lengths=(8, 8, 9, 8, 8)):
    model = prepared(nodes)
    return [tuple(model.run(np.zeros(n, "f4"))[0][:8]) for n in lengths]


def test_a_seed_repeats_the_runs_of_a_model_whatever_their_plans():
    first = draws("y = RandomNormalLike<seed=1.0>(x)")
    assert len(set(first)) == len(first)
    assert draws("y = RandomNormalLike<seed=1.0>(x)", [8] * 5) == first
    assert set(draws("y = RandomNormalLike<seed=2.0>(x)")).isdisjoint(first)


def test_without_a_seed_only_that_of_the_process_repeats_them():
    nodes = "a = RandomNormalLike(x)  b = RandomNormalLike(x)  y = Sub(a, b)"
    vyre.seed(3)
    first = draws(nodes)
    assert np.all(first)
    assert set(draws(nodes)).isdisjoint(first)
    vyre.seed(3)
    assert draws(nodes) == first
    vyre.seed()
