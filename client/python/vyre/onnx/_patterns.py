"""Finds the formulas that exporters spell out, and puts one operator in the place of each.

It replaces only the last node of what it matches. The others go if nothing else reads them.
"""

from __future__ import annotations

import numpy as np

from ._graph import VIEWS, Graph, Node

ATTENTION = "vyre.Attention"
PHASE = "vyre.Phase"

_MOST_AXES = 8
_PI = float(np.float32(np.pi))


class _Finder:
    def __init__(self, graph: Graph) -> None:
        self._makers, self._fixed = graph.makers(), graph.fixed

    def maker(self, name: str, *operators: str) -> Node | None:
        node = self._makers.get(name)
        return node if node and node.operator in operators else None

    def source(self, name: str, *operators: str) -> Node | None:
        """The same, through any nodes that only pick or move elements."""
        while node := self.maker(name, "Gather", *VIEWS):
            name = node.inputs[0]
        return self.maker(name, *operators)

    def number(self, name: str) -> float | None:
        constant = self._fixed(name)
        return float(constant.load().item()) if constant and constant.shape in ((), (1,)) else None

    def is_measured(self, name: str) -> bool:
        """Whether it is one number that follows from the length of an axis, such as its root."""
        if node := self.maker(name, "Cast", "Sqrt", "Reciprocal", "Div", "Mul", "Pow"):
            unknown = [x for x in node.inputs if self.number(x) is None]
            return len(unknown) == 1 and self.is_measured(unknown[0])
        node = self.maker(name, "Gather", "Slice")
        if not node or not self.maker(node.inputs[0], "Shape"):
            return False
        numbers = [*map(self.number, node.inputs[1:])]
        if node.operator == "Gather":
            return numbers[0] is not None
        return len(numbers) == 2 and numbers[0] == -1 and (numbers[1] or 0) >= _MOST_AXES

    def unscaled(self, name: str) -> tuple[str, float, list[str]]:
        """The value before it was scaled, the constant factors' product, and the other factors."""
        scale = 1.0
        measured: list[str] = []
        while node := self.maker(name, "Mul", "Div"):
            left, right = node.inputs
            if factor := self.number(right):
                name, scale = left, scale * factor if node.operator == "Mul" else scale / factor
            elif node.operator == "Mul" and (factor := self.number(left)):
                name, scale = right, scale * factor
            elif node.operator == "Mul" and self.is_measured(right):
                name, measured = left, [*measured, right]
            else:
                break
        return name, scale, measured

    def without_nan_guard(self, name: str) -> str:
        """Looks through where(isnan(x), 0, x), which exporters put after attention's softmax."""
        if guard := self.maker(name, "Where"):
            test = self.maker(guard.inputs[0], "IsNaN")
            if test and test.inputs[0] == guard.inputs[2] and self.number(guard.inputs[1]) == 0:
                return guard.inputs[2]
        return name


def _attention(find: _Finder, node: Node) -> Node | None:
    """Matches softmax(scale * q @ k + mask) @ v."""
    softmax = node.operator == "MatMul" and find.maker(
        find.without_nan_guard(node.inputs[0]), "Softmax"
    )
    if not softmax:
        return None
    readings = [(softmax.inputs[0], "")]
    if addition := find.maker(softmax.inputs[0], "Add"):
        left, right = addition.inputs
        readings = [(left, right), (right, left)]
    for scaled, mask in readings:
        scores, scale, factors = find.unscaled(scaled)
        if product := find.maker(scores, "MatMul"):
            (q, q_scale, q_factors), (k, k_scale, k_factors) = map(find.unscaled, product.inputs)
            attributes = {
                "scale": scale * q_scale * k_scale,
                "axis": softmax.attributes.get("axis"),
                "guarded": node.inputs[0] != softmax.outputs[0],
            }
            inputs = [q, k, node.inputs[1], mask, *factors, *q_factors, *k_factors]
            return Node(ATTENTION, inputs, node.outputs, attributes)
    return None


def _log_sum_exp(find: _Finder, node: Node) -> Node | None:
    """Matches log(sum(exp(x))), which as written overflows, and loses all that is near 0."""
    total = node.operator == "Log" and find.maker(node.inputs[0], "ReduceSum")
    if total and (power := find.maker(total.inputs[0], "Exp")):
        return Node(
            "ReduceLogSumExp", power.inputs + total.inputs[1:], node.outputs, total.attributes
        )
    return None


def _phase(find: _Finder, node: Node) -> Node | None:
    """Matches PyTorch's spelling of atan2(y, x), where both are parts of a Fourier transform.

    It gives NaN for 0 / 0, and -pi in place of pi where y is 0. Whether a bin is exactly 0 is an
    accident of rounding, and here the first and last bins of a real signal always have such a y.
    """
    if node.operator != "Where":
        return None
    condition, turned, angle = node.inputs
    left, choice = find.maker(condition, "Less"), find.maker(turned, "Where")
    arc = find.maker(angle, "Atan")
    if not (left and choice and arc and (ratio := find.maker(arc.inputs[0], "Div"))):
        return None
    y, x = ratio.inputs
    makers = [left, *map(find.maker, choice.inputs, ("Greater", "Add", "Sub"))]
    found = [maker and (maker.inputs[0], find.number(maker.inputs[1])) for maker in makers]
    if found != [(x, 0), (y, 0), (angle, _PI), (angle, _PI)]:
        return None
    is_spectrum = all(find.source(part, "DFT", "STFT") for part in (y, x))
    return Node(PHASE, [y, x], node.outputs) if is_spectrum else None


def match_patterns(graph: Graph) -> None:
    """Where a formula is spelled out, puts the operator for it."""
    find = _Finder(graph)
    graph.nodes = [
        x
        if graph.makes_double(x)
        else _attention(find, x) or _log_sum_exp(find, x) or _phase(find, x) or x
        for x in graph.nodes
    ]
