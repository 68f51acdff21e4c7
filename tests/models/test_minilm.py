"""The embedding example, with all-MiniLM-L6-v2's own weights, beside onnxruntime."""

import numpy as np
import onnxruntime
import pytest
from tokenizers import Tokenizer

import vyre
from checks import counter, run_example
from embedder import DEFAULT_MODEL, MOST_TOKENS, Embedder, find_file, padded_length

TEXTS = [
    "",
    "The cat slept on the windowsill all afternoon.",
    "Interest rates rose by a quarter of a point.",
    "Ünïcödé, 漢字 and a question: does the padding of a longer sentence change what it means?",
]


@pytest.fixture(scope="module")
def peer():
    """A function from token ids to the unit vector that onnxruntime gives."""
    session = onnxruntime.InferenceSession(find_file(DEFAULT_MODEL, "onnx/model.onnx"))

    def embed(tokens):
        ids = np.array([tokens], np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, inputs)[0][0].mean(0)
        return mean / np.linalg.norm(mean)

    return embed


@pytest.fixture(scope="module")
def wanted(peer):
    tokenizer = Tokenizer.from_file(str(find_file(DEFAULT_MODEL, "tokenizer.json")))
    tokenizer.no_padding()
    return np.stack([peer(tokenizer.encode(text).ids) for text in TEXTS])


def test_every_length_makes_few_pipelines(daemon, peer):
    """A CPU device is too slow for all 512, so one length stands for those padded like it."""
    pipelines, buffers = counter("pipelines.compiled"), counter("memory.buffer_bytes")
    embedder = Embedder(products="f32")
    for length in {padded_length(n): n for n in range(MOST_TOKENS, 0, -1)}.values():
        tokens = np.random.default_rng(length).integers(1000, 30000, length)
        assert embedder.embed_tokens(tokens) @ peer(tokens) >= 0.9999
    pipelines = counter("pipelines.compiled") - pipelines
    memory = counter("memory.buffer_bytes") - buffers + counter("memory.scratch_bytes")
    print(f"{pipelines} pipelines, {memory / 2**20:.0f} MiB")
    assert pipelines <= 100
    assert memory < 160 * 2**20  # The weights are 86 MiB.
    vyre.unpublish(embedder.publication)


@pytest.mark.parametrize("products", ["f32", "f16"])
def test_a_pool_agrees_with_onnxruntime(daemon, wanted, tmp_path, products):
    (tmp_path / "lines").write_text("".join(f"{text}\n" for text in TEXTS))
    options = "--workers", 2, "--products", products, "--output", tmp_path / "rows.npy"
    result = run_example("embed", tmp_path / "lines", "--query", "a sleepy kitten", *options)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines()[0].endswith(TEXTS[1])
    cosines = (np.load(tmp_path / "rows.npy") * wanted).sum(1)
    print(f"the least cosine is {cosines.min():.7f}")
    assert cosines.min() >= 0.9999
    (name,) = (found["name"] for found in vyre.published() if found["name"].startswith("embed-"))
    vyre.unpublish(name)
