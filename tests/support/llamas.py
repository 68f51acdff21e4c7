"""Writes Llama checkpoints with random weights, and computes their logits in NumPy."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

import checkpoint
import vyre
from config import read_config

Tensors = dict[str, np.ndarray]

SMOLLM2_135M = {
    "model_type": "llama",
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100000.0,
    "tie_word_embeddings": True,
    "eos_token_id": None,
}
LLAMA3_8B = SMOLLM2_135M | {
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "rope_theta": 500000.0,
    "tie_word_embeddings": False,
}
TINY = SMOLLM2_135M | {
    "vocab_size": 300,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 600,
    "tie_word_embeddings": False,
}
TEMPLATE = "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}<assistant>"


def _write_tokenizer(folder: Path, size: int) -> None:
    """Every byte, and as many pairs of them as fill the vocabulary."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    merges = list(itertools.islice(itertools.product(alphabet, repeat=2), size - len(alphabet)))
    words = {word: i for i, word in enumerate([*alphabet, *map("".join, merges)])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(words, merges))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE}))


def write(folder: Path, config: dict[str, Any]) -> Tensors:
    """Fills the folder, and gives the tensors that it holds."""
    (folder / "config.json").write_text(json.dumps(config))
    _write_tokenizer(folder, config["vocab_size"])
    random, tensors = np.random.default_rng(0), {}
    for parts in checkpoint.layout(read_config(folder)).values():
        for name, shape in parts.items():
            x = random.random(shape, np.float32) - 0.5
            x = x * (12 / shape[1]) ** 0.5 if len(shape) == 2 else x + 1
            tensors[name] = x.astype(np.float16)
    vyre.save_safetensors(folder / "model.safetensors", tensors, {"format": "pt"})
    return tensors


def logits(config: dict[str, Any], tensors: Tensors, tokens: Sequence[int]) -> np.ndarray:
    """For the token after each of these, in f32, with no cache."""
    count, heads = len(tokens), config["num_attention_heads"]
    width = config["hidden_size"] // heads
    angles = np.outer(np.arange(count), config["rope_theta"] ** -(np.arange(0, width, 2) / width))
    cos, sin = np.float32(np.cos(angles)), np.float32(np.sin(angles))
    future = np.triu(np.full((count, count), -np.inf, np.float32), 1)

    def weight(name: str) -> np.ndarray:
        return tensors[f"{name}.weight"].astype(np.float32)

    def norm(x: np.ndarray, name: str) -> np.ndarray:
        return x / np.sqrt((x * x).mean(1, keepdims=True) + config["rms_norm_eps"]) * weight(name)

    def by_head(x: np.ndarray) -> np.ndarray:
        x = x.reshape(count, -1, width).swapaxes(0, 1)
        return x.repeat(heads // len(x), axis=0)

    def turn(x: np.ndarray) -> np.ndarray:
        a, b = np.split(x, 2, axis=2)
        return np.concatenate([a * cos - b * sin, a * sin + b * cos], axis=2)

    x = weight("model.embed_tokens")[list(tokens)]
    for layer in (f"model.layers.{i}" for i in range(config["num_hidden_layers"])):
        normed = norm(x, f"{layer}.input_layernorm")
        q, k, v = (by_head(normed @ weight(f"{layer}.self_attn.{c}_proj").T) for c in "qkv")
        scores = turn(q) @ turn(k).swapaxes(1, 2) * width**-0.5 + future
        e = np.exp(scores - scores.max(2, keepdims=True))
        mixed = (e / e.sum(2, keepdims=True) @ v).swapaxes(0, 1).reshape(count, -1)
        x = x + mixed @ weight(f"{layer}.self_attn.o_proj").T
        normed = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (normed @ weight(f"{layer}.mlp.{part}_proj").T for part in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weight(f"{layer}.mlp.down_proj").T
    head = "model.embed_tokens" if config.get("tie_word_embeddings") else "lm_head"
    return norm(x, "model.norm") @ weight(head).T
