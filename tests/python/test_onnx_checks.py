"""Data that onnxruntime refuses when a model runs."""

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import vyre.onnx
from checks import random, refused

pytestmark = pytest.mark.usefixtures("daemon")


def one_node(operator, inputs, **attributes):
    def declared(name, x):
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
        )

    node = helper.make_node(operator, list(inputs), ["y"], **attributes)
    given = [declared(name, x) for name, x in inputs.items()]
    first = next(iter(inputs.values()))
    y = helper.make_tensor_value_info("y", helper.np_dtype_to_tensor_dtype(first.dtype), [])
    graph = helper.make_graph([node], "g", given, [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


# Each indexes the last axis of a [2, 3] array with the last element of its indices.
CASES = [
    ("Gather", [0, 2], None, {"axis": -1}),
    ("GatherElements", [[0], [2]], None, {"axis": 1}),
    ("GatherND", [[0, 0], [1, 2]], None, {}),
    ("GatherND", [[0], [2]], None, {"batch_dims": 1}),
    ("ScatterElements", [[0], [2]], (2, 1), {"axis": 1}),
    ("ScatterElements", [[0], [2]], (2, 1), {"axis": 1, "reduction": "add"}),
    ("ScatterND", [[0, 0], [1, 2]], (2,), {}),
    ("ScatterND", [[0, 0], [1, 2]], (2,), {"reduction": "add"}),
    ("SoftmaxCrossEntropyLoss", [-100, 2], None, {"ignore_index": -100}),
    ("NegativeLogLikelihoodLoss", [0, 2], None, {}),
]


@pytest.mark.parametrize(("operator", "indices", "updates", "attributes"), CASES)
def test_an_index_out_of_range(operator, indices, updates, attributes):
    inputs = {"x": random(2, 3), "at": np.array(indices)}
    inputs |= {"new": random(*updates)} if updates else {}
    model = one_node(operator, inputs, **attributes)
    (wanted,) = ReferenceEvaluator(model).run(None, inputs)
    prepared = vyre.onnx.prepare(model)
    name = "GatherElements" if operator.endswith("Loss") else operator
    for bad in (3, -4, 999999, 2**32 + 1):
        inputs["at"].flat[-1] = bad
        with refused("E_INDEX", f"{name} on axis 1: index {bad} is out of the range -3 to 2"):
            prepared.run(inputs)
    for good in (2, -1):
        inputs["at"].flat[-1] = good
        np.testing.assert_allclose(prepared.run(inputs)[0], wanted, 1e-5)


@pytest.mark.parametrize(("operator", "wanted"), [("Div", [3, -2]), ("Mod", [1, 0])])
def test_an_integer_divisor_of_zero(operator, wanted):
    inputs = {"a": np.array([7, 8]), "b": np.array([2, 0])}
    prepared = vyre.onnx.prepare(one_node(operator, inputs))
    with refused("E_CHECK", f"{operator}, whose integer divisor must not be 0"):
        prepared.run(inputs)
    assert prepared.run({**inputs, "b": np.array([2, -4])})[0].tolist() == wanted
