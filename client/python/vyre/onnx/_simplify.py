"""Takes out of a graph what changes no value: casts that cancel, and nodes that repeat others."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable

from onnx import TensorProto

from ._graph import VIEWS, Graph, Node, freeze
from ._place import MEASURES
from ._table import OPERATORS

# A double holds every value of these.
_WITHIN_DOUBLE = frozenset(
    "bool float float16 bfloat16 int8 int16 int32 uint8 uint16 uint32".split()  # noqa: SIM905
)
_MOST_COMPARED = 8  # The elements of a constant. Shapes and axes have no more.


def resolve_casts(graph: Graph) -> None:
    """CastLike becomes Cast, and a cast of a double reads what the double was cast from."""
    narrow: dict[str, str] = {}  # For a double, a value of another type that is equal to it.
    nodes = []
    for node in graph.nodes:
        made = graph.types.get(node.outputs[0], "") if node.outputs else ""
        if node.operator == "CastLike" and made.upper() in TensorProto.DataType.keys():  # noqa: SIM118
            attributes = node.attributes | {"to": TensorProto.DataType.Value(made.upper())}
            node = Node("Cast", node.inputs[:1], node.outputs, attributes)
        source = node.inputs[0] if node.inputs else ""
        if node.operator == "Cast":
            source = narrow.get(source, source)
            node = dataclasses.replace(node, inputs=[source])
            if made == "double" and graph.types.get(source) in _WITHIN_DOUBLE:
                narrow[node.outputs[0]] = source
        elif source in narrow and (node.operator in VIEWS or node.operator == "Identity"):
            twins = [graph.new_name(f"{name}:narrow") for name in node.outputs]
            nodes.append(
                Node(node.operator, [narrow[source], *node.inputs[1:]], twins, node.attributes)
            )
            narrow.update(zip(node.outputs, twins, strict=True))
            graph.types.update(dict.fromkeys(twins, graph.types[narrow[source]]))
        elif source in narrow and node.operator in MEASURES:
            node = dataclasses.replace(node, inputs=[narrow[source]])
        nodes.append(node)
    graph.nodes = nodes


def _equal_constants(graph: Graph) -> dict[str, str]:
    """For each small constant, the first with its value."""
    first: dict[Hashable, str] = {}
    read = {name for node in graph.nodes for name in node.inputs}
    read.difference_update(graph.optional, graph.narrowed.values())  # An input may replace these.
    return {
        name: first.setdefault(freeze(constant.load()), name)
        for name, constant in graph.constants.items()
        if name in read and constant.size <= _MOST_COMPARED
    }


def remove_repeats(graph: Graph) -> None:
    """Exporters spell out the same arithmetic many times, and each new shape would pay for it."""
    same = _equal_constants(graph)
    first: dict[Hashable, Node] = {}
    outputs = set(graph.outputs)
    nodes = []
    for node in graph.nodes:
        node = dataclasses.replace(node, inputs=[same.get(name, name) for name in node.inputs])
        entry = OPERATORS.get(node.operator)
        if control := node.control:
            control.captured = [same.get(name, name) for name in control.captured]
        elif outputs.isdisjoint(node.outputs) and not (entry and entry.is_random):
            if node.operator == "Identity":
                same[node.outputs[0]] = node.inputs[0]
                continue
            if (earlier := first.setdefault((node.kind, *node.inputs), node)) is not node:
                same.update(zip(node.outputs, earlier.outputs, strict=True))
                continue
        nodes.append(node)
    graph.nodes = nodes
