"""Rewrites a graph for integers of under 8 bits, for which the device has no types.

A weight stays packed in words, and kernels unpack it as they read it. Any other value is kept in
bytes. Matmuls with 4-bit weights become the library's linear_4bit.
"""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper

from ._graph import Constant, Graph, Host, Node
from ._rewrite import LINEAR_4BIT, side_by_side

UNPACK, WRAP, SATURATE = "vyre.Unpack", "vyre.Wrap", "vyre.Saturate"
MATMUL_N_BITS = "com.microsoft.MatMulNBits"
GATHER_BLOCKS = "com.microsoft.GatherBlockQuantized"


class _Narrow(NamedTuple):
    bits: int
    byte: int  # The type that holds it.

    @property
    def attributes(self) -> dict[str, Any]:
        return {"bits": self.bits, "signed": self.byte == TensorProto.INT8}


# By name, since older releases of onnx lack some.
NARROW_TYPES = {
    "int2": _Narrow(2, TensorProto.INT8),
    "uint2": _Narrow(2, TensorProto.UINT8),
    "int4": _Narrow(4, TensorProto.INT8),
    "uint4": _Narrow(4, TensorProto.UINT8),
}
_MOST_UNPACKED = 64


def held_as(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which the device holds one of a model's."""
    narrow = NARROW_TYPES.get(dtype.name)
    return helper.tensor_dtype_to_np_dtype(narrow.byte) if narrow else dtype


def in_bytes(x: Any) -> Any:
    """A NumPy array of narrow integers as the device holds it. Anything else stays as it is."""
    is_narrow = isinstance(x, np.ndarray) and x.dtype.kind == "V" and x.dtype.name in NARROW_TYPES
    return x.astype(held_as(x.dtype)) if is_narrow else x


def from_bytes(x: Host, type_name: str | None) -> Host:
    return x.astype(type_name) if type_name in NARROW_TYPES else x


def _words(x: Host, bits: int) -> Host:
    """Packs the low bits of the bytes along the first axis, which is padded with zeros."""
    count = 32 // bits
    words = np.zeros((-(-len(x) // count), *x.shape[1:]), np.uint32)
    for i in range(count):
        fields = x[i::count].view(np.uint8) & (2**bits - 1)
        words[: len(fields)] |= fields.astype(np.uint32) << (bits * i)
    return words


def _derived(
    source: Constant, element: int, shape: tuple[int, ...], make: Callable[[Host], Host]
) -> Constant:
    return Constant(element, shape, lambda: make(source.load()))


def _add(graph: Graph, wanted: str, constant: Constant | None) -> str:
    if constant is None:
        return ""
    graph.constants[name := graph.new_name(wanted)] = constant
    return name


class _Layer(NamedTuple):
    """What linear_4bit takes. Each constant has the result's columns along its last axis."""

    depth: int
    scale: Constant
    bias: Constant | None
    words: Constant
    zero: Constant | None  # Without one, it is 8.

    @property
    def operands(self) -> tuple[Constant | None, ...]:
        return self[1:]


def _fixed(graph: Graph, node: Node, count: int) -> list[Constant | None]:
    """The constants that are a node's inputs, and None for those that are absent or vary."""
    return [graph.fixed(name) for name in (node.inputs + [""] * count)[:count]]


def _layer_of_n_bits(graph: Graph, node: Node) -> _Layer | None:
    _, packed, scale, zero, order, bias = constants = _fixed(graph, node, 6)
    depth, width, block = (node.attributes.get(name, 0) for name in ("K", "N", "block_size"))
    if not all(isinstance(length, int) and length > 0 for length in (depth, width, block)):
        return None
    groups = -(-depth // block)
    if (
        not (packed and scale and block % 8 == 0)
        or any(name and not c for name, c in zip(node.inputs[1:], constants[1:], strict=False))
        or node.attributes.get("bits", 4) != 4
        or order
        or (packed.type, packed.size) != (TensorProto.UINT8, width * groups * block // 2)
        or scale.size != width * groups
        or (zero and (zero.type, zero.size) != (TensorProto.UINT8, width * -(-groups // 2)))
        or (bias and bias.shape != (width,))
    ):
        return None

    def nibbles(x: Host) -> Host:
        return np.stack([x & 15, x >> 4], -1).reshape(width, -1)[:, :groups].T

    shape = groups * block // 8, width
    return _Layer(
        depth,
        _derived(scale, scale.type, (groups, width), lambda x: x.reshape(width, groups).T),
        bias,
        _derived(packed, TensorProto.UINT32, shape, lambda x: x.reshape(width, -1).view("<u4").T),
        zero and _derived(zero, TensorProto.UINT8, (groups, width), nibbles),
    )


def _layer_of_dequantize(graph: Graph, node: Node) -> _Layer | None:
    """Where the node makes a matrix, with a scale for each column or for each block of one."""
    if node.operator != "DequantizeLinear":
        return None
    q, scale, zero = _fixed(graph, node, 3)
    if not (q and scale and q.size and len(q.shape) == 2) or (any(node.inputs[2:]) and not zero):
        return None
    (depth, width), block = q.shape, node.attributes.get("block_size", 0)
    length = block if 0 < block < depth else -(-depth // 8) * 8
    groups = -(-depth // length)
    if (
        q.type not in (TensorProto.INT4, TensorProto.UINT4)
        or length % 8
        or node.attributes.get("axis", 1) not in ((0, -2) if block else (1, -1))
        or node.attributes.get("output_dtype", 0) not in (0, scale.type)
        or scale.shape != ((groups, width) if block else (width,))
        or (zero and zero.shape != scale.shape)
    ):
        return None
    # Adding 8 to signed weights and to their zeros leaves the differences as they are.
    offset, grid = 8 * (q.type == TensorProto.INT4), (groups, width)

    def unsigned(x: Host) -> Host:
        return (x.view(np.uint8) ^ offset).reshape(-1, width) & 15

    def words(x: Host) -> Host:
        return np.pad(_words(unsigned(x), 4), [(0, (groups * length - depth) // 8), (0, 0)])

    if not zero and not offset:
        zero = Constant(q.type, grid, lambda: np.zeros(grid, np.uint8))
    return _Layer(
        depth,
        _derived(scale, scale.type, grid, lambda x: x.reshape(grid)),
        None,
        _derived(q, TensorProto.UINT32, (groups * length // 8, width), words),
        zero and _derived(zero, TensorProto.UINT8, grid, unsigned),
    )


class _Match(NamedTuple):
    node: Node
    layer: _Layer
    source: Hashable  # It is equal for nodes that have the same weights.


def _match(graph: Graph, makers: dict[str, Node], node: Node) -> _Match | None:
    if node.operator == MATMUL_N_BITS:
        layer, source = _layer_of_n_bits(graph, node), (node.kind, *node.inputs[1:])
    elif node.operator == "MatMul" and (maker := makers.get(node.inputs[1])):
        layer, source = _layer_of_dequantize(graph, maker), (maker.kind, *maker.inputs)
    else:
        return None
    return layer and _Match(node, layer, source)


def match_4bit_layers(graph: Graph) -> None:
    """Those that read one input, such as attention's q, k and v, become one wider layer."""
    makers, found = graph.makers(), collections.defaultdict(list)
    for match in filter(None, (_match(graph, makers, node) for node in graph.nodes)):
        form = tuple(c and (c.type, c.shape[:-1]) for c in match.layer.operands)
        found[match.node.inputs[0], match.layer.depth, form].append(match)

    stored: dict[Hashable, list[str]] = {}  # Both branches of an If may have the same layers.
    replacements: dict[int, list[Node]] = {}
    for (x, depth, _), matches in found.items():
        nodes, layers, sources = zip(*matches, strict=True)
        weight, outputs = nodes[0].inputs[1], [node.outputs[0] for node in nodes]
        if sources not in stored:
            roles = zip(*(layer.operands for layer in layers), strict=True)
            stored[sources] = [
                _add(graph, f"{weight}:{i}", parts[0] and side_by_side(parts))
                for i, parts in enumerate(roles)
            ]
        wide, widths = graph.new_name(f"{x}@{weight}"), [y.words.shape[1] for y in layers]
        replacements |= {id(node): [] for node in nodes}
        replacements[id(nodes[0])] = [
            Node(LINEAR_4BIT, [x, *stored[sources]], [wide], {"depth": depth}),
            Node("Split", [wide], outputs, {"axis": -1, "split": widths}),
        ]
    graph.nodes = [new for node in graph.nodes for new in replacements.get(id(node), [node])]


def _packed(graph: Graph, name: str, narrow: _Narrow) -> list[Node]:
    """Replaces a constant, and gives the nodes that make its values."""
    constant = graph.constants[name]
    if constant.size <= _MOST_UNPACKED or not graph.fixed(name):
        graph.constants[name] = _derived(constant, narrow.byte, constant.shape, in_bytes)
        return []
    del graph.constants[name]
    shape = (math.ceil(constant.size * narrow.bits / 32),)
    words = _derived(constant, TensorProto.UINT32, shape, lambda x: _words(x.ravel(), narrow.bits))
    attributes = narrow.attributes | {"shape": list(constant.shape)}
    return [Node(UNPACK, [_add(graph, f"{name}:words", words)], [name], attributes)]


def _narrowing(graph: Graph, node: Node, narrow: _Narrow) -> list[Node]:
    """What makes the same narrow integers as a node, in bytes."""
    attributes = {name: in_bytes(value) for name, value in node.attributes.items()}
    if node.operator == "Cast":
        return [Node(WRAP, node.inputs, node.outputs, narrow.attributes)]
    if node.operator != "QuantizeLinear":
        return [dataclasses.replace(node, attributes=attributes)]
    wide = graph.new_name(f"{node.outputs[0]}:bytes")
    return [
        Node(node.operator, node.inputs, [wide], attributes | {"output_dtype": narrow.byte}),
        Node(SATURATE, [wide], node.outputs, narrow.attributes),
    ]


def hold_narrow_integers(graph: Graph) -> None:
    """Afterwards only `graph.types` and the inputs' declarations tell which values were narrow."""
    narrow = {name: NARROW_TYPES[t] for name, t in graph.types.items() if t in NARROW_TYPES}
    constants = [name for name in graph.constants if name in narrow]
    nodes = [node for name in constants for node in _packed(graph, name, narrow[name])]
    for node in graph.nodes:
        if node.operator == GATHER_BLOCKS and node.inputs[0] in narrow:
            node = dataclasses.replace(node, attributes=node.attributes | {"is_packed": False})
        made = narrow.get(node.outputs[0])
        nodes += _narrowing(graph, node, made) if made else [node]
    graph.nodes = nodes
