"""A Llama in plain PyTorch whose cache and shapes are static, so that a graph can hold a step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from suites._hosts import TorchHost
from suites._torch_llama import Weights

HIDDEN_SCORE = -1e4  # Finite, so that a kernel's tile of hidden keys cannot give NaN.


class StaticLlama:
    """One greedy stream, in bf16."""

    def __init__(self, host: TorchHost, weights: Weights, context: int) -> None:
        self._torch, self._weights, c = host.xp, weights, weights.config
        torch, like = host.xp, {"dtype": host.xp.bfloat16, "device": host.device}
        cos, sin = weights.turns(context)
        self._cos = torch.cat([cos, cos], 1).to(**like)
        self._sin = torch.cat([-sin, sin], 1).to(**like)
        self._future = torch.full((context, context), HIDDEN_SCORE).triu(1).to(**like)
        # For each layer, the heads of keys and then of values.
        self._caches = torch.zeros((c.layers, 2 * c.groups, context, c.head_width), **like)
        self.tokens = torch.zeros(context, dtype=torch.int64, device=host.device)

    def prefill(self, prompt: Sequence[int]) -> None:
        torch, attention = self._torch, self._torch.nn.attention
        self.tokens[: len(prompt)] = torch.tensor(prompt)
        # It is not timed, and cuDNN would compile a kernel for each length.
        with attention.sdpa_kernel(attention.SDPBackend.MATH):
            self.take_in(torch.arange(len(prompt), device=self.tokens.device))

    def take_in(self, positions: Any) -> None:
        """Puts the tokens at these positions into the cache, and picks the one after the last."""
        torch, nn = self._torch, self._torch.nn.functional
        c, w, count = self._weights.config, self._weights.joined, len(positions)

        def project_normed(x: Any, gain: Any, weight: Any) -> Any:
            return nn.linear(nn.rms_norm(x, gain.shape, gain, c.eps), weight)

        cos, sin = self._cos[positions], self._sin[positions]
        mask = self._future[positions].repeat(c.heads // c.groups, 1)[None, None]
        x = w["embedding"][self.tokens[positions]]
        for i, cache in enumerate(self._caches):
            qkv = project_normed(x, w[f"{i}.attention_gain"], w[f"{i}.qkv"])
            heads = qkv.view(count, -1, c.head_width).transpose(0, 1)
            turned = heads[: -c.groups]
            torch.addcmul(turned * cos, turned.roll(c.head_width // 2, 2), sin, out=turned)
            cache.index_copy_(1, positions, heads[c.heads :])
            # The heads that share keys become one head's queries, so the cache is not repeated.
            q = heads[: c.heads].reshape(1, c.groups, -1, c.head_width)
            mixed = nn.scaled_dot_product_attention(q, *cache[None].chunk(2, 1), mask)
            mixed = mixed.reshape(c.heads, count, -1).transpose(0, 1).reshape(count, -1)
            x.addmm_(mixed, w[f"{i}.out"].T)
            gate, up = project_normed(x, w[f"{i}.mlp_gain"], w[f"{i}.gate_up"]).chunk(2, 1)
            x.addmm_(nn.silu(gate) * up, w[f"{i}.down"].T)
        logits = project_normed(x[-1:], w["gain"], w.get("head", w["embedding"]))
        self.tokens.index_copy_(0, positions[-1:] + 1, logits.argmax(1))
