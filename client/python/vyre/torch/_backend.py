"""The back end of torch.compile."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.backends.registry import register_backend
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves

from ._compiled import Compiled
from ._fallback import is_ours
from ._storage import NAME

aten = torch.ops.aten


def _values(graph: GraphModule) -> list[Any]:
    return tree_leaves([node.meta.get("example_value") for node in graph.graph.nodes])


def _needs_autograd(graph: GraphModule, examples: Sequence[Any]) -> bool:
    """Otherwise Dynamo's own graph is traced, which is ready in half the time."""
    made = [x for x in _values(graph) if isinstance(x, torch.Tensor)]
    given = [x for x in examples if isinstance(x, torch.Tensor)]
    results = tree_leaves(graph.graph.output_node().args)
    returned = [node.meta.get("example_value") for node in results if node is not None]
    return (
        any(x.grad_fn for x in made)
        or any(isinstance(x, torch.Tensor) and x.requires_grad for x in returned)
        or any(type(x) not in (torch.Tensor, torch.nn.Parameter) for x in given)
        or any(node.op in ("get_attr", "call_module") for node in graph.graph.nodes)
    )


def _compile_part(graph: GraphModule, examples: Sequence[Any]) -> Any:
    """One of AOTAutograd's graphs, which updates nothing until its end. Real strides may differ
    from those that it was made with, so a view may need a copy."""
    for node in graph.graph.nodes:
        if node.target in (aten.view.default, aten._unsafe_view.default):
            node.target = aten.reshape.default
    graph.recompile()
    return make_boxed_func(Compiled(graph.forward, examples, counts_updates=False))


def compile_graph(graph: GraphModule, examples: Sequence[Any], **_: Any) -> Callable[..., Any]:
    """`mode` and `options` are Inductor's, and change nothing here."""
    if not _needs_autograd(graph, examples):
        return Compiled(graph.forward, examples, counts_updates=True).__call__
    backend = aot_autograd(
        fw_compiler=_compile_part,
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )
    compiled: Callable[..., Any] = backend(graph, examples)
    return compiled


def register() -> None:
    register_backend(compile_graph, NAME)
    # Plain torch.compile cannot choose a back end by device, and Inductor has no code for it.
    default = torch._TorchCompileInductorWrapper
    inductor = default.__call__

    @functools.wraps(inductor)
    def by_device(self: Any, graph: GraphModule, examples: Sequence[Any], **kwargs: Any) -> Any:
        if any(map(is_ours, [*examples, *_values(graph)])):
            return compile_graph(graph, examples)
        return inductor(self, graph, examples, **kwargs)

    default.__call__ = by_device  # type: ignore[method-assign,assignment]
