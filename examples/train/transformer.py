"""A small Llama over bytes: its weights, its loss, and its checkpoint."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import vyre
from vyre import Array

VOCABULARY = 256
EPS = 1e-5
ROPE_BASE = 1e4

# Each holds that matrix for every layer, so that the optimiser treats them in one batch.
MATRICES = ("qkv", "out", "gate", "up", "down")

Weights = dict[str, Array]


@dataclass(frozen=True)
class Config:
    layers: int = 6
    width: int = 384
    heads: int = 6
    context: int = 256
    dtype: str = "bf16"  # Of the matrix products. Weights and residuals are always f32.

    @property
    def hidden(self) -> int:
        return self.width * 8 // 3

    @property
    def head_width(self) -> int:
        return self.width // self.heads


def initial_weights(c: Config, random: np.random.Generator) -> dict[str, np.ndarray]:
    def normal(*shape: int, scale: float = 0.02) -> np.ndarray:
        return scale * random.standard_normal(shape, np.float32)

    residual = 0.02 / (2 * c.layers) ** 0.5  # So that all branches together start no larger.
    return {
        "embedding": normal(VOCABULARY, c.width),
        "attention_gain": np.ones((c.layers, c.width), np.float32),
        "qkv": normal(c.layers, 3 * c.width, c.width),
        "out": normal(c.layers, c.width, c.width, scale=residual),
        "mlp_gain": np.ones((c.layers, c.width), np.float32),
        "gate": normal(c.layers, c.hidden, c.width),
        "up": normal(c.layers, c.hidden, c.width),
        "down": normal(c.layers, c.width, c.hidden, scale=residual),
        "gain": np.ones(c.width, np.float32),
        "head": normal(VOCABULARY, c.width),
    }


def rope_tables(c: Config) -> tuple[np.ndarray, np.ndarray]:
    frequencies = ROPE_BASE ** -(np.arange(0, c.head_width, 2) / c.head_width)
    angles = np.outer(np.arange(c.context), frequencies).astype(np.float32)
    return np.cos(angles), np.sin(angles)


def loss(w: Weights, c: Config, windows: Array) -> Array:
    """The mean cross-entropy of each byte of each window, given the bytes before it."""
    turns = [vyre.array(table) for table in rope_tables(c)]
    qkv, out, gate, up, down, head = (w[name].astype(c.dtype) for name in (*MATRICES, "head"))

    def normed(x: Array, gain: Array) -> Array:
        return vyre.rms_norm(x, gain, eps=EPS).astype(c.dtype)

    def attend(joined: Array) -> Array:
        q, k, v = joined.reshape(len(windows), c.context, 3, c.heads, -1).transpose(2, 0, 3, 1, 4)
        q, k = (vyre.rope(x, *turns, interleaved=False) for x in (q, k))
        return vyre.attention(q, k, v, causal=True).swapaxes(1, 2).reshape(-1, c.width)

    x = vyre.embedding(w["embedding"], windows[:, :-1].flatten())
    for i in range(c.layers):
        x = x + attend(normed(x, w["attention_gain"][i]) @ qkv[i].T) @ out[i].T
        y = normed(x, w["mlp_gain"][i])
        x = x + vyre.swiglu(y @ gate[i].T, y @ up[i].T) @ down[i].T
    logits = normed(x, w["gain"]) @ head.T
    return vyre.cross_entropy(logits.astype("f32"), windows[:, 1:].flatten()).mean()


def _tensors(weights: Weights, c: Config) -> dict[str, np.ndarray]:
    w = {name: x.numpy() for name, x in weights.items()}
    w["q"], w["k"], w["v"] = np.split(w["qkv"], 3, axis=1)
    layer = {
        "input_layernorm": w["attention_gain"],
        "post_attention_layernorm": w["mlp_gain"],
        "self_attn.o_proj": w["out"],
        **{f"self_attn.{name}_proj": w[name] for name in "qkv"},
        **{f"mlp.{name}_proj": w[name] for name in ("gate", "up", "down")},
    }
    return {
        "model.embed_tokens.weight": w["embedding"],
        "model.norm.weight": w["gain"],
        "lm_head.weight": w["head"],
        **{f"model.layers.{i}.{k}.weight": v[i] for k, v in layer.items() for i in range(c.layers)},
    }


def _tokenizer() -> dict[str, Any]:
    """Each byte is its own token. The format spells those that do not print from U+0100 on."""
    hidden = [*range(33), *range(127, 161), 173]
    tokens = {chr(256 + hidden.index(i) if i in hidden else i): i for i in range(VOCABULARY)}
    by_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    model = {"type": "BPE", "vocab": tokens, "merges": []}
    return {"added_tokens": [], "pre_tokenizer": by_bytes, "model": model, "decoder": by_bytes}


def save(folder: Path, weights: Weights, c: Config) -> None:
    """Writes a checkpoint that examples/llama and transformers can load."""
    config = {
        "model_type": "llama",
        "vocab_size": VOCABULARY,
        "hidden_size": c.width,
        "intermediate_size": c.hidden,
        "num_hidden_layers": c.layers,
        "num_attention_heads": c.heads,
        "max_position_embeddings": c.context,
        "rms_norm_eps": EPS,
        "rope_theta": ROPE_BASE,
        "bos_token_id": None,
        "eos_token_id": None,
    }
    vyre.save_safetensors(folder / "model.safetensors", _tensors(weights, c), {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    (folder / "tokenizer.json").write_text(json.dumps(_tokenizer()) + "\n")
