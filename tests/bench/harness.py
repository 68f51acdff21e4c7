"""What a suite is given, and the process that it runs in.

A suite is a module in suites/. The first line of its docstring is its title, and it defines

    def run(bench: Bench) -> Iterator[Row]

It checks the results that it times, and raises if one is wrong. Each suite has its own process,
and each row is sent on as soon as it is yielded, so a crash or a hang loses only the rest of that
suite.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

from daemon import Daemon, private_daemon
from rows import Row

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent

Case = Callable[[], Iterator[Row]]


@dataclass(frozen=True)
class Options:
    build: str  # The folder that holds bin/ and lib/.
    device: str
    small: bool  # Small sizes and short runs, as on a CPU device.
    peers: bool
    only: list[str]  # If there are any, run only the cases whose names contain one of these.


class Bench:
    def __init__(self, options: Options, cleanup: ExitStack) -> None:
        self.options = options
        self.programs = Path(options.build) / "bin"
        self.small = options.small
        self._cleanup = cleanup

    @cached_property
    def daemon(self) -> Daemon:
        """The suite's own daemon, which starts with an empty cache on first use."""
        return self._cleanup.enter_context(self.start_daemon())

    def start_daemon(
        self, config: str = "", environment: Mapping[str, str] | None = None
    ) -> AbstractContextManager[Daemon]:
        """Another daemon, for a `with` block, with this config file and these added variables."""
        variables = {**os.environ, **(environment or {})}
        return private_daemon(self.programs, self.options.device, config, variables)

    @cached_property
    def torch(self) -> Any:
        """The torch module, if peers are wanted and it has a GPU; otherwise None."""
        if not self.options.peers or importlib.util.find_spec("torch") is None:
            return None
        torch = importlib.import_module("torch")
        return torch if torch.cuda.is_available() else None

    def figures(self, program: str, *arguments: object, daemon: Daemon | None = None) -> Any:
        """Runs one of the programs in clients/, and gives the JSON that it prints."""
        command = [str(self.programs / program), *map(str, arguments)]
        environment = daemon.environment if daemon else None
        return json.loads(subprocess.check_output(command, env=environment))

    def wants(self, case: str) -> bool:
        """Whether --only lets this case run."""
        return not self.options.only or any(word in case for word in self.options.only)


def run_cases(cases: Iterable[tuple[str, Case]]) -> Iterator[Row]:
    """Runs every one of these named cases, and then raises if any failed."""
    failed = []
    for name, case in cases:
        try:
            yield from case()
        except Exception:
            traceback.print_exc()
            failed.append(name)
    if failed:
        raise RuntimeError(f"these cases failed: {', '.join(failed)}")


def _run_suite(name: str, options: Options, out: TextIO) -> None:
    suite = importlib.import_module(f"suites.{name}")
    with ExitStack() as cleanup:
        for row in suite.run(Bench(options, cleanup)):
            print(json.dumps(asdict(row), default=float), file=out, flush=True)


if __name__ == "__main__":
    # A suite that is stopped must still unwind, to shut down what it started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Path(sys.argv[3]).open("w") as rows:
        _run_suite(sys.argv[1], Options(**json.loads(sys.argv[2])), rows)
