"""The examples in examples/pytorch, on a tiny model. They run here, since imports are slow."""

import io
import re
import runpy
import signal
import sys
from pathlib import Path

import pytest
import torch
import transformers

import llamas
import vyre

EXAMPLES = Path(__file__).parents[2] / "examples/pytorch"
TEXT = "déjà vu\n" * 20


@pytest.fixture(scope="module")
def model(daemon, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    llamas.write(folder, llamas.TINY | {"num_hidden_layers": 1, "max_position_embeddings": 64})
    return folder


@pytest.fixture
def run(model, monkeypatch, capsys, tmp_path):
    def run(name, *arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", [name, f"--model={model}", *arguments])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    Path("text").write_text(TEXT, "utf-8-sig", newline="\r\n")
    handler = signal.getsignal(signal.SIGPIPE)
    yield run
    signal.signal(signal.SIGPIPE, handler)


def reply_on_cpu(folder, *turns):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    roles = "user", "assistant", "user"
    messages = [{"role": role, "content": text} for role, text in zip(roles, turns, strict=False)]
    inputs = tokenizer.apply_chat_template(messages, return_tensors="pt").input_ids
    return tokenizer.decode(model.generate(inputs, max_new_tokens=2)[0, inputs.shape[1] :])


def test_chat_gives_the_replies_of_the_cpu_from_shared_weights(run, model, nothing_published):
    first = reply_on_cpu(model, "Hi")
    second = reply_on_cpu(model, "Hi", first, "Why?")
    printed = run("chat", "--tokens=2", "--dtype=float32", stdin=b"\xef\xbb\xbfHi\r\n\r\nWhy?")
    assert printed == f"{first}\n{second}\n"
    assert len(vyre.published()) == 1
    assert run("chat", "Hi", "--tokens=2", "--dtype=float32") == f"{first}\n"
    assert run("chat") == ""


@pytest.mark.parametrize("options", [[], ["--compile"]])
def test_finetune_learns_and_saves(run, model, options):
    printed = run(
        "finetune", "text", "--steps=4", "--batch=2", "--context=16", "--rate=0.02", *options
    )
    tokens = transformers.AutoTokenizer.from_pretrained("finetuned").encode(TEXT)
    assert f"and {len(tokens)} tokens" in printed
    assert len(re.findall(r"loss [0-9.]+", printed)) == 4
    batch = torch.tensor([tokens[:16]])
    before, after = (
        transformers.AutoModelForCausalLM.from_pretrained(folder)(batch, labels=batch).loss
        for folder in (model, "finetuned")
    )
    assert after < before * 0.7


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["chat", "--model=./absent/a/b"], "cannot load"),
        (["chat", "long " * 64], "reads under 64 tokens"),
        (["finetune", "absent"], "No such file"),
        (["finetune", "empty", "--context=8"], "has 0 tokens"),
        (["finetune", "utf16"], "not UTF-8"),
        (["finetune", "text"], "at most 64 tokens"),
        (["finetune", "text", "--context=8", "--out=."], "not an empty folder"),
    ],
)
def test_bad_input_is_refused_before_any_work(run, arguments, words):
    Path("empty").touch()
    Path("utf16").write_text(TEXT, "utf-16")
    with pytest.raises(SystemExit, match=f"(?s){words}.*\nFix: "):
        run(*arguments)
    assert not Path("finetuned").exists()


@pytest.mark.parametrize(
    "arguments",
    [["chat", ""], ["chat", "--temperature=nan"], ["finetune", "text", "--steps=0"]],
)
def test_bad_options_are_refused(run, arguments):
    with pytest.raises(SystemExit, match="2"):
        run(*arguments)
