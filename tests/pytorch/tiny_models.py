"""Small models of common architectures, with random weights, and inputs for each."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import transformers as hf

VOCABULARY = 96
Example = tuple[torch.nn.Module, dict[str, Any]]

_LAYERS = {"num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
_TEXT = {"vocab_size": VOCABULARY, "hidden_size": 32, **_LAYERS}
_DECODER = {**_TEXT, "num_key_value_heads": 2, "head_dim": 8, "initializer_range": 0.2}
_TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_BOTH_HALVES = {
    f"{half}_{name}": value
    for half in ("encoder", "decoder")
    for name, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 48}.items()
}


def text(length: int = 9) -> dict[str, Any]:
    """The first row is padded on the left."""
    mask = torch.ones(2, length, dtype=torch.int64)
    mask[0, :2] = 0
    return {"input_ids": torch.randint(3, VOCABULARY, (2, length)) * mask, "attention_mask": mask}


def _labelled_text() -> dict[str, Any]:
    inputs = text()
    return {**inputs, "labels": inputs["input_ids"].masked_fill(inputs["input_ids"] == 0, -100)}


def _images() -> dict[str, Any]:
    return {"pixel_values": torch.randn(2, 3, 32, 32), "labels": torch.tensor([1, 0])}


def _resnet(**more: Any) -> Any:
    return hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], **more)


def gpt2() -> Example:
    sizes = {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 32, "initializer_range": 0.2}
    config = hf.GPT2Config(vocab_size=VOCABULARY, **sizes, **_TOKENS)
    return hf.GPT2LMHeadModel(config), _labelled_text()


def bert() -> Example:
    return hf.BertForMaskedLM(hf.BertConfig(**_TEXT)), _labelled_text()


def llama() -> Example:
    return hf.LlamaForCausalLM(hf.LlamaConfig(**_DECODER, **_TOKENS)), _labelled_text()


def qwen3() -> Example:
    return hf.Qwen3ForCausalLM(hf.Qwen3Config(**_DECODER, **_TOKENS)), _labelled_text()


def gemma() -> Example:
    return hf.GemmaForCausalLM(hf.GemmaConfig(**_DECODER, **_TOKENS)), _labelled_text()


def t5() -> Example:
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 4}
    config = hf.T5Config(vocab_size=VOCABULARY, decoder_start_token_id=0, **sizes)
    return hf.T5ForConditionalGeneration(config), _labelled_text()


def whisper() -> Example:
    sizes = {"d_model": 32, "num_mel_bins": 8, "max_source_positions": 12, **_BOTH_HALVES}
    config = hf.WhisperConfig(vocab_size=VOCABULARY, decoder_start_token_id=1, **sizes, **_TOKENS)
    inputs = {"input_features": torch.randn(2, 8, 24), "labels": _labelled_text()["labels"]}
    return hf.WhisperForConditionalGeneration(config), inputs


def vit() -> Example:
    config = hf.ViTConfig(hidden_size=32, image_size=32, patch_size=8, **_LAYERS)
    return hf.ViTForImageClassification(config), _images()


def resnet() -> Example:
    return hf.ResNetForImageClassification(_resnet()), _images()


def convnext() -> Example:
    sizes = {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]}
    config = hf.ConvNextConfig(**sizes, layer_scale_init_value=0.5)
    return hf.ConvNextForImageClassification(config), _images()


def detr() -> Example:
    backbone = _resnet(out_features=["stage2"])
    config = hf.DetrConfig(backbone_config=backbone, d_model=32, num_queries=5, **_BOTH_HALVES)
    mask = torch.ones(2, 32, 32, dtype=torch.int64)
    mask[0, :, 20:] = 0
    inputs = {"pixel_values": torch.randn(2, 3, 32, 32), "pixel_mask": mask}
    return hf.DetrForObjectDetection(config), inputs


class _Recurrent(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(VOCABULARY, 16, padding_idx=0)
        self.lstm = torch.nn.LSTM(16, 12, num_layers=2, bidirectional=True, batch_first=True)
        self.gru = torch.nn.GRU(24, 8, batch_first=True)

    def forward(self, input_ids: torch.Tensor) -> dict[str, torch.Tensor]:
        outputs, (h, c) = self.lstm(self.embedding(input_ids))
        return {"logits": self.gru(outputs)[0], "h": h, "c": c}


def lstm() -> Example:
    return _Recurrent(), {"input_ids": text(4)["input_ids"]}


def unet() -> Example:
    from diffusers import UNet2DConditionModel

    model = UNet2DConditionModel(
        block_out_channels=(8, 16),
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=8,
        attention_head_dim=2,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        mid_block_type=None,
    )
    return model, {
        "sample": torch.randn(2, 4, 8, 8),
        "timestep": torch.tensor([10, 500]),
        "encoder_hidden_states": torch.randn(2, 3, 8),
    }


MODELS: dict[str, Callable[[], Example]] = {
    make.__name__: make
    for make in (
        gpt2,
        bert,
        llama,
        qwen3,
        gemma,
        t5,
        whisper,
        vit,
        resnet,
        convnext,
        detr,
        lstm,
        unet,
    )
}
