"""The Llama example against transformers: SmolLM2's real weights, and other kinds at random."""

import subprocess

import numpy as np
import pytest
import torch
import transformers

import checkpoint
import llamas
from checks import counter, example, run_example
from llama import Llama, Sampling
from tokenizer import Tokenizer
from tokenizer_cases import CASES, edit, write

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Why is the sky blue?"
GREEDY = Sampling()
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 64}
LLAMA3 |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


@torch.no_grad()
def logits_of(peer, tokens):
    return peer(torch.tensor([tokens])).logits[0].numpy()


@pytest.fixture(scope="module")
def folder(daemon, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        found = checkpoint.find(NAME)
        assert checkpoint.find(NAME).samefile(found)
    return found


@pytest.fixture(scope="module")
def peer(folder):
    return load(folder)


@pytest.fixture(scope="module")
def prompt(folder):
    ours = Tokenizer(folder).encode(QUESTION, chat=True)
    theirs = transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(
        [{"role": "user", "content": QUESTION}], add_generation_prompt=True, return_dict=True
    )
    assert ours == theirs["input_ids"]
    return ours


def test_logits_and_32_greedy_tokens_agree_in_f32(folder, peer, prompt):
    made = peer.generate(torch.tensor([prompt]), max_new_tokens=32, do_sample=False)[0].tolist()
    assert len(made) == len(prompt) + 32
    model = Llama(folder, "f32", 256)
    logits = [model.prefill(prompt, GREEDY).numpy()]
    logits += [model.decode(len(prompt) + i, GREEDY).numpy() for i in range(3)]
    wanted = logits_of(peer, made)[len(prompt) - 1 :][:4]
    np.testing.assert_allclose(np.stack(logits), wanted, atol=1e-3)
    assert list(model.generate(prompt, 32, GREEDY)) == made[len(prompt) :]


@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_sixteen_bits_give_nearly_the_same_odds(folder, peer, prompt, dtype):
    ours = torch.tensor(Llama(folder, dtype, 256).prefill(prompt, GREEDY).numpy())
    theirs = torch.tensor(logits_of(peer, prompt)[-1])
    assert (ours.softmax(0) - theirs.softmax(0)).abs().max() < 0.03


def test_the_command_answers(folder):
    question = "What is the capital of France?"
    result = run_example("llama", question, "--model", folder, "--seed=1", "--tokens=12")
    assert "Paris" in result.stdout, result.stderr


@pytest.mark.parametrize(
    "change",
    [
        {"rope_scaling": LLAMA3},
        {"rope_scaling": {"rope_type": "linear", "factor": 2.0}},
        {"rope_scaling": {"rope_type": "dynamic", "factor": 2.0}},
        {"model_type": "mistral", "head_dim": 16, "num_key_value_heads": 1},
    ],
    ids=["llama3", "linear", "dynamic", "mistral"],
)
def test_other_kinds_saved_in_shards_agree(daemon, tmp_path, change):
    llamas.write(tmp_path, llamas.TINY | change)
    peer, tokens = load(tmp_path), list(range(60))
    peer.save_pretrained(tmp_path / "shards", max_shard_size="50KB")
    assert (tmp_path / "shards" / checkpoint.INDEX).exists()
    got = Llama(tmp_path / "shards", "f32").prefill(tokens, GREEDY).numpy()
    np.testing.assert_allclose(got, logits_of(peer, tokens)[-1], atol=2e-4)


@pytest.mark.parametrize("name", CASES)
def test_the_tokenizer_cases_have_the_ids_of_transformers(tmp_path, name):
    changes, text, ids = CASES[name]
    write(tmp_path, changes)
    peer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    if peer.chat_template:
        text = peer.apply_chat_template([{"role": "user", "content": text}], tokenize=False)
    assert peer(text).input_ids == ids


def test_the_checkpoints_own_settings_of_generation_agree(daemon, tmp_path):
    llamas.write(tmp_path, llamas.TINY)
    settings = {"do_sample": False, "repetition_penalty": 1.5, "max_new_tokens": 60}
    edit(tmp_path / "generation_config.json", settings)
    tokenizer = Tokenizer(tmp_path)
    prompt = tokenizer.encode(QUESTION, chat=False)
    made = load(tmp_path).generate(torch.tensor([prompt]))[0, len(prompt) :].tolist()
    wanted = "".join(tokenizer.stream(made, after=prompt))
    command = example("llama", QUESTION, "--model", tmp_path, "--raw", "--dtype=f32")
    assert subprocess.check_output(command).decode() == f"{wanted}\n"


def test_every_length_to_512_makes_at_most_100_pipelines(daemon, tmp_path):
    """Layers share their pipelines, so one layer makes as many as thirty."""
    sizes = {"hidden_size": 64, "head_dim": 16, "num_hidden_layers": 1}
    tensors = llamas.write(tmp_path, config := llamas.TINY | sizes)
    tokens = np.random.default_rng(0).integers(300, size=512).tolist()
    wanted = llamas.logits(config, tensors, tokens)
    before = counter("pipelines.compiled")
    model, memory = Llama(tmp_path, "bf16"), []
    for length in range(1, 513):
        got = model.prefill(tokens[:length], GREEDY).numpy()
        np.testing.assert_allclose(got, wanted[length - 1], atol=0.1)
        memory.append(counter("memory.buffer_bytes"))
    assert counter("pipelines.compiled") - before <= 100
    assert max(memory[384:]) <= max(memory[:384])
