"""A training step as one recorded job: Muon for the layers' matrices, and AdamW for the rest."""

from __future__ import annotations

from typing import Any

import numpy as np

import transformer
import vyre
from transformer import MATRICES, Config

MUON_RATE = 0.02
MUON_MOMENTUM = 0.95
ADAM_RATE = 0.003
ADAM_BETAS = (0.9, 0.95)
WARM_UP, COOL_DOWN = 0.05, 0.4  # Parts of the run.


def schedule(step: int, steps: int) -> float:
    """What the rates are multiplied by. Steps count from 1."""
    return min(1.0, step / (WARM_UP * steps), (steps - step + 1) / (COOL_DOWN * steps))


def draw_windows(
    text: np.ndarray, c: Config, count: int, random: np.random.Generator
) -> np.ndarray:
    """Random stretches of the text, one byte longer than the context."""
    every = np.lib.stride_tricks.sliding_window_view(text, c.context + 1)
    return every[random.integers(len(every), size=count)]


class Trainer:
    def __init__(self, config: Config, initial: dict[str, np.ndarray]) -> None:
        self.config = config
        self.weights = {name: vyre.array(x) for name, x in initial.items()}
        self._means = {name: vyre.zeros(x.shape) for name, x in initial.items()}
        self._squares = {k: vyre.zeros(x.shape) for k, x in initial.items() if k not in MATRICES}
        self.step = vyre.jit(self._step)

    def _muon(self, name: str, gradient: vyre.Array, rate: float) -> None:
        velocity, (_, rows, columns) = self._means[name], gradient.shape
        velocity[...] = MUON_MOMENTUM * velocity + gradient
        ahead = (gradient + MUON_MOMENTUM * velocity).astype(self.config.dtype)
        direction = vyre.newton_schulz(ahead).astype("f32")
        self.weights[name] -= rate * max(1, rows / columns) ** 0.5 * direction

    def _step(self, windows: Any, number: int, pace: float) -> vyre.Array:
        """Learns from a batch at `pace` times the usual rates, and gives its loss."""
        differentiated = vyre.value_and_grad(transformer.loss)
        loss, gradients = differentiated(self.weights, self.config, windows.astype("i32"))
        for name, gradient in gradients.items():
            if name in MATRICES:
                self._muon(name, gradient, pace * MUON_RATE)
                continue
            vyre.adamw_step(
                *(self.weights[name], gradient, self._means[name], self._squares[name]),
                lr=pace * ADAM_RATE,
                step=number,
                beta1=ADAM_BETAS[0],
                beta2=ADAM_BETAS[1],
            )
        return loss
