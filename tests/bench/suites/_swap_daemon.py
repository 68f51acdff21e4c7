"""A daemon for the swapping suite: its config, its clients, and its counts of swapping."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from daemon import Daemon
from harness import Bench
from rows import Row, Target
from suites import _on_vyre
from suites._remote import Remote

MIB, GIB = 1 << 20, 1 << 30
RELEASE_SECONDS = 10
POLL_SECONDS = 0.1
NOTHING_HELD = Target(high=0, needs_gpu=False)
_STARTED = time.monotonic()


class Tenant(NamedTuple):
    name: str
    user: int  # It need not exist.
    weight: int = 1

    @property
    def section(self) -> str:
        return f"[tenant {self.name}]\nuser = {self.user}\nweight = {self.weight}\n"


FIRST, SECOND = Tenant("first", 61001), Tenant("second", 61002)
HEAVY, SERVICE = Tenant("heavy", 61003, weight=3), Tenant("service", 61004)


class Traffic(NamedTuple):
    """Bytes swapped."""

    inward: int
    outward: int

    def since(self, before: Traffic) -> Traffic:
        return Traffic(self.inward - before.inward, self.outward - before.outward)

    def check(self) -> None:
        if self.inward <= 0:
            raise RuntimeError("nothing was swapped in, so the data must have fitted")

    def __str__(self) -> str:
        return f"{self.inward / 1e9:.3f} GB in and {self.outward / 1e9:.3f} GB out"


def say(words: str) -> None:
    print(f"  {time.monotonic() - _STARTED:5.1f} s  {words}", flush=True)


class SwapDaemon:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    def start(
        self, make: Callable[..., object], *arguments: object, tenant: Tenant | None = None
    ) -> Remote:
        if tenant:
            make, arguments = _on_vyre.as_user, (tenant.user, make, *arguments)
        return Remote(make, arguments, self._daemon.environment, uses_torch=False)

    def status(self) -> Any:
        """It also checks that the daemon keeps to its `memory`."""
        status = self._daemon.status()
        if status["memory"]["allocated_bytes"] > status["memory"]["limit_bytes"]:
            raise RuntimeError(f"the daemon holds more than its limit: {status['memory']}")
        return status

    def traffic(self, tenant: Tenant | None = None) -> Traffic:
        """So far, of this tenant or else of all."""
        chosen = [t for t in self.status()["tenants"] if not tenant or t["name"] == tenant.name]
        if not chosen:
            raise RuntimeError("this system does not tell the daemon which user a client is")
        return Traffic(*(sum(t[f"swap_{way}_bytes"] for t in chosen) for way in ("in", "out")))

    def held_bytes(self) -> int:
        return int(self.status()["memory"]["swap_held_bytes"])

    def say_memory(self) -> None:
        sizes = self.status()["memory"]
        names = ("allocated", "limit", "swapped", "swap_held", "swap_limit", "compacted")
        say(", ".join(f"{name} {sizes[f'{name}_bytes'] / MIB:,.0f} MiB" for name in names))

    def released(self, clients: str) -> Row:
        """Waits for the host memory to be given back, once the clients have left."""
        deadline = time.monotonic() + RELEASE_SECONDS
        while (held := self.held_bytes()) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        say(f"fits: {held:,} bytes are held after {clients} left")
        return Row(f"fits: held for swap after {clients} left", held, "bytes", target=NOTHING_HELD)


@contextlib.contextmanager
def limited_daemon(bench: Bench, memory: int, swap: int) -> Iterator[SwapDaemon]:
    config = f"[daemon]\nmemory = {memory // MIB}MiB\nswap = {swap // MIB}MiB\nsocket_mode = 0666\n"
    config += "".join(tenant.section for tenant in (FIRST, SECOND, HEAVY, SERVICE))
    with bench.start_daemon(config) as daemon:
        yield SwapDaemon(daemon)
