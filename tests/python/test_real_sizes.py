"""distilgpt2's embedding in f32, which is 154 MB where some devices bind 128 MiB."""

import numpy as np
import pytest

import vyre
from checks import assert_same

pytestmark = pytest.mark.usefixtures("daemon")

VOCABULARY, WIDTH = 50257, 768
# Row 43,690 lies across the end of the first 128 MiB.
TOKENS = np.array([0, 43689, 43690, 43691, 50256, 464, 43690, 50000])


@pytest.fixture(scope="module")
def table():
    values = np.random.default_rng(0).random((VOCABULARY, WIDTH), np.float32)
    values -= 0.5
    return values, vyre.array(values)


def test_an_embedding_is_gathered_and_tied_to_the_output(table):
    values, embedding = table
    # One row of logits, as a decoder takes. Lavapipe needs over ten seconds for more.
    hidden = vyre.tanh(embedding[vyre.array(TOKENS)].sum(axis=0, keepdims=True))
    want = np.tanh(values[TOKENS].sum(axis=0, keepdims=True)) @ values.T
    assert_same(hidden @ embedding.T, want, 1e-4)


def test_an_embedding_has_a_gradient(table):
    values, embedding = table
    tokens = vyre.array(TOKENS)
    got = vyre.grad(lambda w: (w[tokens] ** 2).sum())(embedding).numpy()
    want = np.zeros_like(values)
    np.add.at(want, TOKENS, 2 * values[TOKENS])
    assert np.array_equal(got, want)
