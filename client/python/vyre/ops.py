"""Every op of the library as a function, with the library's rules and not NumPy's.

Nothing is promoted, integers wrap in their own type, and an axis has the default in the op's
signature. The ops `and`, `or` and `not` are and_, or_ and not_.
"""

from __future__ import annotations

from typing import Any as _Any

from . import _functions


def __getattr__(name: str) -> _Any:
    return globals().setdefault(name, _functions.op_attribute(__name__, name))


def __dir__() -> list[str]:
    return _functions.op_names()
