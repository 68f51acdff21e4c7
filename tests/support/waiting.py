"""Waits for what another process does, for a bounded time."""

import time
from collections.abc import Callable
from typing import Any

PATIENCE = 120


def wait_until(condition: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result
