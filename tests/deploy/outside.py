"""Runs commands that must not find the checkout or its build."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
POINTERS = {"PYTHONPATH", "LD_LIBRARY_PATH", "VYRE_LIBRARY"}


def only(pattern: str) -> Path:
    (path,) = ROOT.glob(pattern)
    return path


def run(*command: object, **variables: object) -> str:
    """All that it prints. It must succeed."""
    kept = {name: value for name, value in os.environ.items() if name not in POINTERS}
    done = subprocess.run(
        list(map(str, command)),
        env=kept | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout
