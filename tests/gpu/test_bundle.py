"""Runs the GPU test from a bundle, on the CPU device, and sees that it notices what it should."""

import contextlib
import dataclasses
import json
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

import watched
from answers import known_answers
from steps import STEPS, check_answer
from watched import Failure, Setup, cold_daemon

BUILD = Path(os.environ["VYRE_LIBRARY"]).parents[1]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    subprocess.run([Path(__file__).with_name("bundle"), BUILD, folder / "made"], check=True)
    return (folder / "made").rename(folder / "moved here")


def dev(bundle, *words, **variables):
    command = [bundle / "dev", "test", "gpu", *words]
    environment = os.environ | variables
    return subprocess.run(
        command, cwd="/", env=environment, capture_output=True, text=True, timeout=900
    )


def on_cpu(bundle, silence=60, seconds=120):
    return cold_daemon(Setup(bundle, "cpu", silence), time.monotonic() + seconds)


def test_the_short_form_passes(bundle):
    run = dev(bundle, "--device", "cpu", "--short")
    assert run.returncode == 0, run.stdout + run.stderr
    assert re.findall(r"^ok +(\w+)", run.stdout, re.MULTILINE) == list(STEPS)


def test_the_bundle_is_small_and_lacks_only_libc_and_the_loader(bundle):
    assert sum(path.lstat().st_size for path in bundle.rglob("*")) < 30 << 20
    outside = set()
    for program in [*bundle.glob("**/bin/*"), bundle / "lib/libvyre-client.so"]:
        found = re.findall(r"(\S+) => (.*)", subprocess.check_output(["ldd", program], text=True))
        outside |= {name for name, path in found if not path.startswith(str(bundle))}
    names = {name.split(".")[0] for name in outside}
    assert names - {"libdl", "libpthread", "librt"} == {"libc", "libm", "libvulkan"}


def test_every_known_answer_is_the_interpreters_too(bundle):
    answers = known_answers(random.Random(2))
    assert len(answers) > 350
    for answer in answers:
        command = [bundle / "bin/vyre-client", "run", *answer.arguments(), "--json", "--reference"]
        assert answer.difference(json.loads(subprocess.check_output(command))) is None, command


@pytest.mark.parametrize("device", ["gpu", "0"])
def test_a_cpu_device_is_refused_unless_asked_for(bundle, device):
    run = dev(bundle, "--device", device, VK_LOADER_DRIVERS_SELECT="*lvp*")
    assert (run.returncode, run.stdout) == (2, "")
    assert "--device cpu" in run.stderr.split("Fix:")[-1]


def test_a_lost_device_fails_the_step(bundle):
    run = dev(bundle, "--device", "cpu", "--short", "crowd", VYRE_TESTING="lose-device-after=5")
    assert run.returncode == 1
    assert run.stdout.startswith("FAIL  crowd")
    assert "lost" in run.stdout.partition("Its log:")[2]


@pytest.mark.parametrize("fault", ["lose-device-after=5", "stall-after=5", "block-after=5"])
def test_no_fault_is_injected_on_a_gpu(bundle, fault):
    run = dev(bundle, VYRE_TESTING=f"fallbacks,{fault}", VK_LOADER_DRIVERS_SELECT="*lvp*")
    assert run.returncode == 2
    assert f"'{fault}'" in run.stderr


def test_a_wrong_answer_fails(bundle):
    right = next(answer for answer in known_answers(random.Random(1)) if answer.op == "xor")
    y = right.expected["y"]
    wrong = dataclasses.replace(right, expected={"y": y | {"data": [*y["data"][:-1], 99]}})
    with pytest.raises(Failure, match=r"y\[\d+\] is \d+, not 99"), on_cpu(bundle) as daemon:
        daemon.watch(lambda answer: check_answer(daemon, answer), [right, wrong], 1)


def suspend(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)  # Until then, some of its threads may still run.


def test_a_silent_daemon_is_killed_with_its_clients(bundle):
    report = r"(?s)its status in 3 s.*selftest add.*listening on"
    with pytest.raises(Failure, match=report), on_cpu(bundle, silence=3) as daemon:
        suspend(daemon.process)
        daemon.watch(lambda op: daemon.run(daemon.client, "selftest", op), ["add"], 1)
    assert daemon.process.returncode == -signal.SIGKILL


def test_a_client_that_never_ends_meets_the_time_out(bundle):
    with pytest.raises(Failure, match=r"(?s)time-out.*sleep 600"), on_cpu(bundle) as daemon:
        daemon.deadline = time.monotonic() + 1
        daemon.watch(lambda seconds: daemon.run("sleep", seconds), ["600"], 1)


def test_a_daemon_that_ignores_sigterm_is_killed(bundle, monkeypatch):
    monkeypatch.setattr(watched, "TERM_SECONDS", 0.5)
    with pytest.raises(Failure, match="SIGTERM did not end"), on_cpu(bundle) as daemon:
        suspend(daemon.process)
    assert daemon.process.returncode == -signal.SIGKILL


def test_a_daemon_that_hangs_as_it_stops_fails_though_its_status_is_0(bundle, monkeypatch):
    monkeypatch.setenv("VYRE_TESTING", "block-after=0,stall-ms=600000")
    monkeypatch.setattr(watched, "TERM_SECONDS", 60)
    with pytest.raises(Failure, match="hung as it stopped"), on_cpu(bundle) as daemon:
        command = [daemon.client, "selftest", "add"]
        client = subprocess.Popen(command, env=daemon.environment, stderr=subprocess.DEVNULL)
        while "blocking the event loop" not in daemon.log.read_text():
            assert client.poll() is None
            time.sleep(0.01)
    client.wait()
    assert daemon.process.returncode == 0


@pytest.mark.parametrize(
    ("change", "report"),
    [
        ({"health": "lost"}, "health is 'lost'"),
        ({"jobs": {"done": 0, "failed": 0, "queued": 1}}, "no job has ended"),
    ],
)
def test_a_bad_status_fails_though_no_client_does(bundle, change, report):
    with pytest.raises(Failure, match=report), on_cpu(bundle) as daemon:
        daemon.setup = dataclasses.replace(daemon.setup, silence_seconds=1)
        daemon.read_status = lambda seconds: daemon.status.update(change)
        daemon.watch(lambda seconds: daemon.run("sleep", seconds), ["600"], 1)
    assert daemon.process.returncode == -signal.SIGKILL


@pytest.mark.parametrize("fault", ["lose-device-after=1", "stall-after=1,stall-ms=500"])
def test_a_restart_fails_though_no_client_does(bundle, monkeypatch, fault):
    def ignore_failure(op):
        with contextlib.suppress(Failure):
            daemon.run(daemon.client, "selftest", op)
        daemon.run("sleep", "600")

    monkeypatch.setenv("VYRE_TESTING", fault)
    # A request for the status may be cut off by the restart.
    report = "restarted itself|did not give its status: "
    with pytest.raises(Failure, match=report), on_cpu(bundle, seconds=30) as daemon:
        daemon.watch(ignore_failure, ["add"], 1)
