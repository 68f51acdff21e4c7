"""distilgpt2 in f32, exported to ONNX, beside PyTorch. Its embedding is larger than 128 MiB."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import vyre.onnx

pytestmark = pytest.mark.usefixtures("daemon")

NAME = "distilbert/distilgpt2"


class Logits(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(NAME, attn_implementation="eager")

    def forward(self, ids):
        # The mask that transformers would make for itself cannot be exported.
        mask = torch.triu(torch.full((ids.shape[1], ids.shape[1]), -1e30), 1)[None, None]
        return self.model(input_ids=ids, attention_mask=mask, use_cache=False).logits


@pytest.mark.filterwarnings("ignore")  # The exporter has many.
def test_its_logits_are_pytorchs(tmp_path):
    model, path = Logits().eval(), str(tmp_path / "model.onnx")
    # The first token is the embedding's last row.
    text = "<|endoftext|>The capital of France is"
    ids = AutoTokenizer.from_pretrained(NAME)(text, return_tensors="pt").input_ids
    with torch.no_grad():
        want = model.model(ids).logits.numpy()
        torch.onnx.export(model, (ids,), path, opset_version=17, dynamo=False)
    (got,) = vyre.onnx.prepare(path).run(ids.numpy())
    np.testing.assert_allclose(got, want, atol=2e-3)
