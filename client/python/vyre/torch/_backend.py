"""The back end of torch.compile."""

from __future__ import annotations

import collections
import functools
import importlib
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.backends.registry import register_backend
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._ops import OpOverload, OpOverloadPacket
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointPolicy

from ._compiled import Compiled
from ._fallback import is_ours
from ._storage import NAME

aten = torch.ops.aten


def _values(graph: GraphModule) -> list[Any]:
    return tree_leaves([node.meta.get("example_value") for node in graph.graph.nodes])


def _returns_an_alias(graph: GraphModule, returned: list[Any]) -> bool:
    """Whether a result is a view of an argument or of another result, as autograd must know."""
    given = [node.meta.get("example_value") for node in graph.graph.find_nodes(op="placeholder")]
    tensors = {id(x): x for x in (*given, *returned) if is_ours(x)}.values()
    owners = collections.Counter(x.untyped_storage()._cdata for x in tensors)
    views = (x for x in returned if is_ours(x) and x._is_view())
    return any(owners[x.untyped_storage()._cdata] > 1 for x in views)


def _needs_autograd(graph: GraphModule, examples: Sequence[Any]) -> bool:
    """Otherwise Dynamo's own graph is traced, which is ready in half the time."""
    made = [x for x in _values(graph) if isinstance(x, torch.Tensor)]
    given = [x for x in examples if isinstance(x, torch.Tensor)]
    results = tree_leaves(graph.graph.output_node().args)
    returned = [node.meta.get("example_value") for node in results if node is not None]
    return (
        any(x.grad_fn for x in made)
        or any(isinstance(x, torch.Tensor) and x.requires_grad for x in returned)
        or _returns_an_alias(graph, returned)
        or any(type(x) not in (torch.Tensor, torch.nn.Parameter) for x in given)
        or any(node.op in ("get_attr", "call_module") for node in graph.graph.nodes)
    )


def _has_own_state(node: torch.fx.Node) -> bool:
    """A custom op or a generator of the program's own may give something else in each call."""
    ops = (x for x in (node.target, *node.args) if isinstance(x, OpOverload | OpOverloadPacket))
    is_custom = any(str(op).partition(".")[0] not in ("aten", "prims", NAME) for op in ops)
    return is_custom or node.kwargs.get("generator") is not None


def _runner(graph: GraphModule, examples: Sequence[Any], *, counts_updates: bool) -> Any:
    parts = (part for part in graph.modules() if isinstance(part, GraphModule))
    if any(_has_own_state(node) for part in parts for node in part.graph.nodes):
        return graph.forward
    return Compiled(graph.forward, examples, counts_updates=counts_updates).__call__


def _partition(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """Checkpointing keeps random numbers, since PyTorch can draw them again only on its devices."""
    for node in joint.graph.nodes:
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            for each in (node, *(x for x in node.users if x.target is operator.getitem)):
                if "recompute" in each.meta:
                    each.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return min_cut_rematerialization_partition(joint, *args, **kwargs)


def _compile_part(graph: GraphModule, examples: Sequence[Any]) -> Any:
    """One of AOTAutograd's graphs, which updates nothing until its end. Real strides may differ
    from those that it was made with, so a view may need a copy."""
    for node in graph.graph.nodes:
        if node.target in (aten.view.default, aten._unsafe_view.default):
            node.target = aten.reshape.default
    graph.recompile()
    return make_boxed_func(_runner(graph, examples, counts_updates=False))


def compile_graph(graph: GraphModule, examples: Sequence[Any], **_: Any) -> Callable[..., Any]:
    """`mode` and `options` are Inductor's, and change nothing here."""
    if not _needs_autograd(graph, examples):
        return _runner(graph, examples, counts_updates=True)
    backend = aot_autograd(
        fw_compiler=_compile_part,
        partition_fn=_partition,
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

    def settings(self: Any) -> dict[str, Any]:
        """PyTorch's own takes a second to import all of Inductor, even if nothing uses it."""
        config = importlib.import_module("torch._inductor.config")
        uncopied = {name: getattr(config, name) for name in config._save_config_ignore}
        return {**config._get_dict(ignored_keys=list(uncopied)), **uncopied, **self.config}

    default.__call__ = by_device  # type: ignore[method-assign,assignment]
    default.get_compiler_config = settings  # type: ignore[method-assign]
