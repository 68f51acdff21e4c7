"""top, metrics, the exporter, traces and a job's times."""

import http.client
import json
import os
import pty
import re
import shutil
import subprocess
import sys
import termios

import pytest
from manager import BIN, ROOT

from waiting import PATIENCE, wait_until

JOB = ("run", "softmax", "x=[1,2]")
ODD_NAME = 'a"b\\c\x1b[2J\nd'
BUSY = f"""
import vyre
vyre.connect(name={ODD_NAME!r})
x = vyre.arange(1 << 16)
while True:
    (x + 1).sum().item()
"""


def start_busy_client(manager):
    manager.spawn(sys.executable, "-c", BUSY, env=os.environ | {"VYRE_SOCKET": str(manager.path)})
    wait_until(lambda: manager.status()["jobs"]["done"] > 2)


def as_nobody(manager, *words):
    command = [shutil.copy(BIN / "vyre-client", manager.folder), "--socket", manager.path, *words]
    return subprocess.check_output(command, user=65534, group=65534, extra_groups=[], text=True)


def samples(text):
    lines = [line.rpartition(" ") for line in text.splitlines() if not line.startswith("#")]
    found = {name: float(value) for name, _, value in lines}
    assert len(found) == len(lines)
    return found


def test_top_shows_who_is_busy(manager):
    manager.start()
    start_busy_client(manager)

    def busy_row():
        shown = manager.ask("top", "--count", 2, "--interval", 0.1)
        assert shown.count("TENANT") == 2 and "\x1b" not in shown and "vyre-client" not in shown
        assert "swap" not in shown.lower()
        return re.search(
            r"^ +\d+ +\d+ .* ([\d.]+)% .*KiB .* [mu]?s +\S+ [mu]?s  (.*)$", shown, re.M
        )

    row = wait_until(busy_row)
    assert 0 <= float(row[1]) <= 100
    assert row[2] == 'a"b\\c?[2J?d'
    for wrong in (["--count", 0], ["--interval", "soon"], ["--interval", "nan"]):
        assert manager.client("top", *wrong).wait(PATIENCE) == 2


@pytest.mark.parametrize("ending", ["key", "signal"])
def test_top_gives_the_terminal_back(manager, ending):
    manager.start()
    screen, terminal = pty.openpty()
    modes = termios.tcgetattr(terminal)
    top = manager.client("top", "--interval", 0.05, stdin=terminal, stdout=terminal)
    drawn = b""
    while drawn.count(b"\x1b[H") < 2:
        drawn += os.read(screen, 4096)
    assert termios.tcgetattr(terminal) != modes
    os.write(screen, b"q") if ending == "key" else top.terminate()
    assert top.wait(PATIENCE) == 0
    assert termios.tcgetattr(terminal) == modes
    os.close(screen)
    os.close(terminal)


@pytest.mark.root
def test_an_ordinary_user_sees_only_totals_for_others(manager):
    manager.start("[tenant secret]\nuser = root")
    start_busy_client(manager)
    for words in (["status"], ["metrics"], ["top", "--interval", "0.01"]):
        assert "secret" in manager.ask(*words)
        shown = as_nobody(manager, *words)
        assert "nobody" in shown and "secret" not in shown and "[2J" not in shown
    assert "(everyone else)" in shown
    assert samples(as_nobody(manager, "metrics"))["vyre_jobs_done_total"] > 2


def test_metrics_count_jobs_and_pass_promtool(manager):
    manager.start(f'[tenant a"b\\c]\nuser = {os.geteuid()}')
    manager.ask(*JOB)
    assert manager.client("run", ROOT / "examples/programs/scale.vyre").wait(PATIENCE) == 1
    text, (tenant,) = manager.ask("metrics"), manager.status()["tenants"]
    found, labels = samples(text), r'tenant="a\"b\\c",section="a\"b\\c"'
    latency = "vyre_tenant_job_latency_seconds"
    assert found["vyre_jobs_done_total"] == found[f"{latency}_count{{{labels}}}"] == 1
    seconds = found[f"{latency}_sum{{{labels}}}"]
    assert seconds == tenant["latency_ns"] / 1e9 >= tenant["compile_ns"] / 1e9 > 0
    assert found[f"vyre_tenant_swap_seconds_total{{{labels}}}"] == tenant["swap_ns"] == 0
    assert found["vyre_memory_swapped_bytes"] == found["vyre_memory_swap_held_bytes"] == 0
    buckets = re.findall(r'le="(.+)"} (\d+)', text)
    assert buckets and all(int(count) == (seconds <= float(bound)) for bound, count in buckets)
    if not shutil.which("promtool"):
        pytest.skip("all but promtool passed; `./dev test deploy` installs it")
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


def test_the_exporter_follows_the_daemon(manager):
    command = [BIN / "vyre-exporter", "--socket", manager.path, "--listen"]
    exporter = manager.spawn(*command, "127.0.0.1:0", stderr=subprocess.PIPE, text=True)
    port = int(exporter.stderr.readline().split()[-1])

    def fetch(path, method="GET"):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()

    daemon = manager.start()
    manager.hear("READY=1")
    code, text = fetch("/metrics")
    assert (code, samples(text)["vyre_healthy"]) == (200, 1)
    assert (fetch("/")[0], fetch("/metrics", "DELETE")[0]) == (404, 501)
    for address, status in [(f"127.0.0.1:{port}", 1), ("9477", 2), ("127.0.0.1:65536", 2)]:
        done = subprocess.run([*command, address], capture_output=True, text=True, check=False)
        assert done.returncode == status and "Fix:" in done.stderr

    daemon.terminate()
    assert daemon.wait(PATIENCE) == 0
    manager.listener.close()
    code, text = fetch("/metrics")
    assert code == 503 and "E_NO_DAEMON" in text
    exporter.terminate()
    assert exporter.wait(PATIENCE) == 0


def test_processes_share_a_trace(manager):
    manager.start()
    path = manager.folder / "trace.json"
    traced = os.environ | {"VYRE_TRACE": str(path), "VYRE_SOCKET": str(manager.path)}
    once = BUSY.replace("while True", "for _ in range(3)")
    clients = [manager.client(*JOB, "--times", env=traced)]
    clients.append(manager.spawn(sys.executable, "-c", once, env=traced))
    assert [client.wait(PATIENCE) for client in clients] == [0, 0]
    assert re.search(r"queue .+, compile .+, swap .+, device .+, in all ", clients[0].stderr.read())

    events = json.loads(path.read_text())["traceEvents"]
    names = {event["args"]["name"] for event in events if event["ph"] == "M"}
    assert names == {"vyre-client", 'a"b\\c?[2J?d'}
    spans, stack, now = [], [], 0
    for event in (event for event in events if event["ph"] != "M"):
        assert not stack or event["ts"] >= now
        now = event["ts"]
        if event["ph"] == "b":
            stack.append(event)
        else:
            spans.append(stack.pop())
            assert (spans[-1]["name"], spans[-1]["id2"]) == (event["name"], event["id2"])
    assert not stack
    assert {"write", "softmax", "compile", "run"} <= {span["name"] for span in spans}
    assert sum("sum" in span["name"] for span in spans) == 3


def test_a_trace_does_not_write_over_another_file(manager):
    manager.start()
    path = manager.folder / "notes.json"
    path.write_text("{}\n")
    client = manager.client(*JOB, env=os.environ | {"VYRE_TRACE": str(path)})
    assert "holds something else" in client.communicate(timeout=PATIENCE)[1]
    assert path.read_text() == "{}\n"
