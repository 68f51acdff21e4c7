"""A Llama with random weights in PyTorch: as a plain formula in f32, and as transformers' model."""

from __future__ import annotations

import importlib
import math
from collections.abc import Sequence
from typing import Any

import checkpoint
import vyre
from config import Config
from suites import _llama
from suites._hosts import TorchHost


class Weights:
    """In bf16 on the host's device. All are views of `flat`, so that one handle can share them."""

    def __init__(self, host: TorchHost, config: Config, flat: Any = None) -> None:
        """Without another's `flat`, they are random."""
        self._host, self.config, torch = host, config, host.xp
        data, layout = _llama.distributions(config), checkpoint.layout(config)
        size = sum(math.prod(each.shape) for each in data.values())
        is_new = flat is None
        self.flat = torch.empty(size, dtype=torch.bfloat16, device=host.device) if is_new else flat
        self.joined: dict[str, Any] = {}  # By the example's names.
        self.tensors: dict[str, Any] = {}  # By a checkpoint's names.
        wholes = self.flat.split([sum(map(math.prod, parts.values())) for parts in layout.values()])
        for (name, parts), whole in zip(layout.items(), wholes, strict=True):
            shapes = list(parts.values())
            self.joined[name] = whole.view(-1, *shapes[0][1:])
            pieces = self.joined[name].split([shape[0] for shape in shapes])
            self.tensors.update(zip(parts, pieces, strict=True))
        if is_new:
            for name, tensor in self.tensors.items():
                tensor.copy_(host.random(data[name]))
            host.synchronize()

    def on_vyre(self) -> dict[str, vyre.Array]:
        return {name: self._host.to_vyre(x, "bf16") for name, x in self.joined.items()}

    def turns(self, count: int) -> tuple[Any, Any]:
        """The cosines and sines of so many positions, in f32."""
        torch, device = self._host.xp, self._host.device
        frequencies = torch.tensor(list(map(float, self.config.frequencies)), dtype=torch.float64)
        angles = torch.arange(count)[:, None] * frequencies
        return angles.cos().float().to(device), angles.sin().float().to(device)

    def worst_choice(self, prompt: Sequence[int], stream: Sequence[int]) -> float:
        wanted = logits(self._host.xp, self, [*prompt, *stream[:-1]], len(stream))
        return _llama.worst_choice(wanted.cpu().numpy(), stream)


def logits(torch: Any, weights: Weights, tokens: Sequence[int], rows: int) -> Any:
    """For the token after each of the last `rows` of these, with no cache."""
    c, tensors = weights.config, weights.tensors
    nn, embedding, count = torch.nn.functional, tensors[checkpoint.EMBEDDING], len(tokens)
    cos, sin = weights.turns(count)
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
    return linear(norm(x[-rows:], "model.norm"), "model.embed_tokens" if c.tied else "lm_head")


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
