"""Mends what ONNX's checker objects to, or is misled by, in models that onnxruntime runs."""

from __future__ import annotations

import heapq
from collections.abc import Iterator

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, helper

Body = GraphProto | FunctionProto


def _subgraphs(node: NodeProto) -> list[GraphProto]:
    return [a.g for a in node.attribute if a.type == AttributeProto.GRAPH]


def graphs_within(body: Body) -> Iterator[GraphProto]:
    for node in body.node:
        for graph in _subgraphs(node):
            yield graph
            yield from graphs_within(graph)


def every_body(model: ModelProto) -> list[Body]:
    """The main graph, the functions, and all the graphs within them."""
    tops: list[Body] = [model.graph, *model.functions]
    return tops + [graph for top in tops for graph in graphs_within(top)]


def reads(node: NodeProto) -> set[str]:
    """Its inputs, and what its subgraphs take from outside themselves."""
    names = set(node.input)
    for graph in _subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        names |= {value.name for value in graph.output}.union(*map(reads, graph.node)) - own
    return names


def _sort(body: Body) -> None:
    """Puts each node after those that it reads, and otherwise keeps their order."""
    nodes = list(body.node)
    makers = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    needs = [{makers[name] for name in reads(node) if name in makers} for node in nodes]
    readers: list[list[int]] = [[] for _ in nodes]
    for i, needed in enumerate(needs):
        for maker in needed:
            readers[maker].append(i)
    ready, order = [i for i, needed in enumerate(needs) if not needed], []
    while ready:
        order.append(done := heapq.heappop(ready))
        for i in readers[done]:
            needs[i].remove(done)
            if not needs[i]:
                heapq.heappush(ready, i)
    if len(order) < len(nodes):
        stuck = next(node for node, needed in zip(nodes, needs, strict=True) if needed)
        raise ValueError(f"its nodes form a cycle, which a {stuck.op_type} is in or follows")
    if order != sorted(order):
        body.node.extend(nodes[i] for i in order)
        del body.node[: len(nodes)]


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _import_domains(owner: ModelProto | FunctionProto, body: Body, known: dict[str, int]) -> None:
    """Once each, for all the domains that its nodes use."""
    versions = {_domain(entry.domain): entry.version for entry in owner.opset_import}
    for inner in (body, *graphs_within(body)):
        for node in inner.node:
            node.domain = _domain(node.domain)
            versions.setdefault(node.domain, known.get(node.domain, 1))
    del owner.opset_import[:]
    owner.opset_import.extend(helper.make_opsetid(*entry) for entry in versions.items())


def opsets(model: ModelProto) -> dict[str, int]:
    return {"": 1} | {entry.domain: entry.version for entry in model.opset_import}


def repair(model: ModelProto) -> None:
    """Declared shapes go, except the inputs': the rest follow from those, and are often stale."""
    model.ir_version = onnx.IR_VERSION
    _import_domains(model, model.graph, {"": onnx.defs.onnx_opset_version()})
    for function in model.functions:
        _import_domains(function, function, opsets(model))
    for body in reversed(every_body(model)):  # Sorting a body copies the graphs within it.
        del body.value_info[:]
        if isinstance(body, GraphProto):
            body.name = "graph"
            for value in body.output:
                value.ClearField("type")
        _sort(body)
