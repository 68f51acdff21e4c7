"""Real models give the CPU's results on the vyre device, in strict mode."""

import copy

import pytest
import torch
import transformers as hf
from sentence_transformers import SentenceTransformer

import vyre.torch

TEXTS = ["The cat slept on the windowsill all afternoon.", "Ünïcödé, 漢字 and a question?"]


@pytest.fixture(autouse=True)
def strict(daemon):
    with vyre.torch.strict():
        yield


def test_smollm2():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    messages = [{"role": "user", "content": "Why is the sky blue?"}]
    prompt = hf.AutoTokenizer.from_pretrained(name).apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    wanted = model.generate(**prompt, max_new_tokens=16).tolist()
    found = vyre.torch.share(model).generate(**prompt.to("vyre"), max_new_tokens=16).tolist()
    assert found == wanted


def test_whisper_tiny():
    name = "openai/whisper-tiny"
    model = hf.WhisperForConditionalGeneration.from_pretrained(name)
    seconds = torch.arange(32000) / 16000
    sound = torch.sin(2 * torch.pi * 300 * seconds * (1 + seconds))
    features = hf.WhisperFeatureExtractor.from_pretrained(name)(
        sound.numpy(), sampling_rate=16000, return_tensors="pt"
    ).input_features
    ours, settings = copy.deepcopy(model).to("vyre"), {"max_new_tokens": 8, "language": "en"}
    tokens = model.generate(features, **settings)
    assert ours.generate(features.to("vyre"), **settings).tolist() == tokens.tolist()
    with torch.no_grad():
        logits = ours(features.to("vyre"), decoder_input_ids=tokens.to("vyre")).logits
        wanted = model(features, decoder_input_ids=tokens).logits
    torch.testing.assert_close(logits.cpu(), wanted, rtol=1e-3, atol=5e-3)


def test_minilm():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    found, wanted = (SentenceTransformer(name, device=d).encode(TEXTS) for d in ("vyre", "cpu"))
    assert found == pytest.approx(wanted, abs=1e-5)
