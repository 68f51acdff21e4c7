"""The Llama example honours each of a checkpoint's settings, or refuses it by name."""

import json
import math

import pytest

import llamas
from checks import refused
from config import Generation, read_config, read_generation
from tokenizer import Tokenizer
from tokenizer_cases import CASES, SETTINGS, edit, write

LLAMA3 = {"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 64}


def config_with(folder, change):
    (folder / "config.json").write_text(json.dumps(llamas.TINY | change))
    return read_config(folder)


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"model_type": "gpt2"}, "E_UNSUPPORTED", "model_type is 'gpt2'"),
        ({"rope_scaling": {"type": "yarn"}}, "E_UNSUPPORTED", "rope_type is 'yarn'"),
        ({"rope_parameters": {"mscale": 2}}, "E_UNSUPPORTED", "mscale is 2"),
        ({"partial_rotary_factor": 0.5}, "E_UNSUPPORTED", "partial_rotary_factor"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "E_UNSUPPORTED", "partial_rotary"),
        ({"is_causal": False}, "E_UNSUPPORTED", "is_causal"),
        ({"rope_scaling": {"type": "linear"}}, "E_FILE", "'factor' is missing"),
        ({"rope_scaling": {"type": "linear", "factor": 0}}, "E_FILE", "factor is 0"),
        ({"rope_scaling": "linear"}, "E_FILE", "rope_scaling is 'linear'"),
        (
            {"rope_scaling": LLAMA3 | {"low_freq_factor": 4, "high_freq_factor": 1}},
            "E_FILE",
            "low_freq_factor",
        ),
        ({"rope_theta": math.nan}, "E_FILE", "rope_theta is nan"),
        ({"rope_parameters": {"rope_theta": -1}}, "E_FILE", "rope_theta is -1"),
        ({"rms_norm_eps": math.inf}, "E_FILE", "rms_norm_eps is inf"),
        ({"hidden_size": "wide"}, "E_FILE", "hidden_size is 'wide'"),
        ({"num_key_value_heads": 3}, "E_FILE", "num_key_value_heads is 3"),
        ({"head_dim": 7}, "E_FILE", "head_dim is 7"),
        ({"tie_word_embeddings": "false"}, "E_FILE", "tie_word_embeddings"),
    ],
)
def test_a_bad_configuration_is_named(tmp_path, change, code, words):
    with refused(code, words):
        config_with(tmp_path, change)


def test_an_adapter_is_refused(tmp_path):
    edit(tmp_path / "adapter_config.json", {})
    with refused("E_UNSUPPORTED", "adapter_config.json"):
        config_with(tmp_path, {})


def test_rotary_settings_in_either_place(tmp_path):
    plain = config_with(tmp_path, {})
    assert config_with(tmp_path, {"rope_scaling": {"type": "dynamic", "factor": 4.0}}) == plain
    newer = {"rope_theta": None, "rope_parameters": {"rope_type": "default", "rope_theta": 1e5}}
    assert config_with(tmp_path, newer) == plain
    slowed = config_with(tmp_path, newer | {"rope_scaling": {"type": "linear", "factor": 2}})
    assert slowed.frequencies == tuple(x / 2 for x in plain.frequencies)


def test_only_mistral_has_a_window(tmp_path):
    long = {"max_position_embeddings": 9000}
    for change, longest in (
        ({"sliding_window": 8}, 9000),
        ({"model_type": "mistral", "sliding_window": 8}, 8),
        ({"model_type": "mistral", "sliding_window": None}, 9000),
        ({"model_type": "mistral"}, 4096),
    ):
        assert config_with(tmp_path, long | change).longest == longest


def test_the_settings_of_generation(tmp_path):
    config_with(tmp_path, {"top_k": 5})
    assert read_generation(tmp_path, {}) == Generation(top_k=5)
    path = tmp_path / "generation_config.json"
    edit(path, {"temperature": 2, "top_p": 0.5, "repetition_penalty": 1.25, "num_beams": 1})
    assert read_generation(tmp_path, {"top_p": 1}) == Generation(256, 2, 50, 1, 1.25)
    edit(path, {"do_sample": False, "min_p": 0.1})
    assert read_generation(tmp_path, {}).temperature == 0
    with refused("E_UNSUPPORTED", "min_p"):
        read_generation(tmp_path, {"temperature": 1})
    edit(path, {"suppress_tokens": [3]})
    with refused("E_UNSUPPORTED", "suppress_tokens"):
        read_generation(tmp_path, {})


@pytest.mark.parametrize("name", CASES)
def test_a_prompt_gets_the_ids_that_transformers_gives(tmp_path, name):
    write(tmp_path, CASES[name].changes)
    assert Tokenizer(tmp_path).encode(CASES[name].prompt, chat=True) == CASES[name].ids


def test_llamas_own_tokenizer_class_decides_what_surrounds_a_prompt(tmp_path):
    for change, ids in (({"add_bos_token": True}, [1, 3]), ({"add_eos_token": True}, [1, 3, 2])):
        write(tmp_path, {SETTINGS: {"tokenizer_class": "LlamaTokenizerFast"} | change})
        assert Tokenizer(tmp_path).encode("a", chat=False) == ids


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{{ 1 + 'a' }}", "unsupported operand"),
        ([{"name": "rag", "template": "a"}], "'default'"),
    ],
)
def test_a_template_that_fails_says_why(tmp_path, template, words):
    write(tmp_path, {SETTINGS: {"chat_template": template}})
    with refused("E_FILE", words):
        Tokenizer(tmp_path).encode("a", chat=True)
    assert Tokenizer(tmp_path).encode("a", chat=False) == [3]


def test_where_a_text_begins_and_ends(tmp_path):
    def text(changes, after=()):
        write(tmp_path, changes)
        return "".join(Tokenizer(tmp_path).stream([3, 4, 5, 6], after))

    assert text({}) == "a b c d"
    assert text({}, after=[1, 6]) == " a b c d"
    assert text({SETTINGS: {"eos_token": "▁d"}}) == "a b c"
    assert text({"config.json": {"eos_token_id": 4}}) == "a"
    assert text({"generation_config.json": {"eos_token_id": [0, 5]}}) == "a b"
    with refused("E_FILE", "eos_token_id"):
        text({"generation_config.json": {"eos_token_id": "</s>"}})
