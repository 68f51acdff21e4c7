"""Einsum, as a chain of matrix products."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from ..._array import Array
from .._table import operator
from .common import op, positions
from .reductions import total


class _Term(NamedTuple):
    """An array with a label for each axis. An ellipsis's are numbers, counted from its end."""

    x: Array
    labels: list[str]

    def length(self, labels: list[str]) -> list[int]:
        return [self.x.shape[self.labels.index(label)] for label in labels]

    def arranged(self, labels: list[str]) -> Array:
        return (
            self.x.transpose([self.labels.index(label) for label in labels]) if labels else self.x
        )

    def summed(self, axes: list[int]) -> _Term:
        labels = [label for axis, label in enumerate(self.labels) if axis not in axes]
        return _Term(total(self.x, axes).squeeze(axes), labels)

    def keeping(self, wanted: set[str]) -> _Term:
        return self.summed([axis for axis, label in enumerate(self.labels) if label not in wanted])


def _labels(text: str, spare: int) -> list[str]:
    before, ellipsis, after = text.partition("...")
    return [*before, *(str(i) for i in range(spare if ellipsis else 0, 0, -1)), *after]


def _operand(x: Array, text: str) -> _Term:
    """With each label once: a repeated one takes the diagonal."""
    labels = _labels(text, x.ndim - len(text.replace("...", "")))
    if len(labels) != x.ndim:
        raise ValueError(f"{text!r} does not label {x.ndim} axes")
    repeats = [axis for axis, label in enumerate(labels) if labels.index(label) != axis]
    for axis in repeats:
        first = labels.index(labels[axis])
        same = positions(x.shape[first], first, x.ndim) == positions(x.shape[axis], axis, x.ndim)
        x = op("where", same, x, 0)
    return _Term(x, labels).summed(repeats)


def _product(a: _Term, b: _Term, wanted: set[str]) -> _Term:
    a, b = a.keeping(wanted.union(b.labels)), b.keeping(wanted.union(a.labels))
    shared = [label for label in a.labels if label in b.labels]
    batch = [label for label in shared if label in wanted or a.length([label]) != b.length([label])]
    inner = [label for label in shared if label not in batch]
    rows, columns = ([label for label in t.labels if label not in shared] for t in (a, b))

    def matrices(term: _Term, down: list[str], across: list[str]) -> Array:
        sides = math.prod(term.length(down)), math.prod(term.length(across))
        return term.arranged(batch + down + across).reshape(*term.length(batch), *sides)

    y = op("matmul", matrices(a, rows, inner), matrices(b, inner, columns))
    return _Term(
        y.reshape([*y.shape[:-2], *a.length(rows), *b.length(columns)]), batch + rows + columns
    )


@operator("Einsum")
def einsum(*operands: Array, equation: str) -> Array:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = [_operand(x, text) for x, text in zip(operands, left.split(","), strict=True)]
    if not arrow:
        letters = re.findall("[A-Za-z]", left)
        right = "..." + "".join(sorted(c for c in letters if letters.count(c) == 1))
    spare = max(sum(map(str.isdigit, term.labels)) for term in terms)
    output = _labels(right, spare)
    result = terms.pop(0)
    while terms:
        term = terms.pop(0)
        result = _product(result, term, set(output).union(*(later.labels for later in terms)))
    return result.keeping(set(output)).arranged(output)
