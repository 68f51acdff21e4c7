"""Cases for attention of any shape, and for its gradients."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import vyre
from suites._compare import Case
from suites._hosts import Random, norm_error
from suites.fusion import softmax

BACK_ENDS = {
    "SDPA, cuDNN": "CUDNN_ATTENTION",
    "SDPA, flash": "FLASH_ATTENTION",
    "SDPA, efficient": "EFFICIENT_ATTENTION",
}
MOST_SCORES = 1 << 26  # That a reference holds at once.


def with_each_back_end(function: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    """Forms of a function that takes torch first, one for each of SDPA's fused kernels."""

    def restricted(back_end: str, torch: Any, *inputs: Any) -> Any:
        choosing = importlib.import_module("torch.nn.attention")
        with choosing.sdpa_kernel(getattr(choosing.SDPBackend, back_end)):
            return function(torch, *inputs)

    return {name: functools.partial(restricted, each) for name, each in BACK_ENDS.items()}


class Attention(NamedTuple):
    batch: int
    heads: int
    queries: int
    keys: int  # If it is causal, as many as queries: otherwise PyTorch hides other keys than vyre.
    width: int
    kind: Literal["plain", "causal", "masked"] = "plain"  # A mask is added to each head's scores.
    sharing: int = 1  # The heads of queries for each head of keys and values.

    def __str__(self) -> str:
        heads = f"{self.heads}" + (f"/{self.heads // self.sharing}" if self.sharing > 1 else "")
        keys = f" over {self.keys}" if self.keys != self.queries else ""
        return f"attention {self.batch}x{heads}x{self.queries}x{self.width}{keys} {self.kind}"

    def shrunk(self) -> Attention:
        queries, keys = (min(length, 16 + length % 8) for length in (self.queries, self.keys))
        batch, heads = min(self.batch, 2), min(self.heads, 2 * self.sharing)
        return self._replace(batch=batch, heads=heads, queries=queries, keys=keys)

    def case(self, name: str, dtype: str) -> Case:
        causal = self.kind == "causal"
        return Case(
            name,
            self._inputs(dtype),
            vyre.jit(lambda *inputs: vyre.attention(*inputs, causal=causal)),
            self._reference,
            peer_name="SDPA",
            operations=self._operations(matmuls=2),
            graphs=with_each_back_end(self._peer),
        )

    def gradient_case(self, name: str, dtype: str) -> Case:
        """The gradient of the sum of the result's squares, for q, k and v."""
        causal = self.kind == "causal"

        def loss(*inputs: vyre.Array) -> vyre.Array:
            y = vyre.attention(*inputs, causal=causal)
            return (y * y).sum()

        return Case(
            name,
            self._inputs(dtype),
            vyre.jit(lambda *inputs: vyre.grad(loss, (0, 1, 2))(*inputs)),
            self._reference_gradients,
            peer_name="SDPA",
            operations=self._operations(matmuls=7),  # Five go back, with the scores made again.
            graphs=with_each_back_end(self._peer_gradients),
            error=norm_error,  # The first queries' gradients are differences of near equals.
        )

    def _inputs(self, dtype: str) -> list[Random]:
        q = Random((self.batch, self.heads, self.queries, self.width), dtype)
        k = Random((self.batch, self.heads // self.sharing, self.keys, self.width), dtype)
        mask = Random((self.batch, 1, self.queries, self.keys), dtype)
        return [q, k, k, mask] if self.kind == "masked" else [q, k, k]

    def _operations(self, matmuls: int) -> int:
        """0 for a few queries, whose limit is the memory. Hidden scores do not count."""
        scores = self.batch * self.heads * self.queries * self.keys * (self.queries > 8)
        return matmuls * scores * self.width * (1 if self.kind == "causal" else 2)

    def _peer(self, torch: Any, *inputs: Any) -> Any:
        return torch.nn.functional.scaled_dot_product_attention(
            *inputs, is_causal=self.kind == "causal", enable_gqa=self.sharing > 1
        )

    def _peer_gradients(self, torch: Any, *inputs: Any) -> Any:
        variables = [x.detach().requires_grad_() for x in inputs[:3]]
        y = self._peer(torch, *variables, *inputs[3:])
        return torch.autograd.grad(y, variables, 2 * y.detach())

    def _parts(self, xp: Any, q: Any, k: Any, v: Any, mask: Any = None) -> Iterator[list[Any]]:
        """q, k, v and the softmax, a few heads at a time. The first two axes are the heads of
        keys, and the heads of queries that share one."""
        q = q.reshape(self.batch, -1, self.sharing, self.queries, self.width)
        k, v = k[:, :, None], v[:, :, None]
        step = max(1, MOST_SCORES // (self.sharing * self.queries * self.keys))
        for i in range(self.batch):
            for start in range(0, q.shape[1], step):
                part = [x[i, start : start + step] for x in (q, k, v)]
                scores = part[0] @ part[1].swapaxes(-1, -2) / math.sqrt(self.width)
                if self.kind == "causal":
                    scores = scores + xp.triu(xp.full_like(scores[0, 0], -math.inf), 1)
                yield [*part, softmax(xp, scores if mask is None else scores + mask[i])]

    def _reference(self, xp: Any, *inputs: Any) -> Any:
        parts = [weights @ v for _, _, v, weights in self._parts(xp, *inputs)]
        return xp.concatenate(parts).reshape(inputs[0].shape)

    def _reference_gradients(self, xp: Any, *inputs: Any) -> tuple[Any, ...]:
        parts = []
        for q, k, v, weights in self._parts(xp, *inputs):
            d_y = 2 * (weights @ v)
            d_weights = d_y @ v.swapaxes(-1, -2)
            mean = (d_weights * weights).sum(axis=-1, keepdims=True)
            d_scores = weights * (d_weights - mean) / math.sqrt(self.width)
            d_k, d_v = d_scores.swapaxes(-1, -2) @ q, weights.swapaxes(-1, -2) @ d_y
            parts.append((d_scores @ k, d_k.sum(axis=1), d_v.sum(axis=1)))
        gradients = zip(zip(*parts, strict=True), inputs[:3], strict=True)
        return tuple(xp.concatenate(each).reshape(x.shape) for each, x in gradients)
