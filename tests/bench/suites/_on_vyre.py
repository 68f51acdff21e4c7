"""The sharing and swapping suites' workloads on vyre. None of them imports PyTorch."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import checkpoint
import vyre
from llama import Sampling
from suites import _encoder, _llama, gradients
from suites._hosts import Random
from suites._workloads import CONTEXT, NEIGHBOUR_SIZES, Decoding, Workload
from vyre import _c, _calls, _client

PRIORITY_NORMAL = 2  # As in <vyre/client.h>.
WARM_STEPS = 3
COUNTER_ARRAYS = 16


def _random(data: Random) -> vyre.Array:
    return (vyre.random_normal(shape=data.shape) * data.deviation + data.mean).astype(data.dtype)


def _take_normal_priority() -> None:
    """The Python package has no call for this."""
    client = ctypes.c_void_p(_client.current().pointer)
    _calls.call(_c.lib.unchecked("vyre_set_priority"), client, PRIORITY_NORMAL)


def as_user(user: int, make: Callable[..., Workload], *arguments: object) -> Workload:
    """It is that user only while it connects, since the user may be unable to import modules."""
    own = os.geteuid()
    os.seteuid(user)
    try:
        vyre.connect()
    finally:
        os.seteuid(own)
    return make(*arguments)


class Service(Workload):
    def __init__(self, small: bool) -> None:
        layers, x = _encoder.inputs(_random, small)
        vyre.evaluate(layers, x)
        self._call = functools.partial(vyre.jit(lambda x: _encoder.on_vyre(layers, x)), x)
        self.take_steps(WARM_STEPS)

    def step(self) -> None:
        self._result = self._call().wait()

    def end(self) -> Any:
        return self._result.numpy()


class Neighbour(Workload):
    def __init__(self, small: bool) -> None:
        _take_normal_priority()
        case = gradients.case(*NEIGHBOUR_SIZES[small])
        inputs = [_random(data) for data in case.inputs]
        vyre.evaluate(inputs)
        self._call = functools.partial(case.ours, *inputs)
        self.take_steps(WARM_STEPS)

    def begin(self) -> None:
        self._latest = self._call()

    def step(self) -> None:
        previous, self._latest = self._latest, self._call()
        previous[0].wait()

    def end(self) -> Any:
        return self._latest[0].astype("f32").numpy()


class Counters(Workload):
    """Random integers that fill so many bytes. A step is one job, which adds 1 to each of them."""

    def __init__(self, size: int, seed: int) -> None:
        shape = (size // COUNTER_ARRAYS // 4,)

        @vyre.jit
        def first_values(number: int) -> vyre.Array:
            uniform = vyre.random_uniform(shape=shape, seed=seed * COUNTER_ARRAYS + number)
            return (uniform * 2**24).astype("i32")

        @vyre.jit
        def count_wrong(x: vyre.Array, number: int, steps: int) -> vyre.Array:
            return (x != first_values(number) + steps).astype("i32").sum()

        self._arrays = [first_values(number).wait() for number in range(COUNTER_ARRAYS)]
        self._count_wrong, self._steps = count_wrong, 0
        self.take_steps(WARM_STEPS)

    @vyre.jit
    def _increment(self, arrays: Sequence[vyre.Array]) -> None:
        for x in arrays:
            x += 1

    def step(self) -> None:
        self._increment(self._arrays)
        vyre.synchronize()
        self._steps += 1

    def end(self) -> None:
        """Each step has been waited for, and check() judges the result."""

    def check(self) -> None:
        for number, x in enumerate(self._arrays):
            if wrong := int(self._count_wrong(x, number, self._steps)):
                raise RuntimeError(f"array {number} has {wrong:,} wrong after {self._steps} steps")


class Decoder(Decoding):
    def __init__(self, settings: dict[str, Any], prompt: Sequence[int], shared: str | None) -> None:
        """It attaches the weights that are published as `shared`, or else makes its own."""
        super().__init__(prompt)
        if shared:
            weights = vyre.attach(shared)
        else:
            config = _llama.config_of(settings)
            data = _llama.distributions(config)
            weights = {
                name: vyre.concatenate([_random(data[part]) for part in parts]).wait()
                for name, parts in checkpoint.layout(config).items()
            }
        self._model, self._greedy = _llama.Example(settings, weights, CONTEXT), Sampling()
        self.take_steps(WARM_STEPS)

    def prefill(self) -> None:
        self._model.prefill(self.prompt, self._greedy)

    def decode(self, position: int) -> None:
        self._model.decode(position, self._greedy)

    def read(self, position: int) -> int:
        return self._model.token(position)
