"""Runs commands that must not find the checkout or its build."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
POINTERS = {"PYTHONPATH", "LD_LIBRARY_PATH", "VYRE_LIBRARY"}


def only(pattern: str) -> Path:
    (path,) = ROOT.glob(pattern)
    return path


def _finish(
    command: tuple[object, ...], variables: dict[str, object]
) -> subprocess.CompletedProcess[str]:
    kept = {name: value for name, value in os.environ.items() if name not in POINTERS}
    return subprocess.run(
        list(map(str, command)),
        env=kept | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
        timeout=1200,
    )


def run(*command: object, **variables: object) -> str:
    """All that it prints. It must succeed."""
    done = _finish(command, variables)
    assert done.returncode == 0, done.stdout
    return done.stdout


def refusal(*command: object, **variables: object) -> str:
    """All that it prints. It must fail, and not by a signal."""
    done = _finish(command, variables)
    assert done.returncode > 0, done.stdout
    return done.stdout
