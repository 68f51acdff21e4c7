"""Publishes a module's parameters by their content, as one copy for a user's processes."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from .. import _c, _evaluate, _identity, _publish, _sharing, _transfer, _types
from .._array import Array
from .._errors import Error
from .._graph import Node
from . import _host, _layout, _storage
from ._errors import translated
from ._layout import layout_of
from ._storage import DEVICE, NAME, Storage, allocation_of

Module = TypeVar("Module", bound=torch.nn.Module)

# A whole checkpoint may be one storage, and too large for one array. Beyond this size, only
# parameters that overlap stay together.
_MOST_JOINED_BYTES = 1 << 30
_LARGEST_ITEM = 16


@dataclasses.dataclass
class _Span:
    """The bytes of one storage that some parameters view. It becomes one published array."""

    storage: Storage
    start: int
    stop: int
    parameters: list[torch.Tensor]

    def take(self, other: _Span) -> bool:
        """Adds a span that starts no earlier, if the two belong together."""
        is_alike = other.parameters[0].dtype == self.parameters[0].dtype
        is_small = other.stop - self.start <= _MOST_JOINED_BYTES
        if other.start >= self.stop and not (is_alike and is_small):
            return False
        if not is_alike:
            self.start -= self.start % _LARGEST_ITEM
        self.stop = max(self.stop, other.stop)
        self.parameters += other.parameters
        return True

    def array(self) -> tuple[int, tuple[int, ...]]:
        """Its type and shape, which are its parameter's own if possible."""
        first, nbytes = self.parameters[0], self.stop - self.start
        dtype = first.dtype if all(x.dtype == first.dtype for x in self.parameters) else torch.uint8
        type_ = _layout.TYPES.get(dtype) or _layout.UNSIGNED[min(dtype.itemsize, 8)]
        layout, count = layout_of(first), nbytes // _types.size(type_)
        _storage.require_room(count)
        shape = layout.shape if first.is_contiguous() else [layout.shape[a] for a in layout.axes]
        fits = len(shape) <= _c.MAX_RANK and math.prod(shape) == count
        return type_, tuple(shape) if fits else (count,)

    def _host_bytes(self) -> NDArray[np.uint8]:
        return _host.bytes_in(self.storage, self.start, self.stop - self.start)

    def node(self) -> Node:
        """A whole storage that is on the device already is not copied."""
        type_, shape = self.array()
        if self.storage.device.type != NAME:
            return _transfer.to_device(type_, shape, self._host_bytes())
        layout = _layout.contiguous(_layout.DTYPES[type_], shape)
        offset = self.start // _types.size(type_)
        return _layout.read(allocation_of(self.storage).node, layout._replace(offset=offset))

    def pieces(self) -> Iterator[NDArray[np.uint8]]:
        if self.storage.device.type != NAME:
            return _identity.split(self._host_bytes())
        return _identity.downloaded(_evaluate.stored(self.node()))

    def views_on(self, node: Node) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Each parameter, with the same view of the published array."""
        storage = _storage.new_storage(node.nbytes, node)
        for x in self.parameters:
            offset = int(x.storage_offset()) - self.start // x.itemsize
            view = _storage.tensor_on(storage, layout_of(x)._replace(offset=offset))
            torch._C._set_conj(view, x.is_conj())
            torch._C._set_neg(view, x.is_neg())
            yield x, view


def _spans(parameters: Iterable[torch.Tensor]) -> list[_Span]:
    by_storage: dict[int, list[_Span]] = {}
    for x in parameters:
        storage, start = x.untyped_storage(), int(x.storage_offset()) * x.itemsize
        span = _Span(storage, start, layout_of(x).nbytes, [x])
        by_storage.setdefault(storage._cdata, []).append(span)
    spans: list[_Span] = []
    for each in by_storage.values():
        first, *rest = sorted(each, key=lambda span: span.start)
        spans.append(first)
        for span in rest:
            if not spans[-1].take(span):
                spans.append(span)
    return spans


def _attach(spans: list[_Span], expire_after: float | None) -> list[Node]:
    pieces = (piece for span in spans for piece in span.pieces())
    digest = _identity.of_pieces([span.array() for span in spans], pieces)
    sources = spans.copy()

    def load() -> dict[str, Array]:
        if not sources:
            cause = "share() keeps no copy on the CPU, and no other process has published them"
            raise Error("E_DEVICE_LOST", cause, "Load the module again, and share it.")
        return {str(i): Array(span.node()) for i, span in enumerate(sources)}

    try:
        name, content = f"torch-{digest[:32]}", digest.encode()
        arrays = _sharing.load_shared(name, load, content=content, expire_after=expire_after)
    finally:
        sources.clear()  # The arrays keep `load`, to call it after the daemon restarts.
    return [arrays[str(i)]._node for i in range(len(spans))]


def _check(module: torch.nn.Module) -> None:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(
            f"share() takes a torch.nn.Module, not a {type(module).__name__}\n"
            "Fix: Give the model itself, or put tensors in a torch.nn.ParameterDict."
        )
    for name, x in (*module.named_parameters(), *module.named_buffers()):
        if torch.nn.parameter.is_lazy(x) or x.is_meta:
            problem, fix = "has no values yet", "Load its weights, or run a lazy module once, first"
        elif not x.is_cpu and x.device.type != NAME:
            problem, fix = f"is on {x.device}", "Move the module with cpu() first"
        elif x.layout != torch.strided or x.is_quantized or x.is_nested or _wraps_others(x):
            problem, fix = "is not a plain dense tensor", "Convert it to one first"
        else:
            continue
        raise ValueError(f"the module cannot be shared, since {name!r} {problem}\nFix: {fix}.")


def _wraps_others(x: torch.Tensor) -> bool:
    return bool(torch._C._dispatch_keys(x).has(torch._C.DispatchKey.Python))


def share(module: Module, *, expire_after: float | None = 300) -> Module:
    """Moves a module to the device, with one copy of its parameters for all this user's processes.

    The parameters are frozen, and writing to one raises. Processes share a copy if their parameters
    have the same bytes, and only the first uploads them. Buffers stay private. The copy is freed
    once no process has had it for `expire_after` seconds, or never if that is None.

    The module is changed in place and returned. If this raises, its values have not moved.
    """
    _check(module)
    try:
        _publish.expiry_ms(expire_after)
    except Error as error:
        raise ValueError(str(error)) from None
    parameters = list(module.parameters())
    with translated(), torch.no_grad():
        buffers = {id(x): x.to(DEVICE) for x in module.buffers()}
        moves: list[tuple[torch.Tensor, torch.Tensor]]
        moves = [(x, x.to(DEVICE)) for x in parameters if not x.numel()]
        if spans := _spans(x for x in parameters if x.numel()):
            for span, node in zip(spans, _attach(spans, expire_after), strict=True):
                moves += span.views_on(node)
    for x, moved in moves:
        x.requires_grad, x.grad = False, None
        x.data = moved
    for part in module.modules():
        for name, buffer in part._buffers.items():
            if buffer is not None:
                part._buffers[name] = buffers[id(buffer)]
    return module
