"""Lets a test run both in the interpreter and on the daemon."""

import pytest


@pytest.fixture(params=["interpreter", "daemon"])
def run(request):
    import runners

    if request.param == "interpreter":
        return runners.in_interpreter
    request.getfixturevalue("daemon")
    return runners.on_daemon
