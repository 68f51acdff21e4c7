"""Gives each module a daemon, and runs each test in strict mode unless it says otherwise."""

import gc
import os

import pytest
import torch

import vyre.torch

# These tests run many kernels on little data, and lavapipe compiles four times faster like this.
os.environ.setdefault("GALLIVM_PERF", "nopt")
torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.


@pytest.fixture(scope="module", autouse=True)
def _no_garbage_of_another_daemon():
    gc.collect()


@pytest.fixture
def nothing_published(daemon):
    gc.collect()
    for found in vyre.published():
        vyre.unpublish(found["name"])


@pytest.fixture(autouse=True)
def strict(daemon):
    torch.manual_seed(0)
    with vyre.torch.strict():
        yield
