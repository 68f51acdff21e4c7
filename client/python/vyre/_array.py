"""The array class: NumPy's interface over a value on the device."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import (
    _dlpack,
    _evaluate,
    _flow,
    _graph,
    _indexing,
    _operators,
    _reductions,
    _transfer,
    _types,
    _views,
)
from ._errors import Error
from ._graph import Node
from ._numbers import Traced
from ._operators import describe
from ._reductions import Axes, axes_among, axis_among
from ._registry import Operand, kind_of, op

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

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
        assign(self, _operators.fitted(_operators.binary(name, old, operand_of(other)), old))
        return self

    return plain, reflected, in_place


def _asked_for(dtype: DTypeLike | None) -> int | None:
    return None if dtype is None else _types.asked_for(dtype)


def _reduction(name: str) -> Any:
    def method(self: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return Array(op(name, node_of(self), axis=axis, keepdims=keepdims))

    method.__name__ = name
    return method


def _spread(name: str) -> Any:
    def method(
        self: Array,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Array:
        type_ = _asked_for(dtype)
        return Array(_reductions.spread(name, node_of(self), axis, type_, ddof, keepdims))

    method.__name__ = name
    return method


class Array:
    """An array on the device. Make one with vyre.array.

    Operations on arrays only describe their result. When a value is needed, everything that leads
    to it is compiled together and run. As in NumPy, slices, reshapes and transposes are views.
    """

    __module__ = "vyre"
    __slots__ = ("__weakref__", "_node", "_trace")
    # NumPy then leaves `ndarray + Array` to us, and computes nothing on the host unasked.
    __array_ufunc__ = None
    _base: Array | None = None  # Of a view: the array that owns the elements.
    _path: _views.Path | None = None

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

    @property
    def itemsize(self) -> int:
        return _types.size(self._node.type)

    @property
    def base(self) -> Array | None:
        """The array that this one is a view of, if any."""
        return self._base

    # Values

    def wait(self) -> Array:
        """Computes the array and waits for it, leaving it on the device. Returns it."""
        _evaluate.wait(node_of(self))
        return self

    def numpy(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """The values, in a new NumPy array or in `out`, which is fastest from vyre.host_array."""
        _flow.note_read(node_of(self))
        return self._read(out)

    def _read(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        host = self._destination(out)
        _transfer.download(node_of(self), host)
        return host

    async def numpy_async(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """As numpy, without blocking the asyncio loop. Cancelling it cancels the array's job."""
        from . import _asyncio

        _flow.note_read(node_of(self))
        host = self._destination(out)
        await _asyncio.download(node_of(self), host)
        return host

    def _destination(self, out: NDArray[Any] | None) -> NDArray[Any]:
        if out is None:
            return np.empty(self.shape, self.dtype)
        usable = isinstance(out, np.ndarray) and out.flags.c_contiguous and out.flags.writeable
        if not usable or (out.shape, out.dtype) != (self.shape, self.dtype):
            fix = f"Give a contiguous, writable NumPy array of {self.dtype} and shape {self.shape}."
            raise Error("E_ARGUMENT", f"`out` cannot take an array of {describe(self._node)}", fix)
        return out

    def _plain(self) -> NDArray[Any]:
        """The values in a type that needs no ml_dtypes."""
        return (self.astype("f32") if self._node.type == _types.BF16 else self)._read()

    def _single(self) -> Any:
        if self.size != 1:
            fix = "Index one element, or reduce them with any(), all() or sum()."
            raise Error("E_SHAPE", f"an array of shape {self.shape} is not a single value", fix)
        return self._plain().item()

    def tolist(self) -> Any:
        _flow.note_read(node_of(self))
        return self._plain().tolist()

    def item(self) -> Any:
        """The only element, as a Python number."""
        _flow.note_read(node_of(self))
        return self._single()

    def __bool__(self) -> bool:
        return bool(self._single())

    def __int__(self) -> int:
        return int(self._single())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.ndim or kind_of(self._node) != _types.INTEGER:
            raise TypeError(f"an array of {describe(self._node)} is not an integer")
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
            return f"Array(traced {describe(self._node)})"
        except Error as error:  # Debuggers and process pools count on repr() not to raise.
            return f"Array(failed {describe(self._node)}: {error})"
        shape = f", shape={self.shape}" if "..." in values or not self.size else ""
        return f"Array({values}{shape}, dtype={_types.numpy_name(self._node.type)})"

    def __str__(self) -> str:
        try:
            return str(self._plain())
        except _evaluate.NoValueError:
            return f"Array(traced {describe(self._node)})"

    def __format__(self, spec: str) -> str:
        return format(self._single(), spec) if spec else str(self)

    # Indexing and shapes

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a single value has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Array | ArrayLike) -> bool:
        return _is_data(value) and bool((self == value).any())

    def _rearranged(self, node: Node, path: _views.Path | None) -> Array:
        """A view with the value of `node` or, without a path, a new array."""
        return View(self if self._base is None else self._base, path, node) if path else Array(node)

    def __getitem__(self, key: Any) -> Array:
        entries = _key(key)
        node = _indexing.get(node_of(self), entries)
        return self._rearranged(node, _views.indexed(self._path, self.shape, entries, Array))

    def __setitem__(self, key: Any, value: Array | ArrayLike) -> None:
        old, dtype = node_of(self), _types.name(self._node.type)
        is_upload = key is ... and isinstance(value, np.ndarray) and value.shape == old.shape
        may_reuse = is_upload and self._base is None and not _graph.scope.get()
        if may_reuse and _transfer.overwrite(old, _types.host_data(value, dtype)):
            return
        new = _operators.stored_as(operand_of(value, dtype), old.type)
        assign(self, _indexing.updated(old, _key(key), new))

    def fill(self, value: Array | ArrayLike) -> None:
        self[...] = value

    def copy(self) -> Array:
        return Array(_graph.alias(node_of(self)))

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def astype(self, dtype: DTypeLike) -> Array:
        return Array(op("cast", node_of(self), dtype=dtype))

    def reshape(self, *shape: int | Sequence[int]) -> Array:
        node = op("reshape", node_of(self), shape=_one_sequence(shape))
        return self._rearranged(node, _views.reshaped(self._path, self.shape, node.shape))

    def ravel(self) -> Array:
        """The elements in order: a view if they lie next to each other, and otherwise a copy."""
        line = self.reshape(self.size)
        return line.copy() if line._path and line.size > 1 and line._path.strides[0] != 1 else line

    def flatten(self) -> Array:
        return Array(op("reshape", node_of(self), shape=[self.size]))

    def squeeze(self, axis: Axes = None) -> Array:
        ones = [i for i, length in enumerate(self.shape) if length == 1]
        gone = ones if axis is None else axes_among(axis, self.ndim)
        if not set(gone).issubset(ones):
            cause = f"axis {axis} of shape {self.shape} is not of length 1"
            raise Error("E_SHAPE", cause, "Name only axes of length 1.")
        return self.reshape([length for i, length in enumerate(self.shape) if i not in gone])

    def transpose(self, *axes: int | Sequence[int] | None) -> Array:
        given = None if not axes or axes[0] is None else _one_sequence(axes)
        node = op("transpose", node_of(self), axes=given)
        order = range(self.ndim)[::-1] if given is None else axes_among(given, self.ndim)
        return self._rearranged(node, _views.transposed(self._path, self.shape, order))

    def swapaxes(self, a: int, b: int) -> Array:
        a, b = axis_among(a, self.ndim), axis_among(b, self.ndim)
        return self.transpose([{a: b, b: a}.get(i, i) for i in range(self.ndim)])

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

    def __divmod__(self, other: Array | ArrayLike) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: Array | ArrayLike) -> tuple[Array, Array]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __neg__(self) -> Array:
        return Array(op("neg", node_of(self)))

    def __pos__(self) -> Array:
        return self.copy()

    def __abs__(self) -> Array:
        return Array(_operators.absolute(node_of(self)))

    def __invert__(self) -> Array:
        return Array(op("not", node_of(self)))

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._single()) if ndigits is None else self.round(ndigits)

    def round(self, decimals: int = 0) -> Array:
        return Array(_operators.round_to(node_of(self), operator.index(decimals)))

    def clip(
        self, min: Array | ArrayLike | None = None, max: Array | ArrayLike | None = None
    ) -> Array:
        low, high = (None if bound is None else operand_of(bound) for bound in (min, max))
        return Array(_operators.clip(node_of(self), low, high))

    def dot(self, b: Array | ArrayLike) -> Array:
        b = asarray(b)
        if not self.ndim or not b.ndim:
            return self * b
        if b.ndim <= 2:
            return self @ b
        *batch, inner, columns = b.shape
        rows = b.transpose(-2, *range(len(batch)), -1).reshape(inner, math.prod(batch) * columns)
        return (self @ rows).reshape([*self.shape[:-1], *batch, columns])

    # Reductions, scans and sorts

    def sum(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> Array:
        return Array(_reductions.total("sum", node_of(self), axis, _asked_for(dtype), keepdims))

    def prod(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> Array:
        return Array(_reductions.total("prod", node_of(self), axis, _asked_for(dtype), keepdims))

    def mean(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> Array:
        return Array(_reductions.mean(node_of(self), axis, _asked_for(dtype), keepdims))

    var, std = _spread("var"), _spread("std")
    max, min, any, all = map(_reduction, ("max", "min", "any", "all"))

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Array:
        return Array(_reductions.ranked("argmax", node_of(self), axis, keepdims=keepdims))

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Array:
        return Array(_reductions.ranked("argmin", node_of(self), axis, keepdims=keepdims))

    def argsort(
        self,
        axis: int | None = -1,
        *,
        kind: str | None = None,
        stable: bool | None = None,
        descending: bool = False,
    ) -> Array:
        """The order is always stable, whatever `kind` and `stable` say."""
        return Array(_reductions.ranked("argsort", node_of(self), axis, descending=descending))

    def sort(
        self,
        axis: int = -1,
        *,
        kind: str | None = None,
        stable: bool | None = None,
        descending: bool = False,
    ) -> None:
        """Sorts in place. vyre.sort gives a new array."""
        along = axis_among(axis, self.ndim)
        assign(self, _reductions.ranked("sort", node_of(self), along, descending=descending))

    def cumsum(
        self,
        axis: int | None = None,
        dtype: DTypeLike | None = None,
        *,
        exclusive: bool = False,
        reverse: bool = False,
    ) -> Array:
        settings = {"exclusive": exclusive, "reverse": reverse}
        return Array(_reductions.cumsum(node_of(self), axis, _asked_for(dtype), **settings))


class View(Array):
    """An array whose elements are those of its base, so that a change to either shows in both."""

    __module__ = "vyre"
    __slots__ = ("_base", "_path", "_value")
    _base: Array
    _path: _views.Path

    def __init__(self, base: Array, path: _views.Path, node: Node) -> None:
        self._base, self._path, self._trace = base, path, _current_trace()
        self._keep(node_of(base), node)

    def _keep(self, source: Node, node: Node) -> None:
        self._value = weakref.ref(source), source.version, node
        region, path = source.region, self._path
        if region and region.remake and not region.writable and node is not source:
            node.remake = lambda: _evaluate.evaluate([_views.read(path, source, _key)])[0]

    @property
    def _node(self) -> Node:  # type: ignore[override]
        source, (read_from, version, node) = node_of(self._base), self._value
        if read_from() is not source or version != source.version:
            node = _views.read(self._path, source, _key)
            if self._trace is _current_trace():  # Nothing of a trace may outlive it.
                self._keep(source, node)
        return node


def _current_trace() -> dict[int, Any] | None:
    scope = _graph.scope.get()
    return scope.proxies if scope else None


def _one_sequence(given: tuple[Any, ...]) -> tuple[int, ...]:
    """Takes f(2, 3) and f((2, 3)) alike."""
    return _transfer.as_shape(given[0] if len(given) == 1 else given)


def _key(key: Any) -> list[Any]:
    given = key if isinstance(key, tuple) else (key,)
    entries = [array(entry) if _holds_device_values(entry) else entry for entry in given]
    return [node_of(entry) if isinstance(entry, Array) else entry for entry in entries]


def _holds_device_values(data: object) -> bool:
    """Whether it is a list or tuple that NumPy would have to read values back to convert."""
    if not isinstance(data, list | tuple):
        return False
    kinds = set(map(type, data))
    if any(issubclass(kind, Array | Traced) for kind in kinds):
        return True
    is_nested = any(issubclass(kind, list | tuple) for kind in kinds)
    return is_nested and any(map(_holds_device_values, data))


_DATA = (Array, float, int, np.ndarray, np.generic, list, tuple)


def _is_data(value: object) -> bool:
    return isinstance(value, _DATA)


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
    return (_seen(x) if _graph.scope.get() and x._base is None else x)._node


def requiring(x: Array, condition: Array, label: str) -> Array:
    """The same values, whose job fails with this label unless the condition holds throughout."""
    return Array(_operators.requiring(node_of(x), node_of(condition), label))


def operand_of(value: Array | ArrayLike, dtype: DTypeLike | None = None) -> Operand:
    """A number as it is, and an array as its node. Host data is uploaded, as `dtype`."""
    if isinstance(value, Array):
        return node_of(value)
    if type(value) is float:
        _flow.admit_host_floats()
        return value
    if not isinstance(value, _types.Scalar):
        return array(value, dtype)._node
    if kind_of(value) == _types.REAL:
        _flow.admit_host_floats()
    return value


def assign(x: Array, node: Node) -> None:
    """Updates an array in place, to a node that no other array has."""
    if x._base is not None:
        base = x._base
        x, node = base, _views.written(x._path, node_of(base), node, _key)
    _evaluate.require_writable(x._node)
    _seen(x)._node = node


def stored(x: Array) -> Node:
    """A node with the array's value in a region."""
    return _evaluate.stored(node_of(x))


def array(data: Array | ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """Copies data to the device: whatever numpy.array takes, or a DLPack tensor in host memory.

    `dtype` is NumPy's, or a name such as "f32" or "bf16". Float64 data becomes float32. Device
    arrays in a list stay on the device, and keep their gradients.
    """
    if isinstance(data, Array):
        return data.astype(_types.name(data._node.type) if dtype is None else dtype)
    if isinstance(data, Traced):
        number = operand_of(data)
        type_ = _asked_for(dtype) or _operators.common_type([number])
        return Array(_graph.alias(_operators.stored_as(number, type_)))
    if _holds_device_values(data):
        parts = [node_of(asarray(item, dtype)) for item in data]  # type: ignore[union-attr]
        return Array(_operators.joined([_indexing.reshape(x, (1, *x.shape)) for x in parts], 0))
    if hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray):
        data = _dlpack.to_numpy(data)
    host = _types.host_data(data, dtype)
    if _types.kind(type_ := _types.of(host.dtype)) == _types.REAL:
        _flow.admit_host_floats()
    return Array(_transfer.to_device(type_, host.shape, host))


def asarray(data: Array | ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """A device array of the right type as it is, and anything else as vyre.array gives it."""
    if isinstance(data, Array) and _asked_for(dtype) in (None, data._node.type):
        return data
    return array(data, dtype)
