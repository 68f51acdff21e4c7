"""Gives each test a machine of its own."""

import subprocess
from contextlib import closing

import pytest
from machine import UNSHARE, Machine


@pytest.fixture(scope="session")
def _namespaces():
    if subprocess.run([*UNSHARE, "true"], check=False).returncode:
        pytest.skip("this system does not let the user make namespaces")


@pytest.fixture
def machine(_namespaces):
    with closing(Machine()) as made:
        yield made
