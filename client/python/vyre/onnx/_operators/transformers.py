"""onnxruntime's fused operators, which its optimizer and its builder of language models write."""

from __future__ import annotations

import math
from typing import Literal

from ..._array import Array
from ..._creation import zeros
from ..._shaping import concatenate, split, stack
from .._table import operator
from .common import iota, op, positions, widened
from .elementwise import gelu
from .indexing import gather
from .nn import layer_normalization, rms_normalization


def _biased(x: Array, bias: Array | None) -> Array:
    return x if bias is None else x + bias


@operator("com.microsoft.Gelu", "com.microsoft.BiasGelu", typed_as=0)
def biased_gelu(x: Array, bias: Array | None = None) -> Array:
    return gelu(_biased(x, bias))


@operator("com.microsoft.FastGelu", typed_as=0)
def fast_gelu(x: Array, bias: Array | None = None) -> Array:
    return gelu(_biased(x, bias), approximate="tanh")


@operator("com.microsoft.QuickGelu", typed_as=0)
def quick_gelu(x: Array, *, alpha: float = 1.702) -> Array:
    return x * op("sigmoid", alpha * x)


@operator("com.microsoft.FusedMatMul", typed_as=0)
def fused_matmul(
    a: Array,
    b: Array,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: Literal[0] = 0,
    transBatchB: Literal[0] = 0,
) -> Array:
    a, b = (x.mT if turned and x.ndim > 1 else x for x, turned in ((a, transA), (b, transB)))
    return op("matmul", a, b) * alpha


@operator("com.microsoft.SkipLayerNormalization", typed_as=0)
def skip_layer_normalization(
    x: Array,
    skip: Array,
    scale: Array,
    shift: Array | None = None,
    bias: Array | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Array]:
    total = _biased(x + skip, bias)
    return [*layer_normalization(total, scale, shift, epsilon=epsilon), total]


@operator("com.microsoft.SkipSimplifiedLayerNormalization", typed_as=0)
def skip_rms_normalization(
    x: Array, skip: Array, scale: Array, bias: Array | None = None, *, epsilon: float = 1e-12
) -> list[Array]:
    total = _biased(x + skip, bias)
    factor = op("rsqrt", (widened(total) ** 2).mean(-1, keepdims=True) + epsilon)
    return [rms_normalization(total, scale, epsilon=epsilon), zeros(factor.shape), factor, total]


@operator("com.microsoft.EmbedLayerNormalization", typed_as=2)
def embed_layer_normalization(
    tokens: Array,
    segments: Array | None,
    token_table: Array,
    place_table: Array,
    segment_table: Array | None,
    scale: Array,
    shift: Array,
    mask: Array | None = None,
    places: Array | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: Literal[0, 1] = 1,
) -> list[Array]:
    """Its second result is the number of each sequence's tokens that are not padding."""
    batch, length = tokens.shape
    places = iota(length) if places is None else places
    total = gather(token_table, tokens) + gather(place_table, places)
    if segments is not None and segment_table is not None:
        total = total + gather(segment_table, segments)
    counts = zeros(batch, "i32") if mask is None else op("sum", (mask == 1).astype("i32"), axis=[1])
    return [layer_normalization(total, scale, shift, epsilon=epsilon)[0], counts, total]


def _by_head(x: Array, heads: int) -> Array:
    """As [batch, heads, tokens, width], if it is [batch, tokens, heads * width]."""
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def _by_token(x: Array) -> Array:
    batch, heads, tokens, width = x.shape
    return x.swapaxes(1, 2).reshape(batch, tokens, heads * width)


def _rotated(x: Array, cos: Array, sin: Array, starts: Array, interleaved: int) -> Array:
    return op("rope", x, widened(cos), widened(sin), starts, interleaved=bool(interleaved))


@operator("com.microsoft.RotaryEmbedding", typed_as=0)
def rotary_embedding(
    x: Array,
    places: Array,
    cos: Array,
    sin: Array,
    *,
    interleaved: int = 0,
    is_packed_batching: Literal[0] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1,
) -> Array:
    """`places` has each token's position, or only the first. onnxruntime ignores `scale`."""
    pairs = rotary_embedding_dim // 2 or cos.shape[1]
    y = _by_head(x, num_heads or x.shape[-1] // (2 * cos.shape[1]))
    batch, _, tokens, _ = y.shape
    if places.size == 1:
        places = places.reshape(()) + op("iota", shape=[batch, tokens], axis=1, dtype=places.dtype)
    rows = op("check_index", places.reshape(batch * tokens), length=len(cos), from_end=False)
    cos, sin = (op("gather", table[:, :pairs], rows) for table in (cos, sin))
    y = _rotated(y, cos, sin, iota(batch) * tokens, interleaved)
    return y if x.ndim == 4 else _by_token(y)


@operator("com.microsoft.GroupQueryAttention", most_outputs=3, typed_as=0)
def group_query_attention(
    q: Array,
    k: Array | None,
    v: Array | None,
    past_k: Array | None,
    past_v: Array | None,
    last_places: Array,
    total_length: int,
    cos: Array | None = None,
    sin: Array | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    do_rotary: int = 0,
    local_window_size: int = -1,
    rotary_interleaved: int = 0,
    scale: float = 0,
    smooth_softmax: Literal[-1, 0] = 0,
    softcap: Literal[0] = 0,
) -> list[Array]:
    """A cache grows to the total length, unless it has that much room already."""
    if k is None or v is None:
        heads = _by_head(q, num_heads + 2 * kv_num_heads)
        q, k, v = split(heads, [num_heads, num_heads + kv_num_heads], 1)
    q, k, v = _by_head(q, num_heads), _by_head(k, kv_num_heads), _by_head(v, kv_num_heads)
    batch, _, tokens, _ = q.shape
    # The first prompts of a batch all start at 0, and the shorter ones are padded at their ends.
    is_first = tokens == total_length
    starts = zeros(batch, "i32") if is_first else last_places.reshape(batch) + (1 - tokens)
    if do_rotary:
        if cos is None or sin is None:
            raise ValueError("it has do_rotary, and no cos_cache and sin_cache")
        q, k = (_rotated(x, cos, sin, starts, rotary_interleaved) for x in (q, k))

    def appended(past: Array | None, x: Array) -> Array:
        past = x[:, :, :0] if past is None else past
        room = max(total_length - past.shape[2], 0)
        return op(
            "kv_cache_append", op("pad", past, before=[0] * 4, after=[0, 0, room, 0]), x, starts
        )

    k, v, mask = appended(past_k, k), appended(past_v, v), None
    if local_window_size > 0:
        ages = starts.reshape(batch, 1, 1, 1) + positions(tokens, 2, 4) - iota(k.shape[2])
        mask = op("where", ages < local_window_size, 0.0, -math.inf).astype(q.dtype)
    y = op("attention", q, k, v, mask, starts, causal=True, scale=scale or None)
    return [_by_token(y), k, v]


@operator("com.microsoft.MultiHeadAttention", most_outputs=3, typed_as=0)
def multi_head_attention(
    q: Array,
    k: Array | None = None,
    v: Array | None = None,
    bias: Array | None = None,
    seen: Array | None = None,
    mask: Array | None = None,
    past_k: Array | None = None,
    past_v: Array | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000,
    scale: float = 0,
    unidirectional: int = 0,
) -> list[Array]:
    """`seen` is 0 for the keys that are padding, or else has the number of each sequence's keys."""
    if k is None or v is None:  # They are packed, as [batch, tokens, heads, 2 or 3, width].
        parts = [_by_token(x) for x in (q if k is None else k).transpose(3, 0, 2, 1, 4)]
        q, k, v = parts if k is None else (q, *parts)
    if bias is not None:
        biases = split(bias, [q.shape[-1], 2 * q.shape[-1]])
        q, k, v = (x if x.ndim == 4 else x + b for x, b in zip((q, k, v), biases, strict=True))
    q, k, v = (_by_head(x, num_heads) for x in (q, k, v))
    if unidirectional and q.shape[2] not in (1, k.shape[2]):
        raise ValueError("it is unidirectional, and so needs as many new keys as queries")
    if past_k is not None and past_v is not None:
        k, v = concatenate([past_k, k], 2), concatenate([past_v, v], 2)
    if seen is not None:
        batch, keys = len(q), k.shape[2]
        seen = iota(keys) < seen.reshape(batch, 1) if seen.ndim == 1 else seen > 0
        padding = op("where", seen.reshape(batch, 1, -1, keys), 0.0, float(mask_filter_value))
        mask = _biased(padding.astype(q.dtype), mask)
    y = op("attention", q, k, v, mask, causal=bool(unidirectional), scale=scale or None)
    return [_by_token(y), k, v]


@operator("com.microsoft.Attention", typed_as=0)
def projected_attention(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    seen: Array | None = None,
    past: Array | None = None,
    mask: Array | None = None,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000,
    past_present_share_buffer: Literal[0] = 0,
    qkv_hidden_sizes: list[int] | None = None,
    scale: float = 0,
    unidirectional: int = 0,
    outputs: int,
) -> list[Array]:
    """`weight` has the columns of q, k and v side by side, and `past` stacks keys and values."""
    widths = qkv_hidden_sizes or [weight.shape[-1] // 3] * 3
    q, k, v = split(_biased(op("matmul", x, weight), bias), [widths[0], sum(widths[:2])], -1)
    y, *present = multi_head_attention(
        *(q, k, v, None, seen, mask),
        *(() if past is None else past),
        num_heads=num_heads,
        mask_filter_value=mask_filter_value,
        scale=scale,
        unidirectional=unidirectional,
    )
    return [y, stack(present)] if outputs > 1 else [y]
