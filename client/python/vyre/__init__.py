"""Arrays and kernels on a GPU that many processes share.

    >>> import vyre
    >>> x = vyre.array([[1.0, 2.0], [3.0, 4.0]])
    >>> print(vyre.softmax(x @ x.T / 8))

Besides what is listed here, every op of the library is a function: see dir(vyre) and, for
instance, help(vyre.attention). The ops `and`, `or` and `not` are and_, or_ and not_.
"""

from __future__ import annotations

from typing import Any as _Any

from . import _functions, _registry
from ._array import Array, array
from ._client import connect, status, synchronize
from ._errors import Error
from ._functions import arange, concatenate, evaluate, from_dlpack, full, ones, stack, zeros
from ._grad import detach, grad, value_and_grad
from ._jit import explain, jit
from ._program import Program
from ._publish import attach, publish, published, unpublish
from ._safetensors import load_safetensors, save_safetensors
from ._transfer import host_array

__all__ = [
    "Array",
    "Error",
    "Program",
    "arange",
    "array",
    "attach",
    "concatenate",
    "connect",
    "detach",
    "evaluate",
    "explain",
    "from_dlpack",
    "full",
    "grad",
    "host_array",
    "jit",
    "load_safetensors",
    "ones",
    "publish",
    "published",
    "save_safetensors",
    "stack",
    "status",
    "synchronize",
    "unpublish",
    "value_and_grad",
    "zeros",
]


# An op's function is made on first use. It then hides any builtin of its name in this module.
def __getattr__(name: str) -> _Any:
    try:
        function = _functions.op_function(name)
    except Error as error:
        raise AttributeError(f"module 'vyre' has no attribute {name!r}\nFix: {error.fix}") from None
    return globals().setdefault(name, function)


def __dir__() -> list[str]:
    return [*__all__, *map(_functions.python_name, _registry.names())]
