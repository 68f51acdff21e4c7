"""Einsum, as a chain of matrix products."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _operators, _types, _views
from ._array import Array, asarray, node_of
from ._errors import Error
from ._traced_views import laid_out

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_TERM = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")


class _Term(NamedTuple):
    """An array with a label for each axis. An ellipsis's are numbers, counted from its end."""

    x: Array
    labels: list[str]

    def length(self, labels: list[str]) -> list[int]:
        return [self.x.shape[self.labels.index(label)] for label in labels]

    def arranged(self, labels: list[str]) -> Array:
        return self.x.transpose([self.labels.index(label) for label in labels])

    def keeping(self, wanted: set[str]) -> _Term:
        """Summed over the other labels, in its own type."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        x = self.x.sum(axes, _types.name(self.x._node.type)) if axes else self.x
        return _Term(x, [label for label in self.labels if label in wanted])


def _refuse(cause: str) -> Error:
    fix = 'Label each axis of each array with a letter or "...", as in "bij,bjk->bik".'
    return Error("E_SHAPE", f"einsum: {cause}", fix)


def _labels(text: str, spare: int) -> list[str]:
    if not _TERM.fullmatch(text):
        raise _refuse(f"{text!r} is not a list of labels")
    before, ellipsis, after = text.partition("...")
    return [*before, *(str(i) for i in range(spare if ellipsis else 0, 0, -1)), *after]


def _diagonal(x: Array) -> Array:
    """A view of the last two axes' diagonal. Laid out as a new array, x reshapes without a copy."""
    *rest, n, _ = x.shape
    *outer, down, across = _views.strides_of(x._path, x.shape)
    as_new = _views.Layout(tuple(_views.strides_of(None, x.shape)), is_writable=True)
    diagonal = laid_out(x, as_new).reshape(*rest, n * n)[..., :: n + 1]
    return laid_out(diagonal, _views.Layout((*outer, down + across), is_writable=True))


def _operand(x: Array, text: str) -> _Term:
    """With each label once: a repeated one takes the diagonal."""
    labels = _labels(text, x.ndim - len(text.replace("...", "")))
    if len(labels) != x.ndim:
        raise _refuse(f"{text!r} does not label {x.ndim} axes")
    while repeated := [label for label in labels if labels.count(label) > 1]:
        pair = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        others = [axis for axis in range(x.ndim) if axis not in pair]
        rows, columns = (x := x.transpose(others + pair)).shape[-2:]
        if rows != columns:
            raise _refuse(f"{repeated[0]!r} labels axes of lengths {rows} and {columns}")
        x = _diagonal(x)
        labels = [*(labels[axis] for axis in others), repeated[0]]
    return _Term(x, labels)


def _product(a: _Term, b: _Term, wanted: set[str]) -> _Term:
    a, b = a.keeping(wanted.union(b.labels)), b.keeping(wanted.union(a.labels))
    shared = [label for label in a.labels if label in b.labels]
    for label, m, n in zip(shared, a.length(shared), b.length(shared), strict=True):
        if m != n and 1 not in (m, n):
            raise _refuse(f"{'...' if label.isdigit() else label!r} labels lengths {m} and {n}")
    batch = [label for label in shared if label in wanted or a.length([label]) != b.length([label])]
    inner = [label for label in shared if label not in batch]
    rows, columns = ([label for label in t.labels if label not in shared] for t in (a, b))

    def matrices(term: _Term, down: list[str], across: list[str]) -> Array:
        sides = math.prod(term.length(down)), math.prod(term.length(across))
        return term.arranged(batch + down + across).reshape(*term.length(batch), *sides)

    y = matrices(a, rows, inner) @ matrices(b, inner, columns)
    return _Term(
        y.reshape([*y.shape[:-2], *a.length(rows), *b.length(columns)]), batch + rows + columns
    )


def einsum(subscripts: str, *operands: Array | ArrayLike, optimize: Any = False) -> Array:
    """As numpy.einsum. The arrays are multiplied from the left, whatever `optimize` says."""
    if not isinstance(subscripts, str):
        raise _refuse("the first argument is not a string of labels")
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    texts, arrays = left.split(","), list(map(asarray, operands))
    if len(texts) != len(arrays):
        raise _refuse(f"{subscripts!r} labels {len(texts)} arrays, but there are {len(arrays)}")
    dtype = _types.name(_operators.common_type(list(map(node_of, arrays))))
    terms = [_operand(asarray(x, dtype), text) for x, text in zip(arrays, texts, strict=True)]
    if not arrow:
        letters = re.findall("[A-Za-z]", left)
        right = "..." + "".join(sorted(c for c in letters if letters.count(c) == 1))
    spare = max(sum(map(str.isdigit, term.labels)) for term in terms)
    output = _labels(right, spare)
    known = {label for term in terms for label in term.labels}
    if len(known.intersection(output)) < len(output):
        raise _refuse(f"the result {right!r} repeats a label, or has one that no array has")
    result = terms.pop(0)
    while terms:
        term = terms.pop(0)
        result = _product(result, term, set(output).union(*(later.labels for later in terms)))
    return result.keeping(set(output)).arranged(output)
