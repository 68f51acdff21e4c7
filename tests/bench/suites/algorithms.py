"""Scans, sorts, transforms and graph search, on 100 million elements and on a tenth of that."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import statistics
import timeit
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import vyre
from harness import Bench
from rows import Row, Target, at_most, times_at_least
from suites._compare import Comparison
from suites._hosts import NumPyHost, Random
from suites._timing import seconds_a_call

BINS, PLACES, TOP, POINTS, DEGREE = 256, 1_000_000, 100, 4096, 10
VOCABULARY = 49_152
SAMPLERS = {"greedy": (0.0, 0, 1.0), "top_k": (0.8, 50, 1.0), "top_p": (0.8, 0, 0.9)}
MEAN_OF = ("cumsum", "compact", "histogram", "scatter_add", "topk")
TARGETS = {"sort": times_at_least(0.6), "fft": times_at_least(0.6)}


@dataclass(frozen=True)
class Problem:
    """Each output of `ours` is compared with the one in its place in `wanted`, if there is one."""

    inputs: Sequence[tuple[Any, str]]  # On the host, and their types.
    ours: Callable[..., Any]
    peer: Callable[[], Any]  # In PyTorch.
    wanted: Sequence[Any]


def _sorted(xp: Any, x: Any) -> tuple[Any, Any]:
    order = xp.argsort(x, stable=True)
    return x[order], order


def _cumsum(host: NumPyHost, n: int) -> Problem:
    xp, x = host.xp, host.random(Random((n,), "f32"))
    return Problem(
        [(x, "f32")], vyre.cumsum, lambda: xp.cumsum(x, 0), [xp.cumsum(x, 0, dtype=xp.float64)]
    )


def _compact(host: NumPyHost, n: int) -> Problem:
    xp, x = host.xp, host.random(Random((n,), "f32"))
    mask = x > 0
    wanted = xp.concatenate([x[mask], xp.zeros_like(x[~mask])])
    return Problem([(x, "f32"), (mask, "bool")], vyre.compact, lambda: x[mask], [wanted])


def _histogram(host: NumPyHost, n: int) -> Problem:
    xp, x = host.xp, host.random(Random((n,), "u32", limit=BINS))
    return Problem(
        [(x, "i32")],
        lambda x: vyre.cast(vyre.ops.histogram(x, bins=BINS), dtype="i64"),
        lambda: xp.histc(x, BINS, 0, BINS) if x.is_cuda else xp.bincount(x),  # The faster.
        [xp.bincount(x)],
    )


def _scatter_add(host: NumPyHost, n: int) -> Problem:
    xp, x = host.xp, host.random(Random((min(PLACES, n // 10),), "f32"))
    index, updates = (
        host.random(Random((n,), "i64", limit=len(x))),
        host.random(Random((n,), "f32")),
    )
    return Problem(
        [(x, "f32"), (index, "i64"), (updates, "f32")],
        vyre.scatter_add,
        lambda: xp.scatter_add(x, 0, index, updates),
        [x + xp.bincount(index, updates, len(x))],
    )


def _topk(host: NumPyHost, n: int) -> Problem:
    xp, x = host.xp, host.random(Random((n,), "f32"))
    order = _sorted(xp, -x)[1][:TOP]
    ours = functools.partial(vyre.topk, k=TOP)
    return Problem([(x, "f32")], ours, lambda: xp.topk(x, TOP), [x[order], order])


def _sort(host: NumPyHost, n: int) -> Problem:
    xp, x = host.xp, host.random(Random((n,), "u32"))
    return Problem([(x, "i32")], vyre.sort, lambda: xp.sort(x), _sorted(xp, x)[:1])


def _argsort(host: NumPyHost, n: int) -> Problem:
    xp, x = host.xp, host.random(Random((n,), "f32"))
    return Problem([(x, "f32")], vyre.argsort, lambda: xp.argsort(x), _sorted(xp, x)[1:])


def _fft(host: NumPyHost, n: int) -> Problem:
    xp, x = host.xp, host.random(Random((n // POINTS, POINTS, 2), "f32"))
    z = x[..., 0] + 1j * x[..., 1]
    y = xp.fft.fft(z)
    return Problem([(x, "f32")], vyre.fft, lambda: xp.fft.fft(z), [xp.stack([y.real, y.imag], -1)])


def _time(comparison: Comparison, problem: Problem) -> float:
    host, ours = comparison.host, vyre.jit(problem.ours)
    arrays = [host.to_vyre(*given) for given in problem.inputs]
    results = ours(*arrays)
    results = results if isinstance(results, tuple) else (results,)
    for result, want in zip(results, problem.wanted, strict=False):
        got = host.from_vyre(result)
        if result.dtype.kind == "f":
            assert host.error(got.reshape(-1), want.reshape(-1)) < 2e-4, "a result is wrong"
        else:
            assert (got == want).all(), "a result is wrong"
    return seconds_a_call(lambda: ours(*arrays), vyre.synchronize)


def _rows(name: str, n: int, seconds: Sequence[float], peer: str, rate: float | None) -> list[Row]:
    """`seconds` are for n elements and for a tenth of them."""
    target: Target | None = times_at_least(20) if name == "bfs" else TARGETS.get(name)
    print(f"  {name:14}{seconds[0] * 1e6:10,.0f} us, and {seconds[1] * 1e6:,.0f} us", flush=True)
    return [
        Row(f"{name}, {n:,}", n / seconds[0] / 1e9, "G/s", peer, rate and rate / 1e9, target),
        Row(
            f"{name}, time for ten times as many", seconds[0] / seconds[1], "x", target=at_most(13)
        ),
    ]


def _beside_torch(
    comparison: Comparison, name: str, make: Callable[[NumPyHost, int], Problem], n: int
) -> list[Row]:
    tenth = _time(comparison, make(comparison.host, n // 10))
    problem = make(comparison.host, n)
    seconds, peer = _time(comparison, problem), comparison.peer
    rate = n / seconds_a_call(problem.peer, peer.synchronize) if peer else None
    return _rows(name, n, (seconds, tenth), "PyTorch", rate)


def _time_bfs(edges: int, with_peer: bool) -> tuple[float, float | None]:
    random, nodes = np.random.default_rng(0), edges // DEGREE
    degrees = np.bincount(random.integers(0, nodes, edges), minlength=nodes)
    offsets = np.append(0, np.cumsum(degrees)).astype(np.int32)
    targets = random.integers(0, nodes, edges, np.int32)
    wanted, level, frontier = np.full(nodes, -1), 0, np.arange(nodes) == degrees.argmax()
    arrays = [vyre.array(x) for x in (offsets, targets, frontier)]
    while frontier.any():
        wanted[frontier], level = level, level + 1
        frontier[targets[np.repeat(frontier, degrees)]] = True
        frontier &= wanted < 0

    ours = vyre.jit(vyre.bfs)
    assert (ours(*arrays).numpy() == wanted).all(), "a distance is wrong"
    seconds = seconds_a_call(lambda: ours(*arrays), vyre.synchronize)
    if not with_peer or importlib.util.find_spec("scipy") is None:
        return seconds, None
    sparse = importlib.import_module("scipy.sparse")
    search = importlib.import_module("scipy.sparse.csgraph").breadth_first_order
    graph = sparse.csr_matrix((np.ones(edges), targets, offsets), (nodes, nodes))
    source = degrees.argmax()
    return seconds, min(timeit.repeat(lambda: search(graph, source), number=1, repeat=3))


def _beside_scipy(edges: int, with_peer: bool) -> list[Row]:
    (seconds, peer), (tenth, _) = _time_bfs(edges, with_peer), _time_bfs(edges // 10, False)
    return _rows("bfs", edges, (seconds, tenth), "SciPy", peer and edges / peer)


def _sampling(name: str, temperature: float, top_k: int, top_p: float) -> Row:
    logits, u = np.random.default_rng(0).normal(0, 3, VOCABULARY).astype(np.float32), 0.7
    order = np.argsort(-logits, stable=True)[: top_k or None]
    running = np.cumsum(np.exp(logits[order].astype(float) / (temperature or 1)))
    kept = running[np.searchsorted(running, top_p * running[-1])]
    wanted = order[np.searchsorted(running, u * kept, "right") if temperature else 0]

    ours = vyre.jit(
        lambda x, u: vyre.sample(x, u, temperature=temperature, top_k=top_k, top_p=top_p)
    )
    arrays = vyre.array(logits), vyre.array(np.float32(u))
    assert ours(*arrays).numpy() == wanted, "the token is wrong"
    return Row(name, seconds_a_call(lambda: ours(*arrays), vyre.synchronize) * 1e6, "us")


def run(bench: Bench) -> Iterator[Row]:
    n, rows = (500_000, 40) if bench.small else (100_000_000, POINTS)
    makers = (_cumsum, _compact, _histogram, _scatter_add, _topk, _sort, _argsort, _fft)
    averaged: list[Row] = []
    with Comparison(bench) as comparison:
        for make in makers:
            name = make.__name__.lstrip("_")
            if bench.wants(name):
                with comparison.guarded(name):
                    size = rows * POINTS if make is _fft else n
                    measured = _beside_torch(comparison, name, make, size)
                    averaged += measured[:1] if name in MEAN_OF else []
                    yield from measured
        if len(averaged) == len(MEAN_OF):
            peers = [row.peer for row in averaged if row.peer]
            ours = statistics.geometric_mean(row.vyre for row in averaged)
            peer = statistics.geometric_mean(peers) if len(peers) == len(averaged) else None
            name = f"geometric mean of {', '.join(MEAN_OF)}"
            yield Row(name, ours, "G/s", "PyTorch", peer, times_at_least(0.9))
        if bench.wants("bfs"):
            with comparison.guarded("bfs"):
                yield from _beside_scipy(n // 10, bench.options.peers)
        for kind, settings in SAMPLERS.items():
            if bench.wants(name := f"sample, {VOCABULARY:,} logits, {kind}"):
                with comparison.guarded(name):
                    yield _sampling(name, *settings)
        comparison.finish()
