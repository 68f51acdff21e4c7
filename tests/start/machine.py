"""Namespaces in which no daemon is installed or running, and which end all that runs in them."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from waiting import PATIENCE, wait_until

BUILD = Path(os.environ["VYRE_LIBRARY"]).parents[1]
PACKAGE = Path(os.environ["PYTHONPATH"]) / "vyre"
HOME, RUNTIME, BIN = "/run/home", "/run/session", "/run/venv/vyre/bin"
SOCKET, LOG = f"{RUNTIME}/vyre/vyre.sock", f"{HOME}/.local/state/vyre/vyred.log"
CLIENT = f"{BIN}/vyre-client"
JOB = (CLIENT, "run", "add", "a=[1]", "b=[2]")
RESULT = "y: f32[1] = [3.0]\n"
STARTED = "started your own daemon"
STRANGER = 61234
# Without its capabilities, root is refused as any user is.
UNPRIVILEGED = ("setpriv", "--bounding-set=-all")
# An ordinary user is root in a user namespace.
IS_ROOT = os.geteuid() == 0
NAMESPACES = ["--mount", "--pid", "--net"]
UNSHARE = ["unshare", *["--map-root-user"] * (not IS_ROOT), *NAMESPACES, "--kill-child"]


def libraries() -> dict[str, str]:
    """The path of each library that vyred loads, by its name."""
    text = subprocess.check_output(["ldd", BUILD / "bin/vyred"], text=True)
    return dict(re.findall(r"(\S+) => (\S+)", text))


def preloading(library: str) -> list[str]:
    """Words to put before a command. A sanitizer's library must stay the first."""
    return ["env", f"LD_PRELOAD={os.environ.get('LD_PRELOAD', '')} {library}"]


class Machine:
    """Its user has a home, a runtime folder, and vyre laid out as in the wheel."""

    def __init__(self) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        init = Path(__file__).with_name("init.py")
        self.children = [subprocess.Popen([*UNSHARE, sys.executable, "-S", init], **pipes)]
        self.pid = int(self.children[0].stdout.readline())
        assert f"PPid:\t{self.children[0].pid}\n" in Path(f"/proc/{self.pid}/status").read_text()
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("XDG_")}
        self.environment = inherited | {
            "VYRE_SOCKET": None,
            "HOME": HOME,
            "XDG_RUNTIME_DIR": RUNTIME,
            "PYTHONPATH": "/run/venv",
            "PYTHONPYCACHEPREFIX": str(BUILD / "tests/start/bytecode"),
        }
        for folder in (HOME, RUNTIME):
            self.path(folder).mkdir(0o700)
        self.install()

    def install(self) -> None:
        self.path(BIN).mkdir(parents=True)
        for path in PACKAGE.iterdir():
            (self.path(BIN).parent / path.name).symlink_to(path)
        for name in ("vyred", "vyre-client"):
            shutil.copy(BUILD / "bin" / name, self.path(BIN))

    def close(self) -> None:
        self.children[0].stdin.close()
        for child in reversed(self.children):
            with child:
                child.wait(PATIENCE)

    def path(self, path: str) -> Path:
        """Where the test finds one of the machine's files."""
        return Path(f"/proc/{self.pid}/root{path}")

    def write(self, path: str, text: str = "", mode: int = 0o644) -> None:
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).unlink(missing_ok=True)  # It may be a link to one of the host's.
        self.path(path).write_text(text)
        self.path(path).chmod(mode)

    def hide(self, path: str) -> None:
        init = self.children[0]
        os.write(init.stdin.fileno(), f"{path}\n".encode())
        assert init.stdout.readline()

    def write_library(self, path: str, source: str = "") -> None:
        self.write(path)
        command = [os.environ.get("CC", "cc"), "-shared", "-fPIC", "-xc", "-", "-o"]
        subprocess.run([*command, self.path(path)], input=source, text=True, check=True)

    def configure(self, text: str) -> None:
        self.write(f"{HOME}/.config/vyre/vyred.ini", f"[daemon]\n{text}\n")

    def spawn(self, *command: object, **variables: str | None) -> subprocess.Popen[str]:
        """A variable that is None is unset."""
        enter = ["nsenter", f"--target={self.pid}", *NAMESPACES]
        enter += [] if IS_ROOT else ["--user", "--preserve-credentials"]
        environment = {k: v for k, v in (self.environment | variables).items() if v is not None}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        child = subprocess.Popen([*enter, *map(str, command)], env=environment, text=True, **pipes)
        self.children.append(child)
        return child

    def run(self, *command: object, status: int = 0, **variables: str | None) -> str:
        """Gives all that the command printed. It waits until nobody holds the command's pipes."""
        child = self.spawn(*command, **variables)
        text = "".join(child.communicate(timeout=PATIENCE))
        assert child.returncode == status, text
        return text

    def python(self, code: str, **options: Any) -> str:
        return self.run(sys.executable, "-c", code, **options)

    def status(self) -> Any:
        return json.loads(self.run(CLIENT, "status", "--json"))

    def daemons(self) -> list[int]:
        """The ids of those that were started on demand, which the first process has adopted."""
        found = []
        for pid in self.path("/proc/1/task/1/children").read_text().split():
            with contextlib.suppress(OSError):
                if b"--on-demand" in self.path(f"/proc/{pid}/cmdline").read_bytes():
                    found.append(int(pid))
        return found

    def signal(self, name: str) -> None:
        (pid,) = self.daemons()
        self.run("sh", "-c", f"kill -{name} {pid}")

    def await_exit(self) -> None:
        wait_until(lambda: not self.daemons())

    def serve(self, socket: str, *flags: str) -> None:
        """Starts a daemon as a user or an administrator would."""
        self.spawn(f"{BIN}/vyred", "--socket", socket, *flags)
        wait_until(lambda: self.sockets_at(socket, "00010000"))

    def sockets_at(self, path: str, flags: str = "00000000") -> int:
        """Counts the daemon's ends of connections, accepted or not. Other flags count listeners."""
        rows = map(str.split, Path(f"/proc/{self.pid}/net/unix").read_text().splitlines())
        return sum(row[3] == flags and row[-1] == path for row in rows)
