"""The embedding example follows the settings of sentence-transformers, or refuses them by name."""

import json

import numpy as np
import onnx
import pytest
import tokenizers
from onnx import TensorProto, helper, numpy_helper

import vyre
from checks import random, refused
from embedder import Embedder
from pipeline import POOLING, read_pipeline, read_tokenizer
from tokenizer_cases import edit

WORDS = ["[UNK]", "[CLS]", "[SEP]", "red", "fox", "query", "Fox"]
TABLE = random(len(WORDS), 8)
POOLING_FILE, ENCODER_FILE = "1_Pooling/config.json", "sentence_bert_config.json"
WHOLE_FILE = "config_sentence_transformers.json"


def save_model(folder, table, outputs=("last_hidden_state",)):
    """A token's state is its row of the table. Any other output is the first token's, negated."""
    lengths = ["batch", "tokens"]
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, lengths)
        for name in ("input_ids", "attention_mask")
    ]
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])]
    nodes.append(helper.make_node("Gather", ["last_hidden_state", "zero"], ["first"], axis=1))
    nodes += [helper.make_node("Neg", ["first"], [x]) for x in outputs if x != "last_hidden_state"]
    results = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * (2 + ("hidden" in name)))
        for name in outputs
    ]
    constants = map(numpy_helper.from_array, (table, np.array(0)), ("table", "zero"))
    graph = helper.make_graph(nodes, "table", inputs, results, list(constants))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "model.onnx")


@pytest.fixture
def folder(tmp_path):
    save_model(tmp_path, TABLE)
    words = tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "[UNK]")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    tokenizer.enable_truncation(3)
    tokenizer.enable_padding(length=9)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "1_Pooling").mkdir()
    return tmp_path


def check(folder, text, wanted):
    got = Embedder(str(folder), "f32")(text)
    np.testing.assert_allclose(got, wanted / np.linalg.norm(wanted), atol=1e-6)


def test_every_kind_of_pooling(daemon, folder):
    rows = TABLE[[1, 3, 4, 2]]
    check(folder, "red fox", rows.mean(0))
    edit(folder / POOLING_FILE, {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False})
    check(folder, "red fox", rows[0])
    edit(folder / POOLING_FILE, {f"pooling_mode_{ending}": True for ending in POOLING.values()})
    weighted = np.average(rows, 0, [1, 2, 3, 4])
    parts = [rows[0], rows.max(0), rows.mean(0), rows.sum(0) / 2, weighted, rows[-1]]
    check(folder, "red fox", np.concatenate(parts))


def test_a_prompt_lower_case_and_fewer_dimensions(daemon, folder):
    edit(folder / WHOLE_FILE, {"prompts": {"q": "query "}, "default_prompt_name": "q"})
    check(folder, "Fox", TABLE[[1, 5, 6, 2]].mean(0))
    edit(folder / POOLING_FILE, {"include_prompt": False})
    edit(folder / ENCODER_FILE, {"do_lower_case": True})
    edit(folder / WHOLE_FILE, {"truncate_dim": 4})
    check(folder, "Fox", TABLE[[4, 2], :4].mean(0))


def test_the_right_output_is_taken(daemon, folder):
    save_model(folder, TABLE, ["pooler_output", "last_hidden_state"])
    check(folder, "red", TABLE[[1, 3, 2]].mean(0))
    (folder / "modules.json").write_text(json.dumps([{"type": "models.Dense"}]))
    with refused("E_UNSUPPORTED", "Dense"):
        check(folder, "red", None)
    save_model(folder, TABLE, ["last_hidden_state", "sentence_embedding"])
    check(folder, "red", -TABLE[1])
    (folder / "modules.json").unlink()
    save_model(folder, TABLE, ["logits"])
    with refused("E_UNSUPPORTED", "logits"):
        check(folder, "red", None)


def test_a_retrained_model_replaces_the_shared_one(daemon, folder):
    before = len(vyre.published())
    for table in (TABLE, TABLE + 1):
        save_model(folder, table)
        check(folder, "red", table[[1, 3, 2]].mean(0))
        assert len(vyre.published()) == before + 1


def test_an_embedder_outlives_the_daemon(vyred, folder):
    embedder = Embedder(str(folder), "f32")
    before = embedder("red fox")
    vyred.restart()
    np.testing.assert_array_equal(embedder("red fox"), before)


def test_where_a_text_is_cut(folder):
    def ids():
        most = read_pipeline(folder, []).most_tokens
        return read_tokenizer(folder, most).encode("red " * 600 + "Fox").ids

    assert len(ids()) == 512
    edit(folder / "config.json", {"max_position_embeddings": 1000})
    edit(folder / "tokenizer_config.json", {"model_max_length": int(1e30)})
    assert len(ids()) == 603
    edit(folder / "tokenizer_config.json", {"model_max_length": 20})
    assert len(ids()) == 20
    edit(folder / ENCODER_FILE, {"max_seq_length": 4})
    assert ids() == [1, 3, 3, 2]
    edit(folder / "tokenizer_config.json", {"truncation_side": "left", "do_lower_case": True})
    assert ids() == [1, 3, 4, 2]


@pytest.mark.parametrize(
    ("name", "change", "code", "words"),
    [
        (POOLING_FILE, {"pooling_mode_median_tokens": True}, "E_UNSUPPORTED", "median"),
        (POOLING_FILE, {"pooling_mode": "median"}, "E_UNSUPPORTED", "median"),
        (POOLING_FILE, {"pooling_mode_mean_tokens": False}, "E_FILE", "no pooling_mode"),
        (POOLING_FILE, {"pooling_mode_cls_token": "false"}, "E_FILE", "cls_token is 'false'"),
        (ENCODER_FILE, {"max_seq_length": 0}, "E_FILE", "max_seq_length is 0"),
        (WHOLE_FILE, {"default_prompt_name": "absent"}, "E_FILE", "'absent'"),
        (WHOLE_FILE, {"model_type": "SparseEncoder"}, "E_UNSUPPORTED", "SparseEncoder"),
    ],
)
def test_a_bad_setting_is_named(folder, name, change, code, words):
    edit(folder / name, change)
    with refused(code, words):
        read_pipeline(folder, [])
