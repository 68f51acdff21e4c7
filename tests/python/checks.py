"""What several of the package's tests need."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import vyre

needs_timestamps = pytest.mark.skipif(
    "fallbacks" in os.environ.get("VYRE_TESTING", ""), reason="a profile needs timestamps"
)


def random(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def assert_same(got: vyre.Array, want: Any, tolerance: float = 1e-5) -> None:
    """The same shape, type and values, where float64 stands for float32."""
    want = np.asarray(want)
    assert got.shape == want.shape
    assert got.dtype == (np.float32 if want.dtype == np.float64 else want.dtype)
    if want.dtype.kind in "biu":
        np.testing.assert_array_equal(got.numpy(), want)
    else:
        values = got.numpy().astype(np.float64)
        np.testing.assert_allclose(values, want.astype(np.float64), tolerance, tolerance)


@contextlib.contextmanager
def refused(code: str, match: str = "") -> Iterator[Any]:
    with pytest.raises(vyre.Error, match=match or None) as caught:
        yield caught
    assert caught.value.code == code
    assert caught.value.fix
    assert f"\nFix: {caught.value.fix}" in str(caught.value)


def settle() -> None:
    """Waits for all work, and discards the errors that a test of failure has left."""
    for _ in range(1000):
        with contextlib.suppress(vyre.Error):
            return vyre.synchronize()
    raise AssertionError("synchronize() keeps failing")


def counter(path: str) -> int:
    """A number from the daemon's status, such as "jobs.done", once all work has ended."""
    settle()
    section, name = path.split(".")
    return int(vyre.status()[section][name])


def run_python(script: str, **options: Any) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-c", script]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def example(name: str, *arguments: object) -> list[str]:
    """The command that runs one of the examples."""
    return [
        sys.executable,
        str(Path(__file__).parents[2] / "examples" / name),
        *map(str, arguments),
    ]


def run_example(name: str, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
    command = example(name, *arguments)
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
