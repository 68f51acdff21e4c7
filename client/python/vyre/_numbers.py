"""Stands in for the numbers given to a traced function, so that Python does their arithmetic.

The trace records what is computed from them, and each later call computes that again on the host.
If an `if` then goes the other way, or a result has another type, the trace does not fit the call.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from numbers import Number
from typing import Any, NamedTuple, NoReturn

import numpy as np

from . import _types
from ._errors import Error

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
# Packing a number in one of these gives its cell, or fails where _types.cell must decide.
_CELL_FORMATS = {
    _types.U8: "B7x",
    _types.U16: "H6x",
    _types.U32: "I4x",
    _types.U64: "Q",
    _types.I64: "q",
    _types.F16: "f4x",
    _types.BF16: "f4x",
    _types.F32: "f4x",
}

_recording: contextvars.ContextVar[Tape | None] = contextvars.ContextVar("vyre.tape", default=None)


def is_number(x: object) -> bool:
    """Whether an argument is given anew in each call. Bools and enums are not."""
    return type(x) in (int, float) or isinstance(x, np.integer | np.floating)


class _Line(NamedTuple):
    """v[target] = function(*operands), where the operands are places in v too."""

    target: int
    function: Callable[..., Any]
    operands: tuple[int, ...]


class Tape:
    """The arithmetic of one trace. `values` starts with the numbers among its arguments."""

    def __init__(self, numbers: Sequence[Any]) -> None:
        self.values = list(numbers)
        self.argument_count = len(numbers)
        self.scalars: dict[tuple[int, int], Any] = {}  # Each node, by its value's place and type.
        self.refused = ""  # The latest use of a number that was refused.
        self._lines: list[_Line] = []
        self._places: dict[Any, int] = {}
        self._must_match: set[int] = set()
        self._drawn: set[int] = set()  # What depends on a function given to each_call.

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Traced]]:
        """Gives the stand-ins for the arguments."""
        token = _recording.set(self)
        try:
            yield [Traced(self, i) for i in range(self.argument_count)]
            if self.refused:  # The function caught it, and went on as the plain one would not.
                _refuse(self.refused)
        finally:
            _recording.reset(token)

    def _add(self, value: Any) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def _place_of(self, x: Any) -> int:
        if type(x) is Traced:
            return x.place_on(self)
        key = type(x), repr(x)
        if key not in self._places:
            self._places[key] = self._add(x)
        return self._places[key]

    def record(self, function: Callable[..., Any], *given: Any, must_match: bool = False) -> int:
        """Calls a pure function, and gives the place of its result."""
        operands = tuple(map(self._place_of, given))
        if (function, operands) not in self._places:
            try:
                value = function(*(self.values[i] for i in operands))
            except Exception:  # The traced function may catch it.
                self.record(functools.partial(_raises, function), *given, must_match=True)
                raise
            self._lines.append(_Line(target := self._add(value), function, operands))
            self._places[function, operands] = target
            if self._drawn.intersection(operands):
                self._drawn.add(target)
        place = self._places[function, operands]
        if must_match:
            self._must_match.add(place)
        return place

    def draw(self, function: Callable[[], Any]) -> int:
        self._lines.append(_Line(place := self._add(function()), function, ()))
        self._drawn.add(place)
        return place

    def compile(self, scalars: Sequence[tuple[int, int]], kept: Sequence[int]) -> Arithmetic:
        """`scalars` are the keys of those that the program takes, and `kept` are places."""
        names: dict[str, Any] = {f"v{i}": value for i, value in enumerate(self.values)}
        body = [f"[{', '.join(f'v{i}' for i in range(self.argument_count))}] = numbers"]
        # A call that does not fit must not use up a random seed.
        for line in sorted(self._lines, key=lambda line: line.target in self._drawn):
            i, operands = line.target, ", ".join(f"v{k}" for k in line.operands)
            exact = i in self._must_match
            names[f"f{i}"] = line.function
            names[f"was{i}"] = self.values[i] if exact else type(self.values[i])
            body.append(f"v{i} = f{i}({operands})")
            body.append(f"if {f'v{i} !=' if exact else f'type(v{i}) is not'} was{i}: return None")
            del names[f"v{i}"]
        cells = [f"v{i}" if t in _CELL_FORMATS else f"cell({t}, v{i})" for i, t in scalars]
        layout = struct.Struct("=" + "".join(_CELL_FORMATS.get(t, "Q") for _, t in scalars))
        exactly = "".join(f"cell({t}, v{i}), " for i, t in scalars)
        names |= {"cell": _cell, "pack": layout.pack, "pack_cells": _pack_cells, "kept": []}
        if kept:
            body.append(f"kept[:] = {''.join(f'v{i}, ' for i in kept)}")
        body += [f"try: return pack({', '.join(cells)})"]
        body += [f"except Exception: return pack_cells({exactly})"]
        source = "def compute(numbers):\n try:\n  " + "\n  ".join(body)
        exec(source + "\n except Exception: return None", names)
        names["kept"][:] = [self.values[i] for i in kept]
        first = _pack_cells(*(_cell(t, self.values[i]) for i, t in scalars))
        return Arithmetic(names.pop("compute"), names["kept"], first)


class Arithmetic(NamedTuple):
    # From a call's numbers to the cells of the program's scalars, or None if they do not fit.
    compute: Callable[[list[Any]], bytes | None]
    kept: list[Any]  # As the latest call computed them.
    first_cells: bytes  # For the call that was traced.


def _cell(type_: int, value: Any) -> int:
    return _types.cell(type_, value.item() if isinstance(value, np.generic) else value)


def _pack_cells(*cells: int) -> bytes:
    return struct.pack(f"{len(cells)}Q", *cells)


def _raises(function: Callable[..., Any], *operands: Any) -> type | None:
    try:
        function(*operands)
    except Exception as error:
        return type(error)
    return None


def _refuse(what: str) -> NoReturn:
    if tape := _recording.get():
        tape.refused = what
    cause = f"a number cannot be used {what} while its function is being traced"
    fix = (
        "Use its operators, min, max or a ufunc such as numpy.cos; compute the value outside and "
        "pass it; or name the argument in jit(static=...)."
    )
    raise Error("E_ARGUMENT", cause, fix)


def _open_tape() -> Tape:
    tape = _recording.get()
    if tape is None:
        cause = "a number that was given to a traced function is used outside it"
        raise Error("E_ARGUMENT", cause, "Return it instead.")
    return tape


def _apply(function: Callable[..., Any], *operands: Any) -> Any:
    if not all(isinstance(x, Number | np.bool_) for x in operands):
        if not any(isinstance(x, np.ndarray) for x in operands):
            return NotImplemented
        from ._array import array

        return function(*(array(x) if isinstance(x, np.ndarray) else x for x in operands))
    tape = _open_tape()
    place = tape.record(function, *operands)
    if not isinstance(tape.values[place], _NUMBERS):
        _refuse(f"to make a {type(tape.values[place]).__name__}")
    # No stand-in can pass `is True`, so a bool decides which trace fits, as a bool argument does.
    result, kind = Traced(tape, place), type(tape.values[place])
    return kind(bool(result)) if kind in (bool, np.bool_) else result


def _method(function: Callable[..., Any]) -> Any:
    return lambda *operands: _apply(function, *operands)


def _methods(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """An operator's plain and reflected methods."""
    return _method(function), lambda self, other: _apply(function, other, self)


_UFUNC_OPERATORS = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.true_divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.power: operator.pow,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
}


class Traced:
    """A number that may differ in each call. To isinstance() it has the type of its value."""

    __slots__ = ("_place", "_tape")

    def __init__(self, tape: Tape, place: int) -> None:
        self._tape, self._place = tape, place

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._tape.values[self._place])

    def place_on(self, tape: Tape) -> int:
        if tape is not self._tape:
            _refuse("in another trace")
        return self._place

    def as_scalar(self, type_: int, node: Any) -> Any:
        """The node for it as a run-time scalar, which is `node` unless there is one already."""
        tape = _open_tape()
        place = self.place_on(tape)
        if _raises(_cell, type_, tape.values[place]):
            tape.record(_cell, type_, self)
        return tape.scalars.setdefault((place, type_), node)

    def __bool__(self) -> bool:
        tape = _open_tape()
        return bool(tape.values[tape.record(bool, self, must_match=True)])

    def __index__(self) -> NoReturn:
        _refuse("as a size, a slice or a Python index")

    def __int__(self) -> NoReturn:
        _refuse("with int()")

    def __float__(self) -> NoReturn:
        _refuse("with float() or the math module")

    def __hash__(self) -> NoReturn:
        _refuse("as a key")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        _refuse("in a NumPy array or type")

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            _refuse(f"in this form of numpy.{ufunc.__name__}")
        if any(isinstance(x, np.ndarray) and x.ndim for x in operands):
            if ufunc not in _UFUNC_OPERATORS:
                _refuse(f"with an array in numpy.{ufunc.__name__}")
            return _apply(_UFUNC_OPERATORS[ufunc], *operands)
        return _apply(ufunc, *(x[()] if isinstance(x, np.ndarray) else x for x in operands))

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._tape.values[self._place], name)
        if name.startswith("__"):
            raise AttributeError(name)
        if name in ("dtype", "itemsize", "ndim", "shape", "size"):  # Its type decides them.
            return found
        if callable(found):
            return lambda *args: _apply(operator.methodcaller(name, *args), self)
        return _apply(operator.attrgetter(name), self)

    def _text(self, function: Callable[..., str], *spec: str) -> str:
        """The text may be a key or a result, so a call fits the trace only if it is the same."""
        tape = self._tape
        if _recording.get() is not tape:
            return f"<traced {self.__class__.__name__}>"
        return str(tape.values[tape.record(function, self, *spec, must_match=True)])

    def __repr__(self) -> str:
        return self._text(repr)

    def __str__(self) -> str:
        return self._text(str)

    def __format__(self, spec: str) -> str:
        return self._text(format, spec)

    def __copy__(self) -> Traced:
        return self

    def __deepcopy__(self, memo: object) -> Traced:
        return self

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    __add__, __radd__ = _methods(operator.add)
    __sub__, __rsub__ = _methods(operator.sub)
    __mul__, __rmul__ = _methods(operator.mul)
    __truediv__, __rtruediv__ = _methods(operator.truediv)
    __floordiv__, __rfloordiv__ = _methods(operator.floordiv)
    __mod__, __rmod__ = _methods(operator.mod)
    __pow__, __rpow__ = _methods(pow)
    __and__, __rand__ = _methods(operator.and_)
    __or__, __ror__ = _methods(operator.or_)
    __xor__, __rxor__ = _methods(operator.xor)
    __lshift__, __rlshift__ = _methods(operator.lshift)
    __rshift__, __rrshift__ = _methods(operator.rshift)
    __lt__, __le__ = _method(operator.lt), _method(operator.le)
    __gt__, __ge__ = _method(operator.gt), _method(operator.ge)
    __eq__, __ne__ = _method(operator.eq), _method(operator.ne)
    __neg__, __pos__ = _method(operator.neg), _method(operator.pos)
    __abs__, __invert__ = _method(abs), _method(operator.invert)
    __floor__, __ceil__ = _method(math.floor), _method(math.ceil)
    __round__, __trunc__ = _method(round), _method(math.trunc)


def each_call(function: Callable[[], Any]) -> Any:
    """function(), or in a trace a stand-in for which each call calls it again."""
    tape = _recording.get()
    return Traced(tape, tape.draw(function)) if tape else function()
