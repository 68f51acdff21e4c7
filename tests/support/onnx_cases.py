"""Makes ONNX models for tests: from text, and of nodes with random attributes and sizes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import ModelProto, helper, numpy_helper

import vyre.onnx

LAYER = "(float[N,20] x, float[N,1] b) => (float[N,20] y) { p = MatMul(x, w)  y = Add(p, b) }"
OPSETS = (9, 10, 11, 13, 18, 19, 22)
_ENDLESS = (2**31 - 1, 2**63 - 1, -(2**31), -(2**63))
# Most of these are not exact in binary, so their products with a length lie near whole numbers.
_SCALES = (0.1, 0.25, 0.3, 1 / 3, 0.5, 0.6, 2 / 3, 0.7, 0.9, 1, 1.05, 1.1, 1.5, 1.7, 2, 2.3, 3)


def parse(text: str, opset: int = 18, **weights: Any) -> ModelProto:
    header = f'<ir_version: 9, opset_import: ["": {opset}, "acme": 1]>'
    model = onnx.parser.parse_model(f"{header} model {text}")
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def by_onnxruntime(model: ModelProto | Path, inputs: dict[str, Any]) -> list[Any]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    source = model.SerializeToString() if isinstance(model, ModelProto) else model
    return list(onnxruntime.InferenceSession(source, options).run(None, inputs))


def assert_as_peer(
    model: ModelProto, *runs: dict[str, Any], tolerance: float = 1e-5, **options: Any
) -> Any:
    """Prepares a model once, and compares each run with onnxruntime's. Gives the last one's."""
    prepared = vyre.onnx.prepare(model, **options)
    for inputs in runs:
        got = prepared.run(inputs)
        for y, wanted in zip(got, by_onnxruntime(model, inputs), strict=True):
            if y.dtype.kind == "f":
                np.testing.assert_allclose(y, wanted, tolerance, tolerance, strict=True)
            else:
                np.testing.assert_array_equal(y, wanted, strict=True)
    return got


class Case(NamedTuple):
    """The first input is the model's, unless it is a single value or of a type that NumPy lacks.
    The others are constants or None."""

    operator: str
    inputs: list[Any]
    attributes: dict[str, Any]
    outputs: int = 1


class Random:
    def __init__(self, opset: int, *seed: int) -> None:
        self.opset, self._generator = opset, np.random.default_rng([opset, *seed])

    def ints(self, least: int, most: int, count: int) -> list[int]:
        return [int(n) for n in self._generator.integers(least, most + 1, count)]

    def pick(self, *choices: Any) -> Any:
        return choices[self._generator.integers(len(choices))]

    def some(self, **attributes: Any) -> dict[str, Any]:
        """Leaves a quarter of the attributes to their defaults."""
        return {name: x for name, x in attributes.items() if self.pick(0, 1, 1, 1)}

    def since(self, opset: int, **attributes: Any) -> dict[str, Any]:
        return self.some(**attributes) if self.opset >= opset else {}

    def axes(self, rank: int, negative_since: int = 11) -> list[int]:
        chosen = self._generator.permutation(rank)[: self.pick(*range(rank)) + 1]
        return [int(axis) - rank * self.pick(0, self.opset >= negative_since) for axis in chosen]

    def array(self, *shape: int, dtype: str = "f4") -> Any:
        if dtype in ("i1", "u1", "i4", "i8"):
            return self._generator.integers(0, 256, shape).astype(dtype)
        return self._generator.standard_normal(shape).astype(dtype)

    def lengths(self, rank: int) -> list[int]:
        return self.ints(1, (24, 10, 6)[rank - 1], rank)

    def padding(self, kernel: list[int]) -> dict[str, Any]:
        if self.pick(0, 0, 1):
            return {"auto_pad": self.pick("SAME_LOWER", "SAME_UPPER", "VALID")}
        pads = [self.pick(*range(size)) for size in kernel * 2]
        return self.some(pads=self.pick(pads, pads, pads[: len(kernel)] * 2))


def conv(r: Random) -> Case:
    rank, group = r.pick(1, 2, 2, 3), r.pick(1, 1, 2, 3)
    kernel, (batch, channels, filters) = r.ints(1, 3, rank), r.ints(1, 3, 3)
    shapes = (batch, group * channels, *r.lengths(rank)), (group * filters, channels, *kernel)
    attributes = r.padding([size + 1 for size in kernel]) | {"group": group}
    attributes |= r.some(strides=r.ints(1, 3, rank), kernel_shape=kernel)
    attributes |= r.pick({}, {"dilations": r.ints(1, 2, rank)})
    if r.opset >= 10 and r.pick(0, 0, 0, 1):
        inputs = [r.array(*shape, dtype="u1") for shape in (*shapes, (), ())]
        return Case("ConvInteger", inputs[: r.pick(2, 3, 4)], attributes)
    inputs = [r.array(*shape) for shape in (*shapes, (group * filters,))]
    return Case("Conv", inputs[: r.pick(2, 3)], attributes)


def conv_transpose(r: Random) -> Case:
    rank, group = r.pick(1, 2, 2, 3), r.pick(1, 1, 2)
    kernel, (batch, channels, filters) = r.ints(1, 4, rank), r.ints(1, 2, 3)
    lengths, strides, dilations = r.ints(1, 7 - rank, rank), r.ints(1, 3, rank), r.ints(1, 2, rank)
    attributes = r.padding(kernel) | {"group": group, "strides": strides, "dilations": dilations}
    attributes |= r.pick({}, {"output_padding": [r.pick(*range(stride)) for stride in strides]})
    if r.pick(0, 0, 1):
        rows = zip(lengths, strides, dilations, kernel, strict=True)
        shape = [
            max(s * (n - 1) + d * (k - 1) + 1 + r.pick(*range(-3, s)), 1) for n, s, d, k in rows
        ]
        attributes["output_shape"] = shape
    x, weight = (batch, group * channels, *lengths), (group * channels, filters, *kernel)
    inputs = [r.array(*x), r.array(*weight), r.array(group * filters)]
    return Case("ConvTranspose", inputs[: r.pick(2, 3)], attributes)


def pool(r: Random) -> Case:
    rank = r.pick(1, 2, 2, 3)
    kernel, shape = r.ints(1, 4, rank), (*r.ints(1, 2, 2), *r.lengths(rank))
    attributes = r.padding(kernel) | r.some(strides=r.ints(1, 3, rank)) | {"kernel_shape": kernel}
    attributes |= r.since(10, ceil_mode=r.pick(0, 1, 1))
    dilations = r.pick({}, {"dilations": r.ints(1, 2, rank)})
    if r.pick(0, 1):
        attributes |= r.some(count_include_pad=r.pick(0, 1, 1)) | r.since(19, **dilations)
        return Case("AveragePool", [r.array(*shape)], attributes)
    x = r.array(*shape, dtype=r.pick("f4", "f4", "i1", "u1") if r.opset >= 12 else "f4")
    return Case("MaxPool", [x], attributes | r.since(10, **dilations), r.pick(1, 1, 2))


def resize(r: Random) -> Case:
    mode = r.pick("nearest", "nearest", "linear", "cubic" if r.opset >= 11 else "linear")
    lengths = [r.pick(*range(1, 13), 10, 20, 30), r.pick(*range(1, 13), 10, 100, 640)]
    leading = r.pick([], [1, 2], [1, 2], [2, 1])
    x = r.array(*leading, *lengths, dtype="f4" if mode == "cubic" else r.pick("f4", "f4", "u1"))
    choices = [scale for scale in _SCALES if scale >= 1 or r.opset >= 10]
    scales = np.array([1] * len(leading) + [r.pick(*choices), r.pick(*choices)], "f4")
    if r.opset < 11:
        return Case("Resize" if r.opset == 10 else "Upsample", [x, scales], {"mode": mode})
    transformations = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
    transformations += ["tf_half_pixel_for_nn"] * (r.opset < 13 and mode == "nearest")
    transformations += ["half_pixel_symmetric"] * (r.opset >= 19)
    attributes = {"mode": mode} | r.some(
        coordinate_transformation_mode=r.pick(*transformations),
        nearest_mode=r.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
    )
    if mode == "cubic":
        attributes |= r.some(cubic_coeff_a=r.pick(-0.5, -0.75), exclude_outside=r.pick(0, 1))
    if mode != "nearest" and x.dtype.kind == "f":
        attributes |= r.since(18, antialias=r.pick(0, 1))
    sizes = np.array([*leading, *r.ints(1, 20, 2)])
    if r.opset >= 18 and r.pick(0, 1):
        attributes["axes"] = r.pick([-2, -1], [x.ndim - 1, x.ndim - 2])
        scales, sizes = scales[-2:], sizes[-2:]
    absent = np.array([], "f4") if r.opset < 13 or r.pick(0, 1) else None
    if r.pick(0, 1):
        return Case("Resize", [x, absent, scales], attributes)
    if "axes" in attributes:
        attributes |= r.some(keep_aspect_ratio_policy=r.pick("not_larger", "not_smaller"))
    return Case("Resize", [x, absent, absent if r.opset < 13 else None, sizes], attributes)


def pad(r: Random) -> Case:
    rank, dtype = r.pick(1, 2, 3, 4), r.pick("f4", "i8", "u1") if r.opset >= 11 else "f4"
    x = r.array(*r.ints(r.pick(0, 1, 2, 3, 3), 6, rank), dtype=dtype)
    modes = ["constant", "edge", "reflect"] + ["wrap"] * (r.opset >= 19)
    axes = r.axes(rank) if r.opset >= 18 and r.pick(0, 1) else None
    pads = r.ints(r.pick(-2, 0), r.pick(1, 2, 4), 2 * len(axes or x.shape))
    attributes = r.some(mode=r.pick(*modes))
    if r.opset < 11:
        return Case("Pad", [x], attributes | r.some(value=1.5) | {"pads": pads})
    value = r.pick(None, r.array(dtype=dtype), r.array(1, dtype=dtype))
    return Case("Pad", [x, np.array(pads), value, *([np.array(axes)] if axes else [])], attributes)


def slice_(r: Random) -> Case:
    rank = r.pick(1, 2, 3, 4)
    x = r.array(*r.ints(r.pick(0, 2, 4), 7, rank), dtype=r.pick("f4", "i8", "u1"))
    axes = r.axes(rank)
    starts, ends = (
        [r.pick(*_ENDLESS) if r.pick(0, 0, 0, 1) else r.pick(*range(-9, 10)) for _ in axes]
        for _ in range(2)
    )
    if r.opset < 10:
        return Case("Slice", [x], {"starts": starts, "ends": ends} | r.some(axes=axes))
    steps = [r.pick(-3, -2, -1, -1, 1, 1, 1, 2, 3, r.pick(*_ENDLESS)) for _ in axes]
    if r.pick(0, 1, 1):  # Most then take something.
        pairs = zip(starts, ends, steps, strict=True)
        ordered = [
            sorted([a, b], key=lambda n: n + 7 * (n < 0))[:: np.sign(s)] for a, b, s in pairs
        ]
        starts, ends = map(list, zip(*ordered, strict=True))
    bounds = [np.array(starts), np.array(ends), r.pick(None, np.array(axes)), np.array(steps)]
    return Case("Slice", [x, *bounds[: r.pick(2, 3, 4, 4, 4)]], {})


def einsum(r: Random) -> Case:
    lengths = dict(zip("abcd", r.ints(1, 4, 4), strict=True))
    terms = ["".join(r.pick(*lengths) for _ in range(n)) for n in r.ints(1, 3, r.pick(1, 2, 3))]
    kept = "".join(label for label in "cadb" if label in "".join(terms) and r.pick(0, 1))
    inputs = [r.array(*(lengths[label] for label in term)) for term in terms]
    return Case("Einsum", inputs, {"equation": f"{','.join(terms)}->{kept}"})


MAKERS: list[Callable[[Random], Case]] = [conv, conv_transpose, pool, resize, pad, slice_, einsum]


def model_of(cases: Sequence[Case], opset: int) -> tuple[ModelProto, dict[str, Any]]:
    """A model with a node for each case, and its inputs."""
    graph, inputs = helper.make_graph([], "cases", [], []), {}
    for i, (operator, (x, *constants), attributes, count) in enumerate(cases):
        names = ["" if value is None else f"c{i}_{j}" for j, value in enumerate(constants)]
        outputs, element = (
            [f"y{i}_{j}" for j in range(count)],
            helper.np_dtype_to_tensor_dtype(x.dtype),
        )
        domain, _, kind = operator.rpartition(".")
        node = helper.make_node(kind, [f"x{i}", *names], outputs, domain=domain, **attributes)
        graph.node.append(node)
        graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        given = zip(names, constants, strict=True)
        graph.initializer.extend(numpy_helper.from_array(c, name) for name, c in given if name)
        if x.dtype.kind == "V" or not x.ndim:
            graph.initializer.append(numpy_helper.from_array(x, f"x{i}"))
        else:
            graph.input.append(helper.make_tensor_value_info(f"x{i}", element, x.shape))
            inputs[f"x{i}"] = x
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=imports), inputs
