"""torch.vyre, which is to this device what torch.cuda is to CUDA's."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable

import torch

from . import _host, _statistics, _streams
from ._random import default_generator
from ._storage import Device, require_device

OutOfMemoryError = torch.OutOfMemoryError

Event, Stream = _streams.Event, _streams.Stream

empty_cache = _statistics.empty_cache
max_memory_allocated = _statistics.max_memory_allocated
max_memory_reserved = _statistics.max_memory_reserved
mem_get_info = _statistics.mem_get_info
memory_allocated = _statistics.memory_allocated
memory_reserved = _statistics.memory_reserved
memory_stats = _statistics.memory_stats
memory_summary = _statistics.memory_summary
reset_peak_memory_stats = _statistics.reset_peak_memory_stats
reset_max_memory_allocated = reset_peak_memory_stats

default_generators = (default_generator,)
# Without this, torch.utils.checkpoint does not restore the device's random state.
_initialized = True


# The device


def is_available() -> bool:
    """Always true, so that a missing daemon is an error and not a slow run on the CPU."""
    return True


def is_initialized() -> bool:
    return True


def init() -> None:
    """Connects to the daemon now, and not at the first use."""
    _statistics.status()


def _is_in_bad_fork() -> bool:
    """A forked child makes a connection of its own."""
    return False


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: Device) -> None:
    require_device(device)


class device(contextlib.nullcontext[None]):
    """Selects a device within a `with` block. There is only one."""

    def __init__(self, device: Device) -> None:
        require_device(device)
        super().__init__()


class device_of(contextlib.nullcontext[None]):
    def __init__(self, obj: object) -> None:
        super().__init__()


@dataclasses.dataclass(frozen=True)
class DeviceProperties:
    name: str
    uuid: str
    total_memory: int  # The most that this user may hold.
    # Programs ask for a CUDA capability to learn whether there is bf16, which came with 8.0.
    major: int = 8
    minor: int = 0


def get_device_properties(device: Device = None) -> DeviceProperties:
    require_device(device)
    status = _statistics.status()
    found = status["device"]
    return DeviceProperties(found["name"], found["uuid"], _statistics.free_and_total(status)[1])


def get_device_name(device: Device = None) -> str:
    return get_device_properties(device).name


def get_device_capability(device: Device = None) -> tuple[int, int]:
    require_device(device)
    return DeviceProperties.major, DeviceProperties.minor


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return True


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


# Streams


def synchronize(device: Device = None) -> None:
    """Runs all pending work, waits for it, and raises its first failure."""
    require_device(device)
    _host.synchronize()


def current_stream(device: Device = None) -> _streams.Stream:
    return Stream(device)


default_stream = current_stream


def set_stream(stream: _streams.Stream | None) -> None:
    """Every Stream is the same one, so it is already current."""


def stream(stream: _streams.Stream | None) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def is_current_stream_capturing() -> bool:
    return False


# Random numbers


def manual_seed(seed: int) -> None:
    default_generator.manual_seed(int(seed))


def seed() -> None:
    default_generator.seed()


manual_seed_all, seed_all = manual_seed, seed


def initial_seed() -> int:
    return default_generator.initial_seed()


def get_rng_state(device: Device = None) -> torch.Tensor:
    require_device(device)
    return default_generator.get_state()


def set_rng_state(new_state: torch.Tensor, device: Device = None) -> None:
    require_device(device)
    default_generator.set_state(new_state.cpu())


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state()]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
