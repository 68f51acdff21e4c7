"""CUDA as a peer: builds its worker, and runs a private MPS."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from harness import HERE, Bench

from ._workers import Contender

CONTEXTS, MPS, MPS_PRIORITIES = "CUDA contexts", "MPS", "MPS, priorities"
LOW_PRIORITY = {"CUDA_MPS_CLIENT_PRIORITY": "1"}
MPS_CONTROL = "nvidia-cuda-mps-control"
SOURCES = ["worker.c", "measure.c", "backend_cuda.cu"]
HEADERS = ["backend.h", "measure.h"]


@contextmanager
def optional(peer: str) -> Iterator[None]:
    """A peer that fails leaves a gap in the table, and vyre's own figures stand."""
    try:
        yield
    except (OSError, RuntimeError, subprocess.SubprocessError):
        print(f"{peer} failed:\n{traceback.format_exc()}", file=sys.stderr)


def without_mps() -> dict[str, str]:
    """A pipe folder that does not exist keeps clients out of any MPS that the system runs."""
    return {**os.environ, "CUDA_MPS_PIPE_DIRECTORY": "/nonexistent"}


def own_contexts(bench: Bench) -> Contender | None:
    """A CUDA context for each process, or None if there is to be no such peer."""
    nvcc = shutil.which("nvcc")
    if not bench.options.peers or not nvcc:
        return None
    folder = HERE / "clients"
    text = b"".join((folder / name).read_bytes() for name in SOURCES + HEADERS)
    program = bench.programs / f"bench-cuda-{hashlib.sha256(text).hexdigest()[:8]}"
    if not program.exists():
        with optional("nvcc"):
            command = [nvcc, "-O2", "-arch=native", "-o", str(program), *SOURCES]
            subprocess.run(command, cwd=folder, check=True, timeout=120)
    return Contender(program, without_mps(), bench.small) if program.exists() else None


def with_variables(contender: Contender, **variables: str) -> Contender:
    return replace(contender, environment={**contender.environment, **variables})


def ask_mps(mps: Contender, request: str) -> str:
    return subprocess.check_output(
        [MPS_CONTROL], input=f"{request}\n", env=mps.environment, text=True, timeout=20
    )


def check_used(mps: Contender) -> None:
    """CUDA silently does without an MPS that it cannot reach."""
    if not ask_mps(mps, "get_server_list").strip():
        raise RuntimeError("the clients did not go through MPS")


@contextmanager
def private_mps(cuda: Contender) -> Iterator[Contender]:
    """Only clients that are given its folder use it, and the card's settings stay as they are."""
    with tempfile.TemporaryDirectory(prefix="vyre-mps-", ignore_cleanup_errors=True) as folder:
        mps = with_variables(cuda, CUDA_MPS_PIPE_DIRECTORY=folder, CUDA_MPS_LOG_DIRECTORY=folder)
        try:
            subprocess.run([MPS_CONTROL, "-d"], env=mps.environment, check=True, timeout=20)
            yield mps
        finally:
            with optional("Shutting MPS down"):
                ask_mps(mps, "quit")
