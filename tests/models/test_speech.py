"""Two speech models, whose lengths follow the durations that they predict, beside onnxruntime."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import vyre.onnx

pytestmark = pytest.mark.usefixtures("daemon")

PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
HELLO, WORLD = "həlˈoʊ", "wˈɜːld."  # noqa: RUF001 (They are phonemes.)


def read_json(*file):
    return json.loads(Path(hf_hub_download(*file)).read_text())


def difference(what, got, wanted):
    """As a part of the wanted values' norm."""
    assert got.shape == wanted.shape
    part = np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
    print(f"{what}: {got.size} values differ by {part:.1e}")
    return part


def test_piper():
    path, ids = hf_hub_download(*PIPER), read_json(PIPER[0], f"{PIPER[1]}.json")["phoneme_id_map"]
    model, peer = vyre.onnx.prepare(path), onnxruntime.InferenceSession(path)
    for text in HELLO, f"{HELLO} {WORLD}":
        tokens = np.array([[ids[phoneme][0] for phoneme in "_".join(f"^{text}$")]])
        inputs = {"input": tokens, "input_lengths": np.array([tokens.size])}
        quiet = inputs | {"scales": np.float32([0, 1, 0])}
        assert difference("piper", model.run(quiet)[0], peer.run(None, quiet)[0]) < 1e-3
    first, second = (model.run(inputs | {"scales": np.float32([0.6, 1, 0])})[0] for _ in range(2))
    assert 0.1 < difference("piper with noise, twice", first, second) < 2


def test_kokoro():
    """It takes the phases of bins that hold only rounding errors, and its result depends on them.

    So the waveforms can agree only where both runs have the same phases.
    """
    whole = onnx.load(hf_hub_download(KOKORO, "onnx/model.onnx"))
    ids = read_json(KOKORO, "tokenizer.json")["model"]["vocab"]
    inputs = {
        "input_ids": np.array([[0, *(ids[phoneme] for phoneme in HELLO), 0]]),
        "style": np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.float32([2]),
    }
    (waveform,) = vyre.onnx.prepare(whole).run(inputs)

    nodes = {
        node.name.removeprefix("/decoder/decoder/generator/"): node for node in whole.graph.node
    }
    (spectrum,), (phases,) = nodes["STFT"].output, nodes["Where_1"].output
    whole.graph.output.extend(onnx.ValueInfoProto(name=name) for name in (spectrum, phases))
    peer = onnxruntime.InferenceSession(whole.SerializeToString())
    wanted, wanted_spectrum, wanted_phases = peer.run(None, inputs)
    nudged = inputs | {"style": np.nextafter(inputs["style"], np.float32(1))}
    spread = difference(
        "onnxruntime, with the style's last bits changed", peer.run(None, nudged)[0], wanted
    )
    assert difference("Kokoro", waveform, wanted) < 3 * spread

    whole.graph.node.remove(nodes["Where_1"])
    whole.graph.input.append(
        onnx.helper.make_tensor_value_info(phases, onnx.TensorProto.FLOAT, None)
    )
    got = vyre.onnx.prepare(whole).run(inputs | {phases: wanted_phases})
    assert difference("Kokoro's spectrum", got[1], wanted_spectrum) < 5e-3
    assert difference("Kokoro with onnxruntime's phases", got[0], wanted) < 5e-3
