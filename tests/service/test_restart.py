"""A stalled or lost device restarts the daemon, and nothing keeps it from stopping."""

import contextlib
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from manager import BIN

from waiting import PATIENCE, wait_until

JOB = ("run", "add", "a=[1]", "b=[2]")
# The command's job takes a few of the N in a fault's setting, so each start serves some of them.
FAULTS = {
    "stall-after": "the device stalled",
    "block-after": "the daemon's event loop was blocked",
    "lose-device-after": "the device was lost",
}
IDLE_CLIENT = """
import vyre
x = (vyre.array([1.0]) + 1).wait()
print("ready", flush=True)
input()
try:
    (x + 1).numpy()
except vyre.Error as error:
    print(error)
print((vyre.array([1.0]) + 2).numpy())
"""
# Uncut, and with no loop to be heard from, this holds a CPU device for minutes.
LONG = f"""kernel long(x: out u32[1]) groups(60000000) {{
    if {"exp(-" * 20}f32(global_id.x){")" * 20} == 2.0 {{ x[0] = 1 }}
}}"""
# Mesa's cache has a thread of the lowest priority, whose end a busy machine delays by seconds.
PROMPT_EXIT = {"MESA_SHADER_CACHE_DISABLE": "true"}


def start(manager, testing, config="", *flags, **options):
    testing = f"{os.environ.get('VYRE_TESTING', '')},{testing}"
    # ThreadSanitizer would wait for a second in each exit.
    sanitizer = f"{os.environ.get('TSAN_OPTIONS', '')} atexit_sleep_ms=0"
    daemon = manager.start(config, *flags, VYRE_TESTING=testing, TSAN_OPTIONS=sanitizer, **options)
    manager.hear("READY=1")
    return daemon


def run_until_failure(manager):
    """Gives the error of the first job that fails, and when that job was started."""
    for _ in range(50):
        began, client = time.monotonic(), manager.client(*JOB)
        errors = client.communicate(timeout=PATIENCE)[1]
        if client.returncode:
            return errors, began
    pytest.fail("no job failed")


def state_and_parent(pid):
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[:2]
    except (FileNotFoundError, ProcessLookupError):
        return "Z", 0
    return state, int(parent)


def children(parent):
    pids = (int(path.name) for path in Path("/proc").glob("[0-9]*"))
    return {pid for pid in pids if state_and_parent(pid)[1] == parent}


def has_ended(pid):
    return state_and_parent(pid)[0] == "Z"


def hang(manager, fault):
    """Gives a client whose job has met the fault."""
    client = manager.client(*JOB)
    if fault == "block-after":
        wait_until(lambda: "blocking the event loop" in manager.log.read_text())
    else:
        wait_until(lambda: manager.status()["health"] == "stalled")
    return client


@pytest.mark.parametrize("activated", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_new_client_is_served_within_ten_seconds(manager, fault, activated):
    config = "[daemon]\ndrain_time = 1min"
    daemon = start(manager, f"{fault}=10", config, activated=activated, **PROMPT_EXIT)
    inode = manager.path.stat().st_ino
    assert "[3.0]" in manager.ask(*JOB)
    compilers = children(daemon.pid)
    assert compilers

    errors, began = run_until_failure(manager)
    assert "[3.0]" in manager.ask(*JOB)
    assert time.monotonic() - began < 10
    for words in ("E_DEVICE_LOST", FAULTS[fault], "buffers are gone", "Fix: Connect again"):
        assert words in errors

    assert daemon.poll() is None and manager.path.stat().st_ino == inode
    wait_until(lambda: not compilers & children(daemon.pid))
    assert Path(f"/proc/{daemon.pid}/comm").read_text() == "vyred\n"
    assert manager.status()["restarts"] == 1
    assert "\nvyre_restarts_total 1\n" in manager.ask("metrics")
    manager.hear("STATUS=Restarting after the loss of the device")
    manager.hear("READY=1")
    daemon.terminate()
    assert daemon.wait(PATIENCE) == 0
    assert manager.path.exists() == activated
    assert "without waiting" not in manager.log.read_text()


def test_an_idle_python_client_is_told_that_its_buffers_are_gone(manager):
    start(manager, "lose-device-after=20")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"VYRE_SOCKET": str(manager.path)}
    idle = manager.spawn(sys.executable, "-c", IDLE_CLIENT, env=environment, **pipes)
    assert idle.stdout.readline() == "ready\n"
    run_until_failure(manager)
    cause, fix, result = idle.communicate("\n", timeout=PATIENCE)[0].splitlines()
    assert cause.startswith("E_DEVICE_LOST: ") and "buffers are gone" in cause
    assert fix.startswith("Fix: Make the array again") and result == "[3.]"


def test_a_restart_keeps_its_program_and_settings_and_no_other_file(manager):
    program = Path(shutil.copy(BIN / "vyred", manager.folder))
    # Like a driver's, this descriptor would survive an exec.
    with (manager.folder / "stray").open("w") as stray:
        options = {"program": program, "pass_fds": [os.dup2(stray.fileno(), 200)]}
        daemon = start(manager, "lose-device-after=10", "[tenant default]\nweight = 2", **options)
        os.close(200)
    assert Path(f"/proc/{daemon.pid}/fd/200").resolve().name == "stray"
    manager.config.write_text("[tenant default]\nweight = 7")
    daemon.send_signal(signal.SIGHUP)
    manager.hear("READY=1")
    program.unlink()
    program.write_text("an upgrade is under way")
    manager.config.write_text("[demon]")

    for restarts in (1, 2):
        run_until_failure(manager)
        status = manager.status()
        assert (status["restarts"], status["tenants"][0]["weight"]) == (restarts, 7)
    assert not Path(f"/proc/{daemon.pid}/fd/200").exists()
    manager.config.write_text("[tenant default]\nweight = 3")
    daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: manager.status()["tenants"][0]["weight"] == 3)


@pytest.mark.parametrize("activated", [False, True])
def test_it_gives_up_if_the_device_keeps_failing(manager, activated):
    daemon = start(manager, "lose-device-after=0", activated=activated)
    for _ in range(4):
        assert "the daemon restarted" in run_until_failure(manager)[0]
    errors = run_until_failure(manager)[0]
    assert "gave up after 4 restarts" in errors and "Fix: " in errors
    assert daemon.wait(PATIENCE) == 1
    assert "gave up" in manager.log.read_text()
    assert manager.path.exists() == activated


def test_clients_wait_while_the_device_cannot_be_opened_again(manager):
    installed = Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")
    lavapipe = os.environ.get("VK_DRIVER_FILES") or next(installed, None)
    if not lavapipe:
        pytest.skip("lavapipe's manifest was not found")
    driver = manager.folder / "driver.json"
    driver.symlink_to(lavapipe)
    start(manager, "lose-device-after=10", "", "--device", "cpu", VK_DRIVER_FILES=str(driver))
    assert manager.client(*JOB).wait(PATIENCE) == 0  # Compiling it needs the driver too.
    driver.unlink()
    run_until_failure(manager)
    waiting = manager.client(*JOB)
    wait_until(lambda: "Fix: " in manager.log.read_text())
    driver.symlink_to(lavapipe)
    assert "[3.0]" in waiting.communicate(timeout=PATIENCE)[0]
    assert manager.status()["restarts"] >= 2


@pytest.mark.parametrize("fault", ["stall-after", "block-after"])
def test_sigterm_ends_a_stalled_daemon_in_time(manager, fault):
    config = "[daemon]\ndrain_time = 500ms"
    testing = f"{fault}=0,time-limit-ms=1,stall-ms=600000"
    daemon = start(manager, testing, config, activated=False, **PROMPT_EXIT)
    client, compilers = hang(manager, fault), children(daemon.pid)
    daemon.terminate()
    assert daemon.wait(0.5 + 2) == 0
    assert "the daemon was stopped" in client.communicate(timeout=PATIENCE)[1]
    assert not manager.path.exists()
    wait_until(lambda: all(map(has_ended, compilers)))


def test_a_second_signal_does_not_wait_for_a_blocked_loop(manager):
    config = "[daemon]\ndrain_time = 1h"
    daemon = start(manager, "block-after=0,stall-ms=600000", config, **PROMPT_EXIT)
    hang(manager, "block-after")
    daemon.terminate()
    daemon.send_signal(signal.SIGINT)
    assert daemon.wait(2) == 0


@pytest.mark.parametrize("delay", [0, 0.002, 0.01, 0.05])
def test_sigterm_during_a_restart_is_not_lost(manager, delay):
    daemon = start(manager, "lose-device-after=0", activated=False)
    with socket.socket(socket.AF_UNIX) as witness:
        witness.connect(str(manager.path))
        manager.client(*JOB)
        assert select.select([witness], [], [], PATIENCE)[0]  # Its error comes before the exec.
    time.sleep(delay)
    daemon.terminate()
    assert daemon.wait(PATIENCE) == 0
    assert not manager.path.exists()


def test_sigkill_after_a_restart_leaves_no_process(manager):
    daemon = start(manager, "lose-device-after=10")
    run_until_failure(manager)
    manager.ask("run", "mul", "a=[1]", "b=[2]")
    compilers = children(daemon.pid)
    assert compilers
    daemon.kill()
    assert daemon.wait(PATIENCE) == -signal.SIGKILL
    wait_until(lambda: all(map(has_ended, compilers)))


def run_long_job(manager, testing, config):
    daemon = start(manager, f"no-slicing,{testing}", config, "--device", "cpu")
    program = manager.folder / "long.vyre"
    program.write_text(LONG)
    client = manager.client("run", program)
    wait_until(lambda: manager.status()["jobs"]["launches"])
    return daemon, client


def test_a_raised_time_limit_raises_the_bound(manager):
    config = "[tenant default]\ntime_limit = 1h"
    _, client = run_long_job(manager, "time-limit-ms=100,stall-ms=3000", config)
    time.sleep(6)
    assert client.poll() is None and manager.status()["restarts"] == 0


def test_time_spent_stopped_is_no_stall_but_a_job_that_never_yields_is(manager):
    daemon, client = run_long_job(manager, "time-limit-ms=100,stall-ms=4000", "")
    daemon.send_signal(signal.SIGSTOP)
    time.sleep(5)
    daemon.send_signal(signal.SIGCONT)
    time.sleep(1)
    assert client.poll() is None
    assert "the device stalled" in client.communicate(timeout=PATIENCE)[1]
    assert "[3.0]" in manager.ask(*JOB)


def test_the_monitor_of_an_idle_daemon_never_wakes(manager):
    daemon = start(manager, "trim-ms=1")
    manager.ask(*JOB)

    def switches():
        for path in Path(f"/proc/{daemon.pid}/task").glob("*/status"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # Other threads end.
                if "Name:\tvyred-monitor\n" in (text := path.read_text()):
                    return [line for line in text.splitlines() if "ctxt_switches" in line]
        return []

    def rests():
        before = switches()
        time.sleep(1)
        return before and before == switches()

    wait_until(rests)
