"""Indices that only the device can see: they wrap as NumPy's do, or fail their job."""

import contextlib

import numpy as np
import pytest

import vyre
from checks import assert_same, counter, random, refused

pytestmark = pytest.mark.usefixtures("daemon")


@contextlib.contextmanager
def out_of_range(words):
    with refused("E_INDEX", words) as caught:
        yield
    assert isinstance(caught.value, IndexError)


def test_a_bad_index_is_named_and_the_array_lives_on():
    x = vyre.array([10, 20, 30])
    with out_of_range("indexing on axis 0: index 7 is out of the range -3 to 2"):
        x[vyre.array([0, 7])].numpy()
    assert x[vyre.array([-3, 2])].tolist() == [10, 30]


@pytest.mark.parametrize(
    ("dtype", "index"),
    [("i8", -4), ("u8", 255), ("u32", 2**32 - 1), ("i64", 2**32), ("i64", -(2**32) - 1)],
)
def test_an_index_is_not_truncated(dtype, index):
    with out_of_range(f"index {index} "):
        vyre.ones(3)[vyre.array([0, index], dtype)].numpy()


def test_each_axis_has_its_own_bound():
    x = random(2, 3, 5)
    rows, columns = np.array([0, -2]), np.array([4, -5])
    assert_same(vyre.array(x)[vyre.array(rows), :, vyre.array(columns)], x[rows, :, columns])
    with out_of_range("axis 2: index 5 is out of the range -5 to 4"):
        vyre.array(x)[vyre.array(rows), :, vyre.array([5, 0])].numpy()
    with out_of_range("axis 1: index 0 "):
        vyre.zeros((2, 0))[:, vyre.array([0])].numpy()


def test_an_index_whose_element_is_dropped_fails_too():
    x, at = vyre.ones(3), vyre.array([0, 3])
    with out_of_range("index 3 "):
        x[at][0].numpy()
    with out_of_range("index 3 "):
        vyre.grad(lambda w: w[at].sum())(x).numpy()


@pytest.mark.parametrize("index", [3, -4, [0, 3], [2**32, 1]])
def test_a_bad_write_fails(index):
    x = vyre.zeros((2, 3))
    with out_of_range("assignment on axis 1: .* -3 to 2"):
        x[:, vyre.array(np.array(index))] = 1
        x.numpy()


def test_a_traced_function_works_again_after_a_bad_index():
    pick = vyre.jit(lambda x, at: x[at] * 2)
    x = vyre.array([1, 2, 3])
    for _ in range(3):
        assert pick(x, vyre.array([-1, 0])).tolist() == [6, 2]
        with out_of_range("index 3 "):
            pick(x, vyre.array([1, 3])).numpy()


def test_a_check_shares_the_launch_of_its_gather():
    x, at = vyre.array(random(9, 7)), vyre.array(np.arange(5000) % 7)
    for y in (x[at], x[:, at], x[0][at], x[at, at]):
        assert vyre.explain(y).count("launch") == 1


def test_an_axis_of_a_new_length_is_checked_by_the_same_pipeline():
    at = vyre.array([-1, 2])
    assert vyre.array(np.arange(101))[at].tolist() == [100, 2]
    before = counter("pipelines.compiled")
    assert vyre.array(np.arange(107))[at].tolist() == [106, 2]
    assert counter("pipelines.compiled") == before
