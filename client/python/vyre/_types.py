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

# Each is VYRE_ and its name in C.
BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32 = ALL = range(1, 13)

# In the order in which operators promote.
LOGICAL, INTEGER, REAL = range(3)


@functools.cache
def name(type_: int) -> str:
    """Such as "f32"."""
    return str(lib.vyre_type_name(type_).decode())


@functools.cache
def size(type_: int) -> int:
    return int(lib.vyre_type_size(type_))


def kind(type_: int) -> int:
    return REAL if type_ >= F16 else INTEGER if type_ != BOOL else LOGICAL


def kind_of_number(number: Number) -> int:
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
    """The type for a name of vyre's, or for anything that NumPy takes as a dtype."""
    types = _by_name()
    if isinstance(dtype, str) and dtype in types:
        return types[dtype]
    try:
        return types[np.dtype(dtype).name]
    except (TypeError, KeyError):
        fix = f"Use one of {', '.join(map(name, ALL))}."
        raise Error("E_TYPE", f"vyre has no element type for {dtype!r}", fix) from None


def as_number(value: object) -> Number | None:
    """A Python or NumPy scalar as a plain number, or None for anything else."""
    if isinstance(value, np.generic):
        value = value.item()
    return value if isinstance(value, Number) else None


@functools.cache
def _range(type_: int) -> tuple[int, int]:
    limits = np.iinfo(to_numpy(type_)) if type_ != BOOL else None
    return (limits.min, limits.max) if limits else (0, 1)


def cell(type_: int, number: Number) -> int:
    """The number as a vyre_cell. One that the type cannot hold is refused."""
    if kind(type_) == REAL:
        return int(lib.vyre_cell_from_double(type_, float(number)))
    least, most = _range(type_)
    if isinstance(number, float) or not least <= number <= most:
        fix = f"Give an integer from {least} to {most}, or convert the array with astype."
        raise Error("E_TYPE", f"{number!r} is not a value of type {name(type_)}", fix)
    return number % 2**64


def host_data(data: object, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """The data in the layout and a type of the device's, copied only if it must be."""
    host = np.asarray(data, None if dtype is None else to_numpy(of(dtype)))
    return np.asarray(host, to_numpy(of(host.dtype)), order="C")
