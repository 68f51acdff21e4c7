"""Plays systemd's part for one daemon: holds its socket, starts it, and hears its notifications."""

import json
import os
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from waiting import PATIENCE

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ["VYRE_LIBRARY"]).parents[1] / "bin"
ACTIVATE = 'export LISTEN_PID=$$ LISTEN_FDS=1; exec "$@" 3<&0 </dev/null'


class Manager:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path, self.config, self.log = (folder / name for name in ("sock", "ini", "log"))
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(self.path))
        self.listener.listen()
        self.path.chmod(0o666)
        self.notifications = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notifications.bind(str(folder / "notify"))
        self.notifications.settimeout(PATIENCE)
        self.children: list[subprocess.Popen[Any]] = []

    def close(self) -> None:
        for child in self.children:
            with child:
                child.kill()
        self.listener.close()
        self.notifications.close()

    def spawn(self, *command: object, **options: Any) -> subprocess.Popen[Any]:
        self.children.append(subprocess.Popen(list(map(str, command)), **options))
        return self.children[-1]

    def start(
        self,
        config: str = "",
        *flags: str,
        activated: bool = True,
        program: Path = BIN / "vyred",
        pass_fds: Sequence[int] = (),
        **variables: str,
    ) -> subprocess.Popen[Any]:
        """Unless it is `activated`, the daemon makes its own socket in place of the manager's."""
        self.config.write_text(config)
        command = [program, "--config", self.config, "--cache-dir", self.folder / "cache"]
        command += ["--device", os.environ.get("VYRE_TEST_DEVICE", "cpu"), *flags]
        with self.log.open("w") as log:
            journal = os.fstat(log.fileno())
            environment = os.environ | {
                "NOTIFY_SOCKET": self.notifications.getsockname(),
                "JOURNAL_STREAM": f"{journal.st_dev}:{journal.st_ino}",
                **variables,
            }
            # What a sanitized build sets for Python would hide the daemon's own leaks.
            environment.pop("ASAN_OPTIONS", None)
            options = {"stderr": log, "env": environment, "pass_fds": pass_fds}
            if activated:
                return self.spawn(
                    "sh", "-c", ACTIVATE, "sh", *command, stdin=self.listener, **options
                )
            self.listener.close()
            return self.spawn(*command, "--socket", self.path, **options)

    def hear(self, line: str) -> list[str]:
        """Waits for a notification that has this line, and gives all of its lines."""
        while line not in (lines := self.notifications.recv(4096).decode().splitlines()):
            pass
        return lines

    def client(self, *words: object, **options: Any) -> subprocess.Popen[str]:
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        return self.spawn(BIN / "vyre-client", "--socket", self.path, *words, **options)

    def ask(self, *words: object, **options: Any) -> str:
        client = self.client(*words, **options)
        output, errors = client.communicate(timeout=PATIENCE)
        assert client.returncode == 0, errors
        return output

    def status(self) -> Any:
        return json.loads(self.ask("status", "--json"))
