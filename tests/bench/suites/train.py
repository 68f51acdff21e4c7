"""A step of the training example, at its default size."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import training
import transformer
import vyre
from harness import Bench
from rows import Row, times_at_least

WARM_UP = 5
TOLERANCE = 0.05  # In the loss, since the two sides round to bf16 in different places.


def timed(trainer: Any, batches: Sequence[np.ndarray]) -> tuple[list[float], float]:
    """The losses, and steps a second. Each loss is read, as the example reads it."""
    losses, times = [], []
    for number, windows in enumerate(batches, 1):
        began = time.perf_counter()
        losses.append(trainer.step(windows, number, 0.25).item())
        times.append(time.perf_counter() - began)
    return losses, 1 / statistics.median(times[WARM_UP:])


def run(bench: Bench) -> Iterator[Row]:
    small = transformer.Config(layers=1, width=24, heads=2, context=16)
    config, batch, steps = (small, 4, 10) if bench.small else (transformer.Config(), 32, 40)
    random = np.random.default_rng(0)
    initial = transformer.initial_weights(config, random)
    text = np.minimum(random.geometric(0.1, 1 << 16), 255).astype(np.uint8)
    batches = [training.draw_windows(text, config, batch, random) for _ in range(steps)]

    vyre.connect(bench.daemon.socket)
    losses, ours = timed(training.Trainer(config, initial), batches)
    assert losses[-1] < losses[0], f"the loss went from {losses[0]} to {losses[-1]}"
    theirs = None
    if bench.torch:
        import torch_training

        wanted, theirs = timed(torch_training.Trainer(config, initial, "cuda"), batches)
        np.testing.assert_allclose(losses, wanted, atol=TOLERANCE)
    yield Row("a training step", ours, "steps/s", "PyTorch eager", theirs, times_at_least(1))
