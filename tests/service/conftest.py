"""Gives each test a stand-in for systemd, in a folder of its own."""

import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from manager import Manager


@pytest.fixture
def manager():
    with tempfile.TemporaryDirectory(prefix="vyre-") as name, closing(Manager(Path(name))) as made:
        made.folder.chmod(0o755)  # Some tests connect as other users.
        yield made
