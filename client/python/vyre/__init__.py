"""Arrays and kernels on a GPU that many processes share.

    >>> import vyre
    >>> x = vyre.array([[1.0, 2.0], [3.0, 4.0]])
    >>> print(vyre.softmax(x @ x.T / 8))

A function that has a name of NumPy's means what it does there. Every other op of the library is a
function too: see dir(vyre) and, for instance, help(vyre.attention). vyre.ops has all of them.
"""

from __future__ import annotations

import builtins as _builtins
from typing import Any as _Any

from . import _extension  # noqa: F401  # The other modules import what it loads.

# isort: split
from . import _creation, _functions, _math, _shaping, ops
from ._array import Array, array, asarray
from ._client import connect, status, synchronize
from ._creation import *  # noqa: F403
from ._einsum import einsum
from ._errors import Error
from ._functions import evaluate
from ._grad import detach, grad, value_and_grad
from ._jit import explain, jit
from ._math import *  # noqa: F403
from ._profile import profile
from ._program import Program
from ._publish import publish, published, unpublish
from ._random import seed
from ._safetensors import load_safetensors, save_safetensors
from ._shaping import *  # noqa: F403
from ._sharing import attach, load_shared
from ._transfer import host_array

__all__ = [
    "Array",
    "Error",
    "Program",
    "array",
    "asarray",
    "attach",
    "connect",
    "detach",
    "einsum",
    "evaluate",
    "explain",
    "grad",
    "host_array",
    "jit",
    "load_safetensors",
    "load_shared",
    "ops",
    "profile",
    "publish",
    "published",
    "save_safetensors",
    "seed",
    "status",
    "synchronize",
    "unpublish",
    "value_and_grad",
]
__all__ += _creation.__all__
__all__ += _shaping.__all__
# After `from vyre import *`, max and sum must still be Python's.
__all__ += [name for name in _math.__all__ if not hasattr(_builtins, name)]


# An op's function is made on first use. It then hides any builtin of its name in this module.
def __getattr__(name: str) -> _Any:
    return globals().setdefault(name, _functions.op_attribute(__name__, name))


def __dir__() -> list[str]:
    return list({*__all__, *_math.__all__, *_functions.op_names()})
