"""Processes, threads, asyncio and signals: publishing, waiting and cancelling."""

import asyncio
import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import vyre
from checks import assert_same, random, refused
from failing import SLOW

pytestmark = pytest.mark.usefixtures("daemon")


def test_publish_and_attach():
    w = vyre.array(random(3, 4))
    scale = vyre.jit(lambda x: x.__imul__(2))
    vyre.publish("model", {"w": w, "b": np.arange(3), "lazy": w + 1}, mode=0o640)
    arrays = vyre.attach("model")
    assert list(arrays) == ["w", "b", "lazy"]
    assert [(p["name"], p["mode"]) for p in vyre.published()] == [("model", "0640")]
    for x in (w, arrays["w"]):
        with refused("E_PERMISSION"):
            x[0] = 1
        with refused("E_PERMISSION"):
            scale(x)
    with refused("E_EXISTS"):
        vyre.publish("model", {"w": [1]})
    vyre.publish("model", {"w": arrays["b"]}, replace=True)
    assert vyre.attach("model")["w"].tolist() == [0, 1, 2]
    vyre.unpublish("model")
    assert_same(scale(arrays["lazy"].copy()), (random(3, 4) + 1) * 2)
    with refused("E_NOT_FOUND", "model"):
        vyre.attach("model")


def test_a_failed_loader_leaves_the_name_free():
    with pytest.raises(ZeroDivisionError):
        vyre.attach("free", lambda: 1 / 0)
    assert vyre.attach("free", lambda: {"a": [1]})["a"].tolist() == [1]
    vyre.unpublish("free")


def work(x):
    loaded = []
    weights = vyre.attach("weights", lambda: loaded.append(1) or {"w": [1.0, 2.0]})
    return weights["w"] * x, len(loaded)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_of_workers_shares_one_copy(method):
    mine = vyre.array([5.0, 6.0])
    with multiprocessing.get_context(method).Pool(3) as pool:
        results = pool.map(work, [mine, 1, 2], chunksize=1)
    assert [y.tolist() for y, _ in results] == [[5, 12], [1, 2], [2, 4]]
    assert sum(loads for _, loads in results) == 1
    assert (mine + 1).tolist() == [6, 7]
    vyre.unpublish("weights")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_use_functions_but_not_arrays():
    x, double = vyre.array([1.0]), vyre.jit(lambda x: x * 2)
    double(x)

    def child():
        for use in (x.numpy, (x + 1).numpy, lambda: double(x)):
            with refused("E_DISCONNECTED", "fork"):
                use()
        assert double(vyre.array([4.0])).item() == 8

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
    assert double(x).item() == 2


def test_threads_share_arrays_and_functions():
    shared, f = vyre.arange(4) * 2, vyre.jit(lambda x, n: x + n)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: (f(shared, n) - shared).tolist(), range(200)))
    assert results == [[n] * 4 for n in range(200)]


@contextlib.contextmanager
def ctrl_c_during_a_wait():
    main, over = threading.get_ident(), threading.Event()

    def interrupt():
        # It can see the main thread in the library's wait only if that has released the GIL.
        while not over.wait(0.01):
            frame = sys._current_frames()[main]
            if frame.f_code.co_name == "poll" and frame.f_back.f_code.co_name == "wait":
                signal.pthread_kill(main, signal.SIGINT)
                return

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    try:
        yield
    finally:
        over.set()
        signal.signal(signal.SIGINT, previous)


def test_ctrl_c_cancels():
    slow, state = vyre.Program(SLOW), vyre.array([1.0])
    first, second = slow(), slow()
    vyre.jit(lambda: state.__iadd__(1))()
    with pytest.raises(KeyboardInterrupt), ctrl_c_during_a_wait():
        second.numpy()
    for use in (first.numpy, second.wait, (first + 1).numpy, lambda: vyre.jit(abs)(second)):
        with refused("E_CANCELLED"):
            use()
    assert "E_CANCELLED" in repr(first)
    assert state.item() == 1
    assert (vyre.ones(2) + 1).tolist() == [2, 2]


def test_asyncio():
    async def main():
        x = vyre.arange(3)
        results = await asyncio.gather(*((x * n).numpy_async() for n in range(20)))
        assert [y.tolist() for y in results] == [[0, n, 2 * n] for n in range(20)]

        endless = vyre.Program(SLOW)()
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(endless.numpy_async(), 0.05)
        with refused("E_CANCELLED"):
            await endless.numpy_async()

    asyncio.run(main())
    assert asyncio.run(vyre.ones(()).numpy_async()) == 1


def test_a_new_connection():
    old = vyre.array([1.0])
    vyre.connect(name="second")
    assert "second" in [client["name"] for client in vyre.status()["clients"]]
    assert old.item() == 1
    with refused("E_DISCONNECTED", "connect"):
        (old + 1).wait()


def test_a_lost_connection_ends_waits_and_can_be_replaced():
    vyre.connect(name="doomed")
    double = vyre.jit(lambda x: x * 2)
    x = double(vyre.ones(2))
    (number,) = [c["id"] for c in vyre.status()["clients"] if c["name"] == "doomed"]
    command = Path(os.environ["VYRE_LIBRARY"]).parents[1] / "bin/vyre-client"

    async def main():
        waiting = asyncio.create_task(vyre.Program(SLOW)().numpy_async())
        await asyncio.sleep(0)
        subprocess.run([command, "kill", str(number)], check=True)
        await waiting

    with pytest.raises(vyre.Error):
        asyncio.run(main())
    with pytest.raises(vyre.Error):
        double(x).numpy()
    vyre.connect()
    assert double(vyre.ones(2)).tolist() == [2, 2]
