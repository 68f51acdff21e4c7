"""Points Python tests at the build in $VYRE_BUILD, and gives them a private daemon."""

import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("VYRE_BUILD", Path(__file__).parents[1] / "build")).resolve()
START_SECONDS = STOP_SECONDS = 60

# In the environment, so that the tests' child processes find both too.
os.environ["VYRE_LIBRARY"] = str(BUILD / "lib/libvyre-client.so")
os.environ["PYTHONPATH"] = str(Path(__file__).parents[1] / "client/python")
os.environ["VYRE_SOCKET"] = str(BUILD / "no-daemon.sock")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("root") and os.geteuid() != 0:
            item.add_marker(pytest.mark.skip(reason="it acts as another user, which needs root"))


def listens(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


class Daemon:
    def __init__(self, folder, tenant):
        self.path, config = folder / "vyre.sock", folder / "vyred.ini"
        # Lavapipe compiles a kernel in its first launch, which is slow under a sanitizer.
        config.write_text(f"[tenant default]\ntime_limit = 2min\n{tenant}")
        device = os.environ.get("VYRE_TEST_DEVICE", "cpu")
        self.command = [BUILD / "bin/vyred", "--socket", self.path, "--config", config]
        cache = os.environ.get("VYRE_TEST_CACHE", folder / "cache")
        self.command += ["--cache-dir", cache, "--device", device]

    def start(self):
        self.process = subprocess.Popen(self.command)
        deadline = time.monotonic() + START_SECONDS
        while not listens(self.path):
            assert self.process.poll() is None, "the daemon did not start"
            assert time.monotonic() < deadline, "the daemon does not listen"
            time.sleep(0.01)

    def stop(self):
        """It must exit cleanly."""
        with self.process as process:
            process.terminate()
            try:
                process.wait(STOP_SECONDS)
            finally:
                process.kill()
        assert process.returncode == 0

    def kill(self):
        with self.process as process:
            process.kill()

    def restart(self):
        self.stop()
        self.start()


@pytest.fixture(scope="module")
def vyred(request):
    """A running Daemon, which a test may restart. vyre is connected to it.

    A module's TENANT has more lines for the config's default tenant.
    """
    import vyre

    with tempfile.TemporaryDirectory(prefix="vyre-") as name:
        running = Daemon(Path(name), getattr(request.module, "TENANT", ""))
        try:
            running.start()
            os.environ["VYRE_SOCKET"] = str(running.path)
            vyre.connect()
            yield running
        finally:
            running.stop()


@pytest.fixture(scope="module")
def daemon(vyred):
    """The socket of that daemon."""
    return vyred.path
