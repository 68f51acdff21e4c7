"""The training example against the same model in PyTorch."""

from pathlib import Path

import numpy as np
import pytest

import torch_training
import training
import transformer

STEPS = 20
TEXT = np.frombuffer((Path(__file__).parents[2] / "docs/language.md").read_bytes(), np.uint8)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 1e-3), ("bf16", 0.03)])
def test_the_loss_follows_pytorch(daemon, dtype, tolerance):
    config, random = transformer.Config(2, 48, 3, 32, dtype), np.random.default_rng(0)
    initial = transformer.initial_weights(config, random)
    trainers = training.Trainer(config, initial), torch_training.Trainer(config, initial, "cpu")
    losses = []
    for step in range(1, STEPS + 1):
        windows = training.draw_windows(TEXT, config, 8, random)
        pace = training.schedule(step, STEPS)
        losses.append([trainer.step(windows, step, pace).item() for trainer in trainers])
    ours, theirs = np.transpose(losses)
    np.testing.assert_allclose(ours, theirs, atol=tolerance)
    assert ours[-1] < ours[0] - 1
