"""Rewrites that the daemon cannot make for itself, since they change weights or rounding.

Each replaces only the last node of what it matches. The others go if nothing else reads them.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper

from ._graph import Constant, Graph, Node

ATTENTION = "vyre.Attention"
PHASE = "vyre.Phase"
LINEAR_4BIT = "vyre.Linear4Bit"

_MOST_AXES = 8
_PI = float(np.float32(np.pi))
_HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
PRODUCTS = frozenset(("Conv", "Gemm", "MatMul", ATTENTION, LINEAR_4BIT))
VIEWS = frozenset(("Flatten", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"))


class _Finder:
    def __init__(self, graph: Graph) -> None:
        self._makers, self._fixed = graph.makers(), graph.fixed

    def maker(self, name: str, *operators: str) -> Node | None:
        node = self._makers.get(name)
        return node if node and node.operator in operators else None

    def source(self, name: str, *operators: str) -> Node | None:
        """The same, through any nodes that only pick or move elements."""
        while node := self.maker(name, "Gather", *VIEWS):
            name = node.inputs[0]
        return self.maker(name, *operators)

    def number(self, name: str) -> float | None:
        constant = self._fixed(name)
        return float(constant.load().item()) if constant and constant.shape in ((), (1,)) else None

    def is_measured(self, name: str) -> bool:
        """Whether it is one number that follows from the length of an axis, such as its root."""
        if node := self.maker(name, "Cast", "Sqrt", "Reciprocal", "Div", "Mul", "Pow"):
            unknown = [x for x in node.inputs if self.number(x) is None]
            return len(unknown) == 1 and self.is_measured(unknown[0])
        node = self.maker(name, "Gather", "Slice")
        if not node or not self.maker(node.inputs[0], "Shape"):
            return False
        numbers = [*map(self.number, node.inputs[1:])]
        if node.operator == "Gather":
            return numbers[0] is not None
        return len(numbers) == 2 and numbers[0] == -1 and (numbers[1] or 0) >= _MOST_AXES

    def unscaled(self, name: str) -> tuple[str, float, list[str]]:
        """The value before it was scaled, the constant factors' product, and the other factors."""
        scale = 1.0
        measured: list[str] = []
        while node := self.maker(name, "Mul", "Div"):
            left, right = node.inputs
            if factor := self.number(right):
                name, scale = left, scale * factor if node.operator == "Mul" else scale / factor
            elif node.operator == "Mul" and (factor := self.number(left)):
                name, scale = right, scale * factor
            elif node.operator == "Mul" and self.is_measured(right):
                name, measured = left, [*measured, right]
            else:
                break
        return name, scale, measured

    def without_nan_guard(self, name: str) -> str:
        """Looks through where(isnan(x), 0, x), which exporters put after attention's softmax."""
        if guard := self.maker(name, "Where"):
            test = self.maker(guard.inputs[0], "IsNaN")
            if test and test.inputs[0] == guard.inputs[2] and self.number(guard.inputs[1]) == 0:
                return guard.inputs[2]
        return name


def _attention(find: _Finder, node: Node) -> Node | None:
    """Matches softmax(scale * q @ k + mask) @ v."""
    softmax = node.operator == "MatMul" and find.maker(
        find.without_nan_guard(node.inputs[0]), "Softmax"
    )
    if not softmax:
        return None
    readings = [(softmax.inputs[0], "")]
    if addition := find.maker(softmax.inputs[0], "Add"):
        left, right = addition.inputs
        readings = [(left, right), (right, left)]
    for scaled, mask in readings:
        scores, scale, factors = find.unscaled(scaled)
        if product := find.maker(scores, "MatMul"):
            (q, q_scale, q_factors), (k, k_scale, k_factors) = map(find.unscaled, product.inputs)
            attributes = {
                "scale": scale * q_scale * k_scale,
                "axis": softmax.attributes.get("axis"),
                "guarded": node.inputs[0] != softmax.outputs[0],
            }
            inputs = [q, k, node.inputs[1], mask, *factors, *q_factors, *k_factors]
            return Node(ATTENTION, inputs, node.outputs, attributes)
    return None


def _log_sum_exp(find: _Finder, node: Node) -> Node | None:
    """Matches log(sum(exp(x))), which as written overflows, and loses all that is near 0."""
    total = node.operator == "Log" and find.maker(node.inputs[0], "ReduceSum")
    if total and (power := find.maker(total.inputs[0], "Exp")):
        return Node(
            "ReduceLogSumExp", power.inputs + total.inputs[1:], node.outputs, total.attributes
        )
    return None


def _phase(find: _Finder, node: Node) -> Node | None:
    """Matches PyTorch's spelling of atan2(y, x), where both are parts of a Fourier transform.

    It gives NaN for 0 / 0, and -pi in place of pi where y is 0. Whether a bin is exactly 0 is an
    accident of rounding, and here the first and last bins of a real signal always have such a y.
    """
    if node.operator != "Where":
        return None
    condition, turned, angle = node.inputs
    left, choice = find.maker(condition, "Less"), find.maker(turned, "Where")
    arc = find.maker(angle, "Atan")
    if not (left and choice and arc and (ratio := find.maker(arc.inputs[0], "Div"))):
        return None
    y, x = ratio.inputs
    makers = [left, *map(find.maker, choice.inputs, ("Greater", "Add", "Sub"))]
    found = [maker and (maker.inputs[0], find.number(maker.inputs[1])) for maker in makers]
    if found != [(x, 0), (y, 0), (angle, _PI), (angle, _PI)]:
        return None
    is_spectrum = all(find.source(part, "DFT", "STFT") for part in (y, x))
    return Node(PHASE, [y, x], node.outputs) if is_spectrum else None


def _is_double(graph: Graph, node: Node) -> bool:
    """The host computes such a node, and so it stays as ONNX defines it."""
    return graph.types.get(node.outputs[0]) == "double"


def match_patterns(graph: Graph) -> None:
    """Where a formula is spelled out, puts the operator for it."""
    find = _Finder(graph)
    graph.nodes = [
        x
        if _is_double(graph, x)
        else _attention(find, x) or _log_sum_exp(find, x) or _phase(find, x) or x
        for x in graph.nodes
    ]


class _Layer(NamedTuple):
    """x @ weight + bias, where the last node is the product if there is no bias."""

    weight: str
    bias: str
    last: Node


def _layers(graph: Graph) -> dict[tuple[str, int, bool], list[_Layer]]:
    """The products with a weight of their own, by their input and by whether they have a bias."""
    readers = collections.defaultdict(list)
    for node in graph.nodes:
        for name in node.inputs:
            readers[name].append(node)
    found = collections.defaultdict(list)
    for node in graph.nodes:
        if node.operator != "MatMul" or _is_double(graph, node):
            continue
        (x, weight), (product,) = node.inputs, node.outputs
        matrix = graph.fixed(weight)
        if not matrix or len(matrix.shape) != 2 or len(readers[weight]) > 1:
            continue
        layer = _Layer(weight, "", node)
        if [reader.operator for reader in readers[product]] == ["Add"]:
            (addition,) = readers[product]
            bias = addition.inputs[addition.inputs[0] == product]
            if (vector := graph.fixed(bias)) and vector.shape == matrix.shape[1:]:
                layer = _Layer(weight, bias, addition)
        found[x, matrix.shape[0], bool(layer.bias)].append(layer)
    return found


def side_by_side(parts: Sequence[Constant]) -> Constant:
    shape = (*parts[0].shape[:-1], sum(part.shape[-1] for part in parts))
    return Constant(parts[0].type, shape, lambda: np.concatenate([x.load() for x in parts], -1))


def _side_by_side(graph: Graph, names: list[str]) -> str:
    name = graph.new_name(f"{names[0]}+{len(names) - 1}")
    graph.constants[name] = side_by_side([graph.constants[name] for name in names])
    return name


def merge_products(graph: Graph) -> None:
    """Layers that read one input, such as attention's q, k and v, become one wider layer."""
    replacements: dict[int, list[Node]] = {}
    order = {id(node): i for i, node in enumerate(graph.nodes)}
    for (x, _, has_bias), layers in _layers(graph).items():
        if len(layers) < 2:
            continue
        weights, biases, lasts = map(list, zip(*layers, strict=True))
        wide = graph.new_name(f"{x}@{weights[0]}")
        nodes = [Node("MatMul", [x, _side_by_side(graph, weights)], [wide])]
        if has_bias:
            product, wide = wide, graph.new_name(wide)
            nodes.append(Node("Add", [product, _side_by_side(graph, biases)], [wide]))
        widths = [graph.constants[weight].shape[1] for weight in weights]
        outputs = [last.outputs[0] for last in lasts]
        nodes.append(Node("Split", [wide], outputs, {"axis": -1, "split": widths}))
        first, *others = sorted(map(id, lasts), key=order.__getitem__)
        replacements |= {first: nodes} | {other: [] for other in others}
    graph.nodes = [new for node in graph.nodes for new in replacements.get(id(node), [node])]


def _transposed(constant: Constant, order: list[int]) -> Constant:
    shape = tuple(constant.shape[axis] for axis in order)
    return Constant(constant.type, shape, lambda: constant.load().transpose(order))


def _best_order(node: Node, weight: Constant, narrows: bool) -> list[int] | None:
    """The order of its axes in which the node's kernel reads a weight, if that is another."""
    if node.operator == "Conv" and len(weight.shape) > 2:
        taps = range(2, len(weight.shape))
        return [*taps, 1, 0] if node.attributes.get("group", 1) > 1 else [0, *taps, 1]
    has_16_bits = weight.type in _HALVES or (narrows and weight.type == TensorProto.FLOAT)
    is_matrix = node.operator in ("Gemm", "MatMul") and len(weight.shape) == 2
    return [1, 0] if is_matrix and has_16_bits and not node.attributes.get("transB") else None


def put_summed_axes_last(graph: Graph, narrows: bool) -> None:
    """Stores filters, and the weights of 16-bit products, in the order that suits their kernels.

    The daemon would otherwise copy the filters in every run, and read the weights more slowly.
    """
    readers = collections.Counter(name for node in graph.nodes for name in node.inputs)
    nodes = []
    for node in graph.nodes:
        name = node.inputs[1] if node.operator in PRODUCTS else ""
        weight = graph.fixed(name) if readers[name] == 1 else None
        if weight and (order := _best_order(node, weight, narrows)):
            stored, view = graph.new_name(f"{name}:last"), graph.new_name(f"{name}:first")
            graph.constants[stored] = _transposed(weight, order)
            nodes.append(Node("Transpose", [stored], [view], {"perm": np.argsort(order).tolist()}))
            node = dataclasses.replace(node, inputs=[node.inputs[0], view, *node.inputs[2:]])
        nodes.append(node)
    graph.nodes = nodes


def narrow_products(graph: Graph, element: int) -> None:
    """Gives a 16-bit type to the operands of float products and attention, weights included."""
    dtype, makers = helper.tensor_dtype_to_np_dtype(element), graph.makers()
    narrowed: dict[str, str] = {"": ""}
    nodes = []

    def add_narrow(node: Node, count: int) -> list[str]:
        """Adds a copy of a node, with its first `count` inputs narrowed."""
        inputs = [*map(narrow, node.inputs[:count]), *node.inputs[count:]]
        outputs = [graph.new_name(f"{name}:{dtype.name}") for name in node.outputs]
        nodes.append(Node(node.operator, inputs, outputs, node.attributes))
        narrowed.update(zip(node.outputs, outputs, strict=True))
        return outputs

    def narrow(name: str) -> str:
        if name in narrowed:
            return narrowed[name]
        if wide := graph.constants.get(name):
            narrowed[name] = graph.narrowed[name] = graph.new_name(f"{name}:{dtype.name}")
            constant = Constant(element, wide.shape, lambda: wide.load().astype(dtype))
            graph.constants[narrowed[name]] = constant
        elif name in makers and makers[name].operator in VIEWS:
            # Beneath a view, the kernel that computes the values can round them as it stores them.
            add_narrow(makers[name], 1)
        else:
            add_narrow(Node("Cast", [name], [name], {"to": element}), 0)
        return narrowed[name]

    for node in graph.nodes:
        if node.operator in PRODUCTS and graph.types.get(node.inputs[0]) == "float":
            nodes.append(Node("Cast", add_narrow(node, 3), node.outputs, {"to": TensorProto.FLOAT}))
        else:
            nodes.append(node)
    graph.nodes = nodes
