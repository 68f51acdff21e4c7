"""Makes torch.device("cuda") the vyre device, which the program can also recognise as "cuda".

The class is changed in place. With a substitute, PyTorch's checks of `type(x) is torch.device`
would fail, and torch.compile with them.
"""

from __future__ import annotations

from typing import Any

import torch

from .._storage import NAME
from .patching import caller_expects_cuda, constructor_of, mutable

_new = constructor_of(torch.device)
_type_of = vars(torch.device)["type"].__get__
_text_of = torch.device.__str__


class Name(str):
    """A text such as "vyre:0", which also passes the usual tests for "cuda:0"."""

    __slots__ = ()

    def for_cuda(self) -> str:
        return self.replace(NAME, "cuda")

    def __eq__(self, other: object) -> bool:
        return str.__eq__(self, other) is True or self.for_cuda() == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.for_cuda())

    def __contains__(self, part: Any) -> bool:
        return super().__contains__(part) or part in self.for_cuda()

    def startswith(self, *args: Any) -> bool:
        return super().startswith(*args) or self.for_cuda().startswith(*args)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self.for_cuda(),)


def for_vyre(x: Any) -> Any:
    """Translates whatever names a CUDA device. A bare index already means the accelerator."""
    if type(x) is torch.device:  # One that is made in C++ may still be CUDA's.
        return torch.device(NAME, x.index) if _type_of(x) == "cuda" else x
    if isinstance(x, str) and x.startswith("cuda"):  # A Name also becomes a plain string.
        return NAME + x[4:]
    return x


def _construct(kind: type, *args: Any, **kwargs: Any) -> Any:
    return _new(kind, tuple(map(for_vyre, args)), {k: for_vyre(x) for k, x in kwargs.items()})


_TYPE = Name(NAME)


def _type(device: torch.device) -> str:
    found: str = _type_of(device)
    return _TYPE if found == NAME and caller_expects_cuda() else found


def _text(device: torch.device) -> str:
    found = _text_of(device)
    return Name(found) if _type_of(device) == NAME and caller_expects_cuda() else found


def _is_cuda(x: torch.Tensor) -> bool:
    return _type_of(x.device) == NAME and caller_expects_cuda()


def install() -> None:
    changes = {"__new__": staticmethod(_construct), "type": property(_type), "__str__": _text}
    with mutable(torch.device):
        for name, value in changes.items():
            setattr(torch.device, name, value)
    torch.Tensor.is_cuda = property(_is_cuda)  # type: ignore[assignment]
