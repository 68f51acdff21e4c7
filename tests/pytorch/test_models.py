"""Tiny models of common architectures agree with the CPU, and need no op of the CPU's."""

import copy

import pytest
import torch
import transformers as hf

from tiny_models import MODELS, VOCABULARY, text


def on_both(name):
    """ResNet is in training mode, for its batch norm. The others would have dropout."""
    model, inputs = MODELS[name]()
    model.train(name == "resnet")
    moved = {key: x.to("vyre") for key, x in inputs.items()}
    return (model, inputs), (copy.deepcopy(model).to("vyre"), moved)


def forward_and_backward(model, inputs, run):
    outputs = {key: y for key, y in run(**inputs).items() if isinstance(y, torch.Tensor)}
    if "attention_mask" in inputs and "logits" in outputs:  # Padding attends to nothing.
        outputs["logits"] = outputs["logits"] * inputs["attention_mask"][..., None]
    loss = outputs["loss"] if "loss" in outputs else sum(y.sin().sum() for y in outputs.values())
    loss.backward()
    gradients = {key: p.grad for key, p in model.named_parameters() if p.grad is not None}
    return outputs, gradients, dict(model.named_buffers())


def assert_agree(found, wanted):
    assert found.keys() == wanted.keys()
    largest = max((float(x.detach().abs().max()) for x in wanted.values()), default=0)
    found = {key: x.cpu() for key, x in found.items()}
    torch.testing.assert_close(found, wanted, rtol=1e-3, atol=2e-5 * largest)


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", MODELS)
def test_forward_and_backward(name, compiled):
    (model, inputs), (ours, our_inputs) = on_both(name)
    wanted = forward_and_backward(model, inputs, model)
    torch.compiler.reset()
    run = torch.compile(ours, backend="vyre") if compiled else ours
    found = forward_and_backward(ours, our_inputs, run)
    assert wanted[1]
    for found_part, wanted_part in zip(found, wanted, strict=True):
        assert_agree(found_part, wanted_part)


def generated(model, inputs, **settings):
    inputs = {key: x for key, x in inputs.items() if key != "labels"}
    return model.generate(**inputs, max_new_tokens=6, min_new_tokens=6, **settings).cpu()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("gpt2", {}),
        ("llama", {"repetition_penalty": 1.3}),
        ("llama", {"num_beams": 3}),
        ("qwen3", {"cache_implementation": "static"}),
        ("t5", {"num_beams": 2}),
    ],
    ids=str,
)
def test_generate(name, settings):
    cpu, ours = on_both(name)
    assert generated(*ours, **settings).tolist() == generated(*cpu, **settings).tolist()


def test_compiled_generate_with_a_static_cache():
    cpu, (model, inputs) = on_both("llama")
    model.forward = torch.compile(model.forward, mode="reduce-overhead")
    wanted = generated(*cpu).tolist()
    for _ in range(2):
        assert generated(model, inputs, cache_implementation="static").tolist() == wanted


def test_sampled_generate():
    """The devices' random numbers differ, so the CPU judges the tokens that were drawn."""
    (model, _), (ours, _) = on_both("llama")
    prompt = text()["input_ids"][1:]
    settings = {"do_sample": True, "temperature": 0.7, "top_k": 4, "top_p": 0.95}

    def sample(seed, count):
        torch.manual_seed(seed)
        return generated(ours, {"input_ids": prompt.expand(count, -1).to("vyre")}, **settings)

    tokens = sample(1, 400)
    assert torch.equal(tokens, sample(1, 400))
    assert not torch.equal(tokens, sample(2, 400))
    best = model(tokens).logits[:, prompt.shape[1] - 1 : -1].topk(5).indices  # One may be the end.
    assert (best == tokens[:, prompt.shape[1] :, None]).any(-1).all()
    options = {"output_scores": True, "return_dict_in_generate": True, "min_new_tokens": 1}
    scores = model.generate(prompt, max_new_tokens=1, **options, **settings).scores
    frequencies = tokens[:, prompt.shape[1]].bincount(minlength=VOCABULARY) / len(tokens)
    torch.testing.assert_close(frequencies, scores[0][0].softmax(0), rtol=0, atol=0.1)


def test_trainer(tmp_path):
    model, _ = MODELS["llama"]()
    rows = torch.randint(3, VOCABULARY, (8, 9))

    def losses(use_cpu):
        arguments = hf.TrainingArguments(
            tmp_path / str(use_cpu),
            max_steps=20,
            per_device_train_batch_size=4,
            learning_rate=3e-3,
            logging_steps=1,
            disable_tqdm=True,
            use_cpu=use_cpu,
        )
        data = [{"input_ids": row, "labels": row} for row in rows]
        trainer = hf.Trainer(copy.deepcopy(model), arguments, train_dataset=data)
        trainer.train()
        assert trainer.model.device.type == ("cpu" if use_cpu else "vyre")
        return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]

    wanted = losses(use_cpu=True)
    assert len(wanted) == 20 and wanted[-1] < wanted[0] * 0.7
    assert losses(use_cpu=False) == pytest.approx(wanted, rel=2e-3)
