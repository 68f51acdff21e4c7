"""Fourier transforms of any length, and the mel filters that follow them.

A signal's last axis has its real part, or its real and imaginary parts.
"""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from ..._array import Array, array
from ..._creation import zeros
from ..._shaping import concatenate, moveaxis
from .._graph import Host
from .._patterns import PHASE
from .._table import operator
from .common import as_type, axis_of, op, positions, widened

# Up to this length, one matmul takes less than the three longer FFTs of Bluestein's algorithm.
_MOST_MATMUL_POINTS = 512


def _pairs(z: Host) -> Array:
    """Rounding first leaves the parts that should be 0 exactly so."""
    return array(np.stack([z.real, z.imag], -1).round(15).astype(np.float32))


def _resized(x: Array, points: int, parts: int) -> Array:
    """Cut, or padded with zeros, to [..., points, parts]."""
    x = x[..., :points, :parts]
    after = [0] * (x.ndim - 2) + [points - x.shape[-2], parts - x.shape[-1]]
    return op("pad", x, before=[0] * x.ndim, after=after) if any(after) else x


def _times(a: Array, b: Array) -> Array:
    (p, q), (r, s) = ((z[..., :1], z[..., 1:]) for z in (a, b))
    return concatenate([p * r - q * s, p * s + q * r], -1)


def _by_matmul(x: Array, bins: int, sign: int) -> Array:
    *rows, length, parts = x.shape
    roots = np.exp(sign * 2j * np.pi / length * np.arange(length))
    table = _pairs(np.stack([roots, 1j * roots][:parts]))
    turns = op("rem", positions(length, 0, 2) * positions(bins, 1, 2), length)
    basis = op("gather", table, turns, axis=1).swapaxes(0, 1).reshape(length * parts, bins * 2)
    return op("matmul", x.reshape(*rows, length * parts), basis).reshape(*rows, bins, 2)


def _by_convolution(x: Array, bins: int, sign: int) -> Array:
    """Bluestein's algorithm: since 2jk = j² + k² - (k - j)², the transform is a convolution."""
    length = x.shape[-2]
    size = 1 << (length + bins - 2).bit_length()
    chirp = np.exp(sign * 1j * np.pi / length * (np.arange(length) ** 2 % (2 * length)))
    taps = np.concatenate([chirp[:bins], np.zeros(size - bins - length + 1), chirp[:0:-1]])
    factors = _pairs(chirp)
    spectrum = op("fft", _resized(_times(_resized(x, length, 2), factors), size, 2))
    y = op("fft", _times(spectrum, _pairs(np.fft.fft(taps.conj()))), inverse=True)
    return _times(y[..., :bins, :], factors[:bins])


def _transform(x: Array, onesided: bool, inverse: bool = False) -> Array:
    """Along the last axis but one, in f32."""
    length, parts = x.shape[-2:]
    if parts not in (1, 2):
        raise ValueError("its last axis must have a length of 1 or 2")
    bins = length // 2 + 1 if onesided else length
    if length.bit_count() == 1:
        return op("fft", _resized(x, length, 2), inverse=inverse)[..., :bins, :]
    method = _by_matmul if length <= _MOST_MATMUL_POINTS else _by_convolution
    return method(x, bins, 1) / length if inverse else method(x, bins, -1)


def _require_positive(**lengths: int) -> None:
    for name, length in lengths.items():
        if length < 1:
            raise ValueError(f"its {name} is {length}, and must be positive")


@operator("DFT")
def dft(
    x: Array,
    dft_length: int | None = None,
    axis: int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Array:
    axis = axis_of((-2 if opset >= 20 else 1) if axis is None else axis, x.ndim)
    if axis == x.ndim - 1:
        raise ValueError("its axis is the last, which has the real and imaginary parts")
    z = moveaxis(widened(x), axis, -2)
    points, parts = z.shape[-2:]
    if dft_length is None:
        dft_length = 2 * (points - 1) if inverse and onesided else points
    _require_positive(dft_length=dft_length)
    if inverse and onesided:
        # The conjugate of a bin adds as much to the real part as the bin does.
        at = positions(points, 0, 2) * 2
        z = z * (widened((at > 0) & (at < dft_length)) + widened(at <= dft_length))
        y = _transform(_resized(z, dft_length, parts), False, True)[..., :1]
    else:
        y = _transform(_resized(z, dft_length, parts), bool(onesided), bool(inverse))
    return moveaxis(y, -2, axis).astype(x.dtype)


@operator("STFT")
def stft(
    signal: Array,
    frame_step: int,
    window: Array | None = None,
    frame_length: int | None = None,
    *,
    onesided: int = 1,
) -> Array:
    x = widened(signal[..., None] if signal.ndim == 2 else signal)  # As PyTorch exports it.
    _, samples, _ = x.shape
    if frame_length is None:
        frame_length = samples if window is None else window.size
    _require_positive(frame_step=frame_step, frame_length=frame_length)
    if frame_length > samples:
        raise ValueError(f"a frame of {frame_length} does not fit {samples} samples")
    starts = positions((samples - frame_length) // frame_step + 1, 0, 2) * min(frame_step, samples)
    frames = op("gather", x, starts + positions(frame_length, 1, 2), axis=1)
    if window is not None:
        frames = frames * widened(window).reshape(frame_length, 1)
    return _transform(frames, bool(onesided)).astype(signal.dtype)


@operator(PHASE)
def phase(y: Array, x: Array) -> Array:
    return op("atan2", op("where", y == 0, 0, y), x)  # The sign of a 0 says nothing.


@operator("MelWeightMatrix")
def mel_weight_matrix(
    bands: int,
    dft_length: int,
    sample_rate: int,
    lowest: float,
    highest: float,
    *,
    output_datatype: int = TensorProto.FLOAT,
) -> Array:
    """Each band is a triangle whose corners are whole bins, evenly spaced in mels."""
    _require_positive(dft_length=dft_length, sample_rate=sample_rate)
    bins = dft_length // 2 + 1
    if not 0 <= lowest <= highest <= bins * sample_rate / (dft_length + 1):
        raise ValueError(f"{lowest} to {highest} Hz is not within half of its sample rate")
    if not bands:
        return as_type(zeros((bins, 0)), output_datatype)
    mels = np.linspace(np.log1p(lowest / 700), np.log1p(highest / 700), bands + 2, endpoint=False)
    hertz = np.append(lowest, 700 * np.expm1(mels[1:]))
    corners = array(((dft_length + 1) * hertz // sample_rate).astype(np.float32))
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    at = widened(positions(bins, 0, 2))
    slopes = op("where", at < peak, (at - left) / (peak - left), (right - at) / (right - peak))
    return as_type(op("where", at == peak, 1, op("fmax", slopes, 0)), output_datatype)
