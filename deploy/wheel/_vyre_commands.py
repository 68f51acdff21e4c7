"""The commands that the wheel puts on the PATH, which become the programs in vyre/bin.

This module is outside the package, so that a command does not wait for NumPy's import.
"""

import os
import signal
import sys
from pathlib import Path

_PROGRAMS = Path(__file__).with_name("vyre") / "bin"


def _become(name: str) -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = str(_PROGRAMS / name)
    os.execv(program, [program, *sys.argv[1:]])


def client() -> None:
    _become("vyre-client")


def daemon() -> None:
    if not (_PROGRAMS / "vyred").exists():
        sys.exit(
            "vyred: this Python package was built without the daemon\n"
            "Fix: Install it again without VYRE_CLIENT_ONLY, or run another vyred by its full path."
        )
    _become("vyred")
