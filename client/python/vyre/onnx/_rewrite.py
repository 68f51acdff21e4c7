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

from ._graph import VIEWS, Constant, Graph, Node
from ._patterns import ATTENTION

LINEAR_4BIT = "vyre.Linear4Bit"
QUANTIZED_LSTM = "com.microsoft.DynamicQuantizeLSTM"

_HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
PRODUCTS = frozenset(("Conv", "Gemm", "MatMul", ATTENTION, LINEAR_4BIT))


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
        if node.operator != "MatMul" or graph.makes_double(node):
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
    if node.operator == QUANTIZED_LSTM:
        return [0, 2, 1] if len(weight.shape) == 3 else None
    if node.operator == "Conv" and len(weight.shape) > 2:
        taps = range(2, len(weight.shape))
        return [*taps, 1, 0] if node.attributes.get("group", 1) > 1 else [0, *taps, 1]
    has_16_bits = weight.type in _HALVES or (narrows and weight.type == TensorProto.FLOAT)
    is_matrix = node.operator in ("Gemm", "MatMul") and len(weight.shape) == 2
    return [1, 0] if is_matrix and has_16_bits and not node.attributes.get("transB") else None


def put_summed_axes_last(graph: Graph, narrows: bool) -> None:
    """Stores filters, and recurrent and 16-bit weights, in the order that suits their kernels.

    The daemon would otherwise copy the filters in every run, and read the weights more slowly.
    """
    readers = collections.Counter(name for node in graph.nodes for name in node.inputs)
    nodes = []
    for node in graph.nodes:
        at = 2 if node.operator == QUANTIZED_LSTM else 1
        name = node.inputs[at] if node.operator in (*PRODUCTS, QUANTIZED_LSTM) else ""
        weight = graph.fixed(name) if readers[name] == 1 else None
        if weight and (order := _best_order(node, weight, narrows)):
            stored, view = graph.new_name(f"{name}:last"), graph.new_name(f"{name}:first")
            graph.constants[stored] = _transposed(weight, order)
            nodes.append(Node("Transpose", [stored], [view], {"perm": np.argsort(order).tolist()}))
            inputs = [*node.inputs[:at], view, *node.inputs[at + 1 :]]
            node = dataclasses.replace(node, inputs=inputs)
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
