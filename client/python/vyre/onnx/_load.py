"""Checks a ModelProto, expands its functions, and makes a flat graph of it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, helper

from .._random import Seeds
from . import _repair
from ._graph import Constant, Control, Graph, Input, Node
from ._source import DAMAGED, Source, external_tensors, invalid, is_external
from ._table import OPERATORS

# Larger constants are kept out of the copies that ONNX's checker, inliner and inference make.
_MOST_COPIED = 256
_MOST_NESTED_FUNCTIONS = 16
_UNKNOWN_DOMAIN = "vyre.unknown"


def _without_weights(model: ModelProto, source: Source) -> tuple[ModelProto, dict[str, Constant]]:
    """A copy in which the large constants have become inputs, and those constants."""
    # Of two initializers with one name, onnxruntime takes the later.
    tensors = {x.name: x for x in model.graph.initializer}
    weights = {x.values.name: source.dense(x) for x in model.graph.sparse_initializer}
    kept = []
    for name, tensor in tensors.items():
        if math.prod(tensor.dims) <= _MOST_COPIED and not is_external(tensor):
            kept.append(tensor)
        else:
            weights[name] = source.constant(tensor)
    inputs = {value.name: value for value in model.graph.input if value.name not in tensors}
    for name, weight in weights.items():
        inputs[name] = helper.make_tensor_value_info(name, weight.type, weight.shape)
    copy = ModelProto(
        opset_import=[*model.opset_import, helper.make_opsetid(_UNKNOWN_DOMAIN, 1)],
        graph=GraphProto(node=model.graph.node, input=inputs.values(), initializer=kept),
        functions=model.functions,
    )
    return copy, weights


def _embed_tensors(model: ModelProto, source: Source) -> None:
    """The checker would look in the working directory for those of branches and of attributes."""
    for tensor in external_tensors(model):
        tensor.CopyFrom(onnx.numpy_helper.from_array(source.constant(tensor).load(), tensor.name))


def _check(model: ModelProto) -> None:
    """The checker demands a shape of each input, where onnxruntime takes none to mean any."""
    tensors = [x.type.tensor_type for x in model.graph.input if x.type.HasField("tensor_type")]
    shapeless = [tensor for tensor in tensors if not tensor.HasField("shape")]
    for tensor in shapeless:
        tensor.shape.SetInParent()
    onnx.checker.check_model(model)
    for tensor in shapeless:
        tensor.ClearField("shape")


def _every_graph(model: ModelProto) -> list[GraphProto]:
    return [model.graph, *_repair.graphs_within(model.graph)]


def _standard_nodes(model: ModelProto) -> list[NodeProto]:
    return [node for graph in _every_graph(model) for node in graph.node if not node.domain]


def _typed(model: ModelProto) -> set[str]:
    names = {""}
    for graph in _every_graph(model):
        values = (*graph.input, *graph.value_info, *graph.output)
        names.update(value.name for value in values if value.type.WhichOneof("value"))
        names.update(tensor.name for tensor in graph.initializer)
    return names


def _hide_unknown(model: ModelProto, graph: Graph) -> None:
    """Takes from the checker, which stops at the first, what ONNX itself does not define."""
    for node in _standard_nodes(model):
        if not onnx.defs.has(node.op_type, graph.opset):
            node.domain = _UNKNOWN_DOMAIN
            continue
        defined = onnx.defs.get_schema(node.op_type, graph.opset).attributes
        for attribute in [a for a in node.attribute if a.name not in defined]:
            graph.unsupported.add(f"attribute {attribute.name!r} of {node.op_type}")
            node.attribute.remove(attribute)


def _has_body(operator: str, opset: int) -> bool:
    if not onnx.defs.has(operator, opset):
        return False
    schema: Any = onnx.defs.get_schema(operator, opset)
    versions = schema.function_opset_versions + schema.context_dependent_function_opset_versions
    return any(version <= opset for version in versions)


def _operator_name(node: NodeProto) -> str:
    is_standard = node.domain in ("", _UNKNOWN_DOMAIN)
    return node.op_type if is_standard else f"{node.domain}.{node.op_type}"


def _add_typing_functions(model: ModelProto) -> None:
    """ONNX infers no types past an operator that it lacks, unless that is given as a function.

    These functions have the right types, and unknown shapes. They are never run.
    """
    functions = {}
    for node in (node for graph in _every_graph(model) for node in graph.node):
        entry = OPERATORS.get(_operator_name(node)) if node.domain else None
        if entry and entry.typed_as is not None:
            inputs, outputs = (
                [f"{side}{i}" for i in range(len(names))]
                for side, names in (("x", node.input), ("y", node.output))
            )
            like = inputs[entry.typed_as]
            body = [helper.make_node("Shape", [like], ["axes"])]
            body += [helper.make_node("Squeeze", [like, "axes"], [y]) for y in outputs]
            node.overload = f"{len(inputs)},{len(outputs)}"
            opsets = [helper.make_opsetid("", 21)]
            functions[node.op_type, node.overload] = helper.make_function(
                node.domain, node.op_type, inputs, outputs, body, opsets, overload=node.overload
            )
    model.functions.extend(functions.values())


def _expanded(model: ModelProto, opset: int) -> ModelProto:
    """With the type of each value, and with ONNX's own definitions of what the table lacks."""
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    for _ in range(_MOST_NESTED_FUNCTIONS):
        _add_typing_functions(model)
        model = onnx.shape_inference.infer_shapes(model, check_type=True)
        del model.functions[:]  # The inliner would refuse their opset, unless it is the model's.
        functions, typed = set(), _typed(model)
        for node in _standard_nodes(model):
            if node.op_type in OPERATORS or not _has_body(node.op_type, opset):
                continue
            if typed.issuperset(node.input):
                functions.add(("", node.op_type))
            else:  # It follows an unknown operator, and would stop the inliner.
                node.domain = _UNKNOWN_DOMAIN
                node.op_type += ", on a value of unknown type"
        if not functions:
            break
        model = onnx.inliner.inline_selected_functions(
            model, sorted(functions), inline_schema_functions=True
        )
    return model


def _type_name(element: int) -> str:
    known = element in TensorProto.DataType.values()
    return str(TensorProto.DataType.Name(element)).lower() if known else f"number {element}"


def _attribute(attribute: AttributeProto, source: Source) -> Any:
    value = helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.TENSOR:
        return source.constant(value).load()
    if attribute.name == "seed":  # Each run takes the node's next seed, whichever plan it uses.
        return Seeds(repr(value).encode())
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _literal(node: NodeProto, source: Source) -> Constant | None:
    """The value of a Constant node, unless it is text."""
    if node.op_type != "Constant" or node.domain or len(node.attribute) != 1:
        return None
    (attribute,) = node.attribute
    if attribute.name == "value":
        return source.constant(attribute.t)
    if attribute.name == "sparse_value":
        return source.dense(attribute.sparse_tensor)
    types = {"value_float": TensorProto.FLOAT, "value_int": TensorProto.INT64}
    if (element := types.get(attribute.name.removesuffix("s"))) is None:
        return None
    value = np.array(_attribute(attribute, source), helper.tensor_dtype_to_np_dtype(element))
    return Constant(element, value.shape, value.copy)


def _value_type(declared: onnx.TypeProto) -> str | None:
    """A sequence of tensors has the type of its items."""
    if declared.sequence_type.elem_type.HasField("tensor_type"):
        declared = declared.sequence_type.elem_type
    if (kind := declared.WhichOneof("value")) not in (None, "tensor_type"):
        return str(kind).removesuffix("_type")
    element = declared.tensor_type.elem_type
    return _type_name(element) if element else None


def _with_subgraphs(
    proto: NodeProto, node: Node, graph: Graph, names: Mapping[str, str], source: Source
) -> list[Node]:
    """Adds the subgraphs' nodes, and gives those that take the place of an If, a Loop or a Scan."""
    attributes = dict(node.attributes)
    captured = [names[name] for name in sorted(_repair.reads(proto)) if name in names]
    if node.operator == "If":
        branches = attributes["then_branch"], attributes["else_branch"]
        choices = [_flatten(branch, graph, names, source)[1] for branch in branches]
        control = Control(1, [], captured)
        rows = zip(node.outputs, *choices, strict=False)
        return [Node("If", node.inputs + pair, [output], {}, control) for output, *pair in rows]
    parameters, results = _flatten(body := attributes.pop("body"), graph, names, source)
    attributes["declared"] = [_input(value) for value in body.output]
    control = Control(len(node.inputs), parameters, captured)
    return [Node(node.operator, node.inputs + results, node.outputs, attributes, control)]


def _flatten(
    body: GraphProto, graph: Graph, outer: Mapping[str, str], source: Source
) -> tuple[list[str], list[str]]:
    """Adds a graph's nodes, and gives its inputs and outputs. `outer` renames what it can see."""
    own = [value.name for value in (*body.input, *body.initializer)]
    own += [sparse.values.name for sparse in body.sparse_initializer]
    own += [name for node in body.node for name in node.output if name]
    # The main graph comes first, and so keeps the names that the caller knows.
    names = {**outer, **{name: graph.new_name(name) for name in dict.fromkeys(own)}, "": ""}

    for tensor in body.initializer:
        graph.constants[names[tensor.name]] = source.constant(tensor)
    for sparse in body.sparse_initializer:
        graph.constants[names[sparse.values.name]] = source.dense(sparse)
    for node in body.node:
        inputs, outputs = ([names[name] for name in side] for side in (node.input, node.output))
        if constant := _literal(node, source):
            graph.constants[outputs[0]] = constant
            continue
        attributes = {a.name: _attribute(a, source) for a in node.attribute}
        flat = Node(_operator_name(node), inputs, outputs, attributes)
        has_subgraphs = flat.operator in ("If", "Loop", "Scan")
        added = _with_subgraphs(node, flat, graph, names, source) if has_subgraphs else [flat]
        graph.nodes += added

    if missing := [value.name for value in body.output if value.name not in names]:
        raise ValueError(f"nothing makes the output {missing[0]}")
    for value in (*body.input, *body.value_info, *body.output):
        if kind := _value_type(value.type):
            graph.types[names[value.name]] = kind
    return [names[value.name] for value in body.input], [names[value.name] for value in body.output]


def _input(value: onnx.ValueInfoProto) -> Input:
    is_sequence = value.type.HasField("sequence_type")
    tensor = (value.type.sequence_type.elem_type if is_sequence else value.type).tensor_type
    shape = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param
        for dim in tensor.shape.dim
    )
    declared = shape if tensor.HasField("shape") else None
    return Input(value.name, tensor.elem_type, declared, is_sequence)


def _graph(whole: ModelProto, source: Source) -> Graph:
    if not whole.HasField("graph") or not whole.opset_import:
        raise ValueError("it has no graph, or names no opset")
    model, weights = _without_weights(whole, source)
    _repair.repair(model)
    _embed_tensors(model, source)
    graph = Graph(_repair.opsets(model)[""], constants=weights)
    _hide_unknown(model, graph)
    _check(model)
    # Added only now, since the checker would demand their shapes, which follow from the rest.
    model.graph.output.extend(onnx.ValueInfoProto(name=x.name) for x in whole.graph.output)
    _, graph.outputs = _flatten(_expanded(model, graph.opset).graph, graph, {}, source)
    for declared in {value.name: _input(value) for value in whole.graph.input}.values():
        if declared.name not in graph.constants:
            graph.inputs.append(declared)
        elif whole.ir_version > 3:  # Until then, every initializer had to be listed as an input.
            graph.optional[declared.name] = declared
    graph.types.update((name, _type_name(c.type)) for name, c in graph.constants.items())
    return graph


def load(source: Source) -> Graph:
    whole = source.read()
    try:
        return _graph(whole, source)
    except DAMAGED as error:
        raise invalid("the model is not valid", error) from None
