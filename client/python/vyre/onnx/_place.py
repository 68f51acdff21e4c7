"""Decides which values must be known when a model is planned, and refuses what cannot be run."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import onnx

from .._errors import Error
from ._graph import Graph, Node
from ._table import OPERATORS, Operator

# An operator that ONNX defines otherwise outside these may not mean what the table does.
OLDEST_OPSET, NEWEST_OPSET = 7, 29
# The largest input of a model whose values, and not only its shape, may choose a plan.
MOST_KNOWN_ELEMENTS = 64

# They read nothing but a shape, so their results are always known.
MEASURES = frozenset(("Shape", "Size"))
# All that is ever computed on the host, and that only on the way to a value that must be known.
_SHAPE_ARITHMETIC = frozenset(
    """Abs Add And Cast CastLike Ceil Clip Concat ConstantOfShape Div Equal Expand Flatten Floor
    Gather Greater GreaterOrEqual Identity If Less LessOrEqual Max Min Mod Mul Neg Not Or Pad Pow
    Range Reciprocal ReduceMax ReduceMin ReduceProd ReduceSum Reshape Round ScatterElements
    ScatterND Slice Split Sqrt Squeeze Sub Tile Transpose Unsqueeze Where Xor""".split()  # noqa: SIM905
)
# onnxruntime defines these in ONNX's own domain, and its optimizer writes them into models.
_IN_EVERY_OPSET = frozenset(("LayerNormalization", "SimplifiedLayerNormalization"))
_INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (2, 4, 8, 16, 32, 64)]
_TYPES = frozenset(("bool", "float", "float16", "bfloat16", *_INTEGERS))


@dataclass
class Placement:
    known: dict[str, str]  # Each value that the host must know, and who needs it, in words.
    on_device: set[str]


def _operands(graph: Graph, node: Node, entry: Operator) -> Iterator[str]:
    """What a node asks of its operator that the table's entry lacks."""
    for name, value in node.attributes.items():
        if (parameter := entry.parameters.get(name)) is None:
            yield f"attribute {name!r} of {node.operator}"
        elif parameter.choices and value not in parameter.choices:
            yield f"attribute {name}={value!r} of {node.operator}"
    for position, name in enumerate(node.inputs):
        if not name:
            continue
        if (parameter := entry.input(position)) is None:
            yield f"input {position} of {node.operator}"
        elif parameter.choices:
            constant = graph.fixed(name)
            if not constant or constant.load().ravel().tolist() not in [
                [c] for c in parameter.choices
            ]:
                allowed = f"the constant {parameter.choices[0]}"
                yield f"input {parameter.name} of {node.operator}, unless it is {allowed}"
    if entry.most_outputs and any(node.outputs[entry.most_outputs :]):
        yield f"output {entry.most_outputs} of {node.operator}"


def _version(operator: str, opset: int) -> int:
    return onnx.defs.get_schema(operator, opset).since_version


def _unsupported(graph: Graph, node: Node) -> Iterator[str]:
    name = node.operator
    if name in OPERATORS and onnx.defs.has(name, graph.opset):
        nearest = min(max(graph.opset, OLDEST_OPSET), NEWEST_OPSET)
        if (version := _version(name, graph.opset)) != _version(name, nearest):
            yield f"operator {name}, as of opset {version}"
        yield from _operands(graph, node, OPERATORS[name])
    elif name in _IN_EVERY_OPSET or (name in OPERATORS and name.startswith("com.microsoft.")):
        yield from _operands(graph, node, OPERATORS[name])
    elif name != "If" and name not in MEASURES:
        yield f"operator {name if name.isprintable() else repr(name)}"


def _known_inputs(node: Node) -> Iterator[tuple[str, str]]:
    """The inputs that a node on the device needs to know, each with its parameter's name."""
    if node.operator == "If":
        yield node.inputs[0], "condition"
    elif entry := OPERATORS.get(node.operator):
        for position, name in enumerate(node.inputs):
            if name and (parameter := entry.input(position)) and not parameter.on_device:
                yield name, parameter.name


def _folded_doubles(graph: Graph) -> set[str]:
    """The casts of doubles that come from constants and shapes, which only the host can do."""
    fixed, casts = {"", *graph.constants}, set()
    for node in graph.nodes:
        values = node.inputs[:1] if node.operator == "CastLike" else node.inputs
        foldable = node.operator in _SHAPE_ARITHMETIC and fixed.issuperset(values)
        if foldable or node.operator in MEASURES:
            fixed.update(node.outputs)
        if foldable and node.operator.startswith("Cast") and graph.types.get(values[0]) == "double":
            casts.update(node.outputs)
    return casts


def place(graph: Graph) -> Placement:
    """Works back from the outputs. It drops the nodes that they do not need."""
    known: dict[str, str] = {}
    casts = _folded_doubles(graph)
    on_device = set(graph.outputs)
    needed = []
    for node in reversed(graph.nodes):
        known.update(dict.fromkeys(casts.intersection(node.outputs) & on_device, "a cast"))
        user = next((known[name] for name in node.outputs if name in known), None)
        if not user and on_device.isdisjoint(node.outputs):
            continue
        needed.append(node)
        inputs = [name for name in node.inputs if name]
        if user and node.operator in _SHAPE_ARITHMETIC:
            # CastLike takes only the type of its second input.
            values = inputs[:1] if node.operator == "CastLike" else inputs
            known.update(dict.fromkeys(values, user))
            on_device.update(inputs[len(values) :])
            continue
        if user and node.operator in OPERATORS:
            graph.unsupported.add(f"{user} that depends on the result of {node.operator}")
        graph.unsupported.update(_unsupported(graph, node))
        wanted = dict(_known_inputs(node))
        known.update((name, f"the {role} of {node.operator}") for name, role in wanted.items())
        on_device.update(name for name in inputs if inputs.count(name) > (name in wanted))
    graph.nodes = needed[::-1]

    for name, _, shape in graph.inputs:
        lengths = [length for length in shape or () if isinstance(length, int)]
        is_small = shape is None or len(lengths) == len(shape) or len(shape) == 1
        if name in known and not (is_small and math.prod(lengths) <= MOST_KNOWN_ELEMENTS):
            graph.unsupported.add(f"{known[name]} that depends on the values in {name!r}")
        if name not in known and graph.types.get(name) in _TYPES:
            on_device.add(name)
    return Placement(known, on_device)


def refuse_unsupported(graph: Graph, placement: Placement) -> None:
    """Raises one error that lists everything."""
    first_use: dict[str, str] = {}
    computed = (
        name for node in graph.nodes for name in node.outputs if name not in placement.known
    )
    for name in sorted(placement.on_device.union(computed)):
        if graph.types.get(name, "float") not in _TYPES:
            first_use.setdefault(graph.types[name], name)
    problems = graph.unsupported | {f"type {kind}, of {name!r}" for kind, name in first_use.items()}
    if problems:
        cause = "the model uses what vyre.onnx does not support:"
        fix = "Export the model without these; vyre.onnx.operators() lists those that it can use."
        raise Error("E_UNSUPPORTED", "\n  ".join([cause, *sorted(problems)]), fix)
