"""The array class: NumPy's interface over a value on the device."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _dlpack, _evaluate, _graph, _indexing, _operators, _transfer, _types
from ._client import current
from ._errors import BadIndexError, Error
from ._graph import Node
from ._registry import Operand, convert, kind_of, op

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

Axes = int | Sequence[int] | None
_Binary = Callable[["Array", "Array | ArrayLike"], "Array"]


def _binary(name: str) -> tuple[_Binary, _Binary, _Binary]:
    """An operator's plain, reflected and in-place methods."""

    def plain(self: Array, other: Array | ArrayLike) -> Array:
        if not _is_data(other):
            return NotImplemented  # type: ignore[no-any-return]
        return Array(_operators.binary(name, node_of(self), operand_of(other)))

    def reflected(self: Array, other: Array | ArrayLike) -> Array:
        if not _is_data(other):
            return NotImplemented  # type: ignore[no-any-return]
        return Array(_operators.binary(name, operand_of(other), node_of(self)))

    def in_place(self: Array, other: Array | ArrayLike) -> Array:
        old = node_of(self)
        new = _operators.binary(name, old, operand_of(other))
        if old.weak:  # It stands for a Python number, which is never changed in place.
            return Array(new)
        if kind_of(new) > kind_of(old) or new.shape != old.shape:
            code = "E_SHAPE" if new.shape != old.shape else "E_TYPE"
            cause = f"a result of {_describe(new)} does not fit an array of {_describe(old)}"
            raise Error(code, cause, "Make a new array instead, as in x = x + y.")
        assign(self, convert(new, old.type))
        return self

    return plain, reflected, in_place


def _reduction(name: str, prepare: Callable[[Node], Node] = lambda x: x) -> Any:
    def method(self: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return Array(op(name, prepare(node_of(self)), axis=axis, keepdims=keepdims))

    method.__name__, method.__doc__ = name, f"As numpy.{name}."
    return method


def _describe(node: Node) -> str:
    return f"{_types.name(node.type)}{list(node.shape)}"


class Array:
    """An array on the device. Make one with vyre.array.

    Operations on arrays only describe their result. When a value is needed, everything that leads
    to it is compiled together and run. No array is a view: changing one changes no other.
    """

    __module__ = "vyre"
    __slots__ = ("__weakref__", "_node", "_trace")
    # NumPy then leaves `ndarray + Array` to us, and computes nothing on the host unasked.
    __array_ufunc__ = None

    def __init__(self, node: Node) -> None:
        scope = _graph.scope.get()
        self._node = node  # Of this array alone, or updating another would change this one.
        self._trace = scope.proxies if scope else None

    @property
    def shape(self) -> tuple[int, ...]:
        return self._node.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return _types.to_numpy(self._node.type)

    @property
    def ndim(self) -> int:
        return len(self._node.shape)

    @property
    def size(self) -> int:
        return self._node.size

    @property
    def nbytes(self) -> int:
        return self._node.nbytes

    # Values

    def wait(self) -> Array:
        """Computes the array and waits for it, leaving it on the device. Returns it."""
        node = node_of(self)
        region = node.region or _evaluate.evaluate([node])[0]
        region.client.wait(region.job)
        return self

    def numpy(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """The values, in a new NumPy array or in `out`, which is fastest from vyre.host_array."""
        host = self._destination(out)
        _transfer.download(stored(self), host)
        return host

    async def numpy_async(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """As numpy, without blocking the asyncio loop. Cancelling it cancels the array's job."""
        from . import _asyncio

        host = self._destination(out)
        await _asyncio.download(stored(self), host)
        return host

    def _destination(self, out: NDArray[Any] | None) -> NDArray[Any]:
        if out is None:
            return np.empty(self.shape, self.dtype)
        usable = isinstance(out, np.ndarray) and out.flags.c_contiguous and out.flags.writeable
        if not usable or (out.shape, out.dtype) != (self.shape, self.dtype):
            fix = f"Give a contiguous, writable NumPy array of {self.dtype} and shape {self.shape}."
            raise Error("E_ARGUMENT", f"`out` cannot take an array of {_describe(self._node)}", fix)
        return out

    def _plain(self) -> NDArray[Any]:
        """The values in a type that needs no ml_dtypes."""
        return (self.astype("f32") if self._node.type == _types.BF16 else self).numpy()

    def tolist(self) -> Any:
        return self._plain().tolist()

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self.size != 1:
            fix = "Index one element, or reduce them with any(), all() or sum()."
            raise Error("E_SHAPE", f"an array of shape {self.shape} is not a single value", fix)
        return self._plain().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.ndim or kind_of(self._node) != _types.INTEGER:
            raise TypeError(f"an array of {_describe(self._node)} is not an integer")
        return operator.index(self.item())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("the values of a device array cannot be had without a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(self, *, dl_device: Any = None, copy: bool | None = None, **_: Any) -> object:
        if copy is False or (dl_device and tuple(dl_device) != _dlpack.CPU):
            raise BufferError("a device array is exported only as a copy in host memory")
        return _dlpack.to_capsule(self.numpy(), self._node.type)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CPU

    def __reduce__(self) -> tuple[Any, ...]:
        return array, (self.numpy(),)

    def __repr__(self) -> str:
        try:
            values = np.array2string(self._plain(), separator=", ", prefix="Array(")
        except _evaluate.NoValueError:
            return f"Array(traced {_describe(self._node)})"
        except Error as error:  # Debuggers and process pools count on repr() not to raise.
            return f"Array(failed {_describe(self._node)}: {error})"
        shape = f", shape={self.shape}" if "..." in values or not self.size else ""
        return f"Array({values}{shape}, dtype={_types.numpy_name(self._node.type)})"

    def __str__(self) -> str:
        try:
            return str(self._plain())
        except _evaluate.NoValueError:
            return f"Array(traced {_describe(self._node)})"

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    # Indexing and shapes

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a single value has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Array:
        return Array(_indexing.get(node_of(self), _key(key)))

    def __setitem__(self, key: Any, value: Array | ArrayLike) -> None:
        old, dtype = node_of(self), _types.name(self._node.type)
        is_upload = key is ... and isinstance(value, np.ndarray) and value.shape == old.shape
        if is_upload and old.region and not _graph.scope.get():
            # Straight into the old memory, which recorded jobs can then go on using.
            with current().lock:
                region = _evaluate.claim(old)
            _transfer.upload(region, _types.host_data(value, dtype))
            return
        new = convert(operand_of(value, dtype), old.type)
        assign(self, _indexing.updated(old, _key(key), new))

    def copy(self) -> Array:
        return Array(_graph.alias(node_of(self)))

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def astype(self, dtype: DTypeLike) -> Array:
        return Array(op("cast", node_of(self), dtype=dtype))

    def reshape(self, *shape: int | Sequence[int]) -> Array:
        return Array(op("reshape", node_of(self), shape=_one_sequence(shape)))

    def flatten(self) -> Array:
        return self.reshape(self.size)

    def squeeze(self, axis: Axes = None) -> Array:
        ones = [i for i, length in enumerate(self.shape) if length == 1]
        gone = ones if axis is None else [self._axis(i) for i in _transfer.as_shape(axis)]
        if not set(gone).issubset(ones):
            cause = f"axis {axis} of shape {self.shape} is not of length 1"
            raise Error("E_SHAPE", cause, "Name only axes of length 1.")
        return self.reshape([length for i, length in enumerate(self.shape) if i not in gone])

    def transpose(self, *axes: int | Sequence[int]) -> Array:
        return Array(op("transpose", node_of(self), axes=_one_sequence(axes) if axes else None))

    def swapaxes(self, a: int, b: int) -> Array:
        swap = {self._axis(a): self._axis(b), self._axis(b): self._axis(a)}
        return self.transpose([swap.get(i, i) for i in range(self.ndim)])

    def _axis(self, axis: int) -> int:
        if not -self.ndim <= axis < self.ndim:
            fix = f"Give an axis from {-self.ndim} to {self.ndim - 1}."
            raise BadIndexError("E_SHAPE", f"shape {self.shape} has no axis {axis}", fix)
        return axis % self.ndim

    @property
    def T(self) -> Array:
        return self.transpose()

    @property
    def mT(self) -> Array:
        """With the last two axes swapped."""
        return self.swapaxes(-1, -2)

    # Arithmetic

    __add__, __radd__, __iadd__ = _binary("add")
    __sub__, __rsub__, __isub__ = _binary("sub")
    __mul__, __rmul__, __imul__ = _binary("mul")
    __truediv__, __rtruediv__, __itruediv__ = _binary("div")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary("floordiv")
    __mod__, __rmod__, __imod__ = _binary("mod")
    __pow__, __rpow__, __ipow__ = _binary("pow")
    __matmul__, __rmatmul__, __imatmul__ = _binary("matmul")
    __and__, __rand__, __iand__ = _binary("and")
    __or__, __ror__, __ior__ = _binary("or")
    __xor__, __rxor__, __ixor__ = _binary("xor")
    __lshift__, __rlshift__, __ilshift__ = _binary("shl")
    __rshift__, __rrshift__, __irshift__ = _binary("shr")
    __lt__, __gt__, _ = _binary("lt")
    __le__, __ge__, _ = _binary("le")
    __eq__, _, _ = _binary("eq")  # type: ignore[assignment]
    __ne__, _, _ = _binary("ne")  # type: ignore[assignment]
    del _

    def __neg__(self) -> Array:
        return Array(op("neg", node_of(self)))

    def __pos__(self) -> Array:
        return self.copy()

    def __abs__(self) -> Array:
        return Array(op("abs", node_of(self)))

    def __invert__(self) -> Array:
        return Array(op("not", node_of(self)))

    sum = _reduction("sum", _operators.for_sum)
    prod = _reduction("prod", _operators.for_sum)
    mean = _reduction("mean", _operators.for_mean)
    var = _reduction("var", _operators.for_mean)
    max = _reduction("max")
    min = _reduction("min")
    any = _reduction("any")
    all = _reduction("all")

    def std(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return Array(op("sqrt", node_of(self.var(axis, keepdims=keepdims))))

    def _along(self, name: str, axis: int | None, **settings: bool) -> Array:
        x = self.flatten() if axis is None else self
        return Array(op(name, node_of(x), axis=axis or 0, **settings))

    def argmax(self, axis: int | None = None) -> Array:
        return self._along("argmax", axis)

    def argmin(self, axis: int | None = None) -> Array:
        return self._along("argmin", axis)

    def cumsum(self, axis: int | None = None) -> Array:
        return Array(_graph.alias(_operators.for_sum(node_of(self))))._along("cumsum", axis)


def _one_sequence(given: tuple[Any, ...]) -> tuple[int, ...]:
    """Takes f(2, 3) and f((2, 3)) alike."""
    return _transfer.as_shape(given[0] if len(given) == 1 else given)


def _key(key: Any) -> list[Any]:
    entries = key if isinstance(key, tuple) else (key,)
    return [node_of(entry) if isinstance(entry, Array) else entry for entry in entries]


def _is_data(value: object) -> bool:
    return isinstance(value, Array | _types.Number | np.ndarray | np.generic | list | tuple)


def _seen(x: Array) -> Array:
    """The array itself or, for one from outside the function being traced, its stand-in."""
    scope = _graph.scope.get()
    if scope is None or scope.proxies is None or x._trace is scope.proxies:
        return x
    if id(x) not in scope.proxies:
        scope.proxies[id(x)] = x, (node := Node(x._node.type, x.shape)), Array(node)
    proxy: Array = scope.proxies[id(x)][2]
    return proxy


def node_of(x: Array) -> Node:
    return _seen(x)._node


def operand_of(value: Array | ArrayLike, dtype: DTypeLike | None = None) -> Operand:
    """A number as it is, and an array as its node. Host data is uploaded, as `dtype`."""
    if isinstance(value, Array):
        return node_of(value)
    number = _types.as_number(value)
    return array(value, dtype)._node if number is None else number


def assign(x: Array, node: Node) -> None:
    """Updates an array in place, to a node that no other array has."""
    _evaluate.require_writable(x._node)
    node.weak = False
    _seen(x)._node = node


def stored(x: Array) -> Node:
    """A node with the array's value in a region."""
    node = node_of(x)
    region = node.region or _evaluate.evaluate([node])[0]
    return node if node.region else Node(node.type, node.shape, region)


def array(data: Array | ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """Copies data to the device: whatever numpy.array takes, or a DLPack tensor in host memory.

    `dtype` is NumPy's, or a name such as "f32" or "bf16". Float64 becomes float32.
    """
    if isinstance(data, Array):
        return data.astype(_types.name(data._node.type) if dtype is None else dtype)
    if hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray):
        data = _dlpack.to_numpy(data)
    host = _types.host_data(data, dtype)
    return Array(_transfer.to_device(_types.of(host.dtype), host.shape, host))
