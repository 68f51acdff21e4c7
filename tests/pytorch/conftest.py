"""Gives each module a daemon, and runs each test in strict mode unless it says otherwise."""

import pytest
import torch

import vyre.torch


@pytest.fixture(autouse=True)
def strict(daemon):
    torch.manual_seed(0)
    with vyre.torch.strict():
        yield
