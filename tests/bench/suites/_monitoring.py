"""Watches a daemon from outside, as an operator's tools would."""

from __future__ import annotations

import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from daemon import Daemon

SCRAPE_SECONDS = 0.1


def device_times(daemon: Daemon) -> dict[str, int]:
    return {tenant["name"]: tenant["device_ns"] for tenant in daemon.status()["tenants"]}


@contextmanager
def scraping(daemon: Daemon) -> Iterator[None]:
    """Collects the daemon's metrics, by a new connection each time, until the block ends."""
    ended = threading.Event()

    def scrape() -> None:
        command = [str(daemon.programs / "vyre-client"), "metrics"]
        while not ended.is_set():
            if b"vyre_jobs_done_total" not in subprocess.check_output(
                command, env=daemon.environment
            ):
                raise RuntimeError("the metrics lack the count of jobs")
            ended.wait(SCRAPE_SECONDS)

    with ThreadPoolExecutor(1) as pool:
        scraper = pool.submit(scrape)
        try:
            yield
        finally:
            ended.set()
        scraper.result()
