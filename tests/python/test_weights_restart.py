"""After the daemon restarts, weights are made again if they are the same, and lost if not."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import vyre
import vyre.onnx
from checks import random, refused, run_python
from failing import time_out
from onnx_cases import LAYER, parse

X, B, OLD = random(3, 20), random(3, 1), random(20, 20)
NEW = OLD + 1


@pytest.fixture(autouse=True)
def clean(daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for found in vyre.published():
        vyre.unpublish(found["name"])


def save(w):
    vyre.save_safetensors("m.safetensors", {"w": w})
    np.save("w.npy", w)
    onnx.save(parse(LAYER, w=w), "m.onnx")
    Path("data").unlink(missing_ok=True)
    onnx.save(parse(LAYER, w=w), "external.onnx", save_as_external_data=True, location="data")


def read():
    return {"w": np.load("w.npy")}


def layer(weights):
    return vyre.jit(lambda inputs: [inputs[0] @ weights["w"] + inputs[1]])


def from_files():
    """A function of [X, B] for each way to load weights. Each has been called once."""
    vyre.publish("outright", read())
    functions = {
        "load_safetensors": layer(vyre.load_safetensors("m.safetensors", share="safetensors")),
        "load_shared": layer(vyre.load_shared("shared", read, files="w.npy")),
        "or_publish": layer(vyre.attach("by name", or_publish=read)),
        "or_publish, of what was published outright": layer(vyre.attach("outright", read)),
        "prepare": vyre.onnx.prepare("m.onnx"),
        "prepare, shared": vyre.onnx.prepare("m.onnx", share="onnx"),
        "prepare, with external data": vyre.onnx.prepare("external.onnx"),
        "prepare, with external data, shared": vyre.onnx.prepare("external.onnx", share="external"),
    }
    assert_use(functions, OLD)
    return functions


def assert_use(functions, w):
    for how, function in functions.items():
        np.testing.assert_allclose(function([X, B])[0].numpy(), X @ w + B, 1e-4, 1e-4, err_msg=how)


def assert_lost(functions, why):
    for function in functions.values():
        with refused("E_DEVICE_LOST", f"was lost with its connection, and {why}"):
            function([X, B])[0].numpy()


def names():
    return sorted(found["name"] for found in vyre.published())


def test_the_same_weights_are_made_again(vyred):
    save(OLD)
    functions, model = from_files(), parse(LAYER, w=OLD)
    functions["content"] = layer(vyre.load_shared("content", {"w": OLD}.copy, content={"w": OLD}))
    functions["a ModelProto, shared"] = vyre.onnx.prepare(model, share="proto")
    functions["bytes"] = vyre.onnx.prepare(model.SerializeToString())
    weights, published = vyre.load_shared("shared", read, files="w.npy"), names()
    lazy = weights["w"] * 2
    for _ in range(2):
        vyred.restart()
        assert names() == []
        assert_use(functions, OLD)
        assert names() == published
        save(OLD)  # The files are now other ones, with the same content.
    np.testing.assert_array_equal(lazy.numpy(), OLD * 2)
    np.testing.assert_array_equal(weights["w"].numpy(), OLD)
    with refused("E_PERMISSION", "read-only"):
        weights["w"][0] = 0


def test_their_views_are_made_again(vyred):
    w = vyre.attach("by name", or_publish={"w": OLD}.copy)["w"]
    head, row, product = w.T, w[1], vyre.jit(lambda x, m: x @ m)
    for _ in range(3):
        np.testing.assert_allclose((X @ head).numpy(), X @ OLD.T, 1e-4, 1e-4)
        np.testing.assert_allclose(product(X, head).numpy(), X @ OLD.T, 1e-4, 1e-4)
        np.testing.assert_array_equal(row.numpy(), OLD[1])
        vyred.restart()


def test_other_weights_never_stand_in(vyred, tmp_path):
    save(OLD)
    functions, model = from_files(), parse(LAYER, w=OLD)
    edited = {"a ModelProto": vyre.onnx.prepare(model, share="proto")}
    plain = [vyre.attach("outright")["w"], vyre.load_safetensors("m.safetensors")["w"]]
    vyred.restart()
    for x in plain:
        with pytest.raises(vyre.Error, match="data was lost"):
            x.numpy()

    save(NEW)
    model.CopyFrom(parse(LAYER, w=NEW))
    newer = {"load_shared": layer(vyre.load_shared("shared", read, files="w.npy"))}
    vyre.publish("outright", read())
    assert_lost(functions | edited, "loading them again gives other content")
    assert_use(newer, NEW)
    assert names() == ["outright", "shared"]

    for path in tmp_path.iterdir():
        path.write_bytes(b"half of a file")
    assert_lost(functions, "they cannot be loaded again")

    save(OLD)  # A rollback.
    assert_use(functions, OLD)
    np.testing.assert_array_equal(vyre.attach("outright")["w"].numpy(), NEW)


@pytest.mark.parametrize("use", [lambda w: w, lambda w: w + 0], ids=["read", "computed"])
def test_a_wait_for_lost_weights_can_time_out_behind_a_long_job(vyred, use):
    x = use(vyre.attach("by name", or_publish=lambda: {"w": OLD})["w"])
    vyred.restart()
    time_out(x)
    np.testing.assert_array_equal(x.numpy(), OLD)


def test_a_copy_that_is_there_already_is_attached(vyred):
    save(OLD)
    loads = []

    def load():
        loads.append(1)
        return read()

    functions = {
        "load_shared": layer(vyre.load_shared("shared", load, files="w.npy")),
        "outright": layer(vyre.attach("outright", or_publish=load)),
    }
    vyred.restart()
    script = """if True:
        import numpy, vyre
        vyre.load_shared("shared", lambda: {"w": numpy.load("w.npy")}, files="w.npy")
        vyre.publish("outright", {"w": numpy.load("w.npy")})"""
    assert run_python(script).returncode == 0
    assert_use(functions, OLD)
    assert len(loads) == 2


def test_old_weights_are_used_while_another_thread_loads_them(vyred):
    old = vyre.attach("m", or_publish={"w": OLD}.copy)
    vyred.restart()
    claimed, used = threading.Event(), threading.Event()

    def load():
        claimed.set()
        assert used.wait(60)
        return {"w": OLD}

    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(vyre.attach, "m", load)
        assert claimed.wait(60)
        np.testing.assert_array_equal(old["w"].numpy(), OLD)
        used.set()
        np.testing.assert_array_equal(loading.result()["w"].numpy(), OLD)
