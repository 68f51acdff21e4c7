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


@pytest.fixture(scope="session")
def daemon():
    """Starts a daemon, connects vyre to it, and gives its socket. It must exit cleanly."""
    import vyre

    with tempfile.TemporaryDirectory(prefix="vyre-") as name:
        path, config = Path(name, "vyre.sock"), Path(name, "vyred.ini")
        # Lavapipe compiles a kernel in its first launch, which is slow under a sanitizer.
        config.write_text("[tenant default]\ntime_limit = 2min\n")
        command = [BUILD / "bin/vyred", "--socket", path, "--config", config, "--cache-dir"]
        command += [Path(name, "cache"), "--device", os.environ.get("VYRE_TEST_DEVICE", "cpu")]
        with subprocess.Popen(command) as process:
            try:
                deadline = time.monotonic() + START_SECONDS
                while not listens(path):
                    assert process.poll() is None, "the daemon did not start"
                    assert time.monotonic() < deadline, "the daemon does not listen"
                    time.sleep(0.01)
                os.environ["VYRE_SOCKET"] = str(path)
                vyre.connect()
                yield path
            finally:
                process.terminate()
                try:
                    process.wait(STOP_SECONDS)
                finally:
                    process.kill()
        assert process.returncode == 0
