"""Plain kernels, one element a thread in groups of 64, and transfers, at 512 MiB a buffer."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import vyre
from harness import ROOT, Bench
from rows import Row, times_at_least
from suites._compare import Case, Comparison, reusing
from suites._hosts import Random
from suites._timing import seconds_a_call

LR, MOMENTUM = 0.02, 0.95
TINY = float(np.finfo(np.float32).tiny)


def _example(name: str, output: str, **scalars: float) -> Callable[..., vyre.Array]:
    path = ROOT / f"examples/programs/{name}.vyre"
    return reusing(vyre.Program.from_file(path), output, **scalars)


def _qk_gain_backward(xp: Any, gain: Any, grad_out: Any) -> Any:
    return grad_out * gain[:, None, None]


def _leaky_relu_sq_backward(xp: Any, x: Any, grad_out: Any) -> Any:
    return grad_out * xp.where(x > 0, 2 * x, 0.5 * x)


def _muon(xp: Any, params: Any, grads: Any, buffer: Any) -> tuple[Any, Any]:
    def flush(x: Any) -> Any:
        return xp.where(xp.abs(x) <= TINY, 0.0, x)

    grads = flush(grads)
    buffer = MOMENTUM * flush(buffer) + grads
    return flush(flush(params) - LR * (grads + MOMENTUM * buffer)), flush(buffer)


def _muon_in_place(torch: Any, params: Any, grads: Any, buffer: Any) -> Any:
    output, updated = _muon(torch, params, grads, buffer)
    buffer.copy_(updated)
    return output


def _cases(size: int) -> Iterator[Case]:
    floats = Random((size // 4,), "f32")
    yield Case(
        "qk_gain_backward",
        [Random((32,), "f32"), Random((32, size // (4 * 32 * 128), 128), "f32")],
        _example("qk_gain_backward", "grad_q"),
        _qk_gain_backward,
        _qk_gain_backward,
    )
    yield Case(
        "head_to_token",
        [Random((16, 32, size // (2 * 16 * 32 * 128), 128), "f16")],
        _example("head_to_token", "output"),
        lambda xp, x: xp.swapaxes(x, 1, 2),
        lambda torch, x: x.transpose(1, 2).contiguous(),
    )
    yield Case(
        "muon_update",
        [floats] * 3,
        _example("muon_update", "output", lr=LR, momentum=MOMENTUM),
        _muon,
        _muon_in_place,
        updates=[2],
    )
    yield Case(
        "leaky_relu_sq_backward",
        [floats] * 2,
        _example("leaky_relu_sq_backward", "grad_in"),
        _leaky_relu_sq_backward,
        _leaky_relu_sq_backward,
    )


def _copy(size: int) -> Case:
    ours = vyre.jit(lambda x: x.copy())
    data = [Random((size // 4,), "f32")]
    return Case("copy", data, ours, lambda xp, x: x, lambda torch, x: x.clone(), "PyTorch")


def _pinned_seconds(peer: Any, size: int) -> tuple[float, float]:
    """PyTorch's times to upload and to download."""
    host = peer.xp.empty(size, dtype=peer.xp.uint8, pin_memory=peer.device == "cuda")
    device = peer.xp.randint(256, (size,), dtype=peer.xp.uint8, device=peer.device)
    down = seconds_a_call(lambda: host.copy_(device), peer.synchronize)
    return seconds_a_call(lambda: device.copy_(host), peer.synchronize), down


def _transfers(comparison: Comparison, size: int) -> Iterator[Row]:
    """Each copy is waited for, on both sides."""
    values = np.random.PCG64(0).random_raw(size // 8).view(np.uint32)
    host = vyre.host_array(values.shape, "u32")
    x = vyre.array(host)
    host[...] = values
    up = seconds_a_call(lambda: x.__setitem__(..., host), vyre.synchronize)
    host[...] = 0
    down = seconds_a_call(lambda: x.numpy(out=host), vyre.synchronize)
    assert np.array_equal(host, values), "the data came back changed"

    peers = _pinned_seconds(comparison.peer, size) if comparison.peer else (None, None)
    for name, ours, peer in zip(("upload", "download"), (up, down), peers, strict=True):
        rate, peer_rate = size / 1e9 / ours, peer and size / 1e9 / peer
        print(f"  {'transfer: ' + name:44}{rate:9,.1f} GB/s", flush=True)
        yield Row(f"transfer: {name}", rate, "GB/s", "pinned copy", peer_rate, times_at_least(0.9))


def run(bench: Bench) -> Iterator[Row]:
    size = (4 if bench.small else 512) << 20
    with Comparison(bench) as comparison:
        copy_rate = None
        if copy := comparison.run(_copy(size)):
            copy_rate = max(copy.rate, copy.peer_rate or 0)
            yield copy.row()
        for outcome in filter(None, map(comparison.run, _cases(size))):
            yield outcome.row(times_at_least(0.95))
            name = outcome.case.name
            yield Row(name, outcome.rate, "GB/s", "copy rate", copy_rate, times_at_least(0.9))
        if bench.wants("transfer: upload, download"):
            with comparison.guarded("transfer"):
                yield from _transfers(comparison, size)
        comparison.finish()
