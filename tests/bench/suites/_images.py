"""Cases for convolutions, poolings and norms, with the channels first or last."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import vyre
from suites._compare import Case
from suites._hosts import Random, element_error

Layout = Literal["first", "last"]  # Where the channels are in memory.
Shape = tuple[int, ...]
EPS = 1e-5


def _stored(shape: Shape, layout: Layout) -> Shape:
    return (shape[0], *shape[2:], shape[1]) if layout == "last" else shape


def _in_layout(function: Callable[..., Any], layout: Layout) -> Callable[..., Any]:
    """Adapts a function of a library and of arrays [B, C, ..] to arrays as they are stored."""

    def moved(xp: Any, *inputs: Any) -> Any:
        y = function(xp, *(xp.moveaxis(x, -1, 1) if x.ndim > 2 else x for x in inputs))
        return xp.moveaxis(y, 1, -1)

    return moved if layout == "last" else function


def _case(
    name: str,
    inputs: Sequence[Random],
    layout: Layout,
    on_vyre: Callable[..., Any],
    on_torch: Callable[..., Any],
    operations: int = 0,
) -> Case:
    ours, peer = _in_layout(on_vyre, layout), _in_layout(on_torch, layout)
    return Case(
        name,
        inputs,
        vyre.jit(lambda *arrays: ours(vyre, *arrays)),
        peer,
        peer_name="PyTorch",
        operations=operations,
        graphs={"PyTorch": peer},
        error=element_error,
    )


def _text(shape: Shape) -> str:
    return "x".join(map(str, shape))


class Conv(NamedTuple):
    shape: Shape  # The input's: batch, channels, and one to three lengths.
    outputs: int
    kernel: int | Shape
    layout: Layout
    stride: int = 1
    dilation: int = 1
    groups: int = 1
    transposed: bool = False

    def __str__(self) -> str:
        kernel = self.kernel if isinstance(self.kernel, int) else _text(self.kernel)
        settings = {"s": self.stride, "d": self.dilation, "g": self.groups}
        rest = "".join(f" {letter}{value}" for letter, value in settings.items() if value > 1)
        op = "conv transposed" if self.transposed else "conv"
        return f"{op} {_text(self.shape)} to {self.outputs} k{kernel}{rest} {self.layout}"

    def shrunk(self) -> Conv:
        batch, channels, *lengths = self.shape
        groups = min(self.groups, 4)
        channels, outputs = (min(n // self.groups, 5) * groups for n in (channels, self.outputs))
        lengths = [min(length, 4 + 2 * self.stride + length % 2) for length in lengths]
        shape = (min(batch, 2), channels, *lengths)
        return self._replace(shape=shape, outputs=outputs, groups=groups)

    @property
    def _window(self) -> Shape:
        return (self.kernel,) * len(self.shape[2:]) if isinstance(self.kernel, int) else self.kernel

    @property
    def _padding(self) -> list[int]:
        """What models use: enough that the stride alone changes the lengths."""
        return [(self.dilation * (k - 1) + 2 - self.stride) // 2 for k in self._window]

    @property
    def _output_shape(self) -> Shape:
        lengths = []
        for n, k, padding in zip(self.shape[2:], self._window, self._padding, strict=True):
            lost = self.dilation * (k - 1) - 2 * padding
            wider, narrower = (n - 1) * self.stride + lost, (n - 1 - lost) // self.stride
            lengths.append(1 + (wider if self.transposed else narrower))
        return (self.shape[0], self.outputs, *lengths)

    def _inputs(self, dtype: str) -> list[Random]:
        """x, the weights, and the gradient of the output."""
        channels, outputs = self.shape[1], self.outputs
        first, second = (channels, outputs) if self.transposed else (outputs, channels)
        weights = (first, second // self.groups, *self._window)
        deviation = (channels // self.groups * math.prod(self._window)) ** -0.5
        return [
            Random(_stored(self.shape, self.layout), dtype),
            Random(_stored(weights, self.layout), dtype, deviation=deviation),
            Random(_stored(self._output_shape, self.layout), dtype),
        ]

    @property
    def _operations(self) -> int:
        places = math.prod((self.shape if self.transposed else self._output_shape)[2:])
        pairs = self.shape[1] * self.outputs // self.groups
        return 2 * self.shape[0] * places * pairs * math.prod(self._window)

    def _on_vyre(self) -> Callable[..., Any]:
        op = vyre.conv_transpose if self.transposed else vyre.conv
        stride, padding, dilation, groups = self.stride, self._padding, self.dilation, self.groups
        return lambda _, x, w: op(
            x, w, stride=stride, padding=padding, dilation=dilation, groups=groups
        )

    def _aten_settings(self) -> tuple[Any, ...]:
        rank = len(self._window)
        steps = [self.stride] * rank, self._padding, [self.dilation] * rank
        return (*steps, self.transposed, [0] * rank, self.groups)

    def case(self, name: str, dtype: str) -> Case:
        def on_torch(torch: Any, x: Any, w: Any) -> Any:
            return torch.convolution(x, w, None, *self._aten_settings())

        inputs = self._inputs(dtype)[:2]
        return _case(name, inputs, self.layout, self._on_vyre(), on_torch, self._operations)

    def gradient_case(self, name: str, dtype: str, argument: int) -> Case:
        """Argument 0 is x, and 1 is the weights. Neither side is asked for the output."""
        convolve = self._on_vyre()

        def on_vyre(xp: Any, x: Any, w: Any, g: Any) -> Any:
            return xp.grad(lambda x, w: (convolve(xp, x, w) * g).sum(), argument)(x, w)

        def on_torch(torch: Any, x: Any, w: Any, g: Any) -> Any:
            backward, wanted = torch.ops.aten.convolution_backward, [argument == 0, argument == 1]
            return backward(g, x, w, None, *self._aten_settings(), [*wanted, False])[argument]

        return _case(name, self._inputs(dtype), self.layout, on_vyre, on_torch, self._operations)


class Pool(NamedTuple):
    kind: Literal["max", "avg"]
    shape: Shape
    kernel: int  # 0 for the whole image.
    stride: int
    layout: Layout

    def __str__(self) -> str:
        window = f"k{self.kernel} s{self.stride}" if self.kernel else "global"
        return f"pool {self.kind} {_text(self.shape)} {window} {self.layout}"

    def shrunk(self) -> Pool:
        return self._replace(shape=tuple(map(min, self.shape, (2, 8, 7, 7))))

    def case(self, name: str, dtype: str) -> Case:
        kind, _, kernel, stride, layout = self
        padding = (kernel - 1) // 2

        def on_vyre(xp: Any, x: Any) -> Any:
            if not kernel:
                return xp.adaptive_avg_pool(x, size=1)
            if kind == "avg":
                return xp.avg_pool(x, kernel=kernel, stride=stride, padding=padding)
            return xp.max_pool(x, kernel=kernel, stride=stride, padding=padding, split_ties=True)[0]

        def on_torch(torch: Any, x: Any) -> Any:
            if not kernel:
                return torch.nn.functional.adaptive_avg_pool2d(x, 1)
            return getattr(torch.nn.functional, f"{kind}_pool2d")(x, kernel, stride, padding)

        return _case(name, [Random(_stored(self.shape, layout), dtype)], layout, on_vyre, on_torch)


def _normalised(x: vyre.Array, gain: vyre.Array, bias: vyre.Array, axes: Shape) -> vyre.Array:
    wide = x.astype("f32")
    centred = wide - wide.mean(axis=axes, keepdims=True)
    y = centred * vyre.rsqrt((centred * centred).mean(axis=axes, keepdims=True) + EPS)
    return (y * gain[:, None, None] + bias[:, None, None]).astype(x.dtype)


class Norm(NamedTuple):
    kind: Literal["batch", "layer", "group"]  # Batch norm finds its statistics, as in training.
    shape: Shape
    layout: Layout
    groups: int = 1

    def __str__(self) -> str:
        groups = f" g{self.groups}" if self.kind == "group" else ""
        return f"norm {self.kind} {_text(self.shape)}{groups} {self.layout}"

    def shrunk(self) -> Norm:
        shape = tuple(map(min, self.shape, (2, 8, 7, 7)))
        return self._replace(shape=shape, groups=min(self.groups, 4))

    def case(self, name: str, dtype: str) -> Case:
        kind, shape, layout, groups = self

        def on_vyre(xp: Any, x: Any, gain: Any, bias: Any) -> Any:
            if kind == "group":
                return xp.group_norm(x, gain, bias, groups=groups, eps=EPS)[0]
            if kind == "layer":
                return xp.moveaxis(xp.layer_norm(xp.moveaxis(x, 1, -1), gain, bias, eps=EPS), -1, 1)
            return _normalised(x, gain, bias, (0, 2, 3))

        def on_torch(torch: Any, x: Any, gain: Any, bias: Any) -> Any:
            nn = torch.nn.functional
            if kind == "group":
                return nn.group_norm(x, groups, gain, bias, EPS)
            if kind == "layer":
                return nn.layer_norm(x.movedim(1, -1), gain.shape, gain, bias, EPS).movedim(-1, 1)
            return nn.batch_norm(x, None, None, gain, bias, training=True, eps=EPS)

        x = Random(_stored(shape, layout), dtype, mean=0.5)
        small_dtype = "f32" if kind == "batch" else dtype  # cuDNN takes no other.
        gain, bias = (Random(shape[1:2], small_dtype, mean, deviation=0.2) for mean in (1, 0))
        return _case(name, [x, gain, bias], layout, on_vyre, on_torch)
