"""The table of PyTorch's ops that the device implements, and the decorators that fill it.

Ops are named as in native_functions.yaml. "add.Tensor" is one overload, and "add" is all those that
have no `out` argument. An entry is called with every positional argument of the schema, defaults
included, and with those keyword-only arguments that it declares.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import torch
from torch._ops import OpOverload

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Kind(enum.Enum):
    ARRAYS = enum.auto()  # It takes and gives vyre's arrays.
    TENSORS = enum.auto()  # It calls other ops of PyTorch's.
    UPSTREAM = enum.auto()  # The same, and it is one of PyTorch's own decompositions.


class Entry(NamedTuple):
    function: Callable[..., Any]
    kind: Kind
    numbers: bool = False  # Python numbers become run-time scalars, and arrive as arrays.
    exact: bool = False  # It only moves elements, so a 16-bit result needs no rounding.
    meta: bool = True  # Without it, the entry checks its arguments and gives the exact results.


ENTRIES: dict[OpOverload, Entry] = {}


def is_dispatched(op: OpOverload) -> bool:
    """Whether it reaches a device's kernel. A composite op is split up first, by autograd."""
    name = op.name()
    return bool(
        torch._C._dispatch_has_kernel(name)
        and not torch._C._dispatch_has_kernel_for_dispatch_key(name, "CompositeImplicitAutograd")
    )


def has_out(op: OpOverload) -> bool:
    return any(argument.is_out for argument in op._schema.arguments)


def overloads(name: str) -> Iterator[OpOverload]:
    namespace, _, name = name.rpartition("::")
    packet_name, _, overload = name.partition(".")
    packet = getattr(getattr(torch.ops, namespace or "aten"), packet_name)
    if overload:
        yield getattr(packet, overload)
    else:
        every = (getattr(packet, each) for each in packet.overloads())
        yield from (op for op in every if is_dispatched(op) and not has_out(op))


def _entering(names: tuple[str, ...], kind: Kind, **flags: bool) -> Callable[[Any], Any]:
    def enter(function: _Function) -> _Function:
        for name in names:
            ENTRIES.update(dict.fromkeys(overloads(name), Entry(function, kind, **flags)))
        return function

    return enter


def kernel(
    *names: str, numbers: bool = False, exact: bool = False, meta: bool = True
) -> Callable[[_Function], _Function]:
    """Enters a function of vyre's arrays, which may declare the keyword `call` to get the Call.

    Its results are cast, and reshaped or broadcast, to those of the op's meta kernel. It may update
    an argument with `x[...] = y`. It raises NoKernelError to leave a call to the CPU.
    """
    return _entering(names, Kind.ARRAYS, numbers=numbers, exact=exact, meta=meta)


def decomposition(*names: str) -> Callable[[_Function], _Function]:
    """Enters a function of tensors, whose results are treated in the same way."""
    return _entering(names, Kind.TENSORS)
