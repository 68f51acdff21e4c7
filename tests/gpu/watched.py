"""A private daemon on a cold cache, and its clients. No wait for any of them is without a bound."""

import ctypes
import json
import os
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

POLL_SECONDS = 0.5
STALLED_SECONDS = 2  # How long a GPU's health may say "stalled".
TERM_SECONDS = 6  # The default drain_time, the 2 s that stopping may add, and one to spare.
KILL_SECONDS = 3
PR_SET_PDEATHSIG = 1
COLD = {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}

Item = TypeVar("Item")


class Failure(Exception):
    """A step has failed. The text says why."""


class Refusal(Exception):
    """The test cannot run as it was asked to."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}\nFix: {fix}")


@dataclass(frozen=True)
class Setup:
    build: Path  # A build folder or a bundle. Both have bin/ and tests/bin/.
    device: str
    silence_seconds: float  # How long the daemon may leave a question or all its jobs unanswered.

    @property
    def on_cpu(self) -> bool:
        return self.device == "cpu"


class Daemon:
    """Use cold_daemon() to make one."""

    def __init__(self, setup: Setup, folder: Path, deadline: float, settings: str) -> None:
        self.setup, self.deadline = setup, deadline
        self.socket, self.log = folder / "vyre.sock", folder / "log"
        self.client = setup.build / "bin/vyre-client"
        self.environment = os.environ | COLD | {"VYRE_SOCKET": str(self.socket)}
        self.status: dict[str, Any] = {}  # The latest.
        self._clients: dict[subprocess.Popen[bytes], str] = {}  # With their commands.
        self._killed = threading.Event()
        self._progress: object = None
        self._progress_at = self._ready_at = time.monotonic()

        # Debian 12's lavapipe compiles a kernel in its first launch.
        config = folder / "vyred.ini"
        limit = "[tenant default]\ntime_limit = 2min\n" if setup.on_cpu else ""
        # Under root, some clients are other users.
        mode = "0600" if os.geteuid() else "0666"
        config.write_text(f"[daemon]\nsocket_mode = {mode}\n{settings}{limit}")
        command = [f"{setup.build}/bin/vyred", f"--socket={self.socket}", f"--config={config}"]
        command += [f"--cache-dir={folder}/cache", f"--device={setup.device}"]
        prctl = ctypes.CDLL(None).prctl
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.environment,
                # The daemon must not keep the GPU if this process is killed.
                preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL)),
            )

    def await_start(self) -> None:
        while "listening on" not in (log := self.log.read_text(errors="replace")):
            if self.process.poll() is not None:
                cause, _, fix = log.strip().partition("\nFix: ")
                raise Refusal(
                    f"the daemon cannot start with --device {self.setup.device}:\n{cause}",
                    f"{fix} The test uses the CPU device only with --device cpu.".strip(),
                )
            self._check_deadline()
            time.sleep(0.01)
        self._ready_at = time.monotonic()
        self.check()
        device = self.status["device"]
        if device["kind"] != "gpu" and not self.setup.on_cpu:
            raise Refusal(
                f"{device['name']} is not a GPU",
                "choose a GPU from `vyred --list-devices`, or say --device cpu",
            )

    def _check_deadline(self) -> None:
        if time.monotonic() > self.deadline:
            raise Failure("the step ran past its time-out")

    def read_status(self, seconds: float) -> None:
        if (code := self.process.poll()) is not None:
            raise Failure(f"the daemon ended with status {code}")
        command = [str(self.client), "status", "--json"]
        try:
            run = subprocess.run(
                command, env=self.environment, capture_output=True, text=True, timeout=seconds
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"the daemon did not give its status in {seconds:g} s") from None
        if run.returncode:
            raise Failure(f"the daemon did not give its status: {run.stderr.strip()}")
        self.status = json.loads(run.stdout)

    def check(self) -> None:
        """Fails if the daemon has ended, restarted, stalled or fallen silent, or time is up."""
        self._check_deadline()
        self.read_status(self.setup.silence_seconds)
        status, now = self.status, time.monotonic()
        if status["restarts"]:
            raise Failure("the daemon restarted itself")

        # A CPU device may compile inside a launch, which then looks stalled.
        if status["health"] == "ready" or (self.setup.on_cpu and status["health"] == "stalled"):
            self._ready_at = now
        elif now - self._ready_at > STALLED_SECONDS:
            raise Failure(f"the daemon's health is '{status['health']}'")

        jobs = status["jobs"]
        progress = jobs["done"], jobs["failed"], status["pipelines"], status["plans"]
        if progress != self._progress or not jobs["queued"]:
            self._progress, self._progress_at = progress, now
        elif now - self._progress_at > self.setup.silence_seconds:
            raise Failure(f"no job has ended for {now - self._progress_at:.0f} s")

    def run(self, *command: str | Path, **variables: str) -> str:
        """Runs a client, which must succeed, and gives its output. Call it from watch()."""
        words = [f"{name}={value}" for name, value in variables.items()]
        line = shlex.join([*words, Path(command[0]).name, *map(str, command[1:])])
        # A file, unlike a pipe, does not make this wait for the client's children.
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            client = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self.environment | variables,
            )
            self._clients[client] = line
            if self._killed.is_set():
                client.kill()
            client.wait()
            del self._clients[client]
            output.seek(0)
            text = output.read()
        if client.returncode:
            raise Failure(f"{line}\nended with status {client.returncode}:\n{text}")
        return text

    def watch(self, work: Callable[[Item], object], items: Iterable[Item], at_once: int) -> None:
        """Does the work on each item, in threads, and checks the daemon meanwhile."""
        with ThreadPoolExecutor(at_once) as pool:
            try:
                pending = {pool.submit(work, item) for item in items}
                while pending:
                    done, pending = wait(pending, POLL_SECONDS, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    self.check()
            except BaseException as error:
                pool.shutdown(wait=False, cancel_futures=True)
                try:
                    if isinstance(error, Failure):
                        error.args = (f"{error}\n{self._describe_clients()}".strip(),)
                        with suppress(Failure):
                            self.read_status(1)
                finally:
                    self.kill()
                raise

    def _describe_clients(self) -> str:
        commands = list(self._clients.copy().values())
        lines = [f"  {command[:160]}" for command in commands[:8]]  # The oldest.
        return "\n".join([f"Clients still running: {len(commands)}", *lines]) if lines else ""

    def describe(self) -> str:
        fields = {key: self.status.get(key) for key in ("health", "restarts", "jobs", "pipelines")}
        log = self.log.read_text(errors="replace").splitlines()[-60:]
        return "\n  ".join([f"The daemon's last status: {json.dumps(fields)}\nIts log:", *log])

    def stop(self) -> None:
        self.process.terminate()
        try:
            code = self.process.wait(TERM_SECONDS)
        except subprocess.TimeoutExpired:
            raise Failure(f"SIGTERM did not end the daemon in {TERM_SECONDS} s") from None
        if code:
            raise Failure(f"the daemon ended with status {code}")
        # The daemon's monitor thread ends a stop that hangs, and the status is still 0.
        if "without waiting for the driver" in self.log.read_text(errors="replace"):
            raise Failure("the daemon hung as it stopped")

    def kill(self) -> None:
        if self._killed.is_set():
            return
        self._killed.set()
        for process in [self.process, *self._clients.copy()]:
            process.kill()
        try:
            self.process.wait(KILL_SECONDS)
        except subprocess.TimeoutExpired:
            print(f"SIGKILL has not ended the daemon, process {self.process.pid}.")


@contextmanager
def cold_daemon(setup: Setup, deadline: float, settings: str = "") -> Iterator[Daemon]:
    """Starts a daemon, which must exit cleanly. A failure gains the daemon's health and log.

    `settings` are lines for the config's [daemon] section.
    """
    # Not under $TMPDIR, which may be too long for a socket's address.
    with tempfile.TemporaryDirectory(prefix="vyre-gpu-", dir="/tmp") as folder:
        Path(folder).chmod(0o755)  # Under root, some clients are other users.
        daemon = Daemon(setup, Path(folder), deadline, settings)
        try:
            daemon.await_start()
            yield daemon
            daemon.stop()
        except Failure as failure:
            raise Failure(f"{failure}\n{daemon.describe()}") from None
        finally:
            daemon.kill()
