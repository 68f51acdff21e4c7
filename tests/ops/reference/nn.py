"""The nn family."""

import math

import numpy as np

from .common import OPS, given, op, rows, swapped
from .core import erf, topk


def mean(x):
    return x.mean(-1, keepdims=True)


@op
def relu(x):
    return np.maximum(x, 0)


@op
def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@op
def silu(x):
    return x * sigmoid(x)


@op
def gelu(x, approximate=False):
    if approximate:
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + erf(x / math.sqrt(2)))


@op
def leaky_relu(x, alpha=0.01):
    return np.where(x > 0, x, alpha * x)


@op
def leaky_relu_sq(x, alpha=0.5):
    return leaky_relu(x, alpha) ** 2


@op
def log_softmax(x, axis=-1):
    z = x - x.max(axis, keepdims=True, initial=-np.inf)
    return z - np.log(np.exp(z).sum(axis, keepdims=True))


@op
def softmax(x, axis=-1):
    return np.exp(log_softmax(x, axis))


@op
def rms_norm(x, weight=None, eps=1e-5):
    return x / np.sqrt(mean(x * x) + eps) * given(weight, 1)


@op
def layer_norm(x, weight=None, bias=None, eps=1e-5):
    normed = (x - mean(x)) / np.sqrt(x.var(-1, keepdims=True) + eps)
    return normed * given(weight, 1) + given(bias, 0)


@op
def group_norm(x, groups, weight=None, bias=None, eps=1e-5):
    grouped = x.reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
    y = layer_norm(grouped, eps=eps).reshape(x.shape).swapaxes(1, -1)
    y = (y * given(weight, 1) + given(bias, 0)).swapaxes(1, -1)
    return y, grouped.mean(-1), 1 / np.sqrt(grouped.var(-1) + eps)


@op
def gated_rms_norm(x, gate, weight=None, eps=1e-5):
    return rms_norm(x, weight, eps) * silu(gate)


@op
def l2_norm(x, eps=1e-6):
    return x / np.sqrt((x * x).sum(-1, keepdims=True) + eps)


def activated(x, activation):
    return x if activation == "none" else OPS[activation](x)


@op
def linear(x, weight, bias=None, activation="none", transposed=False):
    return activated(x @ (weight.T if transposed else weight) + given(bias, 0), activation)


@op
def rms_norm_linear(x, weight, bias=None, eps=1e-5):
    return linear(rms_norm(x, eps=eps), weight, bias)


@op
def mlp_4x_leaky_sq(x, w1, w2, b1=None, b2=None):
    return linear(leaky_relu_sq(linear(x, w1, b1)), w2, b2)


OPS["logit_softcap"] = lambda x, cap=30: cap * np.tanh(x / cap)
OPS["swiglu"] = lambda gate, up: silu(gate) * up
OPS["sigmoid_gate"] = lambda gate, branch: sigmoid(gate) * branch
OPS["skip_gate"] = lambda gate, branch, skip: skip + sigmoid(gate) * (branch - skip)
OPS["parallel_residual_block"] = lambda x, attn_out, mlp_out: x + attn_out + mlp_out
OPS["gated_mlp"] = lambda x, w_gate, w_up, w_down: (silu(x @ w_gate) * (x @ w_up)) @ w_down
OPS["embedding"] = lambda table, tokens: table[tokens]
OPS["qk_gain"] = lambda q, gain: q * gain[:, None, None]
OPS["attention_head_to_token"] = OPS["attention_token_to_head"] = lambda input: input.swapaxes(1, 2)
OPS["moe_combine"] = lambda x, weights: np.einsum("...kd,...k->...d", x, weights)


def windows(x, size, stride, padding, dilation, fill):
    """[N,C,Ho,Wo,Kh,Kw]"""
    size, stride, padding, dilation = (np.resize(v, 2) for v in (size, stride, padding, dilation))
    x = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)], constant_values=fill)
    view = np.lib.stride_tricks.sliding_window_view(x, dilation * (size - 1) + 1, (2, 3))
    return view[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


@op
def conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    patches = np.split(windows(x, weight.shape[2:], stride, padding, dilation, 0), groups, 1)
    pairs = zip(patches, np.split(weight, groups), strict=True)
    y = np.concatenate([np.einsum("nchwij,ocij->nohw", p, w) for p, w in pairs], 1)
    return y if bias is None else y + bias[:, None, None]


def pool(function):
    def pooled(x, size, stride=None, padding=0):
        return function(windows(x, size, given(stride, size), padding, 1, np.nan), (-2, -1))

    return pooled


OPS |= {"max_pool2d": pool(np.nanmax), "avg_pool2d": pool(np.nanmean)}


@op
def causal_conv1d(x, weight, bias=None, state=None, activation="none"):
    taps, length = weight.shape[1], x.shape[2]
    z = np.concatenate([given(state, np.zeros((*x.shape[:2], taps - 1))), x], 2)
    y = sum(weight[:, j, None] * z[:, :, j : j + length] for j in range(taps))
    y = activated(y if bias is None else y + bias[:, None], activation)
    return y if state is None else (y, z[:, :, length:])


def one_hot(targets, classes):
    return targets[..., None] == np.arange(classes)


@op
def cross_entropy(logits, targets):
    return -np.where(one_hot(targets, logits.shape[-1]), log_softmax(logits), 0).sum(-1)


def for_each_head(x, q):
    return np.repeat(x, q.shape[1] // x.shape[1], 1)


def attention_scores(q, k, mask=None, offsets=None, causal=False, offset=None, scale=None):
    (*_, queries, width), keys = q.shape, k.shape[2]
    scores = given(scale, 1 / math.sqrt(width)) * q @ swapped(for_each_head(k, q)) + given(mask, 0)
    if causal:
        shift = given(offset, keys - queries) if offsets is None else offsets[:, None, None, None]
        scores = np.where(np.arange(keys) > np.arange(queries)[:, None] + shift, -np.inf, scores)
    return scores


@op
def attention(q, k, v, **scoring):
    return np.nan_to_num(softmax(attention_scores(q, k, **scoring))) @ for_each_head(v, q)


@op
def attention_forward(q, k, v, **scoring):
    scores = attention_scores(q, k, **scoring)
    greatest = np.nan_to_num(scores.max(-1, initial=-np.inf), neginf=0)
    total = np.exp(scores - greatest[..., None]).sum(-1)
    return attention(q, k, v, **scoring), np.stack([greatest, total], -1)


@op
def attention_backward(q, k, v, y, statistics, grad_out, **scoring):
    def over_heads(x):
        return x.reshape(*k.shape[:2], q.shape[1] // k.shape[1], *x.shape[2:]).sum(2)

    scores, scale = attention_scores(q, k, **scoring), scoring.get("scale", q.shape[3] ** -0.5)
    weights = np.nan_to_num(np.exp(scores - statistics[..., :1]) / statistics[..., 1:])
    dots = grad_out @ swapped(for_each_head(v, q))
    slopes = scale * weights * (dots - (y * grad_out).sum(-1, keepdims=True))
    grad_k, grad_v = swapped(slopes) @ q, swapped(weights) @ grad_out
    return slopes @ for_each_head(k, q), over_heads(grad_k), over_heads(grad_v)


@op
def rope(x, cos, sin, offsets=None, offset=0, interleaved=True):
    if offsets is not None:
        each = zip(x, offsets, strict=True)
        return np.stack([rope(one, cos, sin, None, int(at), interleaved) for one, at in each])
    at, pairs = offset + np.arange(x.shape[-2]), np.arange(cos.shape[1])
    c, s = cos[at], sin[at]
    first, second = (2 * pairs, 2 * pairs + 1) if interleaved else (pairs, pairs + len(pairs))
    y, a, b = x.copy(), x[..., first], x[..., second]
    y[..., first], y[..., second] = a * c - b * s, a * s + b * c
    return y


@op
def kv_cache_append(cache, chunk, offsets=None, offset=None):
    y = cache.copy()
    for i, start in enumerate(given(offsets, [offset] * len(cache))):
        y[i, :, start : start + chunk.shape[2]] = chunk[i]
    return y


@op
def mla_decode(q, kv_cache, kr_cache, w_uk, w_uv, scale=None):
    keys = [np.hstack([k, kr_cache]) for k in np.split(kv_cache @ w_uk, len(q), 1)]
    values = np.split(kv_cache @ w_uv, len(q), 1)
    y = attention(q[None, :, None], np.array([keys]), np.array([values]), scale=scale)
    return y[0, :, 0]


@op
def gated_delta(q, k, v, decay_log, beta_logits, state, eps=1e-6):
    q, k = (np.repeat(l2_norm(x, eps), v.shape[2] // x.shape[2], 2) for x in (q, k))
    y = np.empty_like(v)
    for t in range(v.shape[1]):
        state = state * np.exp(decay_log[:, t, :, None, None])
        surprise = v[:, t] - np.einsum("bhd,bhde->bhe", k[:, t], state)
        state += np.einsum("bhd,bhe,bh->bhde", k[:, t], surprise, sigmoid(beta_logits[:, t]))
        y[:, t] = np.einsum("bhd,bhde->bhe", q[:, t], state) / math.sqrt(q.shape[3])
    return y, state


@op
def moe_gate(scores, k, normalize=False):
    indices = topk(scores, k)[1]
    weights = np.take_along_axis(softmax(scores), indices, -1)
    return weights / (weights.sum(-1, keepdims=True) if normalize else 1), indices


def slope(function, x, **attributes):
    """By a difference to the left, of second order, so that relu's at 0 is 0."""
    h = 1e-6 * np.where(x > 0, -1, 1) * np.maximum(abs(x), 1)
    at = [function(x - i * h, **attributes) for i in range(3)]
    return (3 * at[0] - 4 * at[1] + at[2]) / (2 * h)


def backward(function):
    return lambda input, grad_out, **attributes: grad_out * slope(function, input, **attributes)


DIFFERENTIATED = ("relu", "sigmoid", "silu", "gelu", "leaky_relu_sq", "logit_softcap")
OPS |= {f"{name}_backward": backward(OPS[name]) for name in DIFFERENTIATED}
OPS["qk_gain_backward"] = lambda gain, grad_out: grad_out * gain[:, None, None]


@op
def softmax_backward(output, grad_out, axis=-1):
    return output * (grad_out - (grad_out * output).sum(axis, keepdims=True))


@op
def swiglu_backward(gate, up, grad_out):
    return grad_out * up * slope(silu, gate), grad_out * silu(gate)


@op
def skip_gate_backward(gate, branch, skip, grad_out):
    return grad_out * slope(sigmoid, gate) * (branch - skip)


@op
def ln_scale_backward(input, scale, grad_out):
    return grad_out * scale, rows(grad_out * input).sum(0)


@op
def layer_norm_backward(input, grad_out, weight=None, eps=1e-5):
    n, d = layer_norm(input, eps=eps), grad_out * given(weight, 1)
    grad_in = (d - mean(d) - n * mean(d * n)) / np.sqrt(input.var(-1, keepdims=True) + eps)
    return grad_in, rows(grad_out * n).sum(0), rows(grad_out).sum(0)


@op
def rms_norm_backward(input, grad_out, weight=None, eps=1e-5):
    n, d = rms_norm(input, eps=eps), grad_out * given(weight, 1)
    return (d - n * mean(d * n)) / np.sqrt(mean(input**2) + eps), rows(grad_out * n).sum(0)


@op
def cross_entropy_backward(logits, targets, grad_out):
    hot = one_hot(targets, logits.shape[-1])
    return (grad_out * hot.any(-1))[..., None] * (softmax(logits) - hot)


@op
def mlp_backward(x, w1, w2, grad_out, b1=None):
    return (grad_out @ w2.T * slope(leaky_relu_sq, linear(x, w1, b1))) @ w1.T


@op
def rope_backward(grad_out, cos, sin, **rest):
    return rope(grad_out, cos, -sin, **rest)
