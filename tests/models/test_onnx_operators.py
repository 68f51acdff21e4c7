"""Operators with many attributes, in random settings, beside onnxruntime."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import vyre.onnx

TRIES = 25


class Random:
    def __init__(self, seed):
        self._generator = np.random.default_rng(seed)

    def ints(self, least, most, count):
        return self._generator.integers(least, most + 1, count).tolist()

    def pick(self, *choices):
        return choices[self._generator.integers(len(choices))]

    def array(self, *shape):
        return self._generator.standard_normal(shape, np.float32)

    def window(self, rank):
        return {
            "strides": self.ints(1, 3, rank),
            "dilations": self.ints(1, 2, rank),
            "pads": self.ints(0, 1, 2 * rank),
        }


def conv(r):
    rank, group = r.pick(1, 2, 3), r.pick(1, 2)
    inputs = r.array(2, 4, *r.ints(5, 8, rank)), r.array(6, 4 // group, *r.ints(1, 3, rank))
    same = {"auto_pad": r.pick("SAME_LOWER", "SAME_UPPER"), "strides": r.ints(1, 3, rank)}
    return "Conv", [*inputs, r.array(6)], r.pick(r.window(rank), same) | {"group": group}


def conv_transpose(r):
    rank, group = r.pick(1, 2), r.pick(1, 2)
    inputs = r.array(2, 4, *r.ints(3, 5, rank)), r.array(4, 3, *r.ints(2, 3, rank))
    window = r.window(rank)
    extra = [r.pick(*range(stride)) for stride in window["strides"]]
    return (
        "ConvTranspose",
        [*inputs, r.array(3 * group)],
        window | {"group": group, "output_padding": extra},
    )


def pool(r):
    rank, name = r.pick(1, 2), r.pick("MaxPool", "AveragePool")
    flags = ["ceil_mode", "count_include_pad"] if name == "AveragePool" else ["ceil_mode"]
    attributes = {"kernel_shape": r.ints(2, 3, rank), r.pick(*flags): r.pick(0, 1)}
    return name, [r.array(2, 3, *r.ints(5, 9, rank))], r.window(rank) | attributes


def resize(r):
    attributes = {
        "mode": r.pick("nearest", "linear", "cubic"),
        "coordinate_transformation_mode": r.pick(
            "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"
        ),
        "nearest_mode": r.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
    }
    sizes = np.array([1, 2, *r.ints(2, 14, 2)])
    return "Resize", [r.array(1, 2, *r.ints(3, 8, 2)), None, None, sizes], attributes


def pad(r):
    pads = np.array(r.ints(-1, 2, 4))
    return "Pad", [r.array(6, 5), pads], {"mode": r.pick("constant", "edge", "reflect")}


def slice_(r):
    steps = [r.pick(-2, -1, 1, 3) for _ in range(2)]
    bounds = map(np.array, (r.ints(-8, 8, 2), r.ints(-8, 8, 2), [-1, 0], steps))
    return "Slice", [r.array(5, 2, 6), *bounds], {}


def einsum(r):
    lengths = dict(zip("abcd", r.ints(1, 4, 4), strict=True))
    terms = [
        "".join(r.pick(*lengths) for _ in range(r.pick(1, 2, 3))) for _ in range(r.pick(1, 2, 3))
    ]
    kept = "".join(label for label in "cadb" if label in "".join(terms) and r.pick(0, 1))
    inputs = [r.array(*map(lengths.get, term)) for term in terms]
    return "Einsum", inputs, {"equation": f"{','.join(terms)}->{kept}"}


@pytest.mark.parametrize("make", [conv, conv_transpose, pool, resize, pad, slice_, einsum])
def test_random_settings(daemon, make):
    for seed in range(TRIES):
        name, inputs, attributes = make(Random(seed))
        given = {f"x{i}": x for i, x in enumerate(inputs) if x is not None}
        names = [f"x{i}" * (x is not None) for i, x in enumerate(inputs)]
        graph = helper.make_graph(
            [helper.make_node(name, names, ["y"], **attributes)],
            name,
            [],
            [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
            [numpy_helper.from_array(x, key) for key, x in given.items()],
        )
        model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])
        (wanted,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})
        got = vyre.onnx.run_model(model, {}).y
        np.testing.assert_allclose(
            got, wanted, 1e-4, 1e-4, err_msg=f"{seed}: {attributes}", strict=True
        )
