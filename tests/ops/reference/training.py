"""The random, optim and quant families."""

import math

import numpy as np

from .common import OPS, op, rows, swapped
from .core import argsort
from .nn import linear, softmax


def philox(counter, key):
    words, keys = [counter % 2**32, counter >> 32, 0, 0], [key % 2**32, key >> 32]
    for _ in range(10):
        high0, low0 = divmod(0xD2511F53 * words[0], 2**32)
        high1, low1 = divmod(0xCD9E8D57 * words[2], 2**32)
        words = [high1 ^ words[1] ^ keys[0], low1, high0 ^ words[3] ^ keys[1], low0]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return words


def uniform(n, seed):
    return (philox(n // 4, seed)[n % 4] >> 8) / 2**24


def normal(n, seed):
    radius = math.sqrt(-2 * math.log(uniform(n & ~1, seed) + 2**-24))
    return radius * (math.sin if n % 2 else math.cos)(2 * math.pi * uniform(n | 1, seed))


def stream(element):
    def drawn(shape, seed=0, offset=0):
        return np.reshape([element(offset + i, seed) for i in range(int(np.prod(shape)))], shape)

    return drawn


OPS |= {"random_uniform": stream(uniform), "random_normal": stream(normal)}


@op
def sample(logits, u, temperature=1, top_k=0, top_p=1):
    def pick(row, at):
        order = argsort(row, descending=True)[: top_k or None]
        if temperature == 0:
            return order[0]
        running = np.cumsum(softmax(row[order] / temperature))
        running = running[: np.searchsorted(running, top_p) + 1]
        return order[np.searchsorted(running, at * running[-1], side="right")]

    return np.reshape(list(map(pick, rows(logits), u.flat)), u.shape)


@op
def adamw_step(params, grads, m, v, lr, step, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.01):
    m, v = beta1 * m + (1 - beta1) * grads, beta2 * v + (1 - beta2) * grads**2
    c1, c2 = (1 - beta**step if step else 1 for beta in (beta1, beta2))
    return params * (1 - lr * weight_decay) - lr * (m / c1) / (np.sqrt(v / c2) + eps), m, v


@op
def newton_schulz(x, steps=5, normalize=True):
    x = x / (np.linalg.norm(x, axis=(-2, -1), keepdims=True) + 1e-7) if normalize else x
    for _ in range(steps):
        a = x @ swapped(x)
        x = 3.4445 * x + (-4.775 * a + 2.0315 * a @ a) @ x
    return x


def muon(by_aspect, direction):
    def step(params, grads, momentum_buf, lr, momentum):
        lr *= math.sqrt(max(1, params.shape[0] / max(params.shape[1], 1))) if by_aspect else 1
        velocity = momentum * momentum_buf + grads
        return params - lr * direction(grads + momentum * velocity), velocity

    return step


OPS["ema_apply"] = lambda ema, theta, decay: decay * ema + (1 - decay) * theta
OPS["muon_update"], OPS["muoneq_r"] = muon(False, np.asarray), muon(True, np.asarray)
OPS["muon_step"] = muon(True, newton_schulz)


@op
def quantize_int8(x):
    x = x.astype(np.float32)
    scale = abs(x).max(-1, keepdims=True, initial=0) / np.float32(127)
    return np.round(np.nan_to_num(x / scale)), scale[..., 0]


@op
def pack_bits(x, bits=4):
    per_word = 32 // bits
    words = np.zeros((*x.shape[:-1], -(-x.shape[-1] // per_word)), np.int64)
    for i in range(x.shape[-1]):
        words[..., i // per_word] |= x[..., i].astype(np.int64) % 2**bits << i % per_word * bits
    return words


@op
def unpack_bits(x, bits=4, signed=False):
    fields = np.stack([x.astype(np.int64) >> i * bits for i in range(32 // bits)], -1) % 2**bits
    fields -= signed * (fields >= 2 ** (bits - 1)) * 2**bits
    return fields.reshape(*x.shape[:-1], x.shape[-1] * (32 // bits))


@op
def dequantize_blocks(packed, scales, mins, bits=4):
    return unpack_bits(packed, bits) * scales[:, None] + mins[:, None]


@op
def linear_4bit(x, weight, scale=None, zero=None, bias=None):
    def per_row(table, missing):
        return missing if table is None else np.repeat(table, x.shape[-1] // len(table), 0)

    return linear(x, (unpack_bits(weight.T).T - per_row(zero, 0)) * per_row(scale, 1), bias)


@op
def matvec_int4(x, weight, scale):
    return x @ unpack_bits(weight, signed=True).T * scale


@op
def matmul_int4(a, b, a_scale, b_scale):
    return matvec_int4(unpack_bits(a, signed=True), b, b_scale) * a_scale[:, None]


@op
def gptq_sdclip(x, k):
    limit = k * x.std(-1, keepdims=True)
    return np.clip(x, -limit, limit)


OPS["dequantize_int8"] = lambda q, scale: q * scale[..., None]
OPS["gptq_round"] = lambda x, scale, max_val=63: np.clip(np.round(x / scale), 0, max_val)
