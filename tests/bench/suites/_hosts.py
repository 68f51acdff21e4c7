"""Where random data is made and results are checked: in PyTorch, or else in NumPy."""

from __future__ import annotations

import importlib
import importlib.util
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import vyre

_DTYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16", "i64": "int64", "u32": "int32"}


@dataclass(frozen=True)
class Random:
    """Normal floats, or uniform integers below `limit`. On the host, u32 is held as its bits."""

    shape: tuple[int, ...]
    dtype: str
    mean: float = 0.0
    deviation: float = 1.0
    limit: int | None = None

    @property
    def bounds(self) -> tuple[int, int]:
        return (0, self.limit) if self.limit else (-(2**31), 2**31 - 1)


def element_error(got: Any, want: Any) -> float:
    """The worst element's error, relative to its size plus that of others in its row and in the
    whole array. It suits results whose rows may be short, or all zero."""
    if tuple(got.shape) != tuple(want.shape):
        return math.inf
    squares = (want * want).mean(axis=-1, keepdims=True)
    return float((abs(got - want) / (abs(want) + (squares + squares.mean()) ** 0.5)).max())


def norm_error(got: Any, want: Any) -> float:
    """The norm of the error, relative to the result's. It suits results of many roundings."""
    if tuple(got.shape) != tuple(want.shape):
        return math.inf
    return float((((got - want) ** 2).sum() / (want * want).sum()) ** 0.5)


class NumPyHost:
    def __init__(self) -> None:
        self.xp: Any = np  # For references, which are written to work with either library.
        self._generator: Any = np.random.default_rng(0)

    def random(self, data: Random) -> Any:
        if "f" not in data.dtype:
            return self._generator.integers(*data.bounds, data.shape, _DTYPES[data.dtype])
        values = self._generator.standard_normal(data.shape, np.float32) * data.deviation
        return (values + data.mean).astype(vyre.zeros((), data.dtype).dtype)

    def to_vyre(self, values: Any, dtype: str) -> vyre.Array:
        return vyre.array(values, dtype)

    def from_vyre(self, x: vyre.Array) -> Any:
        return x.numpy()

    def widen(self, values: Any) -> Any:
        return values if values.dtype.kind == "i" else values.astype(np.float32)

    def reconnected(self) -> None:
        """Forgets what belonged to an earlier daemon."""

    def error(self, got: Any, want: Any) -> float:
        """The worst element's error, relative to its size plus that of others in its row."""
        xp = self.xp
        if tuple(got.shape) != tuple(want.shape):
            return math.inf
        squares = (want * want).mean(axis=-1, keepdims=True) if want.ndim else want * want
        scale = xp.abs(want) + xp.sqrt(squares) + 1e-30
        return float(xp.max(xp.abs(self.widen(got) - want) / scale))


class TorchHost(NumPyHost):
    """Keeps data on PyTorch's GPU, if it has one, and moves it through one shared buffer."""

    def __init__(self, torch: Any) -> None:
        self.xp = torch
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        torch.manual_seed(0)
        torch.backends.cudnn.allow_tf32 = False  # References are to be in f32.
        self.reconnected()

    def reconnected(self) -> None:
        self._shared: Any = np.empty(0, np.uint8)

    def synchronize(self) -> None:
        if self.device == "cuda":
            self.xp.cuda.synchronize()

    def mark(self) -> Callable[[], object]:
        """A call that waits for the work so far, and for none that is queued later."""
        if self.device != "cuda":
            return self.synchronize
        wait: Callable[[], object] = self.xp.cuda.current_stream().record_event().synchronize
        return wait

    def random(self, data: Random) -> Any:
        dtype = getattr(self.xp, _DTYPES[data.dtype])
        if "f" not in data.dtype:
            return self.xp.randint(*data.bounds, data.shape, dtype=dtype, device=self.device)
        values = self.xp.empty(data.shape, device=self.device)
        return values.normal_(data.mean, data.deviation).to(dtype)

    def _room(self, size: int) -> Any:
        if size > len(self._shared):
            self._shared = vyre.host_array(size, "u8")
        return self._shared[:size]

    def to_vyre(self, values: Any, dtype: str) -> vyre.Array:
        raw = values.reshape(-1).view(self.xp.uint8)
        room = self._room(len(raw))
        self.xp.from_numpy(room).copy_(raw)
        return vyre.array(room.view(vyre.zeros((), dtype).dtype).reshape(tuple(values.shape)))

    def from_vyre(self, x: vyre.Array) -> Any:
        room = self._room(x.nbytes)
        x.numpy(out=room.view(x.dtype).reshape(x.shape))
        raw = self.xp.from_numpy(room).to(self.device, copy=True)
        return raw.view(getattr(self.xp, x.dtype.name)).reshape(x.shape)

    def widen(self, values: Any) -> Any:
        return values.float() if values.is_floating_point() else values


def best_host() -> NumPyHost:
    if importlib.util.find_spec("torch") is None:
        return NumPyHost()
    return TorchHost(importlib.import_module("torch"))
