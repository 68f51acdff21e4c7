"""A failure ends with its job: it is reported once, and spoils nothing else."""

import contextlib
import gc
import os

import numpy as np
import pytest

import vyre
from checks import refused, settle
from failing import CONFIG, QUOTA, SLOW, bad_index, time_out, too_large

TENANT = CONFIG
PICK = """tensor pick(x: in f32[2], at: in i64[1], y: out f32[1]) {
    y = gather(x, check_index(at, length=2))
}"""


@pytest.fixture(autouse=True)
def _no_failure_is_left_over(daemon):
    gc.collect()  # The errors that pytest caught keep their frames' arrays alive.
    yield
    vyre.synchronize()


def test_an_array_outlives_any_number_of_failures():
    with refused("E_INDEX"):
        bad_index().item()
    w = (vyre.array([1.0, 2.0]) * 2).wait()
    first = bad_index()
    vyre.evaluate(first)
    for _ in range(513):
        with refused("E_INDEX"):
            bad_index().item()
    assert w.tolist() == [2, 4]
    with refused("E_INDEX"):
        first.item()


def test_a_traced_function_works_once_there_is_room():
    table = np.arange(QUOTA // 128, dtype=np.float32)
    table.flags.writeable = False
    f, x = vyre.jit(lambda x: x + table), vyre.array(1.0)
    neighbour = vyre.zeros(QUOTA - table.nbytes, "u8").wait()
    for _ in range(2):
        with refused("E_QUOTA"):
            f(x).wait()
    del neighbour
    for _ in range(3):
        np.testing.assert_array_equal(f(x).numpy(), table + 1)


def test_a_time_out_spoils_no_lazy_array():
    w = vyre.array([2.0, 4.0]) * 0.5
    for _ in range(3):  # The second job that needs w also stores it.
        time_out(w + 1)
    assert w.tolist() == [1, 2]


def test_an_array_that_shares_a_job_with_a_bad_one_is_computed_again():
    w, bad = vyre.array([2.0, 4.0]) * 0.5, bad_index()
    vyre.evaluate(w, bad)
    assert w.tolist() == [1, 2]
    with refused("E_INDEX"):
        bad.item()
    with contextlib.suppress(vyre.Error):
        vyre.synchronize()


def test_an_upload_past_the_quota_says_so():
    for use in (vyre.Array.wait, vyre.Array.numpy, lambda x: (x[:2] + 1).numpy()):
        with refused("E_QUOTA"):
            use(too_large())


@pytest.mark.parametrize("count", [1, 576])
def test_a_file_past_the_quota_says_so(tmp_path, count):
    part = np.zeros(QUOTA * 9 // 8 // count, np.uint8)
    vyre.save_safetensors(tmp_path / "w.safetensors", {f"w{i}": part for i in range(count)})
    with refused("E_QUOTA", f"^E_QUOTA: {part.nbytes} more bytes"):
        for x in vyre.load_safetensors(tmp_path / "w.safetensors").values():
            x.wait()
    settle()
    with refused("E_INDEX"):  # No refusal is left over, to be blamed on a later job.
        bad_index().item()


def test_each_failure_that_nobody_reads_is_raised_once():
    for index in (7, 8, 7):
        vyre.evaluate(vyre.ones(2)[vyre.array(index)])
        assert (vyre.ones(2) + 1).tolist() == [2, 2]
    for index in (7, 8):
        with refused("E_INDEX", f"index {index}"):
            vyre.synchronize()


@pytest.mark.parametrize("wrap", [vyre.jit, lambda _: vyre.Program(PICK)], ids=["jit", "program"])
def test_a_result_in_the_memory_of_a_failed_one_is_sound(wrap):
    pick, x = wrap(lambda x, at: x[at]), vyre.array([1.0, 2.0])
    good, bad = vyre.array([1]), vyre.array([7])
    for _ in range(10):
        pick(x, bad)
        assert pick(x, good).tolist() == [2]
        with refused("E_INDEX"):
            vyre.synchronize()


def test_a_failed_step_is_not_hidden_by_later_ones():
    state, table = vyre.zeros(()), vyre.array([1.0, 2.0])
    step = vyre.jit(lambda i: state.__iadd__(table[i]))
    good, bad = vyre.array(1), vyre.array(7)
    with refused("E_INDEX", "index 7"):
        for i in (good, bad, good, good):
            step(i)
        state.item()
    for use in (state.item, lambda: step(good)):
        with refused("E_INDEX", r"(?s)index 7.*x\[...\] = values"):
            use()
    state[...] = np.float32(0)
    step(good)
    assert state.item() == 2


def test_a_step_that_found_no_room_leaves_its_state_as_it_was():
    state = vyre.ones(2)
    step = vyre.jit(lambda: vyre.broadcast_to(state.__iadd__(1)[0], QUOTA // 8) + 1)
    state.wait()
    neighbour = vyre.zeros(QUOTA * 3 // 4, "u8").wait()
    with refused("E_QUOTA"):
        step().wait()
    del neighbour
    step().wait()
    assert state.tolist() == [2, 2]


def test_a_restart_loses_arrays_but_not_functions(vyred):
    state, lazy = vyre.array([1.0]), vyre.array([1.0]) * 2
    double, step = vyre.jit(lambda x: x * np.float32([2, 3])), vyre.jit(lambda: state.__iadd__(1))
    scale = vyre.Program("kernel k(x: in f32[2], y: out f32[2]) { y[global_id.x] = x[0] * 5.0 }")

    def assert_serves():
        assert double(np.ones(2)).tolist() == [2, 3]
        assert scale(vyre.ones(2)).tolist() == [5, 5]

    assert_serves()
    step().wait()
    vyred.restart()
    assert_serves()
    for use in (state.numpy, lazy.numpy, step):
        with pytest.raises(vyre.Error, match="data was lost"):
            use()
    state[...] = [10.0]
    assert step().item() == 11


def test_calls_fail_while_the_daemon_is_away(vyred):
    vyre.ones(1).wait()
    vyred.stop()
    try:
        with pytest.raises(vyre.Error, match="Fix: "):
            vyre.ones(1).wait()
    finally:
        vyred.start()
    assert vyre.ones(1).item() == 1


def test_a_job_under_way_is_never_sent_again(vyred):
    slow = vyre.Program(SLOW)()
    vyred.kill()
    vyred.start()
    assert vyre.ones(1).item() == 1
    assert vyre.status()["jobs"]["queued"] == 0
    with pytest.raises(vyre.Error, match="data was lost"):
        slow.wait()
    with refused("E_DISCONNECTED"):
        vyre.synchronize()


def test_a_lost_device_fails_only_the_call_under_way(vyred, monkeypatch):
    monkeypatch.setenv("VYRE_TESTING", f"{os.environ.get('VYRE_TESTING', '')},lose-device-after=40")
    vyred.restart()
    weights = vyre.attach("w", or_publish=lambda: {"w": np.float32([1, 2])})
    f, lost = vyre.jit(lambda n: weights["w"] * n), []
    for n in range(200):
        try:
            assert f(n).tolist() == [n, 2 * n]
        except vyre.Error as error:
            lost.append(error.code)
        if len(lost) == 2:
            break
    assert f(3).tolist() == [3, 6]
    assert (lost, vyre.status()["restarts"]) == (["E_DEVICE_LOST"] * 2, 2)
    try:  # A loss that is seen before the result is asked for is the run's own failure too.
        vyre.synchronize()
    except vyre.Error as error:
        assert error.code == "E_DEVICE_LOST"
    monkeypatch.undo()
    vyred.restart()
