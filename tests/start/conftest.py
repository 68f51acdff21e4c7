"""Gives each test a machine of its own."""

import os
import subprocess
from contextlib import closing

import pytest
from machine import UNSHARE, Machine


@pytest.fixture(scope="session")
def _namespaces():
    if "fallbacks" in os.environ.get("VYRE_TESTING", ""):
        pytest.skip("nothing here depends on the device's capabilities")
    if subprocess.run([*UNSHARE, "true"], check=False).returncode:
        pytest.skip("this system does not let the user make namespaces")


@pytest.fixture
def machine(_namespaces):
    with closing(Machine()) as made:
        yield made
