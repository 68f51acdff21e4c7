"""Registers a kernel with PyTorch's dispatcher for every op.

An op takes the first of these: its entry in the table; the entry for the op of which it is the
in-place or `out` variant; PyTorch's own decomposition; PyTorch's composite kernel; and the CPU.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from . import _fallback, _invoke, _layout, _memory, _ops, _table, _trace
from ._dynamo import hidden_from_dynamo
from ._kernel import Function, kernel
from ._table import Entry, Kind

KEY = "PrivateUse1"

_FACTORY_ARGUMENTS = frozenset(("dtype", "layout", "device", "pin_memory"))
# Their composite kernels give views, call the device once for each tensor, or only check.
_LEFT_TO_PYTORCH = (
    "_foreach_",
    "_unsafe_view",
    "unsafe_",
    "_assert",
    "sym_",
    "_functional_",
    "is_",
)
_STORE_A_NUMBER = ("fill", "full", "index_fill", "masked_fill", "scalar_tensor", "scatter")
_INTEGERS = frozenset(t for t in _layout.TYPES if not t.is_floating_point and t != torch.bool)

_libraries: list[torch.library.Library] = []  # Kernels last for as long as these do.


def _is_decomposable(op: Any) -> bool:
    if not isinstance(op, OpOverload) or op.namespace != "aten" or not _table.is_dispatched(op):
        return False
    is_layout_only = op.is_view or torch.Tag.inplace_view in op.tags
    # Factories call empty() and fill_(), with the right device even if it is not their argument's.
    is_factory = any(argument.name == "device" for argument in op._schema.arguments)
    is_left = op._opname.startswith(_LEFT_TO_PYTORCH)
    return not (is_layout_only or is_factory or is_left or _table.has_out(op))


def _signature(op: OpOverload) -> list[str]:
    """The same for an op and for its variants."""
    arguments = (each for each in op._schema.arguments if not each.is_out)
    return [
        str(each.type)
        for each in arguments
        if not (each.kwarg_only and each.name in _FACTORY_ARGUMENTS)
    ]


def _variants(op: OpOverload, name: str) -> Iterator[OpOverload]:
    packet, signature = getattr(torch.ops.aten, name, None), _signature(op)
    for overload in packet.overloads() if packet and op.namespace == "aten" else ():
        variant = getattr(packet, overload)
        is_variant = variant._schema.is_mutable and _signature(variant) == signature
        if is_variant and _table.is_dispatched(variant):
            yield variant


def _out_kernel(functional: OpOverload, variant: OpOverload) -> Function:
    names = [each.name for each in variant._schema.arguments if each.is_out]
    takes = {each.name for each in functional._schema.arguments if each.kwarg_only}

    def run(*args: Any, **kwargs: Any) -> Any:
        outs, rest = [kwargs[name] for name in names], kwargs.keys() - names
        given = {key: kwargs[key] for key in rest}
        # Sums and factories compute in the type of `out`.
        given |= {key: getattr(outs[0], key) for key in takes & {"dtype", "device"} - rest}
        with _trace.below_autograd():
            results = functional(*args, **given)
            for out, result in zip(outs, results if len(outs) > 1 else [results], strict=True):
                if not torch.can_cast(result.dtype, out.dtype) or out.device != result.device:
                    raise RuntimeError(
                        f"a result of {result.dtype} on {result.device} can't be cast to the "
                        f"desired output type, {out.dtype} on {out.device}"
                    )
                out.resize_(result.shape).copy_(result)
        return tuple(outs) if len(outs) > 1 else outs[0]

    return run


def _converting_number(op: OpOverload, run: Function) -> Function:
    """The CPU converts the number for a tensor of integers, or refuses it. On the device, a float
    would first be rounded to f32."""
    places = [i for i, each in enumerate(op._schema.arguments) if str(each.type) == "number"]

    def converting(*args: Any, **kwargs: Any) -> Any:
        dtype, at = kwargs.get("dtype") or getattr(args[0], "dtype", None), places[0]
        fits_every_type = type(args[at]) is int and 0 <= args[at] < 128
        if dtype in _INTEGERS and not fits_every_type:
            number = torch.ops.aten.scalar_tensor.default(args[at], dtype=dtype, device="cpu")
            args = *args[:at], number.item(), *args[at + 1 :]
        return run(*args, **kwargs)

    return converting if places else run


def _kernels() -> dict[OpOverload, Function]:
    upstream: dict[Any, Entry] = {
        op: Entry(function, Kind.UPSTREAM)
        for op, function in decomposition_table.items()
        if _is_decomposable(op) and op not in _memory.KERNELS
    }
    entries, kernels = upstream | _table.ENTRIES, {}
    for op, entry in entries.items():
        kernels[op] = kernel(
            op, functools.partial(_invoke.invoke, op, entry), numbers=entry.numbers
        )
    for op, entry in entries.items():
        if op._schema.is_mutable or any(str(x.type) != "Tensor" for x in op._schema.returns):
            continue
        in_place = functools.partial(_invoke.invoke_in_place, op, entry)
        for variant in _variants(op, f"{op._opname}_"):
            if variant not in _table.ENTRIES and not _table.has_out(variant):
                kernels[variant] = kernel(variant, in_place, numbers=entry.numbers)
        for variant in filter(_table.has_out, _variants(op, op._opname)):
            kernels[variant] = _out_kernel(op, variant)
    for op in [op for op in kernels if op._opname.rstrip("_") in _STORE_A_NUMBER]:
        kernels[op] = _converting_number(op, kernels[op])
    # Its composite kernel resizes a storage in C++.
    kernels |= {op: functools.partial(_no_kernel, op) for op in _table.overloads("linalg_lstsq")}
    return kernels | _memory.KERNELS


def _no_kernel(op: OpOverload, *args: Any, **kwargs: Any) -> Any:
    return _fallback.on_cpu(op, args, kwargs, "vyre has no kernel for it")


def register() -> None:
    _ops.load()
    _libraries.append(everything := torch.library.Library("_", "IMPL"))
    everything.fallback(hidden_from_dynamo(_no_kernel), KEY)
    libraries = {name: torch.library.Library(name, "IMPL") for name in ("aten", "vyre")}
    _libraries.extend(libraries.values())
    for op, function in _kernels().items():
        libraries[op.namespace].impl(op, hidden_from_dynamo(function), KEY)
