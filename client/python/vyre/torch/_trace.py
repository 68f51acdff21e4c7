"""Records what a function of tensors does, by calling it once on stand-ins.

One op, a decomposition into many, and a whole compiled graph are all recorded in this way.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch.utils import _pytree

from .. import _evaluate, _graph, _types
from .._calls import Shape
from .._graph import Node, Recipe
from . import _storage
from ._errors import NoKernelError
from ._layout import Layout, layout_of
from ._random import RandomScope
from ._storage import NAME, allocation_of

_Item = TypeVar("_Item")

NUMBER_TYPES = {bool: _types.BOOL, int: _types.I64, float: _types.F32}


class Number(NamedTuple):
    """Stands for a Python number that may be different in each call."""

    example: _types.Number
    node: Node


class Output(NamedTuple):
    """A result. Its storage is an argument's, or else one of the new ones that follow those."""

    storage: int
    layout: Layout | None  # None for the tensor that the storage came with.


class Trace(NamedTuple):
    """The recipe gives the new values of the updated arguments, then those of the new storages."""

    recipe: Recipe
    inputs: list[Node]
    result_specs: list[tuple[int, Shape]]  # Each one's type and shape.
    # The place of each input that changes, among the arguments' nodes and then the random keys.
    places: dict[Node, int]
    key_count: int
    updated: list[int]  # Among the arguments' tensors.
    makers: list[Callable[[Node], torch.Tensor]]  # For the new storages.
    outputs: list[Any]  # Each is an Output or a constant.
    assemble: Callable[[list[Any]], Any]

    def results(self, tensors: Sequence[torch.Tensor], nodes: Sequence[Node]) -> Any:
        """What the function returns, given the values of the new storages."""
        owners = [*tensors, *[make(node) for make, node in zip(self.makers, nodes, strict=True)]]
        values = self.outputs.copy()
        for i, output in enumerate(values):
            if type(output) is Output:
                x, layout = owners[output.storage], output.layout
                values[i] = _storage.tensor_on(x.untyped_storage(), layout) if layout else x
        return self.assemble(values)


def picker(places: list[int]) -> Callable[[Sequence[_Item]], list[_Item]]:
    """Gives the items at these places."""
    if len(places) < 2:
        return lambda items: [items[i] for i in places]
    pick = operator.itemgetter(*places)
    return lambda items: list(pick(items))


@contextlib.contextmanager
def below_autograd() -> Iterator[None]:
    """Calls go straight to the device's kernels, as they do from a kernel in C++."""
    below = torch._C._AutoDispatchBelowAutograd, torch._C._DisableAutocast
    with below[0](), below[1](), torch._C.DisableTorchFunction():
        yield


class _StandIns:
    """Takes arguments in the order of `_native.describe`."""

    def __init__(self, numbers: bool) -> None:
        self._numbers = numbers
        self.tensors: list[torch.Tensor] = []
        self.values: list[Node] = []  # What the tensors' storages hold at first.
        self.nodes: list[Node] = []  # Of tensors and numbers.

    def of(self, values: Iterable[Any]) -> list[Any]:
        return [self._one(x) for x in values]

    def _one(self, x: Any) -> Any:
        if isinstance(x, torch.Tensor):
            value = allocation_of(x).node
            self.values.append(node := Node(value.type, value.shape))
            self.nodes.append(node)
            self.tensors.append(_storage.maker(x.untyped_storage().nbytes(), layout_of(x))(node))
            return self.tensors[-1]
        if self._numbers and type(x) in NUMBER_TYPES:
            self.nodes.append(Node(NUMBER_TYPES[type(x)], ()))
            return Number(x, self.nodes[-1])
        return self.of(x) if type(x) is list and x and type(x[0]) is not int else x


def _assembler(spec: Any) -> Callable[[list[Any]], Any]:
    if spec.is_leaf():
        return operator.itemgetter(0)
    is_flat = spec.num_nodes == spec.num_leaves + 1 and spec.type in (list, tuple)
    assemble: Callable[[list[Any]], Any] = spec.type if is_flat else spec.unflatten
    return assemble


def _outputs(
    leaves: list[Any], tensors: list[torch.Tensor]
) -> tuple[list[Any], list[torch.Tensor]]:
    """Each result as an Output or a constant, and the first result on each new storage."""
    owners = tensors.copy()
    places = {x.untyped_storage()._cdata: i for i, x in enumerate(owners)}
    outputs = []
    for x in leaves:
        if isinstance(x, torch.Tensor):
            if x.device.type != NAME:
                raise NoKernelError("a result is not on the device")
            if x.is_conj() or x.is_neg():
                raise NoKernelError("a result is a conjugated or negated view")
            at = places.setdefault(x.untyped_storage()._cdata, len(owners))
            if at == len(owners):
                owners.append(x)
            x = Output(at, None if x is owners[at] else layout_of(x))
        outputs.append(x)
    return outputs, owners[len(tensors) :]


def trace(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    *,
    numbers: bool = False,
    in_place: bool = False,
) -> Trace:
    """With `numbers`, the function gets a Number for each Python number. With `in_place`, the first
    inputs are the old values of the updated arguments, even if those are not read.

    It raises NoValueError if the function needs the value of a tensor.
    """
    scope, stand_ins = RandomScope(), _StandIns(numbers)
    with scope.entered():
        given = stand_ins.of(args)
        result = function(*given, **dict(zip(kwargs, stand_ins.of(kwargs.values()), strict=True)))
        leaves, spec = _pytree.tree_flatten(result)
        outputs, new = _outputs(leaves, stand_ins.tensors)
        values = [allocation_of(x).node for x in (*stand_ins.tensors, *new)]
    updated = [i for i, value in enumerate(stand_ins.values) if values[i] is not value]
    results = [values[i] for i in updated] + values[len(stand_ins.tensors) :]
    steps = _graph.steps_behind(results, lambda x: bool(x.step and x.step.time <= scope.start))
    first = [stand_ins.values[i] for i in updated if in_place]
    recipe, inputs = _graph.linearize(steps, results, first)
    places = {node: i for i, node in enumerate(stand_ins.nodes + scope.keys)}
    if not all(x in places or x.step or x.region or x.cell is not None for x in inputs):
        raise _evaluate.no_value()
    makers = [_storage.maker(x.untyped_storage().nbytes(), layout_of(x)) for x in new]
    specs = [(node.type, node.shape) for node in results]
    return Trace(
        recipe, inputs, specs, places, len(scope.keys), updated, makers, outputs, _assembler(spec)
    )
