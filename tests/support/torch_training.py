"""The model and optimisers of examples/train in eager PyTorch, with its fused kernels."""

from __future__ import annotations

import numpy as np
import torch
from torch.nn import functional

import training
import transformer
from transformer import MATRICES, Config


def _orthogonalize(x: torch.Tensor) -> torch.Tensor:
    if x.shape[1] > x.shape[2]:
        return _orthogonalize(x.mT).mT
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


class Trainer:
    def __init__(self, config: Config, initial: dict[str, np.ndarray], device: str) -> None:
        self._config, self._device = config, device
        self._dtype = torch.bfloat16 if config.dtype == "bf16" else torch.float32
        w = self._weights = {
            name: torch.tensor(x, device=device, requires_grad=True) for name, x in initial.items()
        }
        self._velocities = {name: torch.zeros_like(w[name]) for name in MATRICES}
        others = [x for name, x in w.items() if name not in MATRICES]
        self._adam = torch.optim.AdamW(others, betas=training.ADAM_BETAS, fused=True)
        cos, sin = transformer.rope_tables(config)
        tables = np.hstack([cos, cos]), np.hstack([-sin, sin])
        self._cos, self._sin = (torch.tensor(x).to(device, self._dtype) for x in tables)

    def _normed(self, x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
        return functional.rms_norm(x, gain.shape, gain, transformer.EPS).to(self._dtype)

    def _attend(self, joined: torch.Tensor) -> torch.Tensor:
        c = self._config
        q, k, v = (x.transpose(1, 2) for x in joined.unflatten(2, (3, c.heads, -1)).unbind(2))
        q, k = (x * self._cos + x.roll(c.head_width // 2, 3) * self._sin for x in (q, k))
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return y.transpose(1, 2).flatten(2)

    def _loss(self, windows: torch.Tensor) -> torch.Tensor:
        w, linear = self._weights, functional.linear
        x = functional.embedding(windows[:, :-1], w["embedding"])
        stacks = [w["attention_gain"], w["mlp_gain"], *(w[k].to(self._dtype) for k in MATRICES)]
        for attention_gain, mlp_gain, qkv, out, gate, up, down in zip(*stacks, strict=True):
            x = x + linear(self._attend(linear(self._normed(x, attention_gain), qkv)), out)
            y = self._normed(x, mlp_gain)
            x = x + linear(functional.silu(linear(y, gate)) * linear(y, up), down)
        logits = linear(self._normed(x, w["gain"]), w["head"].to(self._dtype))
        return functional.cross_entropy(logits.float().flatten(0, 1), windows[:, 1:].flatten())

    @torch.no_grad()
    def _muon(self, name: str, rate: float) -> None:
        weight, velocity = self._weights[name], self._velocities[name]
        torch.add(weight.grad, velocity, alpha=training.MUON_MOMENTUM, out=velocity)
        ahead = weight.grad.add_(velocity, alpha=training.MUON_MOMENTUM).to(self._dtype)
        aspect = max(1, weight.shape[1] / weight.shape[2]) ** 0.5
        weight.sub_(_orthogonalize(ahead), alpha=rate * aspect)
        weight.grad = None

    def step(self, windows: np.ndarray, _number: int, pace: float) -> torch.Tensor:
        loss = self._loss(torch.from_numpy(windows).to(self._device, non_blocking=True).long())
        loss.backward()
        for name in MATRICES:
            self._muon(name, pace * training.MUON_RATE)
        self._adam.param_groups[0]["lr"] = pace * training.ADAM_RATE
        self._adam.step()
        self._adam.zero_grad()
        return loss.detach()
