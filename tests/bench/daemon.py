"""Starts and stops private daemons."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

START_SECONDS = 60
STOP_SECONDS = 10


@dataclass(frozen=True)
class Daemon:
    programs: Path
    socket: Path
    pid: int

    @property
    def environment(self) -> dict[str, str]:
        """For a client process."""
        return {**os.environ, "VYRE_SOCKET": str(self.socket)}

    def status(self) -> Any:
        """What `vyre-client status --json` prints."""
        command = [str(self.programs / "vyre-client"), "status", "--json"]
        return json.loads(subprocess.check_output(command, env=self.environment, timeout=60))


def _listens(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def stop(process: subprocess.Popen[Any]) -> None:
    """Asks a process to end, and kills it if it does not."""
    process.terminate()
    try:
        process.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


@contextmanager
def private_daemon(
    programs: Path, device: str, config: str, environment: Mapping[str, str]
) -> Iterator[Daemon]:
    """A daemon with its own socket, an empty cache, and no settings but those in `config`."""
    with tempfile.TemporaryDirectory(prefix="vyre-bench-") as name:
        folder = Path(name)
        folder.chmod(0o755)  # Some benchmarks connect as other users.
        path, settings, log = folder / "vyre.sock", folder / "vyred.ini", folder / "log"
        settings.write_text(config)
        command: list[str | Path] = [programs / "vyred", "--socket", path, "--device", device]
        command += ["--cache-dir", folder / "cache", "--config", settings]
        with log.open("w") as stream:
            process = subprocess.Popen(command, stderr=stream, env=environment)
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _listens(path):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError("the daemon did not start")
                time.sleep(0.01)
            yield Daemon(programs, path, process.pid)
        except Exception as error:
            last_lines = log.read_text(errors="replace").splitlines()[-10:]
            error.add_note("\n".join(["The daemon's log ends:", *last_lines]))
            raise
        finally:
            stop(process)
