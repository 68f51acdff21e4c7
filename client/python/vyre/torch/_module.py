"""torch.vyre, which is to this device what torch.cuda is to CUDA's."""

from __future__ import annotations

from typing import Any

import torch

from . import _host
from ._random import default_generator


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def _is_in_bad_fork() -> bool:
    return False


def synchronize(device: Any = None) -> None:
    """Runs all pending work, waits for it, and raises its first failure."""
    _host.synchronize()


def manual_seed(seed: int) -> None:
    default_generator.manual_seed(seed)


manual_seed_all = manual_seed


def get_rng_state(device: Any = None) -> torch.Tensor:
    return default_generator.get_state()


def set_rng_state(state: torch.Tensor, device: Any = None) -> None:
    default_generator.set_state(state)


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]
