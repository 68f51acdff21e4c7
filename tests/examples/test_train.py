"""The training example, at a tiny size, and the Llama example on what it saves."""

import json
import re
import signal
import subprocess

import numpy as np
import pytest

import llamas
import transformer
import vyre
from checks import example, run_example

SIZES = ["--layers=1", "--width=24", "--heads=2", "--context=16", "--batch=8"]
LINE = "the quick brown fox, déjà vu.\n"


@pytest.fixture
def text(daemon, tmp_path):
    path = tmp_path / "text"
    path.write_bytes(LINE.encode() * 20)
    return path


def test_it_learns_a_text_that_the_llama_example_recites(text, tmp_path):
    out = tmp_path / "out"
    # Atomic sums make each run differ. In fewer and longer steps, some end up confusing é and à.
    result = run_example("train", text, "--out", out, "--steps=160", "--pace=2", *SIZES)
    assert result.returncode == 0, result.stderr
    losses = list(map(float, re.findall(r"loss ([0-9.]+)", result.stdout)))
    assert losses[0] == pytest.approx(np.log(256), abs=0.1)
    assert losses[-1] < losses[0] / 2
    assert (out / "loss.png").read_bytes().startswith(b"\x89PNG")
    recited = run_example("llama", "fox, d", "--model", out, "--temperature=0")
    assert recited.stdout == "éjà vu.\n\n", recited.stderr


def test_the_loss_is_that_of_the_checkpoint(daemon, tmp_path):
    config, random = transformer.Config(2, 24, 2, 16, "f32"), np.random.default_rng(0)
    initial = transformer.initial_weights(config, random)
    weights = {k: vyre.array(x + random.normal(0, 0.2, x.shape)) for k, x in initial.items()}
    window = random.integers(256, size=17, dtype=np.int32)
    got = transformer.loss(weights, config, vyre.array(window[None])).item()

    transformer.save(tmp_path, weights, config)
    saved = json.loads((tmp_path / "config.json").read_text())
    loaded = vyre.load_safetensors(tmp_path / "model.safetensors")
    logits = llamas.logits(saved, {name: x.numpy() for name, x in loaded.items()}, window[:-1])
    wanted = np.log(np.exp(logits).sum(1)) - logits[np.arange(16), window[1:]]
    assert got == pytest.approx(wanted.mean(), abs=1e-4)


def test_ctrl_c_saves_what_has_been_learnt(text, tmp_path):
    command = example("train", text, "--out", tmp_path / "out", "--steps=1000000000", *SIZES)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line.startswith("step"))
        process.send_signal(signal.SIGINT)
        assert "Saved" in process.stdout.read()
    assert process.returncode == 0
    assert "lm_head.weight" in vyre.load_safetensors(tmp_path / "out/model.safetensors")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent"], "No such file"),
        (["text", "--context=100000"], "a window needs 100001"),
        (["text", "--out=."], "not an empty folder"),
    ],
)
def test_bad_input_is_refused_before_any_work(text, arguments, words):
    result = run_example("train", *arguments, cwd=text.parent)
    assert result.returncode == 1
    assert re.search(f"{words}.*\nFix: ", result.stderr)
    assert list(text.parent.iterdir()) == [text]
