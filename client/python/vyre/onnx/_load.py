"""Checks a ModelProto, expands its functions, and makes a flat graph of it."""

from __future__ import annotations

import collections
import math
import os
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, helper

from .._errors import Error
from ._graph import Constant, Graph, Host, Input, Node
from ._table import OPERATORS

Source = ModelProto | bytes | str | os.PathLike[str]

# Larger constants are kept out of the copies that ONNX's checker, inliner and inference make.
_MOST_COPIED = 256
_MOST_NESTED_FUNCTIONS = 16
_UNKNOWN_DOMAIN = "vyre.unknown"
# What the onnx package raises for a damaged model. A name that is not UTF-8 gives a TypeError.
_INVALID = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    RuntimeError,
    TypeError,
    ValueError,
)


def _invalid(what: str, error: Exception) -> Error:
    # The message quotes the model's own names.
    reason = repr(" ".join(str(error).split()))[1:-1]
    return Error("E_ARGUMENT", f"{what}: {reason}", "Export it again, or upgrade the onnx package.")


def _read(source: Source) -> tuple[ModelProto, str]:
    """The model, and the folder of its external data."""
    if isinstance(source, ModelProto):
        return source, ""
    try:
        if isinstance(source, bytes):
            return ModelProto.FromString(source), ""
        return ModelProto.FromString(Path(source).read_bytes()), str(Path(source).parent)
    except OSError as error:
        cause = f"cannot read {error.filename!r}: {error.strerror}"
        raise Error("E_IO", cause, "Give the path of an ONNX file.") from None
    except DecodeError as error:
        raise _invalid("the model is not in ONNX's format", error) from None


def _constant(tensor: TensorProto, folder: str) -> Constant:
    def load() -> Host:
        try:
            return onnx.numpy_helper.to_array(tensor, folder)
        except (*_INVALID, OSError) as error:
            raise _invalid(f"the model's tensor {tensor.name!r} cannot be read", error) from None

    return Constant(tensor.data_type, tuple(tensor.dims), load)


def _without_weights(model: ModelProto, folder: str) -> tuple[ModelProto, dict[str, Constant]]:
    """A copy in which the large constants have become inputs, and those constants."""
    kept, weights = [], {}
    inputs = {value.name: value for value in model.graph.input}
    for tensor in model.graph.initializer:
        if math.prod(tensor.dims) <= _MOST_COPIED and not tensor.external_data:
            kept.append(tensor)
            continue
        weights[tensor.name] = _constant(tensor, folder)
        inputs[tensor.name] = helper.make_tensor_value_info(
            tensor.name, tensor.data_type, tensor.dims
        )
    graph = GraphProto(
        name="model",
        node=model.graph.node,
        input=inputs.values(),
        initializer=kept,
        sparse_initializer=model.graph.sparse_initializer,
    )
    copy = ModelProto(
        ir_version=model.ir_version,
        opset_import=[*model.opset_import, helper.make_opsetid(_UNKNOWN_DOMAIN, 1)],
        graph=graph,
        functions=model.functions,
    )
    return copy, weights


def _every_graph(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from _every_graph(attribute.g)


def _standard_nodes(model: ModelProto) -> list[NodeProto]:
    return [node for graph in _every_graph(model.graph) for node in graph.node if not node.domain]


def _typed(model: ModelProto) -> set[str]:
    names = {""}
    for graph in _every_graph(model.graph):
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


def _expanded(model: ModelProto, opset: int) -> ModelProto:
    """With the type of each value, and with ONNX's own definitions of what the table lacks."""
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    for _ in range(_MOST_NESTED_FUNCTIONS):
        model = onnx.shape_inference.infer_shapes(model, check_type=True)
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


def _attribute(attribute: AttributeProto, folder: str) -> Any:
    value = helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.TENSOR:
        return _constant(value, folder).load()
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _literal(node: NodeProto, folder: str) -> Constant | None:
    """The value of a Constant node, unless it is sparse or text."""
    if node.op_type != "Constant" or node.domain or len(node.attribute) != 1:
        return None
    (attribute,) = node.attribute
    if attribute.name == "value":
        return _constant(attribute.t, folder)
    types = {"value_float": TensorProto.FLOAT, "value_int": TensorProto.INT64}
    if (element := types.get(attribute.name.removesuffix("s"))) is None:
        return None
    value = np.array(_attribute(attribute, folder), helper.tensor_dtype_to_np_dtype(element))
    return Constant(element, value.shape, value.copy)


def _flatten(
    source: GraphProto, graph: Graph, outer: MutableMapping[str, str], folder: str
) -> list[str]:
    """Adds a graph's nodes, and gives its outputs. `outer` renames the values that it can see.

    Both branches of an If are added, and the If then only chooses between their outputs.
    """
    names = collections.ChainMap({}, outer)

    def define(name: str) -> str:
        if name and name not in names:
            names[name] = graph.new_name(name)
        return name and names[name]

    for tensor in source.initializer:
        graph.constants[define(tensor.name)] = _constant(tensor, folder)
    for sparse in source.sparse_initializer:
        graph.unsupported.add(f"sparse tensor {define(sparse.values.name)!r}")
    for node in source.node:
        inputs, outputs = [define(name) for name in node.input], list(map(define, node.output))
        if constant := _literal(node, folder):
            graph.constants[outputs[0]] = constant
            continue
        attributes = {a.name: _attribute(a, folder) for a in node.attribute}
        if (node.domain, node.op_type) == ("", "If"):
            branches = attributes["then_branch"], attributes["else_branch"]
            choices = [_flatten(branch, graph, names, folder) for branch in branches]
            for output, *pair in zip(outputs, *choices, strict=False):
                graph.nodes.append(Node("If", inputs + pair, [output]))
            continue
        prefix = "" if node.domain in ("", _UNKNOWN_DOMAIN) else f"{node.domain}."
        graph.nodes.append(Node(prefix + node.op_type, inputs, outputs, attributes))

    for value in (*source.input, *source.value_info, *source.output):
        kind = value.type.WhichOneof("value")
        if kind and kind != "tensor_type":
            graph.types[define(value.name)] = kind.removesuffix("_type")
        elif element := value.type.tensor_type.elem_type:
            graph.types[define(value.name)] = _type_name(element)
    return [define(value.name) for value in source.output]


def _input(value: onnx.ValueInfoProto) -> Input:
    tensor = value.type.tensor_type
    shape = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param
        for dim in tensor.shape.dim
    )
    return Input(value.name, tensor.elem_type, shape)


def _graph(whole: ModelProto, folder: str) -> Graph:
    versions = [entry.version for entry in whole.opset_import if entry.domain in ("", "ai.onnx")]
    graph = Graph(opset=max(versions, default=1))
    model, graph.constants = _without_weights(whole, folder)
    _hide_unknown(model, graph)
    onnx.checker.check_model(model)
    # Added only now, since the checker would demand their shapes, which follow from the rest.
    model.graph.output.extend(onnx.ValueInfoProto(name=x.name) for x in whole.graph.output)
    model = _expanded(model, graph.opset)

    # The names that the caller sees are reserved first, so that no branch takes one.
    public = dict.fromkeys(value.name for value in (*model.graph.input, *model.graph.output))
    graph.outputs = _flatten(model.graph, graph, {n: graph.new_name(n) for n in public}, folder)
    graph.inputs = [_input(x) for x in model.graph.input if x.name not in graph.constants]
    graph.types.update((name, _type_name(c.type)) for name, c in graph.constants.items())
    defined = {*graph.makers(), *graph.constants, *(declared.name for declared in graph.inputs)}
    if not graph.unsupported and (missing := [n for n in graph.outputs if n not in defined]):
        raise ValueError(f"nothing makes the output {missing[0]}")
    return graph


def load(source: Source) -> Graph:
    whole, folder = _read(source)
    try:
        return _graph(whole, folder)
    except _INVALID as error:
        raise _invalid("the model is not valid", error) from None
