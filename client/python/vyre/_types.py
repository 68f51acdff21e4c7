"""Element types: the library's numbers for them, NumPy's dtypes, and single values."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from ._c import lib
from ._errors import Error

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

Number = bool | int | float
Scalar = Number | np.generic

# Each is VYRE_ and its name in C.
BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32 = ALL = range(1, 13)

# In the order in which operators promote.
LOGICAL, INTEGER, REAL = range(3)
NATURAL = (BOOL, I64, F32)  # For each kind: the type of Python's own numbers.


@functools.cache
def name(type_: int) -> str:
    """Such as "f32"."""
    return str(lib.vyre_type_name(type_).decode())


@functools.cache
def size(type_: int) -> int:
    return int(lib.vyre_type_size(type_))


def kind(type_: int) -> int:
    return REAL if type_ >= F16 else INTEGER if type_ != BOOL else LOGICAL


def is_unsigned(type_: int) -> bool:
    return type_ in (U8, U16, U32, U64)


def kind_of_number(number: Scalar) -> int:
    if isinstance(number, np.generic):
        return kind(of(number.__class__))
    return LOGICAL if isinstance(number, bool) else INTEGER if isinstance(number, int) else REAL


@functools.cache
def numpy_name(type_: int) -> str:
    prefixes = {"bool": "bool", "i": "int", "u": "uint", "f": "float", "bf": "bfloat"}
    letters = name(type_).rstrip("0123456789")
    return prefixes[letters] + name(type_).removeprefix(letters)


@functools.cache
def to_numpy(type_: int) -> np.dtype[Any]:
    if type_ != BF16:
        return np.dtype(numpy_name(type_))
    try:
        import ml_dtypes
    except ImportError:
        fix = 'Run `pip install ml_dtypes`, or convert the array with astype("f32").'
        raise Error("E_UNSUPPORTED", "NumPy has no bfloat16 of its own", fix) from None
    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bfloat16


@functools.cache
def _by_name() -> dict[str, int]:
    names = {spell(type_): type_ for type_ in ALL for spell in (name, numpy_name)}
    return {**names, "float64": F32}


def of(dtype: DTypeLike) -> int:
    """The type that holds data of a dtype of NumPy's, or that has this name of vyre's."""
    types = _by_name()
    if isinstance(dtype, str) and dtype in types:
        return types[dtype]
    try:
        return types[np.dtype(dtype).name]
    except (TypeError, ValueError, KeyError):
        fix = f"Use one of {', '.join(map(name, ALL))}."
        raise Error("E_TYPE", f"vyre has no element type for {dtype!r}", fix) from None


def asked_for(dtype: DTypeLike) -> int:
    """The same, for a type that the user names. Float64 would be a promise that is not kept."""
    type_ = of(dtype)
    is_ours = isinstance(dtype, str) and dtype == "f32"
    if type_ == F32 and not is_ours and np.dtype(dtype).itemsize != size(F32):
        fix = 'Ask for "f32", or convert on the host with x.numpy().astype(np.float64).'
        raise Error("E_TYPE", "the device has no float64", fix)
    return type_


@functools.cache
def promoted(types: frozenset[int]) -> int:
    """As numpy.result_type, where f32 stands for float64 and bf16 holds what f16 does."""
    if {F16, BF16} <= types:
        return F32
    result = of(np.result_type(*(to_numpy(F16 if type_ == BF16 else type_) for type_ in types)))
    if kind(result) != max(map(kind, types)):
        cause = f"no integer type holds both {' and '.join(map(name, sorted(types)))}"
        raise Error("E_TYPE", cause, "Convert one of the arrays with astype.")
    return BF16 if result == F16 and BF16 in types else result


def as_number(value: object) -> Number | None:
    """A Python or NumPy scalar as a plain number, or None for anything else."""
    if isinstance(value, np.generic):
        value = value.item()
    return value if isinstance(value, Number) else None


@functools.cache
def limits(type_: int) -> tuple[int, int]:
    """The least and the greatest value of a type that is not a float."""
    info = np.iinfo(to_numpy(type_)) if type_ != BOOL else None
    return (info.min, info.max) if info else (0, 1)


def cell(type_: int, number: Number) -> int:
    """The number as a vyre_cell. One that the type cannot hold is refused."""
    if kind(type_) == REAL:
        return int(lib.vyre_cell_from_double(type_, float(number)))
    least, most = limits(type_)
    if not least <= number <= most or number % 1:
        fix = f"Give an integer from {least} to {most}, or convert the array with astype."
        raise Error("E_TYPE", f"{number!r} is not a value of type {name(type_)}", fix)
    return int(number) % 2**64


def host_data(data: object, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """The data in the layout and a type of the device's, copied only if it must be."""
    try:
        host = np.asarray(data, None if dtype is None else to_numpy(asked_for(dtype)))
    except (OverflowError, ValueError) as error:
        fix = "Give rows of one length, and numbers that the type can hold."
        raise Error("E_ARGUMENT", f"the data does not make an array: {error}", fix) from None
    return np.asarray(host, to_numpy(of(host.dtype)), order="C")
