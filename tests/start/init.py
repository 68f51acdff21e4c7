"""The first process of a Machine: hides the host's daemons and GPUs, and lasts until stdin ends."""

import ctypes
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

HOST = Path("/host")
RECURSIVE_BIND, MOVE = 0x5000, 0x2000


def mount(source: object, target: object, kind: bytes | None = None, flags: int = 0) -> None:
    assert not ctypes.CDLL(None).mount(f"{source}".encode(), f"{target}".encode(), kind, flags, 0)


def replace(folder: Path, keeps: Callable[[str], bool]) -> None:
    """Makes a folder writable and private. What it keeps are links to the host's files."""
    kept = [path for path in (HOST / folder.relative_to("/")).iterdir() if keeps(path.name)]
    mount("none", folder, b"tmpfs")
    for path in kept:
        (folder / path.name).symlink_to(path)


def enter_new_root() -> None:
    """It has the host's folders, and so none of the files by which a container is known."""
    mount("none", "/run", b"tmpfs")
    os.chdir("/run")
    for path in Path("/").glob("[!.]*"):
        if path.is_symlink():
            Path(path.name).symlink_to(path.readlink())
        elif path.is_dir():
            Path(path.name).mkdir()
            if path.name != "run":
                mount(path, path.name, flags=RECURSIVE_BIND)
    Path(HOST.name).mkdir(exist_ok=True)
    mount("/", HOST.name, flags=RECURSIVE_BIND)
    mount(".", "/", flags=MOVE)
    os.chroot(".")


pid_on_host = Path("/proc/self").readlink()
enter_new_root()
mount("none", "/proc", b"proc")
replace(Path("/etc"), lambda name: name not in ("vyre", "systemd", "vulkan"))
replace(Path("/tmp"), lambda name: name != f"vyre-{os.geteuid()}")
replace(Path("/dev"), lambda name: name in ("null", "zero", "random", "urandom", "shm"))
for name in ("/usr/lib/systemd", "/usr/local/lib/systemd", "/lib/systemd", "/sys/bus/pci"):
    if Path(name).is_dir():
        mount("none", name, b"tmpfs")
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
print(pid_on_host, flush=True)
for line in sys.stdin:  # Each names a file to hide.
    hidden = Path(line.strip())
    replace(hidden.parent.resolve(), hidden.name.__ne__)
    print(flush=True)
