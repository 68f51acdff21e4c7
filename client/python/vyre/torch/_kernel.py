"""The kernels that PyTorch's dispatcher calls. Each call adds one step to the lazy graph.

An op is traced the first time that it is called with some layouts and settings. Later calls find
that trace by its key, and apply its formula to the nodes of their own tensors.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves, tree_map_only

from .. import _c, _graph, _types
from .._c import lib
from .._errors import Error
from .._evaluate import NoValueError
from .._graph import Input, Node, Recipe
from .._native import NoAllocationError, describe
from .._registry import Memo
from . import _fallback, _host, _random, _storage, _trace, _undo
from ._errors import NoKernelError, from_vyre, translated
from ._storage import allocation_of
from ._trace import Output, Trace

Tensor = torch.Tensor
Function = Callable[..., Any]
# Runs a call, given its tensors, its nodes, and its positional and named arguments.
_Plan = Callable[[list[Tensor], list[Node], tuple[Any, ...], dict[str, Any]], Any]

# With these, the library says that it cannot express a call.
_REFUSALS = frozenset(("E_ARGUMENT", "E_LIMIT", "E_SHAPE", "E_TYPE", "E_UNSUPPORTED"))
_TAKE_HOST_INDICES = ("aten::index", "aten::_index_put_impl", "aten::_unsafe_index")


@functools.cache
def _plain_cells(type_: int) -> frozenset[int]:
    numbers = (0, 1, -1, 2, 0.5, math.inf, -math.inf) if type_ >= _types.F16 else (0, 1)
    return frozenset(_types.cell(type_, number) for number in numbers)


def is_plain(node: Node) -> bool:
    """Whether it is a number that is compiled in. Others, such as lengths and learning rates, are
    run-time scalars, so that a new value needs no new pipeline."""
    return node.cell in _plain_cells(node.type)


def _emit(
    builder: int, values: list[int], recipe: Recipe, constants: tuple[tuple[int, int] | None, ...]
) -> list[int]:
    rest = iter(values)
    inputs = [lib.vyre_const(builder, *known) if known else next(rest) for known in constants]
    return recipe.emit(builder, inputs)


def _lazy_plan(trace: Trace, untraced: _Plan) -> _Plan:
    """Adds the whole trace to the graph as one step."""
    inputs = [node for node in trace.inputs if not is_plain(node)]
    numbers = [node for node in inputs if node not in trace.places]
    if any(node.cell is None for node in numbers):
        return untraced  # It uploads data, which would not outlive the connection.
    constants = tuple((x.type, x.cell) if is_plain(x) else None for x in trace.inputs)
    specs = tuple(Input(_c.IN, node.type, node.shape) for node in inputs)
    weight = max(1, sum(not f.is_view and f.weight for f, _ in trace.recipe.calls))
    formula = _graph.formula((_emit, trace.recipe, constants), specs, weight=weight)
    formula.is_acyclic, apply = True, formula.apply
    places = trace.places | {node: i for i, node in enumerate(numbers, len(trace.places))}
    pick = _trace.picker([places[x] for x in inputs])
    updated, key_count = trace.updated, trace.key_count

    def general(tensors: list[Tensor], nodes: list[Node], args: Any, kwargs: Any) -> Any:
        targets = [allocation_of(tensors[i]) for i in updated]
        if len(targets) > 1 and len(set(targets)) < len(targets):
            return untraced(tensors, nodes, args, kwargs)
        for target in targets:
            _storage.require_writable(target.node)
        if key_count:
            nodes += _random.draw_keys(key_count, kwargs.get("generator"))
        results = apply(pick(nodes + numbers)) if trace.recipe.results else []
        for target, node in zip(targets, results, strict=False):
            if not _graph.scope.get():
                _undo.note(target, node)
            _storage.replace(target, node)
        return trace.results(tensors, results[len(updated) :])

    first = trace.outputs[0] if len(trace.outputs) == 1 else None
    is_single = type(first) is Output and trace.makers and trace.assemble([first]) is first
    if updated or key_count or not is_single:
        return general
    (make,) = trace.makers
    return lambda _tensors, nodes, _args, _kwargs: make(apply(pick(nodes + numbers))[0])


def _reason(error: Exception) -> str:
    """Why the device cannot run a call. A failure of the daemon or of memory is raised."""
    if isinstance(error, torch.OutOfMemoryError | torch.AcceleratorError):
        raise error
    if isinstance(error, Error):
        if error.code not in _REFUSALS:
            raise from_vyre(error) from None
        return error.cause
    # A decomposition may refuse a call that is wrong, or only one that it does not handle.
    return str(error).partition("\n")[0]


def _plan(op: OpOverload, function: Function, numbers: bool, args: Any, kwargs: Any) -> _Plan:
    def on_cpu(reason: str) -> _Plan:
        return lambda _tensors, _nodes, args, kwargs: _fallback.on_cpu(op, args, kwargs, reason)

    def untraced(tensors: list[Tensor], nodes: list[Node], args: Any, kwargs: Any) -> Any:
        try:
            with _trace.below_autograd():
                return function(*args, **kwargs)
        except (NoKernelError, Error) as error:
            if isinstance(error, NoValueError):
                raise
            return on_cpu(_reason(error))(tensors, nodes, args, kwargs)

    def reading(tensors: list[Tensor], nodes: list[Node], args: Any, kwargs: Any) -> Any:
        _storage.flush()
        return untraced(tensors, nodes, args, kwargs)

    try:
        with _trace.below_autograd():
            return _lazy_plan(_trace.trace(function, args, kwargs, numbers=numbers), untraced)
    except NoValueError:
        return reading
    except Exception as error:
        reason = _reason(error)
        if _graph.scope.get():  # It may have failed only because of the op that called it.
            raise NoKernelError(reason) from error
        return on_cpu(reason)


def _with_host_tensors(op: OpOverload, run: Function, args: Any, kwargs: Any) -> Any:
    """As on CUDA, single values and indices may be on the CPU."""
    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
    has_floats = any(x.ndim and x.is_floating_point() for x in tensors)
    updated = _fallback.updated_by(op, args, kwargs)
    indices = args[1] if op.name().startswith(_TAKE_HOST_INDICES) and type(args[1]) is list else []

    def moved(x: Tensor) -> Tensor:
        if _fallback.is_ours(x):
            allocation_of(x)  # It raises if the tensor has none.
            return x
        may_move = not x.ndim or any(x is index for index in indices)
        if not x.is_cpu or not may_move or any(x is y for y in updated):
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found at least two devices, "
                f"{_storage.DEVICE} and {x.device}, in {op.name()}\n"
                f'Fix: Move them with to("{_storage.NAME}").'
            )
        # Here its type has no effect on the result's, and PyTorch too computes in f32.
        return _host.upload(x.float() if x.dtype == torch.float64 and has_floats else x)

    with _trace.below_autograd(), translated():
        args, kwargs = tree_map_only(Tensor, moved, (args, kwargs))
    return run(*args, **kwargs)


def kernel(op: OpOverload, function: Function, *, numbers: bool = False) -> Function:
    """The kernel for an op that `function` implements. See `_trace.trace` for `numbers`."""
    plans = Memo[_Plan]()
    default_dtype = torch.get_default_dtype

    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            key, tensors, nodes = describe(default_dtype(), args, kwargs, numbers)
        except NoAllocationError:
            return _with_host_tensors(op, run, args, kwargs)
        except (Error, RuntimeError) as error:  # A number is too large, or DLPack lacks a type.
            return _fallback.on_cpu(op, args, kwargs, _reason(error))
        if (plan := plans.get(key)) is None:
            for x in tensors:
                allocation_of(x)  # If it raises, the fault is this tensor's and not the key's.
            plans.note(key, plan := _plan(op, function, numbers, args, kwargs))
        return plan(tensors, nodes, args, kwargs)

    def run_updating(*args: Any, **kwargs: Any) -> Any:
        with _storage.state.updating:
            return run(*args, **kwargs)

    return run_updating if op._schema.is_mutable else run
