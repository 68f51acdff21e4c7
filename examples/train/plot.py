"""Draws the loss of a training run."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator


def draw(path: Path, losses: Sequence[float]) -> None:
    figure = Figure(figsize=(7, 4), dpi=150, layout="constrained")
    axes, steps = figure.subplots(), np.arange(1, len(losses) + 1)
    span = len(losses) // 50
    marker = "." if span <= 1 else None
    axes.plot(steps, losses, alpha=1 if marker else 0.35, lw=1, marker=marker, label="each step")
    if span > 1:
        means = [np.convolve(x, np.ones(span) / span, "valid") for x in (steps, losses)]
        axes.plot(*means, color="C0", label=f"mean of {span}")
        axes.legend(frameon=False)
    axes.set(title="Training loss", xlabel="Step", ylabel="Nats a byte", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    figure.savefig(path)
