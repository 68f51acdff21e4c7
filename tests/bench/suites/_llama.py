"""The Llama example on random weights that come from no checkpoint."""

from __future__ import annotations

import contextlib
import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import checkpoint
import vyre
from config import Config, read_config
from llama import Llama
from suites._hosts import Random

# With smaller scores attention is nearly an average, and the logits hardly depend on it.
QUERY_GAIN = 2
CHOICE_TOLERANCE = 0.25  # For worst_choice().


@contextlib.contextmanager
def _folder(settings: dict[str, Any]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "config.json").write_text(json.dumps(settings))
        yield Path(name)


def config_of(settings: dict[str, Any]) -> Config:
    with _folder(settings) as folder:
        return read_config(folder)


def distributions(config: Config) -> dict[str, Random]:
    """Of each tensor, by a checkpoint's names and in the order of checkpoint.layout()."""

    def distribution(name: str, shape: tuple[int, ...]) -> Random:
        if len(shape) == 1:
            return Random(shape, "bf16", mean=1, deviation=0.1)
        # A tied embedding this large would make every token predict itself.
        if name == checkpoint.EMBEDDING and not config.tied:
            return Random(shape, "bf16")
        gain = QUERY_GAIN if "q_proj" in name else 1
        return Random(shape, "bf16", deviation=gain * shape[1] ** -0.5)

    arrays = checkpoint.layout(config).values()
    return {name: distribution(name, shape) for parts in arrays for name, shape in parts.items()}


def worst_choice(logits: Any, stream: Sequence[int]) -> float:
    """How far a token's logit is below the best of its row, at most, in standard deviations."""
    behind = (logits.max(1) - logits[np.arange(len(stream)), stream]) / logits.std(1)
    return float(behind.max())


class Example(Llama):
    def __init__(
        self, settings: dict[str, Any], weights: Mapping[str, vyre.Array], context: int
    ) -> None:
        # Writing and reading a checkpoint of 16 GB would take minutes.
        given = mock.patch.object(checkpoint, "attach_weights", return_value=weights)
        with _folder(settings) as folder, given:
            super().__init__(folder, "bf16", context)

    def token(self, position: int) -> int:
        return int(self._tokens.numpy()[position])
