"""Publications that go once they have been unused for a time."""

import json
import math
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import vyre
from checks import refused

pytestmark = pytest.mark.usefixtures("daemon")

CLIENT = Path(os.environ["VYRE_LIBRARY"]).parents[1] / "bin/vyre-client"
SHORT = 0.02


def listed():
    """Asks through another process, since an idle one must let go of its arrays unprompted."""
    text = subprocess.check_output([CLIENT, "publish", "--json"])
    return {entry["name"]: entry for entry in json.loads(text)}


def await_gone(name):
    deadline = time.monotonic() + 60
    while name in listed():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def outwait():
    """Returns once any running time of SHORT would have ended, by the daemon's own clock."""
    vyre.publish("marker", {"w": [1]}, expire_after=2 * SHORT)
    await_gone("marker")


def test_a_publication_stays_while_its_publisher_or_an_attacher_has_the_arrays():
    w = vyre.array([1.0, 2.0])
    vyre.publish("model", {"w": w}, expire_after=SHORT)
    outwait()
    attached = vyre.attach("model")
    del w
    outwait()
    assert listed()["model"]["expires_in_ns"] is None
    assert attached["w"].tolist() == [1, 2]
    del attached
    await_gone("model")


@pytest.mark.parametrize("seconds", [0, SHORT])
def test_shared_weights_are_loaded_again_once_they_have_expired(seconds):
    loads = []

    def share(expire_after):
        def load():
            loads.append(1)
            return {"w": [3.0]}

        return vyre.load_shared("weights", load, content=b"3", expire_after=expire_after)

    for count in (1, 2):
        first = share(seconds)
        outwait()
        second = share(None)
        assert ((first["w"] + second["w"]).tolist(), len(loads)) == ([6], count)
        del first, second
        await_gone("weights")


@pytest.mark.parametrize(
    ("seconds", "ns"),
    [(None, None), (1e-9, 10**6), (np.float32(1.5), 15 * 10**8), (4294967, 4294967 * 10**9)],
)
def test_the_list_shows_the_time(seconds, ns):
    w = vyre.array([1])
    vyre.publish("timed", {"w": w}, expire_after=seconds)
    assert [p["expire_after_ns"] for p in vyre.published() if p["name"] == "timed"] == [ns]
    vyre.unpublish("timed")


@pytest.mark.parametrize("seconds", [-1, math.nan, math.inf, 4294968, 1e300, "5", True])
def test_a_bad_time_is_refused_before_anything_is_loaded(seconds):
    with refused("E_ARGUMENT", "cannot expire after"):
        vyre.publish("bad", {"w": [1]}, expire_after=seconds)
    with refused("E_ARGUMENT", "cannot expire after"):
        vyre.load_shared("bad", pytest.fail, content=b"", expire_after=seconds)
    assert "bad" not in listed()
