"""A case for a matmul of any shape and layout."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import vyre
from suites._compare import Case
from suites._hosts import Random, element_error


def _product(layout: str, _xp: Any, a: Any, b: Any) -> Any:
    a, b = (x.swapaxes(-1, -2) if how == "T" else x for x, how in zip((a, b), layout, strict=True))
    return a @ b


class Matmul(NamedTuple):
    m: int
    k: int
    n: int
    layout: str = "NT"  # A T for each operand that is stored transposed, as a layer's weights are.
    batch: int = 1

    def __str__(self) -> str:
        batch = f"{self.batch} of " if self.batch > 1 else ""
        return f"matmul {batch}{self.m}x{self.k}x{self.n} {self.layout}"

    def shrunk(self) -> Matmul:
        m, k, n = (min(size, 32 + size % 8) for size in (self.m, self.k, self.n))
        return Matmul(m, k, n, self.layout, min(self.batch, 3))

    def case(self, name: str, dtype: str) -> Case:
        m, k, n, layout, batch = self
        leading = (batch,) if batch > 1 else ()
        a = Random((*leading, *((k, m) if layout[0] == "T" else (m, k))), dtype)
        b = Random((*leading, *((n, k) if layout[1] == "T" else (k, n))), dtype, deviation=k**-0.5)
        formula = functools.partial(_product, layout)
        return Case(
            name,
            [a, b],
            vyre.jit(lambda a, b: _product(layout, vyre, a, b)),
            formula,
            peer_name="cuBLAS",
            operations=2 * batch * m * k * n * (m > 8),
            graphs={"cuBLAS": formula},
            error=element_error,
        )
