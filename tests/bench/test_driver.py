"""The benchmark driver judges targets rightly, and outlives a suite that fails."""

import importlib.util
import os
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

import chart
import report
from rows import Row, Target, at_least, at_most, beside_peers, times_at_least, times_at_most
from suites import _remote
from suites._swap_tenants import whole_turns
from suites._workloads import Window

spec = importlib.util.spec_from_file_location("driver", Path(__file__).with_name("__main__.py"))
driver = sys.modules["driver"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(driver)


@pytest.mark.parametrize(
    ("target", "peer", "met"),
    [
        (at_least(10), None, True),
        (at_least(11), None, False),
        (at_most(9), 20, False),
        (times_at_least(0.5), 20, True),
        (times_at_most(0.4), 20, False),
        (times_at_most(2), None, None),
        (Target(9, 11), None, True),
        (None, 20, None),
    ],
)
def test_verdict(target, peer, met):
    assert Row("case", 10, "us", "peer", peer, target).met(on_gpu=True) is met


def test_nan_meets_no_target():
    assert Row("case", float("nan"), "us", target=at_most(1)).met(on_gpu=True) is False


def test_a_cpu_run_judges_only_targets_that_need_no_gpu():
    assert Row("case", 10, "us", target=at_most(1)).met(on_gpu=False) is None
    assert Row("case", 10, "us", target=Target(high=1, needs_gpu=False)).met(on_gpu=False) is False


def test_the_chart_draws_each_peer_that_ran_to_scale():
    name = next(iter(chart.PANELS))
    peers = {"<a>": 100, "absent": None, "b": 800}
    rows = [Row(name, 400, "jobs/s", peer, figure) for peer, figure in peers.items()]
    drawing = ElementTree.fromstring(chart.chart("R&D's GPU", [rows]))
    bars = [float(bar.get("width")) / chart.BAR for bar in drawing.findall("{*}rect")[1:]]
    assert bars == pytest.approx([1 / 2, 1 / 8, 1], abs=1e-3)
    assert {"vyre", "<a>", "800"} <= set(drawing.itertext())


def test_table_shows_a_figure_once_beside_each_peer():
    rows = [
        Row("latency", 30, "us", "first", 15, times_at_most(1.5)),
        Row("latency", 30, "us", "second", 3000),
    ]
    result = report.Result("suite", "Title", "", rows, 2, "it broke")
    assert [line.split() for line in report.table(result, on_gpu=True).splitlines()[2:]] == [
        ["latency", "30", "us", "15", "first", "2x", "<=", "1.5x", "MISSED"],
        ["3,000", "second", "0.01x"],
        ["FAILED:", "it", "broke"],
    ]


def test_a_target_goes_with_the_peer_that_it_names():
    row = Row("latency", 1, "ms", "b", None, times_at_most(0.5))
    rows = beside_peers(row, {"a": 9, "b": 3, "absent": None})
    assert [(row.peer_name, row.peer, row.met(on_gpu=True)) for row in rows] == [
        ("b", 3, True),
        ("a", 9, None),
        ("absent", None, None),
    ]


@pytest.mark.parametrize(
    ("make", "argument", "words"), [(os._exit, 3, "ended"), (time.sleep, 600, "did not answer")]
)
def test_a_worker_that_crashes_or_hangs_is_reported(monkeypatch, make, argument, words):
    monkeypatch.setattr(_remote, "ANSWER_SECONDS", 0.1 if make is time.sleep else 60)
    remote = _remote.Remote(make, [argument], {}, uses_torch=False)
    with pytest.raises(RuntimeError, match=words):
        remote.answer()
    remote.reap(time.monotonic())


def test_a_partial_turn_favours_neither_tenant():
    heavy, light = ([t for t in range(200) if (t % 40 < 30) == is_heavy] for is_heavy in (1, 0))
    window = whole_turns(Window(35, 150), heavy, light)
    assert window == (40, 120)
    assert window.rate(heavy) / window.rate(light) == pytest.approx(3)
    assert whole_turns(Window(35, 60), heavy, light) == (35, 60)


def test_a_crash_is_reported():
    assert driver.supervise(["sh", "-c", "exit 0"], dict(os.environ), 60) is None
    assert "status 3" in driver.supervise(["sh", "-c", "exit 3"], dict(os.environ), 60)


def test_a_hang_is_stopped():
    assert "stopped" in driver.supervise(["sleep", "600"], dict(os.environ), 0.1)


def test_no_child_is_left_behind(tmp_path):
    script = f"sleep 600 & echo $! > '{tmp_path}/pid'"
    driver.supervise(["sh", "-c", script], dict(os.environ), 60)
    stat = Path("/proc", (tmp_path / "pid").read_text().strip(), "stat")

    def runs():
        try:
            return stat.read_text().split()[2] != "Z"
        except OSError:
            return False

    deadline = time.monotonic() + 60
    while runs():
        assert time.monotonic() < deadline
        time.sleep(0.01)
