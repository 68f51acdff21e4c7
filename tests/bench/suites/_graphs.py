"""Times PyTorch as a CUDA graph, so that Python's dispatch does not limit it."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from suites._hosts import TorchHost
from suites._timing import ROUND_SECONDS, Call, seconds_a_call, time_round, waiting

# A graph holds enough calls to hide the cost of launching it.
GRAPH_SECONDS = 0.001
MOST_CALLS_A_GRAPH = 32


class Graph(NamedTuple):
    replay: Call
    calls: int
    result: Any  # The last call's.


class Best(NamedTuple):
    seconds: float  # A call's.
    name: str
    result: Any


@functools.cache
def _stream(torch: Any) -> Any:
    """One for all graphs, since cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream()


def _capture(torch: Any, call: Call, most_calls: int) -> Graph:
    stream, graph, wait = _stream(torch), torch.cuda.CUDAGraph(), torch.cuda.synchronize
    wait()
    with torch.cuda.stream(stream):
        # cuDNN picks a kernel by trial at its first call, which a capture does not allow.
        for _ in range(2):
            call()
        calls = min(math.ceil(GRAPH_SECONDS / time_round(call, wait, 1)), most_calls)
        with torch.cuda.graph(graph, stream=stream):
            for _ in range(calls - 1):
                call()
            result = call()
    return Graph(graph.replay, calls, result)


def graph_of(host: TorchHost, call: Call, most_calls: int = 1) -> Graph:
    """On the CPU, a replay is the call itself."""
    return _capture(host.xp, call, most_calls) if host.device == "cuda" else Graph(call, 1, call())


def _time(host: TorchHost, name: str, call: Call, round_seconds: float, waits: bool) -> Best:
    graph = graph_of(host, call, 1 if waits else MOST_CALLS_A_GRAPH)
    replay = waiting(graph.replay, host.synchronize) if waits else graph.replay
    seconds = seconds_a_call(replay, host.synchronize, round_seconds)
    return Best(seconds / graph.calls, name, graph.result)


def fastest(
    host: TorchHost,
    calls: Mapping[str, Call],
    round_seconds: float = ROUND_SECONDS,
    *,
    waits: bool = False,
) -> Best:
    """The best of several ways to one result, with cuDNN's tuning on. PyTorch may refuse some.

    With `waits`, each call is waited for. On the CPU the calls are timed as they are.
    """
    cudnn, found, refusals = host.xp.backends.cudnn, [], []
    cudnn.benchmark = True
    try:
        for name, call in calls.items():
            try:
                # A back end of attention that refuses a shape also warns of its reasons.
                with warnings.catch_warnings(action="ignore"):
                    found.append(_time(host, name, call, round_seconds, waits))
            except RuntimeError as error:
                refusals.append(f"{name}: {error}")
    finally:
        cudnn.benchmark = False  # Tuning a reference would only take time.
    assert found, "; ".join(refusals)
    return min(found, key=lambda best: best.seconds)
