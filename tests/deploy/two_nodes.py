"""What test_ray.py runs, in namespaces of its own and in an empty folder."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx
from outside import ROOT
from ray.cluster_utils import Cluster
from tokenizers import Tokenizer, models, pre_tokenizers

import vyre
from berts import TINY, Bert
from daemon import Daemon, private_daemon
from embedder import Embedder

PROGRAMS = Path(os.environ["VYRE_LIBRARY"]).parents[1] / "bin"
HERE = Path.cwd()
LINES, PLACES = 1024, 2


def write_model_and_text() -> list[str]:
    onnx.save(Bert(TINY).model, "model.onnx")
    words = {f"w{i}": i for i in range(TINY.vocab_size)}
    tokenizer = Tokenizer(models.WordLevel(words, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save("tokenizer.json")
    lines = [" ".join(row) for row in np.random.default_rng(0).choice(list(words), (LINES, 8))]
    Path("lines.txt").write_text("\n".join(lines))
    return lines


def add_node(cluster: Cluster, daemon: Daemon) -> None:
    command = [
        sys.executable,
        ROOT / "deploy/ray/resources.py",
        daemon.socket,
        f"--places={PLACES}",
    ]
    resources = json.loads(subprocess.check_output(command))
    cluster.add_node(num_cpus=0, resources=resources, object_store_memory=100 << 20)


def kill_a_busy_worker(daemon: Daemon, example: subprocess.Popen[bytes]) -> None:
    vyre.connect(daemon.socket)
    while example.poll() is None:
        for client in vyre.status()["clients"]:
            if client["name"] == "ray-embed" and client["jobs_done"] > 5:
                os.kill(client["pid"], signal.SIGKILL)
                return
        time.sleep(0.005)
    raise AssertionError("the example ended before a worker could be killed")


def main(stack: ExitStack) -> None:
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "HOME": str(HERE)}
    lines = write_model_and_text()
    daemons = [stack.enter_context(private_daemon(PROGRAMS, "cpu", "", os.environ)) for _ in "ab"]
    cluster = Cluster()
    stack.callback(cluster.shutdown)
    for daemon in daemons:
        add_node(cluster, daemon)

    command = [
        sys.executable,
        ROOT / "deploy/ray/embed.py",
        "lines.txt",
        "out.npy",
        "--model",
        HERE,
    ]
    example = subprocess.Popen(command, env=os.environ | {"RAY_ADDRESS": cluster.address})
    kill_a_busy_worker(daemons[1], example)
    assert example.wait() == 0

    weights = sum(x.nbytes for x in Bert(TINY).state.values())
    for daemon in daemons:
        vyre.connect(daemon.socket)
        (published,) = vyre.published()
        assert weights / 2 < published["bytes"] < weights * 2
        assert vyre.status()["jobs"]["done"] >= 32
    embed = Embedder(str(HERE))
    np.testing.assert_allclose(np.load("out.npy"), [embed(line) for line in lines], atol=1e-5)


if __name__ == "__main__":
    with ExitStack() as cleanup:
        main(cleanup)
