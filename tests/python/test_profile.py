"""vyre.profile() lists the launches of every kind of Python program."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import vyre
import vyre.onnx
from checks import needs_timestamps, random, refused

pytestmark = [
    pytest.mark.usefixtures("daemon"),
    needs_timestamps,
]


def on_device(*shape):
    return vyre.array(random(*shape)).wait()


def the_row(profile, source):
    (row,) = (row for row in profile.rows if source in row["source"])
    return row


def operations(profile):
    return sum(row["operations"] for row in profile.rows)


def test_rows_are_sorted_summed_and_set_against_the_speeds():
    x, w = on_device(32, 48), on_device(48, 64)
    want = vyre.softmax(x @ w).numpy()
    with vyre.profile() as p:
        results = [vyre.softmax(x @ w).numpy() for _ in range(3)]
    for got in results:
        np.testing.assert_array_equal(got, want)

    times = [row["device_ns"] for row in p.rows]
    assert times == sorted(times, reverse=True)
    assert sum(times) == p.summary["device_ns"]
    assert sum(row["time_share"] for row in p.rows) == pytest.approx(1)
    (matmul,) = (row for row in p.rows if row["operations"])
    assert (matmul["source"], matmul["count"]) == ("matmul", 3)
    assert matmul["operations"] == 3 * 2 * 32 * 48 * 64
    assert matmul["bytes"] == 3 * 4 * (32 * 48 + 48 * 64 + 32 * 64)
    for amount, unit in (("bytes", "memory"), ("operations", "matmul")):
        speed = 1e9 * matmul[amount] / matmul["device_ns"]
        assert matmul[f"{unit}_share"] == pytest.approx(speed / p.summary[f"{unit}_speed"])
    assert the_row(p, "copy")["layout"] == "to host memory"
    assert the_row(p, "clear")["layout"] == "of a new buffer"

    lines = str(p).splitlines()
    assert lines[0].split()[:3] == ["TIME", "SHARE", "RUNS"]
    for line, row in zip(lines[1:], p.rows, strict=False):
        assert line.endswith(row["layout"])
        assert ("% memory" in line) == (row["memory_share"] >= row["matmul_share"])
    assert "SPEED is a share of what vyre measured on this device" in str(p)


def test_a_lazy_array_counts_where_it_is_computed():
    x = on_device(8)
    before = vyre.sin(x)
    with vyre.profile() as p:
        after = vyre.cos(x)
        vyre.evaluate(before)
    after.wait()
    assert {row["source"] for row in p.rows} == {"sin", "clear"}
    with vyre.profile() as p:
        pass
    assert (p.rows, str(p)) == ([], "Nothing ran on the device.")


def test_replays_of_a_traced_function():
    step = vyre.jit(lambda x: vyre.tanh(x) * 2)
    x = step(step(on_device(100)))
    with vyre.profile() as p:
        for _ in range(5):
            x = step(x)
    assert the_row(p, "tanh")["count"] == 5


def test_a_program_has_the_sources_that_explain_gives():
    program = vyre.Program("""tensor f(x: in f32[R, C], y: out f32[R, C]) {
        let e = exp(x)
        y = softmax(e)
    }""")
    x = on_device(4, 100)
    with vyre.profile() as p:
        program(x).wait()
    source = the_row(p, "softmax")["source"]
    assert "softmax (line 3)" in source
    assert f"  computes {source}\n" in vyre.explain(program, x)


def test_each_turn_of_a_repeat_counts():
    program = vyre.Program("""tensor count(n: inout i32[]) {
        let next = n + 1
        n = next
        repeat_if(next < 7)
    }""")
    n = vyre.array(np.int32(0))
    with vyre.profile() as p:
        program(n)
    assert n.item() == 7
    assert [row["count"] for row in p.rows if "repeat_if" in row["layout"]] == [7]


def test_an_onnx_model():
    def declared(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [32, 32])

    node = helper.make_node("MatMul", ["x", "x"], ["y"])
    model = vyre.onnx.prepare(
        helper.make_model(helper.make_graph([node], "g", [declared("x")], [declared("y")]))
    )
    with vyre.profile() as p:
        for _ in range(2):
            model.run({"x": random(32, 32)})
    assert operations(p) == 2 * 2 * 32**3


@pytest.mark.parametrize(
    ("settings", "pairs"),
    [
        ({}, 5 * 12),
        ({"causal": True}, 8 + 9 + 10 + 11 + 12),
        ({"causal": True, "offsets": np.array([0], np.int32)}, 5 * 12),  # Unknown until it runs.
    ],
)
def test_attention_counts_the_keys_that_it_is_known_to_see(settings, pairs):
    q, k, v = on_device(1, 4, 5, 16), on_device(1, 2, 12, 16), on_device(1, 2, 12, 8)
    with vyre.profile() as p:
        vyre.attention(q, k, v, **settings).wait()
    assert operations(p) == 2 * 4 * pairs * (16 + 8)


def test_a_gather_is_not_charged_for_its_whole_table():
    table = on_device(4096, 256)
    with vyre.profile() as p:
        vyre.embedding(table, np.array([1, 2], np.int32)).wait()
    assert 2 * 2 * 256 * 4 <= the_row(p, "embedding")["bytes"] < table.nbytes / 100


def test_a_failed_job_is_reported_as_it_would_be_without_a_profile():
    x = on_device(4)
    with vyre.profile() as p:
        bad = x[vyre.array([9])]
        vyre.evaluate(bad)
    assert p.rows
    with refused("E_INDEX"):
        bad.numpy()


def test_misuse_leaves_the_connection_ready_for_the_next_profile():
    with refused("E_ARGUMENT", "already being profiled"), vyre.profile() as p, vyre.profile():
        pass
    with refused("E_ARGUMENT", "no results"):
        print(p)
    with vyre.profile() as p:
        vyre.sin(on_device(8)).wait()
    assert the_row(p, "sin")["count"] == 1
    vyre.synchronize()
