"""The Ray example, on a local cluster of two nodes that each have a daemon."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from outside import ROOT

# Ray listens on many ports, looks for cloud providers and leaves processes behind, so it gets a
# network with only a loopback, and processes that all end with the first.
APART = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
APART += ["--map-root-user"] if os.geteuid() else []


def test_text_in_another_encoding_is_refused():
    Path("lines.txt").write_text("café\n", encoding="utf-16")
    command = [sys.executable, ROOT / "deploy/ray/embed.py", "lines.txt", "vectors.npy"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "Fix: Save it as UTF-8." in done.stderr


def test_two_nodes_share_the_work_and_outlive_a_worker():
    if subprocess.run([*APART, "true"], check=False).returncode:
        pytest.skip("this system does not allow namespaces")
    folders = ["client/python", "examples/embed", "tests/bench", "tests/support"]
    variables = {"PYTHONPATH": os.pathsep.join(str(ROOT / folder) for folder in folders)}
    script = [sys.executable, Path(__file__).with_name("two_nodes.py")]
    command = [*APART, "sh", "-c", 'ip link set lo up && "$@"', "sh", *script]
    subprocess.run(command, env=os.environ | variables, check=True, timeout=900)
