"""Each test runs the build's command, in a folder of its own, beside a daemon."""

import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def surroundings(daemon, tmp_path, monkeypatch):
    build = Path(os.environ["VYRE_LIBRARY"]).parents[1]
    monkeypatch.setenv("PATH", str(build / "bin"), prepend=os.pathsep)
    # What a sanitized build sets for Python would hide the command's own leaks.
    monkeypatch.delenv("ASAN_OPTIONS", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=[(), ("--reference",)], ids=["daemon", "reference"])
def where(request):
    return request.param
