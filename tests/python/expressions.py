"""Random programs of NumPy expressions, with the values that NumPy gives them.

A program is Python text in which `xp` is NumPy or vyre. Each statement is tried on NumPy as it is
made. A value that was rounded is compared within a tolerance and then not used again, so that
every other value must match exactly.

Where python.md lists a difference from NumPy, the function or method that allows for it says so.
"""

import random
import warnings
from dataclasses import dataclass, field

import numpy as np

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
TYPES = ["bool", *INTEGERS, "float16", "float32", "float32", "float32", "int32", "int64"]
SHAPES = [(), (1,), (3,), (4,), (4,), (3, 4), (3, 4), (3, 1), (4, 4), (2, 3, 4), (0,), (3, 0)]
SMALL = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.0, -2.5, 3.0, -7.0, 8.0]
NOT_FINITE = [np.inf, -np.inf, np.nan]
FLOATS = [*SMALL, *NOT_FINITE, 0.1, -1e-3, 255.5, 65536.0, 2.0**24 + 1, 1700000030.5, -1e30]
INTS = [0, 0, 1, 1, -1, 2, 2, 3, -3, 7, 8, 31, 32, 64, 127, 128, -129, 255, 256, 300, 70000]
INTS += [2**24 + 1, 2**31 - 1, 2**31, -(2**31), 2**32, 2**53, -(2**63), 2**64]

ARITHMETIC = ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^"]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
BINARY = "add subtract multiply divide floor_divide mod power minimum maximum less not_equal"
BINARY += " logical_and logical_or logical_xor"
UNARY = "abs negative sign square floor ceil round isnan isinf isfinite logical_not sqrt exp exp2"
UNARY += " log log2 tanh zeros_like ones_like copy"
ROUNDING = (" / ", "/=", "**", "divide", "power", "sqrt", "exp(", "exp2", "log(", "log2", "tanh")
ROUNDING += ("mean", "var", "std", "linspace", "decimals")
ARITHMETIC_WORDS = (
    *(f" {op}" for op in ARITHMETIC),
    "add",
    "subtract",
    "multiply",
    "mod",
    "square",
)
ARITHMETIC_WORDS += ("sum", "prod", "dot", "outer", " @ ", "arange")
TIES = ("max", "min", "clip", "sum", "dot", " @ ")
REDUCTIONS = "sum sum prod mean var std max min any all argmax argmin"
EINSUMS = ["ij,jk->ik", "ij,kj", "ii", "ii->i", "ij->", "...i,...i->...", "i,j", "ijk,k->ji", "ji"]


class DiscardError(Exception):
    """NumPy leaves the result of the statement open, or no variable suits it."""


def is_small(x):
    """Whether sums and products of a few such values are exact in every float type."""
    x = np.asarray(x)
    finite = x[np.isfinite(x)].astype(np.float64)
    return bool(np.all((np.abs(finite) <= 64) & (finite * 4 == np.round(finite * 4))))


def as_on_device(value, variables):
    """Listed: float64 is f32, a single value is an array, and a new array is in C order."""
    if isinstance(value, np.ndarray) and (
        not value.flags.writeable or any(np.may_share_memory(value, x) for x in variables)
    ):
        return value
    value = np.array(value, order="C")
    return value.astype(np.float32) if value.dtype == np.float64 else value


def run(line, names):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec(line, {"xp": np, "inf": np.inf, "nan": np.nan}, names)


@dataclass
class Program:
    arrays: dict = field(default_factory=dict)  # The arguments, as they are before the call.
    numbers: dict = field(default_factory=dict)
    lines: list = field(default_factory=list)
    values: dict = field(default_factory=dict)  # Of every array, after the last line.
    rounded: dict = field(default_factory=dict)  # For each such value, what it is in f32.
    refused: list = field(default_factory=list)  # Lines that NumPy refuses, and their places.

    def source(self, lines=None):
        lines = self.lines if lines is None else lines
        body = [*lines, "return {k: v for k, v in locals().items() if k[0] in 'av'}"]
        return f"def f({', '.join([*self.arrays, *self.numbers])}):\n    " + "\n    ".join(body)

    def __str__(self):
        given = [f"{name} = {x!r}" for name, x in (self.arrays | self.numbers).items()]
        return "\n".join([*given, *self.lines])


class Maker:
    def __init__(self, seed):
        self.random, self.program = random.Random(seed), Program()
        self.pick, self.used = self.random.choice, []
        for i in range(4):
            self.program.arrays[f"a{i}"] = self.data(self.pick(TYPES), self.pick(SHAPES))
        self.replay()

    def chance(self, p):
        return self.random.random() < p

    def data(self, dtype, shape):
        dtype = np.dtype(dtype)
        if dtype.kind == "f":
            pool = self.pick([SMALL, SMALL + NOT_FINITE, FLOATS])
        elif dtype.kind == "b":
            pool = [False, True]
        else:
            info = np.iinfo(dtype)
            pool = self.pick([range(-3, 4), range(4), [*INTS, info.min, info.max]])
            pool = [n for n in pool if info.min <= n <= info.max]
        with np.errstate(over="ignore"):
            return np.array([self.pick(pool) for _ in np.ndindex(shape)], dtype).reshape(shape)

    # Parts of expressions

    def array(self, suits=lambda x: True):
        values, rounded = self.program.values, self.program.rounded
        names = [name for name, x in values.items() if name not in rounded and suits(x)]
        if not names:
            raise DiscardError
        self.used.append(name := self.pick(names))
        return name, values[name]

    def summable(self):
        """The order of a sum is open, so floats must be such that it does not matter."""
        return self.array(lambda x: x.dtype.kind != "f" or is_small(x))

    def given(self, value):
        """A number, as an argument or as a constant."""
        self.used.append(name := f"n{len(self.program.numbers)}")
        self.program.numbers[name] = value
        if isinstance(value, np.generic) or self.chance(0.6):
            return name
        return f"({value!r})"

    def number(self):
        if self.chance(0.25):
            dtype = self.pick([*TYPES, "float64"])
            # Listed: float64 data is taken as f32.
            value = self.data("float32" if dtype == "float64" else dtype, ())
            return self.given(value.astype(dtype)[()])
        return self.given(self.pick(self.pick([INTS, INTS, FLOATS, SMALL, [False, True]])))

    def partner(self, x):
        def broadcasts(y):
            return all(
                1 in pair or len(set(pair)) == 1
                for pair in zip(x.shape[::-1], y.shape[::-1], strict=False)
            )

        if self.chance(0.5):
            return self.number()
        return self.array(broadcasts if self.chance(0.97) else lambda y: True)[0]

    def axis(self, x, several=False, none=True):
        if (none and self.chance(0.3)) or not x.ndim:
            return None
        if several and self.chance(0.3):
            return tuple(self.random.sample(range(x.ndim), self.random.randint(0, x.ndim)))
        return self.random.randrange(-x.ndim, x.ndim + self.chance(0.05))

    def entry(self, length):
        def position():
            return self.random.randrange(-length, max(length, 1)) + length * self.chance(0.02)

        kind = self.random.randrange(10)
        if kind < 3:
            return self.given(self.pick([int, int, np.int32])(position()))
        if kind < 8:
            bounds = [self.pick([None, None, 0, 1, 2, -1, -2, 9, -9]) for _ in range(2)]
            return f"slice({bounds[0]}, {bounds[1]}, {self.pick([None, None, 2, -1, -2])})"
        if kind == 8:
            return repr([self.chance(0.5) for _ in range(length)])
        positions = [position() for _ in range(self.pick([1, 2, 2]))]
        return self.pick(["{}", "xp.array({})", "xp.array({}, 'int8')"]).format(positions)

    def key(self, x):
        entries = [self.entry(n) for n in x.shape[: self.random.randint(0, x.ndim) or 1]]
        if self.chance(0.2):
            entries = [self.entry(n) for n in x.shape[self.random.randint(0, x.ndim) :]]
            entries.insert(0, "...")
        if self.chance(0.15):
            entries.insert(self.random.randint(0, len(entries)), "None")
        return f"({''.join(f'{entry}, ' for entry in entries)})"

    def call(self, name, x, *arguments):
        """As a method or as a function."""
        if self.chance(0.5):
            return f"{x}.{name}({', '.join(map(str, arguments))})"
        return f"xp.{name}({', '.join(map(str, (x, *arguments)))})"

    # Expressions

    def operator(self):
        name, x = self.array()
        pair = [name, self.partner(x)]
        self.random.shuffle(pair)
        if self.chance(0.2):
            return f"xp.{self.pick(BINARY.split())}({pair[0]}, {pair[1]})"
        symbol = self.pick(ARITHMETIC + COMPARISONS)
        if symbol == "**" and x.dtype == bool and pair[0] == name:  # Listed: ** is always power.
            return f"xp.power({pair[0]}, {pair[1]})"
        return f" {symbol} ".join(pair)

    def unary(self):
        name, x = self.array()
        if self.chance(0.2):
            return self.pick(["-{}", "~{}", "abs({})"]).format(name)
        if self.chance(0.1) and is_small(x):
            return self.call("round", name, f"decimals={self.pick([1, -1])}")
        return f"xp.{self.pick(UNARY.split())}({name})"

    def choice(self):
        name, x = self.array()
        if self.chance(0.5):
            return f"xp.where({name}, {self.partner(x)}, {self.partner(x)})"
        bounds = [self.partner(x), self.partner(x) if self.chance(0.7) else None]
        self.random.shuffle(bounds)
        return self.call("clip", name, *bounds)

    def cast(self):
        (name, x), dtype = self.array(), self.pick(TYPES)
        require_defined_cast(x, np.dtype(dtype))
        return f"{name}.astype({dtype!r})"

    def reduction(self):
        keep = f"keepdims={self.chance(0.3)}"
        function = self.pick(REDUCTIONS.split())
        name, x = (
            self.array() if function[0] == "a" or function[:2] in ("ma", "mi") else self.summable()
        )
        axis = [] if self.chance(0.2) else [f"axis={self.axis(x, 'arg' not in function)}"]
        ddof = [f"ddof={self.pick([0, 1])}"] if function in ("var", "std") else []
        if function == "mean" and np.abs(x.astype(np.float64)).max(initial=0) > 1000:
            raise DiscardError
        return self.call(function, name, *axis, *ddof, keep)

    def scan(self):
        name, x = self.summable()
        axis = [] if self.chance(0.3) or not x.ndim else [f"axis={self.axis(x)}"]
        if not x.ndim or self.chance(0.4):
            return self.call("cumsum", name, *axis)
        return f"xp.{self.pick(['sort', 'argsort'])}({', '.join([name, *axis])}, kind='stable')"

    def product(self):
        (a, x), (b, y) = self.summable(), self.summable()
        if "f" in (x.dtype.kind, y.dtype.kind) and not (is_small(x) and is_small(y)):
            raise DiscardError
        if not np.isfinite(x).all() or not np.isfinite(y).all():
            return f"xp.outer({a}, {b})"
        subscripts = self.pick(EINSUMS)
        einsum = f"xp.einsum({subscripts!r}, {a}, {b})"
        if "," not in subscripts:
            einsum = f"xp.einsum({subscripts!r}, {a})"
        return self.pick([f"{a} @ {b}.T", f"{a} @ {b}", f"xp.dot({a}, {b}.T)", einsum, einsum])

    def index(self):
        name, x = self.array()
        return f"{name}[{self.key(x)}]"

    def rearrangement(self):
        name, x = self.array(lambda x: x.ndim)
        axis, other = self.axis(x, none=False), self.axis(x, none=False)
        shape = self.pick([(-1,), (2, -1), (-1, 1, 2), x.shape[::-1], (-1, x.shape[-1])])
        order = self.random.sample(range(x.ndim), x.ndim)
        like = self.array(lambda y: y.shape == x.shape)[0]
        mode = self.pick(["constant", "edge", "reflect", "wrap"])
        return self.pick(
            [
                f"{name}.T",
                f"{name}.flatten()",
                self.call("reshape", name, shape),
                self.call("reshape", name, shape),
                self.call("transpose", name, order),
                self.call("swapaxes", name, axis, other),
                self.call("ravel", name),
                self.call("squeeze", name),
                f"xp.moveaxis({name}, {axis}, {other})",
                f"xp.expand_dims({name}, {axis})",
                f"xp.flip({name}, {self.axis(x, several=True)})",
                f"xp.broadcast_to({name}, {(2, *x.shape)})",
                f"xp.concatenate([{name}, {like}], {self.axis(x)})",
                f"xp.stack([{name}, {like}], {axis})",
                f"xp.array([{name}, {like}])",
                f"xp.split({name}, {self.pick([2, [1], [1, 3], [-1, 9]])}, {axis})[1]",
                f"xp.array_split({name}, 3, {axis})[{self.pick([0, 2])}]",
                f"xp.{self.pick(['tril', 'triu'])}({name}, {self.pick([0, 1, -1])})",
                f"xp.tile({name}, {self.pick([2, (2, 1), 0])})",
                f"xp.repeat({name}, {self.pick([2, [1, 0, 2]])}, {self.axis(x)})",
                f"xp.take({name}, [0, -1], {self.axis(x)})",
                f"xp.pad({name}, {self.pick([1, (0, 2)])}, {mode!r})",
            ]
        )

    def constructor(self):
        ints = [self.pick([-3, 0, 2, 7]) for _ in range(2)]
        ends = [self.pick([-1.5, 0, 0.1, 1, 3]) for _ in range(2)]
        kind = self.random.randrange(6)
        if kind == 0:
            return f"xp.full((2,), {self.number()})"
        if kind == 1:
            return f"xp.linspace({self.given(ends[0])}, {ends[1]}, {ints[0]}, {self.chance(0.7)})"
        if kind == 2:
            return f"xp.full_like({self.array()[0]}, {self.given(self.pick([0, 1, 2.5, True]))})"
        if kind == 3:
            return f"xp.eye(3, 4, {ints[0]}, {self.pick(TYPES)!r})"
        if kind == 4:
            return f"xp.arange({ends[0]}, {ends[1]}, {self.pick([0.3, -0.5])})"
        return f"xp.arange({ints[0]}, {ints[1]}, {self.pick([1, 2, -3])})"

    # Statements

    def assignment(self):
        name, x = self.array()
        if self.chance(0.15) and x.ndim:
            target, part = f"{name}[{name} > {self.number()}]", np.zeros(())
        else:
            target = f"{name}[{self.key(x)}]"
            if self.chance(0.3) and self.evaluated(target).ndim:
                target += f"[{self.key(self.evaluated(target))}]"
            part = self.evaluated(target)
        value = self.number() if " > " in target else self.partner(part)
        source = (self.program.values | self.program.numbers)[self.used[-1]]
        require_defined_cast(source, x.dtype)
        if np.ndim(source) and not part.ndim:  # Listed: a single value is an array.
            raise DiscardError
        if np.ndim(source) > part.ndim and not part.size:  # Listed: shapes must agree even so.
            raise DiscardError
        return f"{target} = {value}"

    def update(self):
        name, x = self.array()
        target = name if self.chance(0.6) else f"{name}[{self.key(x)}]"
        part = self.evaluated(target)
        if target != name and not part.ndim:
            # Listed: a single value is an array, so it refuses a result of a wider kind.
            if part.dtype == bool:
                raise DiscardError
            return f"{target} {self.pick(['+', '-', '*', '//'])}= {self.given(2)}"
        return f"{target} {self.pick(ARITHMETIC)}= {self.partner(part)}"

    def evaluated(self, expression):
        names = self.program.values | self.program.numbers
        try:
            run(f"result = {expression}", names)
        except IndexError:
            raise DiscardError from None
        return np.asarray(names["result"])

    def execute(self, line, values):
        names = values | self.program.numbers
        run(line, names)
        if (name := line.split(" = ")[0]).isidentifier():
            with np.errstate(all="ignore"):
                values[name] = as_on_device(names[name], values.values())
            return names[name]
        return None

    def replay(self):
        """Undoes a statement that is not kept."""
        self.program.values = {name: x.copy() for name, x in self.program.arrays.items()}
        for line in self.program.lines:
            self.execute(line, self.program.values)

    def in_f32(self, line):
        """Listed: what NumPy computes in float64 or float16 is computed in f32."""
        names = self.program.values | self.program.numbers
        with np.errstate(all="ignore"):
            names |= {name: np.float32(names[name]) for name in self.used}
        try:
            run(line, names)
        except (TypeError, IndexError):  # Some operand is an index, so nothing is computed.
            return None
        return names[line.split(" = ")[0]]

    def add(self):
        program, self.used = self.program, []
        makers = [self.operator] * 8 + [self.unary, self.reduction, self.index] * 2
        makers += [self.choice, self.cast, self.scan, self.product, self.constructor]
        makers += [self.rearrangement] * 3
        name, updates = f"v{len(program.lines)}", self.chance(0.2)
        line = self.pick([self.assignment, self.update])() if updates else self.pick(makers)()
        line = line if updates else f"{name} = {line}"
        operands = [(program.values | program.numbers)[used] for used in self.used]
        was_small = all(map(is_small, (np.float64(x) if np.isscalar(x) else x for x in operands)))
        try:
            result = self.execute(line, program.values)
        except (ArithmeticError, IndexError, TypeError, ValueError):
            self.replay()
            if is_accepted(line, operands):
                raise DiscardError from None
            program.refused.append((len(program.lines), line))
            return
        target = program.values[self.used[0] if updates else name]
        computes = any(word in line for word in ARITHMETIC_WORDS)
        is_exact = target.dtype.kind != "f" or (
            not any(word in line for word in ROUNDING)
            and (not computes or (was_small and is_small(target)))
        )
        if target.dtype.kind == "f" and any(word in line for word in TIES) and not target.all():
            is_exact = False  # Listed: zeros that tie give either sign.
        if (
            target.dtype == object
            or (updates and not is_exact)
            or is_refused(line, operands, result)
        ):
            self.replay()
            raise DiscardError
        program.lines.append(line)
        if not is_exact:
            program.rounded[name] = self.in_f32(line)


def require_defined_cast(value, dtype):
    """Listed: a float that an integer type cannot hold saturates, where NumPy leaves it open."""
    if np.asarray(value).dtype.kind == "f" and dtype.kind in "iu" and type(value) is not float:
        wide, info = np.asarray(value, np.float64), np.iinfo(dtype)
        if not np.all((wide > info.min - 1) & (wide < info.max + 1)):
            raise DiscardError


def is_accepted(line, operands):
    """Listed: bools are compared with any integer, where NumPy stops at 64 bits."""
    compares = any(word in line for word in (*(f" {op} " for op in COMPARISONS), "less", "equal"))
    is_huge = any(type(x) is int and x >= 2**63 for x in operands)
    return is_huge and (compares or "logical" in line)


def is_refused(line, operands, result):
    """Listed: u64 does not mix with signed integers, no number wraps to fit a type, and indices are
    checked even if the result is empty."""
    if "take(" in line and not result.size:
        return True
    types = {x.dtype for x in operands if isinstance(x, np.ndarray | np.generic)}
    is_mixed = np.dtype("uint64") in types and any(dtype.kind == "i" for dtype in types)
    if is_mixed and result is not None and result.dtype == np.float64 and " / " not in line:
        return True
    dtype = operands[0].dtype if result is None else result.dtype
    if dtype.kind in "iu" and ("where" in line or "] = " in line):
        numbers = [int(x) for x in operands if isinstance(x, int | np.integer)]
        return not all(np.iinfo(dtype).min <= n <= np.iinfo(dtype).max for n in numbers)
    return False


def make(seed, length):
    """A program with so many statements, besides those that NumPy refuses."""
    maker = Maker(seed)
    while len(maker.program.lines) < length:
        numbers = dict(maker.program.numbers)
        try:
            maker.add()
        except DiscardError:
            maker.program.numbers = numbers
    return maker.program
