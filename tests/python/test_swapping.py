"""Models that do not fit the device together take turns, and the daemon shows that they do."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import vyre
from checks import counter

MIB = 1 << 20
TENANT = "[daemon]\nmemory = 64MiB\nswap = 256MiB\nsocket_mode = 0666"
CLIENT = Path(os.environ["VYRE_LIBRARY"]).parents[1] / "bin/vyre-client"
MODELS, LAYERS, WIDTH = 3, 10, 1024  # A layer is 4 MiB.
MODEL_BYTES = LAYERS * WIDTH * WIDTH * 4
INPUT = np.arange(WIDTH, dtype=np.float32)[None]

# Takes host arrays until it is refused, says how many it got, and holds them until its input ends.
HOARDER = """
import os, sys, vyre
vyre.connect()
vyre.host_array(1)  # Loads the libraries, which the other user may be unable to read.
os.seteuid(int(sys.argv[1]))
vyre.connect()
os.seteuid(0)
held, code = [], "nothing"
try:
    while len(held) < 200:
        held.append(vyre.host_array(2 << 20, "u8"))
except vyre.Error as error:
    code = error.code
print(len(held), code, flush=True)
sys.stdin.read()
"""


def shift(model, layer):
    """Each layer rotates its input by its own amount, so results are exact and differ by model."""
    return 1 + model * LAYERS + layer


def publish(model):
    identity = np.eye(WIDTH, dtype=np.float32)
    layers = {f"w{i}": np.roll(identity, shift(model, i), 1) for i in range(LAYERS)}
    vyre.publish(f"model{model}", layers)


def attach(model):
    weights = vyre.attach(f"model{model}")
    layers = [weights[f"w{i}"] for i in range(LAYERS)]

    @vyre.jit
    def forward(x):
        for layer in layers:
            x = x @ layer
        return x

    return forward


def ask(*words):
    return subprocess.check_output([CLIENT, *words], text=True, timeout=120)


@pytest.fixture(scope="module")
def served(daemon, tmp_path_factory):
    """Asks the models in turn, three times each. Gives the answers and the jobs' times."""
    trace = tmp_path_factory.mktemp("swapping") / "trace.json"
    for model in range(MODELS):
        publish(model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VYRE_TRACE", str(trace))
        vyre.connect()
    models = [attach(model) for model in range(MODELS)]
    answers = [[forward(vyre.array(INPUT)).numpy() for forward in models] for _ in range(3)]
    vyre.synchronize()
    return answers, json.loads(trace.read_text())["traceEvents"]


def test_models_that_are_asked_in_turn_give_their_own_answers(served):
    for answers in served[0]:
        for model, answer in enumerate(answers):
            total = sum(shift(model, i) for i in range(LAYERS))
            np.testing.assert_array_equal(answer, np.roll(INPUT, total, 1))


def test_the_status_shows_swapping(served):
    status = vyre.status()
    memory, (tenant,) = status["memory"], status["tenants"]
    assert memory["allocated_bytes"] <= memory["limit_bytes"] == 64 * MIB
    assert MODELS * MODEL_BYTES - 64 * MIB <= memory["swapped_bytes"] <= memory["swap_held_bytes"]
    assert memory["swap_held_bytes"] <= memory["swap_limit_bytes"] == 256 * MIB
    assert tenant["resident_bytes"] + tenant["swapped_bytes"] == tenant["device_bytes"]
    assert tenant["resident_bytes"] <= 64 * MIB
    assert min(tenant["swap_in_bytes"], tenant["swap_out_bytes"]) >= MODEL_BYTES
    assert tenant["swap_ns"] == status["jobs"]["swap_ns"] > 0
    assert re.search(r"^memory .* swapped [\d.]+ MiB", ask("status"), re.M)


def test_the_metrics_show_swapping(served):
    text = ask("metrics")
    for name in (
        "memory_swapped_bytes",
        "memory_swap_held_bytes",
        "tenant_resident_bytes",
        "tenant_swapped_bytes",
        "tenant_swap_in_bytes_total",
        "tenant_swap_out_bytes_total",
        "tenant_swap_seconds_total",
    ):
        (value,) = re.findall(rf"^vyre_{name}(?:{{.*}})? (\S+)$", text, re.M)
        assert float(value) > 0, name


def test_top_shows_swapping(served):
    shown = ask("top", "--interval", "0.01")
    assert re.search(r"MiB more swapped out, in .* of 256(\.0+)? MiB of swap", shown)
    assert re.search(r"RESIDENT +SWAPPED .*\n\S+ +[\d.]+ MiB +[\d.]+ MiB ", shown)


def test_a_jobs_times_show_its_wait_for_a_swap(served):
    events = served[1]
    jobs = [event["args"] for event in events if "swap_ns" in event.get("args", {})]
    assert sum(job["swap_ns"] > 0 for job in jobs) >= MODELS
    assert any(event["name"] == "swap" for event in events)


def test_lazy_ops_may_need_more_than_the_device_together(served):
    arrays = [vyre.attach(f"model{i}")[f"w{j}"] for i in range(MODELS) for j in range(LAYERS)]
    x = vyre.array(INPUT)
    for layer in arrays:
        x = x @ layer
        for _ in range(8):  # A real layer has many ops, and so is a piece of its own.
            x = x + 1 - 1
    total = sum(shift(i, j) for i in range(MODELS) for j in range(LAYERS))
    np.testing.assert_array_equal(x.numpy(), np.roll(INPUT, total, 1))


@pytest.mark.root
def test_all_tenants_host_arrays_together_have_a_limit(vyred):
    folder = vyred.path.parent
    folder.chmod(0o755)
    config = folder / "vyred.ini"
    config.write_text(config.read_text().replace("memory = 64MiB", "memory = 256MiB"))
    vyred.restart()
    vyre.connect()

    with ExitStack() as stack:
        counts = []
        for user in range(61001, 61005):
            command = [sys.executable, "-c", HOARDER, str(user)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            hoarder = stack.enter_context(subprocess.Popen(command, **pipes))
            count, code = hoarder.stdout.readline().split()
            assert code == "E_QUOTA"
            counts.append(int(count))
        assert min(counts) >= 1
        limit = counter("memory.host_limit_bytes")
        # A staged array counts twice.
        assert 100 * MIB < sum(counts) * 2 * MIB <= counter("memory.host_bytes") <= limit
        assert limit == 256 * MIB
