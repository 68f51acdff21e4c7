"""Keeps scaled_dot_product_attention whole, where PyTorch would split it into matmuls."""

from __future__ import annotations

import math
from typing import Any

import torch

from ._dynamo import hidden_from_dynamo

Tensor = torch.Tensor

_MOST_WIDTH = 1024
_ARGUMENTS = "Tensor q, Tensor k, Tensor v, Tensor? mask, bool causal, float scale"

_ours = torch.library.Library("vyre", "DEF")
_ours.define(f"attention({_ARGUMENTS}) -> Tensor")
_ours.define(f"attention_forward({_ARGUMENTS}) -> (Tensor, Tensor)")
_ours.define(
    f"attention_backward(Tensor grad, Tensor y, Tensor statistics, {_ARGUMENTS})"
    " -> (Tensor, Tensor, Tensor)"
)
_aten = torch.library.Library("aten", "IMPL")


def _attention_meta(q: Tensor, k: Tensor, v: Tensor, *_: Any) -> Tensor:
    """Tokens come before heads in memory, which is the order that the next layer wants."""
    batch, heads, length, _width = q.shape
    return q.new_empty(batch, length, heads, v.shape[-1]).transpose(1, 2)


def _attention_forward_meta(q: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    return _attention_meta(q, *rest), q.new_empty(*q.shape[:3], 2, dtype=torch.float32)


def _attention_backward_meta(*args: Any) -> tuple[Tensor, ...]:
    return tuple(map(torch.empty_like, args[3:6]))


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(*args: Any) -> Any:
        return torch.ops.vyre.attention_forward.default(*args)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Any) -> None:
        context.mark_non_differentiable(output[1])
        context.save_for_backward(*output, *inputs[:4])
        context.settings = inputs[4:]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, grad: Tensor, _: Tensor) -> Any:
        given = *context.saved_tensors, *context.settings
        return *torch.ops.vyre.attention_backward.default(grad, *given), None, None, None


def _fits(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, gqa: bool) -> bool:
    if not (q.ndim == k.ndim == v.ndim == 4 and q.dtype == k.dtype == v.dtype):
        return False
    (batch, heads, length, width), (batches, groups, keys, key_width) = q.shape, k.shape
    if mask is not None:
        scores = zip(reversed(mask.shape), (keys, length, heads, batch), strict=False)
        is_usable = mask.dtype in (torch.bool, q.dtype) and not mask.requires_grad and not causal
        if not is_usable or mask.ndim > 4 or not all(n == 1 or n == full for n, full in scores):
            return False
    return (
        q.dtype in (torch.float32, torch.float16, torch.bfloat16)
        and (batch, width) == (batches, key_width)
        and v.shape[:3] == (batch, groups, keys)
        and (heads == groups or (gqa and groups > 0 and heads % groups == 0))
        and 0 < width <= _MOST_WIDTH
        and 0 < v.shape[3] <= _MOST_WIDTH
        and keys > 0
    )


def _scaled_dot_product_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    is_fused = not dropout_p and torch.backends.cuda.flash_sdp_enabled()
    is_transformed = torch._C._are_functorch_transforms_active()
    if not is_fused or is_transformed or not _fits(q, k, v, attn_mask, is_causal, enable_gqa):
        if attn_mask is not None and attn_mask.dtype == torch.bool:
            attn_mask = torch.where(attn_mask, 0.0, -math.inf).to(q.dtype)
        return torch.ops.aten._scaled_dot_product_attention_math.default(
            q, k, v, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )[0]
    args = q, k, v, attn_mask, is_causal, 1 / math.sqrt(int(q.shape[3])) if scale is None else scale
    if torch.is_grad_enabled() and (q.requires_grad or k.requires_grad or v.requires_grad):
        return _Attention.apply(*args)[0]
    return torch.ops.vyre.attention.default(*args)


def register() -> None:
    _ours.impl("attention", _attention_meta, "Meta")
    _ours.impl("attention_forward", _attention_forward_meta, "Meta")
    _ours.impl("attention_backward", _attention_backward_meta, "Meta")
    for name in ("attention", "attention_forward", "attention_backward"):
        _ours.impl(name, torch.library.fallthrough_kernel, "Autograd")
    for key in ("AutogradPrivateUse1", "PrivateUse1"):
        _aten.impl(
            "scaled_dot_product_attention", hidden_from_dynamo(_scaled_dot_product_attention), key
        )
