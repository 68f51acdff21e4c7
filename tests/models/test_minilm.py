"""The embedding example, with all-MiniLM-L6-v2's own weights, beside onnxruntime."""

import shutil

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import snapshot_download
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

import vyre
from checks import counter, run_example
from embedder import DEFAULT_MODEL, Embedder, find_folder, padded_length
from pipeline import POOLING
from tokenizer_cases import edit

MOST_TOKENS = 512
TEXTS = [
    "",
    "The cat slept on the windowsill all afternoon.",
    "Interest rates rose by a quarter of a point.",
    "Ünïcödé, 漢字 and a question: does the padding of a longer sentence change what it means?",
]


@pytest.fixture(scope="module")
def peer():
    """A function from token ids to the unit vector that onnxruntime gives."""
    session = onnxruntime.InferenceSession(find_folder(DEFAULT_MODEL) / "onnx/model.onnx")

    def embed(tokens):
        ids = np.array([tokens], np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, inputs)[0][0].mean(0)
        return mean / np.linalg.norm(mean)

    return embed


@pytest.fixture(scope="module")
def wanted(peer):
    tokenizer = Tokenizer.from_file(str(find_folder(DEFAULT_MODEL) / "tokenizer.json"))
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


@pytest.mark.parametrize(
    "changes",
    [
        {"sentence_bert_config.json": {"max_seq_length": 12}},
        {"1_Pooling/config.json": {f"pooling_mode_{end}": True for end in POOLING.values()}},
        {
            "1_Pooling/config.json": {"include_prompt": False},
            "config_sentence_transformers.json": {
                "prompts": {"query": "query: "},
                "default_prompt_name": "query",
                "truncate_dim": 64,
            },
        },
    ],
    ids=["length", "pooling", "prompt"],
)
def test_settings_agree_with_sentence_transformers(daemon, tmp_path, changes):
    files = ["*config*.json", "modules.json", "tokenizer.json", "model.safetensors"]
    original = snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=files)
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    shutil.copy(find_folder(DEFAULT_MODEL) / "onnx/model.onnx", tmp_path)
    for name, change in changes.items():
        edit(tmp_path / name, change)
    wanted = SentenceTransformer(str(tmp_path)).encode(TEXTS, normalize_embeddings=True)
    embedder = Embedder(str(tmp_path), "f32")
    np.testing.assert_allclose([embedder(text) for text in TEXTS], wanted, atol=1e-4)
    vyre.unpublish(embedder.publication)
