"""How much of the device's memory this process holds, and how much more it may have.

Values are lazy, so each function first finishes the pending work. A tensor that was fused away
never held memory. The daemon's scratch memory, which all its clients use in turn, is not counted.
"""

from __future__ import annotations

import os
from typing import Any

from .. import _client, _native
from ._errors import translated
from ._storage import Device, require_device
from ._streams import finish


def status() -> dict[str, Any]:
    with translated():
        return _client.status()


def _usage(device: Device) -> _native.Usage:
    require_device(device)
    finish()
    return _native.usage


def memory_allocated(device: Device = None) -> int:
    return _usage(device).held


def max_memory_allocated(device: Device = None) -> int:
    return _usage(device).peak


# There is no cache of freed memory: it goes back to the daemon at once.
memory_reserved, max_memory_reserved = memory_allocated, max_memory_allocated


def reset_peak_memory_stats(device: Device = None) -> None:
    usage = _usage(device)
    usage.peak = usage.held


def empty_cache() -> None:
    """Finishes the pending work, which releases the inputs that only it still held."""
    finish()


def memory_stats(device: Device = None) -> dict[str, int]:
    usage = _usage(device)
    return {
        f"{kind}_bytes.all.{when}": size
        for kind in ("active", "allocated", "reserved")
        for when, size in (("current", usage.held), ("peak", usage.peak))
    }


def free_and_total(status: dict[str, Any]) -> tuple[int, int]:
    """Within both the tenant's quota and the daemon's own limits.

    Other tenants' data can be swapped out, but one job may use all of this tenant's, and a job's
    data must fit the device.
    """
    # In a container the daemon sees another pid, but then it shows no other tenant.
    names = [client["tenant"] for client in status["clients"] if client["pid"] == os.getpid()]
    tenant = next(each for each in status["tenants"] if each["name"] in names or not names)
    whole = status["memory"]
    free = min(
        tenant["memory_limit"] - tenant["memory_bytes"],
        whole["limit_bytes"] - tenant["device_bytes"],
        whole["limit_bytes"] + whole["swap_limit_bytes"] - whole["buffer_bytes"],
    )
    return max(free, 0), min(tenant["memory_limit"], whole["limit_bytes"])


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """The bytes that this user may still allocate, and the most that they may hold."""
    _usage(device)
    return free_and_total(status())


def memory_summary(device: Device = None, abbreviated: bool = False) -> str:
    usage, (free, total) = _usage(device), mem_get_info(device)
    sizes = {"Allocated": usage.held, "Peak": usage.peak, "Free": free, "Quota": total}
    return "".join(f"{name:<10}{size / 2**20:>12,.1f} MiB\n" for name, size in sizes.items())
