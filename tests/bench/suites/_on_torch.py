"""The sharing suite's models in PyTorch, each as a CUDA graph. On the CPU they are plain calls."""

from __future__ import annotations

import functools
import importlib
import pickle
from collections.abc import Callable, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any

import vyre
from suites import _encoder, _llama, gradients
from suites._attention import with_each_back_end
from suites._graphs import Graph, fastest, graph_of
from suites._hosts import TorchHost
from suites._static_llama import StaticLlama
from suites._torch_llama import Weights
from suites._workloads import CONTEXT, NEIGHBOUR_SIZES, Decoding, Workload

CHECKED_TOKENS = 128
# Its residuals are in bf16, so it strays further than vyre. A random token is about 4 behind.
PEER_TOLERANCE = 1.0


def _host() -> TorchHost:
    torch = importlib.import_module("torch")
    torch.set_num_threads(1)  # Many pools of threads would only get in each other's way.
    return TorchHost(torch)


def _capture_with_attention(
    host: TorchHost, function: Callable[[Any], Any], name: str | None
) -> tuple[str, Graph]:
    """With the named back end of SDPA, or else the fastest. The function takes torch."""
    forms = with_each_back_end(function).items()
    calls = {each: functools.partial(form, host.xp) for each, form in forms}
    name = name or fastest(host, calls, waits=True).name
    return name, graph_of(host, calls[name])


def _check_tokens(weights: Weights, prompt: Sequence[int], made: list[int], limit: float) -> float:
    behind = weights.worst_choice(prompt, made[:CHECKED_TOKENS])
    if not behind <= limit:
        raise RuntimeError(f"a chosen token's logit is {behind:.2f} deviations below the best")
    return behind


class Service(Workload):
    def __init__(self, small: bool) -> None:
        self._host = _host()
        self._layers, self._x = _encoder.inputs(self._host.random, small)

    def choose_attention(self, name: str | None = None) -> str:
        name, self._graph = _capture_with_attention(
            self._host, lambda torch: _encoder.on_torch(torch, self._layers, self._x), name
        )
        return name

    def step(self) -> None:
        self._graph.replay()
        self._host.synchronize()

    def end(self) -> Any:
        return self._graph.result.cpu().numpy()


class Neighbour(Workload):
    def __init__(self, small: bool) -> None:
        self._host = host = _host()
        case = gradients.case(*NEIGHBOUR_SIZES[small])
        assert case.peer
        # A graph does not keep its inputs alive.
        self._call = functools.partial(case.peer, host.xp, *map(host.random, case.inputs))
        self._graph = graph_of(host, self._call)

    def begin(self) -> None:
        self._graph.replay()
        self._wait = self._host.mark()

    def step(self) -> None:
        wait_for_previous = self._wait
        self.begin()
        wait_for_previous()

    def end(self) -> Any:
        return self._graph.result[0].float().cpu().numpy()


class Owner:
    """Makes a Llama's weights, for other processes to use."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._weights = Weights(_host(), _llama.config_of(settings))

    def publish(self, name: str) -> None:
        vyre.publish(name, self._weights.on_vyre())

    def share(self) -> bytes:
        """For one Decoder. PyTorch pickles a CUDA tensor as a handle for CUDA IPC."""
        return bytes(ForkingPickler.dumps(self._weights.flat))

    def check(self, prompt: Sequence[int], made: list[int]) -> float:
        """Compares vyre's tokens with the formula in f32."""
        return _check_tokens(self._weights, prompt, made, _llama.CHOICE_TOLERANCE)


class Decoder(Decoding):
    def __init__(
        self, settings: dict[str, Any], prompt: Sequence[int], shared: bytes | None
    ) -> None:
        """It uses the weights that Owner.share() gave, or else makes its own."""
        super().__init__(prompt)
        self._host = host = _host()
        flat = pickle.loads(shared) if shared else None
        self._weights = Weights(host, _llama.config_of(settings), flat)
        self._model = StaticLlama(host, self._weights, CONTEXT)
        self._position = host.xp.zeros(1, dtype=host.xp.int64, device=host.device)
        self.begin()  # Loads the kernels of a prefill.

    def choose_attention(self, name: str | None = None) -> str:
        name, self._graph = _capture_with_attention(
            self._host, lambda _: self._model.take_in(self._position), name
        )
        return name

    def prefill(self) -> None:
        self._model.prefill(self.prompt)

    def decode(self, position: int) -> None:
        self._position.fill_(position)
        self._graph.replay()

    def read(self, position: int) -> int:
        return int(self._model.tokens[position])

    def check(self) -> float:
        """Compares the last run's tokens with the formula in f32."""
        return _check_tokens(self._weights, self.prompt, self.made, PEER_TOLERANCE)
