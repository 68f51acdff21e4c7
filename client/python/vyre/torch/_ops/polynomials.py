"""The orthogonal polynomials of torch.special, each from its three-term recurrence."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from ... import ops
from ..._array import Array
from .._table import kernel
from .common import cast, f32, require

# From x, k and the polynomials of degrees k and k - 1, it gives that of degree k + 1.
_Step = Callable[[Array, int, Array, Array], Array]

_HIGHEST_DEGREE = 64  # Each degree adds to the program.


def _polynomial(first: Callable[[Array], Array], step: _Step, x: Any, degree: Any) -> Array:
    """It waits for the highest degree, unless that is a number. A negative degree gives 0."""
    x, degrees = f32(x), cast(degree, torch.int64)
    highest = int(degree) if not isinstance(degree, Array) else degree.size and int(degrees.max())
    require(highest <= _HIGHEST_DEGREE, f"a degree is over {_HIGHEST_DEGREE}")
    before, value = f32(1), first(x)
    result = ops.where(degrees > 0, value, f32(degrees == 0))
    # In steps of 8, so that most calls find a program that is already compiled.
    for k in range(1, -(-highest // 8) * 8):
        before, value = value, step(x, k, value, before)
        result = ops.where(degrees > k, value, result)
    return result


def _chebyshev(slope: int, intercept: int, shifted: bool, x: Any, degree: Any) -> Array:
    x = 2 * f32(x) - 1 if shifted else x
    return _polynomial(lambda x: slope * x + intercept, lambda x, _, p, q: 2 * x * p - q, x, degree)


for _kind, _line in {"t": (1, 0), "u": (2, 0), "v": (2, -1), "w": (2, 1)}.items():
    for _prefix in ("", "shifted_"):
        _name = f"special_{_prefix}chebyshev_polynomial_{_kind}"
        kernel(_name)(functools.partial(_chebyshev, *_line, bool(_prefix)))

_OTHERS: dict[str, tuple[Callable[[Array], Array], _Step]] = {
    "hermite_polynomial_h": (lambda x: 2 * x, lambda x, k, p, q: 2 * x * p - 2 * k * q),
    "hermite_polynomial_he": (lambda x: x, lambda x, k, p, q: x * p - k * q),
    "laguerre_polynomial_l": (
        lambda x: 1 - x,
        lambda x, k, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1),
    ),
    "legendre_polynomial_p": (
        lambda x: x,
        lambda x, k, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1),
    ),
}
for _name, _rules in _OTHERS.items():
    kernel(f"special_{_name}")(functools.partial(_polynomial, *_rules))
