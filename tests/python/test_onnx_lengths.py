"""Which shapes of an ONNX model's inputs get plans, and what a length without one costs."""

import numpy as np
import pytest

import vyre.onnx
from checks import counter, random, refused
from onnx_cases import by_onnxruntime, parse
from vyre.onnx._apply import Applier
from vyre.onnx._recurrence import Recurrence

LAYERS, WIDTH = 24, 8
LAYER = """
    q{i} = MatMul(x{i}, w{i})  present{i} = Concat<axis=0>(past{i}, q{i})
    k{i} = Transpose(present{i})  s{i} = MatMul(q{i}, k{i})  p{i} = Softmax(s{i})
    a{i} = MatMul(p{i}, present{i})  r{i} = Add(a{i}, x{i})
    x{next} = LayerNormalization(r{i}, g)"""


def decoder():
    layers = range(LAYERS)
    inputs = ", ".join(f"float[P{i},{WIDTH}] past{i}" for i in layers)
    outputs = ", ".join(f"present{i}" for i in layers)
    body = "".join(LAYER.format(i=i, next=i + 1) for i in layers)
    weights = random(LAYERS, WIDTH, WIDTH) / 4
    return parse(
        f"(float[1,{WIDTH}] x0, {inputs}) => (x{LAYERS}, {outputs}) {{ {body} }}",
        g=np.ones(WIDTH, "f4"),
        **{f"w{i}": weights[i] for i in layers},
    )


def test_a_growing_cache_plans_one_layer_and_compiles_nothing(daemon, monkeypatch):
    proto = decoder()
    model = vyre.onnx.prepare(proto)
    values = [random(1, WIDTH), *random(LAYERS, 32, WIDTH)]
    for _ in range(11):
        values = list(model(values))

    applied, apply = [], Applier.__call__
    monkeypatch.setattr(Applier, "__call__", lambda *call: applied.append(1) or apply(*call))
    pipelines, plans = counter("pipelines.compiled"), counter("plans.made")
    values = list(model(given := values))
    assert 0 < len(applied) <= len(proto.graph.node) // LAYERS
    assert counter("pipelines.compiled") == pipelines
    assert counter("plans.made") - plans <= 6

    inputs = dict(zip(model.input_names, map(np.asarray, given), strict=True))
    for got, wanted in zip(values, by_onnxruntime(proto, inputs), strict=True):
        np.testing.assert_allclose(got.numpy(), wanted, atol=1e-4)


def test_an_error_names_its_own_layer(daemon):
    text = """(float[A,B] x, float[C,D] y, float[E,F] z) => (b) {
        p = MatMul(x, w)  a = Add(p, y)  q = MatMul(a, w)  b = Add(q, z) }"""
    with refused("E_SHAPE", "the Add of .* that makes 'b'"):
        vyre.onnx.run_model(parse(text, w=random(3, 3)), [random(2, 3)] * 2 + [random(5, 3)])


def planned(recurrence, lengths):
    return [n for n in lengths if recurrence.deserves_plan(n, [(1, n)])]


def test_a_few_padded_lengths_are_planned_at_once():
    lengths = list(range(8, 129, 8))
    assert planned(Recurrence(64), lengths * 2) == lengths * 2


def test_a_growing_cache_displaces_no_plan():
    recurrence = Recurrence(4)
    assert planned(recurrence, [500, *range(1, 300), *range(1, 300), 500]) == [500, 1, 1, 500]


@pytest.mark.parametrize("earlier", [range(1, 300), range(1000, 1, -2)])
def test_a_length_that_recurs_is_planned_in_the_end(earlier):
    recurrence = Recurrence(64)
    assert len(planned(recurrence, earlier)) <= 16
    assert 5 <= len(planned(recurrence, [2000] * 10)) < 10


def test_more_lengths_than_plans_seldom_make_one():
    recurrence, lengths = Recurrence(64), np.random.default_rng(0).integers(0, 100, 20_000) * 8
    planned(recurrence, lengths.tolist())
    assert recurrence._plans_made < len(lengths) / 50
