"""Decides which values must be known when a model is planned, and refuses what cannot be run."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import onnx

from .._errors import Error
from ._graph import Graph, Node
from ._table import OPERATORS, Operator

# An operator that ONNX defines otherwise outside these may not mean what the table does.
OLDEST_OPSET, NEWEST_OPSET = 7, 29
# The largest input of a model whose values, and not only its shape, may choose a plan.
_MOST_KNOWN_ELEMENTS = 64

# They read nothing but a shape or a length, so their results are always known.
MEASURES = frozenset(("SequenceLength", "Shape", "Size"))
# All that is ever computed on the host, and that only on the way to a value that must be known.
_SHAPE_ARITHMETIC = frozenset(
    """Abs Add And Cast Ceil Clip Concat ConstantOfShape Div Equal Expand Flatten Floor Gather
    Greater GreaterOrEqual Identity If IsInf IsNaN Less LessOrEqual Max Min Mod Mul Neg Not Or Pad
    Pow Range Reciprocal ReduceMax ReduceMin ReduceProd ReduceSum Reshape Round ScatterElements
    ScatterND Sign Slice Split Sqrt Squeeze Sub Tile Transpose Unsqueeze Where Xor""".split()  # noqa: SIM905
)
# With these too the host computes doubles, such as a table of rotations, since the device has none.
_DOUBLE_ARITHMETIC = _SHAPE_ARITHMETIC.union(
    """Acos Asin Atan Cos Cosh CumSum Einsum Exp Log MatMul ReduceMean Sin Sinh Sum Tan Tanh
    Trilu""".split()  # noqa: SIM905
)
# onnxruntime defines these in ONNX's own domain, and its optimizer writes them into models.
_IN_EVERY_OPSET = frozenset(("LayerNormalization", "SimplifiedLayerNormalization"))
_BATCHED_SCAN = ("Scan", 8)  # It has other inputs and axes than all later ones.
_INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (2, 4, 8, 16, 32, 64)]
_FLOATS = ("float", "float16", "bfloat16")
_TYPES = frozenset(("bool", *_FLOATS, *_INTEGERS))


@dataclass
class Placement:
    known: set[str]  # What the host computes. Anything else that it needs, it must wait for.
    on_device: set[str]


def _operands(graph: Graph, node: Node, entry: Operator) -> Iterator[str]:
    """What a node asks of its operator that the table's entry lacks."""
    for name, value in node.attributes.items():
        if (parameter := entry.parameters.get(name)) is None:
            yield f"attribute {name!r} of {node.operator}"
        elif parameter.choices and value not in parameter.choices:
            yield f"attribute {name}={value!r} of {node.operator}"
    for name in entry.required.difference(node.attributes):
        yield f"operator {node.operator} without the attribute {name!r}"
    for position, name in enumerate(node.operands):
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
        version = _version(name, graph.opset)
        if version != _version(name, nearest) or (name, version) == _BATCHED_SCAN:
            yield f"operator {name}, as of opset {version}"
        yield from _operands(graph, node, OPERATORS[name])
    elif name in _IN_EVERY_OPSET or (name in OPERATORS and name.startswith("com.microsoft.")):
        yield from _operands(graph, node, OPERATORS[name])
    elif name not in MEASURES:
        yield f"operator {name if name.isprintable() else repr(name)}"


def host_inputs(node: Node) -> list[bool]:
    """For each input of a node on the device, whether the host needs its value."""
    entry = OPERATORS.get(node.operator)
    parameters = [entry and entry.input(position) for position in range(len(node.operands))]
    needs = [bool(parameter and not parameter.on_device) for parameter in parameters]
    results = range(len(node.inputs) - len(needs))
    return needs + [node.operator == "Loop" and i == 0 for i in results]  # Its condition.


def _has_doubles(graph: Graph, node: Node) -> bool:
    return any(graph.types.get(name) == "double" for name in node.inputs)


def _foldable(graph: Graph, sources: Iterable[str]) -> set[str]:
    """What the host can compute from constants, shapes and these."""
    names = {"", *graph.constants, *sources}
    for node in graph.nodes:
        arithmetic = _DOUBLE_ARITHMETIC if _has_doubles(graph, node) else _SHAPE_ARITHMETIC
        is_foldable = node.operator in arithmetic and names.issuperset(node.inputs)
        if is_foldable or node.operator in MEASURES:
            names.update(node.outputs)
    return names


def _small_values(graph: Graph) -> Iterator[str]:
    """Small inputs, vectors of undeclared length, and each loop's count and condition."""
    for name, _, shape, is_sequence in graph.inputs:
        lengths = [length for length in shape or () if isinstance(length, int)]
        is_bounded = shape is None or len(lengths) == len(shape) or len(shape) == 1
        if is_bounded and not is_sequence and math.prod(lengths) <= _MOST_KNOWN_ELEMENTS:
            yield name
    for node in graph.nodes:
        if node.control and node.operator == "Loop":
            yield from node.control.parameters[:2]


def _drop_unneeded(graph: Graph) -> None:
    """A subgraph that captured what a dropped node made captures that node's inputs instead.

    Otherwise it would compute those for itself, in every turn, and draw their random numbers anew.
    """
    makers, wanted = graph.makers(), set(graph.outputs)
    needed = []
    for node in reversed(graph.nodes):
        if not wanted.isdisjoint(node.outputs):
            needed.append(node)
            wanted.update(filter(None, node.inputs))
    graph.nodes, kept = needed[::-1], set(map(id, needed))
    for control in {node.control for node in needed if node.control}:
        found: dict[str, bool] = {}
        waiting = control.captured[::-1]
        while waiting:
            if (name := waiting.pop()) not in found and name in makers:
                found[name] = id(makers[name]) in kept
                waiting += [] if found[name] else makers[name].needs
        control.captured = [name for name, is_kept in found.items() if is_kept]


def _place(graph: Graph, foldable: set[str]) -> Placement:
    """Works back from the outputs."""
    fixed = _foldable(graph, ())
    known, on_device = set[str](), set(graph.outputs)
    for node in reversed(graph.nodes):
        outputs = [name for name in node.outputs if name]
        is_fixed = _has_doubles(graph, node) and fixed.issuperset(node.inputs + outputs)
        if is_fixed or not (node.operator in MEASURES or known.isdisjoint(outputs)):
            known.update(filter(None, node.inputs + outputs))
            continue
        graph.unsupported.update(_unsupported(graph, node))
        for name, on_host in zip(node.inputs, host_inputs(node), strict=True):
            if name:
                (known if on_host and name in foldable else on_device).add(name)
    unused = (declared.name for declared in graph.inputs if declared.name not in known)
    on_device.update(name for name in unused if graph.types.get(name) in _TYPES)
    return Placement(known, on_device)


def place(graph: Graph) -> Placement:
    """It drops the nodes that the outputs do not need.

    Small inputs of floats are data, and not settings, if the device computes with them too. They
    then stay there, so that a gradient reaches them, and so that their values choose no plan.
    Only the host can work out doubles from them, however.
    """
    _drop_unneeded(graph)
    small = set(_small_values(graph))
    placement = _place(graph, _foldable(graph, small))
    floats = {name for name, kind in graph.types.items() if kind in _FLOATS}
    without_floats = _foldable(graph, small - floats)
    derived = placement.known - without_floats
    if derived & floats & placement.on_device and "double" not in map(graph.types.get, derived):
        return _place(graph, without_floats)
    return placement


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
