"""The asynchronous C client that docs/client.md shows."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = Path(os.environ["VYRE_LIBRARY"]).parents[1] / "bin/example-async"
MANUAL = (ROOT / "docs/client.md").read_text()
ANSWERS = "".join(f"job {n}: {1000 * n * n}\n" for n in range(1, 9))


def run_example():
    return subprocess.run([PROGRAM], capture_output=True, text=True, timeout=120)


def test_the_manual_shows_the_source():
    assert f"```c\n{(ROOT / 'examples/async/async.c').read_text()}```" in MANUAL


@pytest.mark.usefixtures("daemon")
def test_the_jobs_finish_in_order():
    result = run_example()
    assert (result.returncode, result.stdout, result.stderr) == (0, ANSWERS, "")


def test_it_says_when_there_is_no_daemon(monkeypatch, tmp_path):
    monkeypatch.setenv("VYRE_SOCKET", str(tmp_path / "none.sock"))
    result = run_example()
    assert result.returncode == 1
    assert "E_NO_DAEMON" in result.stderr
