"""A Llama with random weights in PyTorch: as a plain formula in f32, and as transformers' model."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any

import checkpoint
from config import Config
from suites._hosts import Random, TorchHost

# With smaller scores attention is nearly an average, and the logits hardly depend on it.
QUERY_GAIN = 2


def random_tensors(host: TorchHost, config: Config) -> dict[str, Any]:
    """In bf16 on the host's device, by a checkpoint's names."""

    def tensor(name: str, shape: tuple[int, ...]) -> Any:
        if len(shape) == 1:
            return host.random(Random(shape, "bf16", mean=1, deviation=0.1))
        deviation = shape[1] ** -0.5 * (QUERY_GAIN if "q_proj" in name else 1)
        return host.random(Random(shape, "bf16", deviation=1 if "embed" in name else deviation))

    arrays = checkpoint.layout(config).values()
    return {name: tensor(name, shape) for parts in arrays for name, shape in parts.items()}


def logits(torch: Any, c: Config, tensors: dict[str, Any], tokens: Sequence[int], rows: int) -> Any:
    """For the token after each of the last `rows` of these, with no cache."""
    nn, embedding, count = torch.nn.functional, tensors[checkpoint.EMBEDDING], len(tokens)
    frequencies = torch.tensor([float(each) for each in c.frequencies], dtype=torch.float64)
    angles = torch.arange(count)[:, None] * frequencies
    cos, sin = (x.float().to(embedding.device) for x in (angles.cos(), angles.sin()))
    future = torch.full((count, count), -torch.inf, device=embedding.device).triu(1)

    def linear(x: Any, name: str) -> Any:
        return x @ tensors[f"{name}.weight"].float().T

    def norm(x: Any, name: str) -> Any:
        return x * ((x * x).mean(1, keepdim=True) + c.eps).rsqrt() * tensors[f"{name}.weight"]

    def by_head(x: Any) -> Any:
        x = x.reshape(count, -1, c.head_width).transpose(0, 1)
        return x.repeat_interleave(c.heads // len(x), dim=0)

    def turn(x: Any) -> Any:
        a, b = x.chunk(2, dim=2)
        return torch.cat([a * cos - b * sin, a * sin + b * cos], dim=2)

    x = embedding[torch.tensor(tokens, device=embedding.device)].float()
    for layer in (f"model.layers.{i}" for i in range(c.layers)):
        normed = norm(x, f"{layer}.input_layernorm")
        q, k, v = (by_head(linear(normed, f"{layer}.self_attn.{part}_proj")) for part in "qkv")
        weights = (turn(q) @ turn(k).transpose(1, 2) * c.head_width**-0.5 + future).softmax(2)
        mixed = (weights @ v).transpose(0, 1).reshape(count, -1)
        x = x + linear(mixed, f"{layer}.self_attn.o_proj")
        normed = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (linear(normed, f"{layer}.mlp.{part}_proj") for part in ("gate", "up"))
        x = x + linear(nn.silu(gate) * up, f"{layer}.mlp.down_proj")
    return linear(norm(x[-rows:], "model.norm"), "lm_head")


def in_transformers(host: TorchHost, settings: dict[str, Any], tensors: dict[str, Any]) -> Any:
    """A model that uses these very tensors, and so takes no time to initialise."""
    transformers = importlib.import_module("transformers")
    config = transformers.LlamaConfig.from_dict(dict(settings))
    with host.xp.device("meta"):
        model = transformers.LlamaForCausalLM(config)
    model.load_state_dict(tensors, assign=True)
    # Its frequencies are no part of a checkpoint.
    model.model.rotary_emb = type(model.model.rotary_emb)(config).to(host.device)
    return model.eval()
