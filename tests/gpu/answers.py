"""Calls of library ops whose answers are known without a daemon, each with kernels of its own."""

import itertools
import json
import math
import operator
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WRITTEN_DOWN = Path(__file__).parents[1] / "ops/answers.jsonl"

INTEGERS = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]
NUMBERS = [*INTEGERS, "f16", "bf16", "f32"]

Tensor = dict[str, Any]  # "dtype", "shape" and flat "data", as `vyre-client run --json` prints it.
Rows = list[list[int]]


@dataclass(frozen=True)
class Answer:
    """A call and its outputs, with the fields of a line of answers.jsonl."""

    op: str
    inputs: dict[str, Tensor]
    attrs: dict[str, Any]
    expected: dict[str, Tensor]
    rtol: float = 0
    atol: float = 0
    source: str = "computed in Python"

    def arguments(self) -> list[str]:
        """Gives the words after `vyre-client run`."""
        inputs = [
            f"{name}={tensor['dtype']}:{_spell_array(tensor['shape'], _elements(tensor))}"
            for name, tensor in self.inputs.items()
        ]
        attrs = [f"{name}={_spell(value)}" for name, value in self.attrs.items()]
        return [self.op, *inputs, *attrs]

    def difference(self, outputs: dict[str, Tensor]) -> str | None:
        """Says where the outputs first differ from the answer, if they do."""
        for name, want in self.expected.items():
            if name not in outputs:
                return f"{name} is missing"
            got = outputs[name]
            if (got["dtype"], got["shape"]) != (want["dtype"], want["shape"]):
                return f"{name} is {got['dtype']}{got['shape']}, not {want['dtype']}{want['shape']}"
            for index, (x, y) in enumerate(zip(_elements(got), _elements(want), strict=True)):
                if not self._agree(x, y):
                    return f"{name}[{index}] is {x}, not {y}"
        return None

    def _agree(self, got: float, want: float) -> bool:
        if isinstance(want, float) and math.isfinite(want):
            return abs(got - want) <= self.atol + self.rtol * abs(want)
        return got == want or (math.isnan(got) and math.isnan(want))


def _elements(tensor: Tensor) -> list[Any]:
    kind = bool if tensor["dtype"] == "bool" else int if tensor["dtype"] in INTEGERS else float
    return [kind(element) for element in tensor["data"]]


def _spell(value: Any) -> str:
    return ",".join(map(_spell, value)) if isinstance(value, list) else str(value).lower()


def _spell_array(shape: list[int], data: list[Any]) -> str:
    if not shape:
        return _spell(data[0])
    size = math.prod(shape[1:])
    parts = (_spell_array(shape[1:], data[i * size : (i + 1) * size]) for i in range(shape[0]))
    return f"[{','.join(parts)}]"


def _matrix(dtype: str, rows: Rows) -> Tensor:
    return {"dtype": dtype, "shape": [len(rows), len(rows[0])], "data": [*itertools.chain(*rows)]}


def _transpose(rows: Rows) -> Rows:
    return [list(column) for column in zip(*rows, strict=True)]


def _dot(a: list[int], b: list[int]) -> int:
    return sum(x * y for x, y in zip(a, b, strict=True))


# Each is the types that it takes, the type that it gives if that is another, and its meaning.
ELEMENTWISE: dict[str, tuple[list[str], str | None, Callable[[int, int], int]]] = {
    "add": (NUMBERS, None, operator.add),
    "mul": (NUMBERS, None, operator.mul),
    "rem": (NUMBERS, None, operator.mod),
    "minimum": (NUMBERS, None, min),
    "maximum": (NUMBERS, None, max),
    "eq": (NUMBERS, "bool", operator.eq),
    "lt": (NUMBERS, "bool", operator.lt),
    "ge": (NUMBERS, "bool", operator.ge),
    "div": (INTEGERS, None, operator.floordiv),
    "and": (INTEGERS, None, operator.and_),
    "or": (INTEGERS, None, operator.or_),
    "xor": (INTEGERS, None, operator.xor),
    "shl": (INTEGERS, None, operator.lshift),
    "shr": (INTEGERS, None, operator.rshift),
}
# Each is its attributes, the type that it gives if that is another, and what it makes of a row.
REDUCE = {"axis": 1, "keepdims": True}
BY_ROW: dict[str, tuple[dict[str, Any], str | None, Callable[[list[int]], list[int]]]] = {
    "sum": (REDUCE, None, lambda row: [sum(row)]),
    "max": (REDUCE, None, lambda row: [max(row)]),
    "min": (REDUCE, None, lambda row: [min(row)]),
    "argmax": (REDUCE, "i64", lambda row: [row.index(max(row))]),
    "cumsum": ({}, None, lambda row: list(itertools.accumulate(row))),
    "sort": ({}, None, sorted),
}


def _computed(dtype: str, chance: random.Random) -> Iterator[Answer]:
    """The numbers are whole, and every result is below 128, so all types hold them exactly."""

    def rows(height: int, width: int, most: int) -> Rows:
        return [[chance.randint(1, most) for _ in range(width)] for _ in range(height)]

    def answer(op: str, inputs: dict[str, Rows], y: Tensor, **attrs: Any) -> Answer:
        return Answer(op, {k: _matrix(dtype, v) for k, v in inputs.items()}, attrs, {"y": y})

    height, width = chance.randint(2, 9), chance.randint(3, 13)
    x, b = rows(height, width, 9), rows(height, width, 3)
    for op, (types, result, meaning) in ELEMENTWISE.items():
        if dtype in types:
            y = [list(map(meaning, *pair)) for pair in zip(x, b, strict=True)]
            yield answer(op, {"a": x, "b": b}, _matrix(result or dtype, y))
    for op, (attrs, result, of_row) in BY_ROW.items():
        yield answer(op, {"x": x}, _matrix(result or dtype, [of_row(row) for row in x]), **attrs)
    for other in chance.sample([other for other in NUMBERS if other != dtype], 2):
        yield answer("cast", {"x": x}, _matrix(other, x), dtype=other)
    yield answer("transpose", {"x": x}, _matrix(dtype, _transpose(x)))
    yield answer("concat", {"a": x, "b": b}, _matrix(dtype, x + b))
    columns = rows(chance.randint(2, 9), width, 3)
    product = [[_dot(row, column) for column in columns] for row in b]
    yield answer("matmul", {"a": b, "b": _transpose(columns)}, _matrix(dtype, product))


def known_answers(chance: random.Random) -> list[Answer]:
    """Gives the written answers, and some for each type on new data, in a random order."""
    answers = [Answer(**json.loads(line)) for line in WRITTEN_DOWN.read_text().splitlines()]
    answers += [answer for dtype in NUMBERS for answer in _computed(dtype, chance)]
    chance.shuffle(answers)
    return answers
