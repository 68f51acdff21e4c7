"""The Llama example, on a tiny random model, against NumPy."""

import shutil
import subprocess

import numpy as np
import pytest

import checkpoint
import llamas
import vyre
from checks import counter, example, refused, run_example
from config import read_config
from llama import SHORT_CHUNKS, Llama, Sampling, chunks
from tokenizer import Tokenizer
from tokenizer_cases import edit

GREEDY = Sampling()
CONTEXT = llamas.TINY["max_position_embeddings"]
TOKENS = np.random.default_rng(1).integers(llamas.TINY["vocab_size"], size=CONTEXT).tolist()


@pytest.fixture(scope="module")
def folder(daemon, tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny")
    llamas.write(path, llamas.TINY)
    return path


@pytest.fixture(scope="module")
def tensors(folder):
    loaded = vyre.load_safetensors(folder / "model.safetensors")
    return {name: x.numpy() for name, x in loaded.items()}


@pytest.fixture(scope="module")
def model(folder):
    return Llama(folder, "f32")


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def test_prompts_of_any_length_share_a_few_pipelines(model, tensors):
    wanted = llamas.logits(llamas.TINY, tensors, TOKENS)

    def check(lengths):
        for length in lengths:
            got = model.prefill(TOKENS[:length], GREEDY).numpy()
            np.testing.assert_allclose(got, wanted[length - 1], atol=2e-4, err_msg=str(length))
        return counter("pipelines.compiled"), counter("memory.buffer_bytes")

    pipelines, memory = check([*SHORT_CHUNKS, 512] * 2)
    later_pipelines, later_memory = check([2, 15, 17, 63, 65, 255, 257, 258, 513, CONTEXT - 1, 3])
    assert later_pipelines == pipelines <= 100
    assert later_memory <= 1.5 * memory


def test_a_long_prompt_goes_in_long_chunks_and_is_padded_little():
    assert list(chunks(2048)) == [(0, 2048)]
    assert list(chunks(3900)) == [(0, 2048), (2048, 1024), (3072, 512), (3584, 256), (3840, 64)]


def test_decoding_is_one_job_a_token_and_ignores_an_earlier_stream(model, tensors):
    model.prefill(TOKENS[100:160], GREEDY)
    made = list(model.generate(TOKENS[:5], 30, GREEDY))
    assert made == llamas.logits(llamas.TINY, tensors, TOKENS[:5] + made)[4:-1].argmax(1).tolist()
    before = counter("jobs.done")
    for position in range(34, 44):
        model.decode(position, GREEDY)
    assert counter("jobs.done") - before == 10


def test_the_stream_ends_with_the_context(model):
    assert len(list(model.generate(TOKENS[: CONTEXT - 3], 10, GREEDY))) == 3


def test_sixteen_bits_are_close(folder, tensors):
    model = Llama(folder, "bf16")
    first = int(model.prefill(TOKENS[:9], GREEDY).numpy().argmax())
    wanted = llamas.logits(llamas.TINY, tensors, [*TOKENS[:9], first])[-1]
    np.testing.assert_allclose(model.decode(9, GREEDY).numpy(), wanted, atol=0.1)


def test_sampling_follows_its_seed_and_keeps_to_the_likeliest(model, tensors):
    first, again, other = (
        list(model.generate(TOKENS[:5], 20, Sampling(2.0, 3, 1.0, seed))) for seed in (1, 1, 2)
    )
    assert first == again != other
    logits = llamas.logits(llamas.TINY, tensors, TOKENS[:5] + first)[4:-1]
    assert {int((row > row[token]).sum()) for row, token in zip(logits, first, strict=True)} == {
        0,
        1,
        2,
    }


def test_processes_share_one_copy_of_the_weights(copy, model):
    tokenizer = Tokenizer(copy)
    prompt = tokenizer.encode("Hé", chat=True)
    assert "".join(tokenizer.stream(prompt)) == "<user>Hé<assistant>"
    wanted = "".join(tokenizer.stream(model.generate(prompt, 12, GREEDY)))
    before = len(vyre.published())

    command = example("llama", "Hé", "--model", copy, "--tokens=12", "--temperature=0")
    started = [subprocess.Popen([*command, "--dtype=f32"], stdout=subprocess.PIPE) for _ in "ab"]
    assert [p.communicate()[0].decode() for p in started] == [f"{wanted}\n"] * 2
    assert len(vyre.published()) == before + 1
    assert run_example("llama", "--model", copy, "--unload").returncode == 0
    assert len(vyre.published()) == before


def test_a_missing_or_misshapen_tensor_is_named(copy, tensors):
    name, path = "model.layers.1.self_attn.k_proj.weight", copy / "model.safetensors"
    vyre.save_safetensors(path, {key: x for key, x in tensors.items() if key != name})
    with refused("E_FILE", f"{name}' is missing"):
        Llama(copy)
    vyre.save_safetensors(path, tensors | {name: tensors[name].T})
    result = run_example("llama", "--model", copy)
    assert result.returncode == 1
    assert f"{name}' is (32, 16), but config.json needs (16, 32)\nFix:" in result.stderr


def shared_weights(folder):
    return checkpoint.attach_weights(folder, read_config(folder), "f32")


def test_the_output_matrix_is_tied_as_the_file_really_is(copy, tensors):
    embedding, head, path = checkpoint.EMBEDDING, checkpoint.HEAD, copy / checkpoint.WHOLE
    x, y = tensors[embedding], tensors[head]
    rest = {name: x for name, x in tensors.items() if name not in (embedding, head)}
    vyre.save_safetensors(path, rest | {embedding: x})
    with refused("E_FILE", "lm_head.weight' is missing, and tie_word_embeddings"):
        shared_weights(copy)
    edit(copy / "config.json", {"tie_word_embeddings": True})
    before = len(vyre.published())
    for saved, wanted in (
        ({head: y}, {"embedding": y}),
        ({"embed_tokens.weight": x}, {"embedding": x}),
        ({embedding: x, head: y}, {"embedding": x, "head": y}),
        ({embedding: y, head: y}, {"embedding": y}),
    ):
        vyre.save_safetensors(path, rest | saved)
        weights = shared_weights(copy)
        got = {name: weights[name].numpy() for name in weights.keys() & {"embedding", "head"}}
        np.testing.assert_equal(got, wanted)
        assert len(vyre.published()) == before + 1


def test_an_index_left_from_an_earlier_save_is_ignored(copy, tensors):
    vyre.save_safetensors(copy / "old.safetensors", {k: x * 0 for k, x in tensors.items()})
    edit(copy / checkpoint.INDEX, {"weight_map": dict.fromkeys(tensors, "old.safetensors")})
    np.testing.assert_equal(shared_weights(copy)["gain"].numpy(), tensors["model.norm.weight"])


def test_quantised_weights_are_refused(copy, tensors):
    bytes_ = {checkpoint.EMBEDDING: tensors[checkpoint.EMBEDDING].astype(np.int8)}
    vyre.save_safetensors(copy / checkpoint.WHOLE, tensors | bytes_)
    with refused("E_FILE", "quantised"):
        shared_weights(copy)


def test_the_repetition_penalty_lowers_what_came_before(folder, tensors):
    wanted = llamas.logits(llamas.TINY, tensors, TOKENS[:9])[-1]
    seen = wanted[TOKENS[:9]]
    wanted[TOKENS[:9]] = np.minimum(seen * 2, seen / 2)
    got = Llama(folder, "f32", penalty=2.0).prefill(TOKENS[:9], GREEDY).numpy()
    np.testing.assert_allclose(got, wanted, atol=2e-4)


def test_a_bad_prompt_is_refused(model):
    for prompt, code in (([], "E_LIMIT"), (TOKENS, "E_LIMIT"), ([300], "E_ARGUMENT")):
        with refused(code):
            model.prefill(prompt, GREEDY)
