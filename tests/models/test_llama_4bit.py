"""A tiny Llama, exported by PyTorch and quantised to 4 bits by onnxruntime, beside onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnxruntime.quantization import QuantFormat
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from transformers import LlamaConfig, LlamaForCausalLM

import vyre.onnx

pytestmark = [pytest.mark.usefixtures("daemon"), pytest.mark.filterwarnings("ignore")]

CONFIG = LlamaConfig(
    vocab_size=500,
    hidden_size=128,
    intermediate_size=272,  # Its last block is not full.
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    initializer_range=0.1,
    attn_implementation="eager",
)


class Logits(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = LlamaForCausalLM(CONFIG)

    def forward(self, ids):
        # The mask that transformers would make for itself cannot be exported.
        mask = torch.triu(torch.full((ids.shape[1], ids.shape[1]), -1e30), 1)[None, None]
        return self.model(input_ids=ids, attention_mask=mask, use_cache=False).logits


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    torch.manual_seed(0)
    path, example = tmp_path_factory.mktemp("llama") / "model.onnx", torch.zeros(1, 5).long()
    names = {"input_names": ["ids"], "dynamic_axes": {"ids": {1: "tokens"}}}
    torch.onnx.export(Logits().eval(), (example,), path, opset_version=20, dynamo=False, **names)
    return onnx.version_converter.convert_version(onnx.load(path), 21).SerializeToString()


@pytest.mark.parametrize("is_symmetric", [True, False])
@pytest.mark.parametrize("form", [QuantFormat.QOperator, QuantFormat.QDQ])
def test_its_logits_are_onnxruntimes(exported, form, is_symmetric):
    is_qdq = form == QuantFormat.QDQ
    quantizer = MatMulNBitsQuantizer(
        onnx.load_from_string(exported),
        block_size=32,
        is_symmetric=is_symmetric,
        quant_format=form,
        op_types_to_quantize=("MatMul",) if is_qdq else ("MatMul", "Gather"),
    )
    quantizer.process()
    model = quantizer.model.model
    operators = [node.op_type for node in model.graph.node]
    assert operators.count("DequantizeLinear" if is_qdq else "MatMulNBits") == 15
    assert is_qdq or "GatherBlockQuantized" in operators

    # Otherwise onnxruntime rounds the activations of the QDQ form to 8 bits.
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    peer = onnxruntime.InferenceSession(model.SerializeToString(), options)
    prepared = vyre.onnx.prepare(model)
    for tokens in (1, 70):
        inputs = {"ids": np.random.default_rng(0).integers(0, CONFIG.vocab_size, (1, tokens))}
        (got,), (wanted,) = prepared.run(inputs), peer.run(None, inputs)
        print(f"{tokens} tokens: the logits differ by at most {abs(got - wanted).max():.1e}")
        np.testing.assert_allclose(got, wanted, atol=1e-4)
