"""The calls that each op is tried with, for any element type and a length n."""

import base64
import functools
import zlib

import numpy as np
import reference
from runners import DTYPES, is_float, widened


class Maker:
    """Random arrays, the same on every run."""

    def __init__(self, type_, n):
        self.dtype = DTYPES[type_]
        self.random = np.random.default_rng(zlib.crc32(f"{type_} {n}".encode()))

    def __call__(self, *shape, scale=1.0):
        if is_float(self.dtype):
            return np.asarray(self.random.normal(0, scale, shape)).astype(self.dtype)
        return self.bits(self.dtype, *shape)

    def bits(self, dtype, *shape):
        words = np.asarray(self.random.integers(-(2**63), 2**63, shape))
        return words > 0 if dtype == np.bool_ else words.astype(dtype)

    def within(self, low, high, *shape, dtype=None):
        """Integers, so with ties and zeros."""
        return np.asarray(self.random.integers(low, high, shape)).astype(dtype or self.dtype)

    def between(self, low, high, *shape, dtype=None):
        return np.asarray(self.random.uniform(low, high, shape)).astype(dtype or self.dtype)

    def awkward(self, *shape):
        """With ties, and NaN and infinities in a few places."""
        x = self.within(-9, 9, *shape)
        if is_float(self.dtype) and x.size:
            x.flat[self.random.integers(0, x.size, 4)] = [np.nan, np.inf, -np.inf, np.nan]
        return x

    def named(self, names, *shape):
        return {name: self(*shape) for name in names.split()}


def for_each(names, calls):
    return dict.fromkeys(names.split(), calls)


def core(x, n):
    over_axes = [{}, {"axis": -1, "keepdims": True}, {"axis": [0, 2]}, {"axis": 1}]
    unit = x.between(0.9, 1.1, 2, n, 3) if is_float(x.dtype) else x(2, n, 3) | 1
    index = x.within(-n - 2, n + 2, 2, 4, dtype="i8")
    return {
        **for_each("neg abs sign not popcount clz", [{"x": x(3, n)}, {"x": x.awkward(3, n)}]),
        **for_each("exp exp2 sin cos tanh erf recip", [{"x": x(3, n, scale=2)}]),
        **for_each("sqrt rsqrt log log2", [{"x": x.between(0.01, 50, 3, n)}]),
        **for_each(
            "floor ceil round", [{"x": (x.within(-20, 20, 3, n, dtype="f4") / 4).astype(x.dtype)}]
        ),
        **for_each("add sub mul and or xor shl shr", [{"a": x(3, 1, n), "b": x(2, 1)}]),
        **for_each("div rem", [{"a": x(3, n), "b": x.within(-5, 5, n)}]),
        **for_each(
            "minimum maximum eq ne lt le gt ge", [{"a": x.awkward(3, n), "b": x.within(-9, 9, n)}]
        ),
        **for_each("sum mean var", [{"x": x(2, n, 3), **more} for more in over_axes]),
        **for_each("max min", [{"x": x.awkward(2, n, 3), **more} for more in over_axes]),
        **for_each("any all", [{"x": x.within(0, 2, 2, n, 3), **more} for more in over_axes]),
        **for_each(
            "argmax argmin",
            [{"x": x.awkward(6, n)}, {"x": x.awkward(n, 6), "axis": 0, "keepdims": True}],
        ),
        **for_each(
            "sort argsort",
            [{"x": x.awkward(3, n)}, {"x": x.awkward(n, 3), "axis": 0, "descending": True}],
        ),
        "prod": [{"x": unit, "axis": 1}],
        "pow": [{"a": x.within(-4, 5, 3, n), "b": x.within(-2, 5, n)}],
        "cast": [{"x": x.awkward(3, n), "dtype": to} for to in ("bool", "u8", "i32", "f32")],
        "where": [{"cond": x.bits(np.bool_, 3, 1), "a": x(n), "b": x(3, n)}],
        "clamp": [{"x": x.awkward(3, n), "min": 1, "max": 5}, {"x": x(n), "max": 0}],
        "cumsum": [{"x": x(3, n)}, {"x": x(n, 3), "axis": 0, "exclusive": True, "reverse": True}],
        "topk": [
            {"x": x.awkward(3, n), "k": min(n, 5)},
            {"x": x(n, 3), "k": n, "axis": 0, "largest": False},
        ],
        "reshape": [{"x": x(6, n), "shape": [2, -1, 3]}],
        "transpose": [{"x": x(n, 35)}, {"x": x(2, n, 3), "axes": [-1, 0, 1]}],
        "broadcast": [{"x": x(n, 1), "shape": [2, n, 3]}],
        "slice": [
            {"x": x(4, n), "start": [1, -40], "stop": [-1, 2**62]},
            {"x": x(4, n), "start": [9, -1], "stop": [-9, 5], "step": [-1, -3]},
        ],
        "update_slice": [{"x": x(4, n + 3), "update": x(2, n), "start": [1, 2]}],
        "concat": [{"a": x(2, n), "b": x(3, n)}, {"a": x(2, 5), "b": x(2, n), "axis": -1}],
        "pad": [{"x": x(2, n), "before": [1, 0], "after": [2, 3], "value": 1}],
        "gather": [
            {"x": x(n, 3), "index": index},
            {"x": x(3, n), "index": index.astype("u4"), "axis": 1},
        ],
        "scatter_add": [
            {"x": x(3, n), "index": index.astype("i4"), "updates": x(3, 2, 4), "axis": -1}
        ],
        "check_index": [
            {"index": x.within(0, 9, 2, n), "length": 9, "from_end": False},
            {"index": index, "length": n + 9},
        ],
        "iota": [{"shape": [2, n, 3], "axis": -2}, {"shape": [n], "dtype": "f32"}],
        "matmul": [
            {"a": x(5, n), "b": x(n, 7)},
            {"a": x(2, 1, n, 3), "b": x(3, 3, 4)},
            {"a": x(6), "b": x(2, 6, n)},
        ],
        "dot": [x.named("a b", n)],
    }


def functions(x, n):
    """test_accuracy.py tries the real functions far more closely, in f32."""
    wide, edges = {"x": x(3, n, scale=2)}, {"x": x.awkward(3, n)}
    both = [{"a": x.awkward(3, n), "b": x.awkward(n)}, {"a": x(3, 1, n), "b": x(2, 1)}]
    unit = x.between(0.9, 1.1, 2, n, 3) if is_float(x.dtype) else x(2, n, 3) | 1
    few = {"x": x.within(-1, 2, 3, n)}
    bits = 8 * x.dtype.itemsize

    def ordered(*shape):
        y = x.awkward(*shape)
        return np.sort(y.astype("f4") if is_float(y.dtype) else y).astype(y.dtype)

    return {
        **for_each("trunc signbit log1p expm1 log10 softplus tan atan", [edges, wide]),
        **for_each("sinh cosh asinh acosh erfc log_ndtr lgamma digamma", [edges, wide]),
        **for_each("i0 i0e i1 i1e", [edges, wide]),
        **for_each("asin acos atanh erfinv ndtri", [edges, {"x": x.between(-1, 1, 3, n)}]),
        **for_each("atan2 hypot copysign nextafter logaddexp fmin fmax", both),
        "erfcx": [{"x": x.between(-2, 20, 3, n)}],
        "zeta": [{"a": x.between(1.1, 5, 3, 1), "b": x.between(0.5, 9, n)}],
        "polygamma": [{"x": x.between(0.5, 9, 3, n), "n": order} for order in (0, 1, 4)],
        "gcd": [*both, {"a": x.within(-99, 99, 3, n), "b": x.within(0, 99, n)}],
        "bitcast": [{"x": x(3, n), "dtype": f"{kind}{bits}"} for kind in "iu"],
        "cumprod": [few, {"x": unit, "axis": 1}],
        **for_each("cummax cummin logcumsumexp", [edges, few, {"x": x(2, n, 3), "axis": 1}]),
        "searchsorted": [
            {"sorted": ordered(n), "values": x.awkward(2, 9)},
            {"sorted": ordered(5), "values": x.awkward(), "right": True},
            {"sorted": ordered(2, 7), "values": x.awkward(2, n)},
            {"sorted": ordered(2, 3, n), "values": x.awkward(2, 3, 9), "right": True},
        ],
    }


def layers(x, n):
    wide, backward = {"x": x(3, n, scale=4)}, {"input": x(3, n, scale=4), "grad_out": x(3, n)}
    normed = x.named("input grad_out", 2, 3, n + 1)
    mlp = {"x": x(2, 3, n), "w1": x(n, 9, scale=0.2), "w2": x(9, 5), "b1": x(9)}
    targets = x.within(-1, n, 2, 3, dtype="i8")
    scored = {"logits": x(2, 3, n, scale=3), "targets": np.where(targets < 0, -100, targets)}
    return {
        **for_each("relu sigmoid silu leaky_relu leaky_relu_sq", [wide]),
        **for_each("relu_backward sigmoid_backward silu_backward", [backward]),
        "gelu": [wide, {**wide, "approximate": True}],
        "gelu_backward": [backward, {**backward, "approximate": True}],
        "leaky_relu_sq_backward": [{**backward, "alpha": 0.3}],
        "logit_softcap": [{**wide, "cap": 5}],
        "logit_softcap_backward": [{**backward, "cap": 5}],
        **for_each("softmax log_softmax", [wide, {"x": x(n, 3), "axis": 0}]),
        "softmax_backward": [{**x.named("output grad_out", n, 3), "axis": 0}],
        "swiglu": [{"gate": x(3, n), "up": x(n)}],
        "swiglu_backward": [x.named("gate up grad_out", 3, n)],
        "sigmoid_gate": [x.named("gate branch", 3, n)],
        "skip_gate": [x.named("gate branch skip", 3, n)],
        "skip_gate_backward": [x.named("gate branch skip grad_out", 3, n)],
        "parallel_residual_block": [x.named("x attn_out mlp_out", 3, n)],
        "layer_norm": [
            {**wide, **x.named("weight bias", n)},
            {"x": x(n), "bias": x(n), "eps": 0.5},
        ],
        "rms_norm": [{**wide, "weight": x(n)}, {"x": x(3, n, scale=1000)}],
        "gated_rms_norm": [{**x.named("x gate", 3, n), "weight": x(n)}],
        "l2_norm": [wide],
        **for_each(
            "layer_norm_backward rms_norm_backward", [{**normed, "weight": x(n + 1), "eps": 0.1}]
        ),
        "ln_scale_backward": [{**normed, "scale": x(n + 1)}],
        "linear": [
            {"x": x(2, 3, n), "weight": x(n, 5), "bias": x(5), "activation": "gelu"},
            {"x": x(7), "weight": x(n, 7), "transposed": True, "activation": "silu"},
        ],
        "rms_norm_linear": [{**wide, "weight": x(n, 5), "bias": x(5)}],
        "mlp_4x_leaky_sq": [{**mlp, "b2": x(5)}],
        "mlp_backward": [{**mlp, "grad_out": x(2, 3, 5)}],
        "gated_mlp": [{"x": x(3, 4), **x.named("w_gate w_up", 4, n), "w_down": x(n, 5)}],
        "conv2d": [
            {"x": x(2, 3, 4, n), "weight": x(2, 3, 3, 3), "bias": x(2), "padding": 1},
            {
                "x": x(1, 4, n + 4, 5),
                "weight": x(6, 2, 3, 2),
                "stride": [3, 2],
                "dilation": [2, 1],
                "groups": 2,
            },
            {"x": x(1, 3, 3, n), "weight": x(3, 1, 2, 3), "padding": [0, 2], "groups": 3},
        ],
        **for_each(
            "max_pool2d avg_pool2d",
            [
                {"x": x(2, 2, 5, n + 1), "size": 2},
                {"x": x(1, 2, n, 4), "size": [3, 2], "stride": [2, 1], "padding": [1, 1]},
            ],
        ),
        "causal_conv1d": [
            {"x": x(2, 3, n), "weight": x(3, 4), "bias": x(3), "activation": "silu"},
            {"x": x(2, 3, n), "weight": x(3, 4), "state": x(2, 3, 3)},
        ],
        "embedding": [{"table": x(5, n), "tokens": x.within(0, 5, 2, 4, dtype="i4")}],
        "cross_entropy": [scored],
        "cross_entropy_backward": [{**scored, "grad_out": x(2, 3)}],
        "moe_gate": [
            {"scores": x(3, n), "k": min(n, 4), "normalize": flag} for flag in (False, True)
        ],
        "moe_combine": [{"x": x(2, 3, n), "weights": x(2, 3)}],
    }


def windows(x, n):
    line, image, volume = x(2, 4, n), x(1, 4, 5, n), x(1, 2, 3, n, 4)
    pools = [
        {"x": line, "kernel": 3, "stride": 2, "padding": 1, "ceil_mode": True},
        {"x": line, "kernel": max(n, 1)},
        {"x": volume, "kernel": [2, 1, 2], "stride": [1, 3, 1], "dilation": [2, 1, 2]},
        {"x": image, "kernel": [2, 3], "stride": 2, "padding": [-1, -1, 1, 2], "ceil_mode": True},
    ]
    adaptive = [{"x": line, "size": 1}, {"x": volume, "size": [5, 3, 2]}, {"x": image, "size": 3}]
    return {
        "conv": [
            {"x": line, "weight": x(3, 4, 1), "bias": x(3)},
            {"x": line, "weight": x(4, 1, 3), "padding": [4, 0], "dilation": 2, "groups": 4},
            {"x": volume, "weight": x(3, 2, 2, 3, 2), "stride": [1, 2, 2], "padding": [0, 1, 1]},
            {"x": image, "weight": x(6, 2, 3, 2), "padding": [1, 0, 0, 2], "groups": 2},
        ],
        "conv_transpose": [
            {"x": line, "weight": x(4, 3, 3), "bias": x(3), "padding": [2, 0], "dilation": 2},
            {"x": line, "weight": x(4, 1, 7), "stride": 5, "dilation": 3, "groups": 4},
            {"x": volume, "weight": x(2, 2, 2, 1, 3), "stride": [2, 3, 4], "dilation": [1, 1, 2]},
            {"x": image, "weight": x(4, 3, 4, 3), "bias": x(6), "groups": 2}
            | {"stride": 2, "padding": 1, "output_padding": [0, 1]},
        ],
        "max_pool": [
            {"x": x.awkward(2, 2, n), "kernel": 2, "padding": 2, "split_ties": True},
            *({**call, "x": x.awkward(*call["x"].shape)} for call in pools),
        ],
        "avg_pool": [
            {**pools[0], "divisor": 5},
            {"x": line, "kernel": 3, "padding": 5, "dilation": 2, "count_include_pad": False},
            *({**call, "count_include_pad": flag} for call in pools for flag in (False, True)),
        ],
        "adaptive_max_pool": [{**call, "x": x.awkward(*call["x"].shape)} for call in adaptive],
        "adaptive_avg_pool": adaptive,
        "group_norm": [
            {"x": x(n, 6), "bias": x(6), "groups": 2, "eps": 0.5},
            {"x": image, **x.named("weight bias", 4), "groups": 2},
        ],
    }


def sequences(x, n):
    qkv = {"q": x(2, 4, 3, 8), "k": x(2, 2, n, 8), "v": x(2, 2, n, 5)}
    mask = x(3, n)
    mask[1], mask[2, ::2] = -np.inf, -np.inf
    tables = {name: x.between(-1, 1, n + 2, 3, dtype="f4") for name in ("cos", "sin")}
    offsets = np.array([1, 2], "i8")
    cache = {"cache": x(2, 3, n + 2, 4), "chunk": x(2, 3, n, 4)}

    def rotations(name):
        return [
            {name: x(2, n, 6), **tables, "offset": 2},
            {name: x(2, 3, n, 7), **tables, "offsets": offsets, "interleaved": False},
        ]

    def with_results(call):
        with np.errstate(invalid="ignore"):
            y, statistics = reference.nn.attention_forward(**{k: widened(call[k]) for k in call})
        saved = {"y": y.astype(x.dtype), "statistics": statistics.astype("f4")}
        return {**call, **saved, "grad_out": x(*y.shape)}

    attentions = [
        {**qkv, "causal": True},
        {**qkv, "mask": mask, "scale": 0.2},
        {**x.named("q k v", 1, 1, n, 2), "causal": True, "offset": -1},
        {**qkv, "causal": True, "offsets": offsets},
    ]
    return {
        **for_each("attention attention_forward", attentions),
        "attention_backward": list(map(with_results, attentions)),
        "mla_decode": [
            {
                "q": x(3, 6),
                "kv_cache": x(n, 5),
                "kr_cache": x(n, 2),
                "w_uk": x(5, 12, scale=0.4),
                "w_uv": x(5, 21),
            }
        ],
        "qk_gain": [{"q": x(3, n, 2), "gain": x(3)}],
        "qk_gain_backward": [{"gain": x(3), "grad_out": x(3, n, 2)}],
        **for_each("attention_head_to_token attention_token_to_head", [{"input": x(2, 3, n, 4)}]),
        "rope": rotations("x"),
        "rope_backward": rotations("grad_out"),
        "kv_cache_append": [{**cache, "offset": 2}, {**cache, "offsets": offsets}],
        "gated_delta": [
            {
                **x.named("q k", 2, n, 2, 5),
                "v": x(2, n, 4, 3),
                "decay_log": x.between(-1, 0, 2, n, 4),
                "beta_logits": x(2, n, 4),
                "state": x.between(-1, 1, 2, 4, 5, 3, dtype="f4"),
            }
        ],
    }


def training(x, n):
    draw = {"logits": x(4, n, scale=2), "u": x.between(0, 1, 4, dtype="f4")}
    adam = {**x.named("params grads m", 3, n), "v": x.between(0, 2, 3, n), "lr": 0.1}
    muon = {**x.named("params grads momentum_buf", n, 4), "lr": 0.05, "momentum": 0.9}
    return {
        **for_each(
            "random_uniform random_normal",
            [{"shape": [3, n], "seed": 2**64 - 5, "offset": 2**34 - 3}],
        ),
        "sample": [
            draw,
            {**draw, "temperature": 0},
            {**draw, "temperature": 0.7, "top_k": 9, "top_p": 0.8},
        ],
        "adamw_step": [
            {**adam, "step": 30},
            {**adam, "step": 0, "beta1": 0.5, "weight_decay": 0.5},
        ],
        "ema_apply": [{**x.named("ema theta", 3, n), "decay": 0.99}],
        **for_each("muon_update muoneq_r muon_step", [muon]),
        "newton_schulz": [
            {"x": x(2, 3, n)},
            {"x": x(n, 3, scale=0.02), "steps": 2, "normalize": False},
        ],
    }


def algorithms(x, n):
    def index(low, high, *shape):
        return x.within(low, high, *shape, dtype="i8" if n % 4 == 1 else "i4")

    bits, more = x.bits("u4", n) & x.bits("u4", n), x.bits("u4", n)
    places = {"bits": bits, "index": index(-40, 32 * n + 40, 50)}
    rings = ["or_and"] if x.dtype == np.bool_ else ["min_plus", "max_plus", "max_times"]
    factors = {"a": x.within(0, 2, 5, n), "b": x(n, 7)}
    edges = {"offsets": np.sort(index(-1, 2 * n + 2, n + 1)), "targets": index(-1, n + 1, 2 * n)}
    nodes = x.within(0, 16, n, dtype="i4") == 0
    return {
        "ctz": [{"x": x(3, n)}, {"x": x.within(-2, 3, n)}],
        "fft": [{"x": x(n, 1, 2)}, {"x": x(n, 8, 2)}, {"x": x(n, 32, 2), "inverse": True}],
        "fft_convolve": [x.named("a b", n, 4, 2)],
        "semiring_matmul": [{**factors, "semiring": ring} for ring in rings],
        "count_nonzero": [{"x": x.awkward(3, n)}, {"x": x.awkward(n, 3), "axis": 0}],
        "histogram": [{"x": x.within(-2, 12, 3, n), "bins": bins} for bins in (0, 5000, 10)],
        "segment_sum": [
            {"x": x(n), "offsets": index(0, 1, 1)},
            {"x": x(n, 2, 3), "offsets": np.sort(index(-1, n + 2, 5))},
        ],
        "scatter": [
            {"x": x(3), "index": index(-4, 4, n), "updates": x(n)},
            {"x": x(3, n, 2), "index": index(-n - 2, n + 2, 9, 4), "updates": x(3, 9, 4, 2)}
            | {"axis": 1},
        ],
        "scatter_reduce": [
            {"x": x(3), "index": index(-4, 4, n), "updates": x.awkward(n), "reduce": "min"},
            {"x": x(2), "index": index(0, 2, n), "reduce": "mul"}
            | {"updates": x.between(0.9, 1.1, n) if is_float(x.dtype) else x(n) | x.dtype.type(1)},
            {"x": x(3, n, 2), "index": index(-n - 2, n + 2, 9, 4), "updates": x(3, 9, 4, 2)}
            | {"axis": 1, "reduce": "max"},
        ],
        "compact": [{"x": x(n), "mask": x.bits(np.bool_, n)}],
        **for_each(
            "bitset_and_not bitset_subset", [{"a": bits, "b": b} for b in (bits | more, more)]
        ),
        "bitset_count": [{"bits": bits}],
        **for_each("bitset_test bitset_rank", [places]),
        "bitset_set": [places, {**places, "value": False}],
        "bitset_select": [{"bits": bits, "rank": index(-2, 9 * n + 2, 50)}],
        "frontier_step": [{**edges, "frontier": nodes}],
        "bfs": [{**edges, "sources": nodes}],
        "shortest_paths": [
            {**edges, "weights": x.between(0, 1, 2 * n, dtype="f4"), "sources": nodes}
        ],
        "connected_components": [edges],
    }


def quant(x, n):
    def words(*shape):
        return x.bits("u4", *shape)

    packed = {"x": x(3, 8 * n), "weight": words(n, 5)}
    return {
        "quantize_int8": [{"x": x(3, n)}, {"x": x(n, scale=0)}],
        "dequantize_int8": [{"q": x.bits("i1", 3, n), "scale": x(3)}],
        "pack_bits": [{"x": x.bits("u1", 2, n), "bits": bits} for bits in (1, 3, 8)],
        "unpack_bits": [{"x": words(2, n), "bits": bits, "signed": bits > 1} for bits in (1, 5, 8)],
        "dequantize_blocks": [{"packed": words(3, n), **x.named("scales mins", 3)}],
        "linear_4bit": [
            packed,
            {**packed, "x": x(5, 8 * n), "scale": x(2, 5)},
            {**packed, "scale": x(n or 1, 5), "zero": x.within(0, 16, n or 1, 5, dtype="u4")},
            {**packed, "scale": x(4, 5), "zero": x.within(0, 16, 4, 5, dtype="u4"), "bias": x(5)},
        ],
        "matvec_int4": [
            {"x": x(*rows, 8 * n), "weight": words(height, n), "scale": x(height)}
            for rows, height in (((), 5), ((2,), 8), ((5,), 3))
        ],
        "matmul_int4": [{"a": words(3, n), "b": words(5, n), "a_scale": x(3), "b_scale": x(5)}],
        "gptq_round": [{"x": x(3, n, scale=9), "scale": x.within(1, 3, n), "max_val": 7}],
        "gptq_sdclip": [{"x": x(3, n), "k": 1.5}],
    }


def data(x, n):
    def text(alphabet, *shape):
        return x.random.choice(np.frombuffer(alphabet, "u1"), shape)

    image, encoded = x.bits("u1", n, 3, 4), base64.b64encode(x.bits("u1", n).tobytes())
    runs = {"values": x(n), "lengths": x.within(0, 4, n, dtype="u4")}
    patterns = {"patterns": text(b"ab", 6, 4), "lengths": x.within(1, 5, 6, dtype="i4")}
    automaton = {"transitions": x.within(0, 3, 3, 256, dtype="u4"), "accept": x.bits("u4", 3)}
    return {
        **for_each("crc32 adler32 fnv1a32 fnv1a64 blake3 sha256", [{"x": x.bits("u1", 2, 3, n)}]),
        "line_index": [{"x": text(b"a\r\n", n)}],
        "utf8_validate": [{"x": text(b"a\x80\x90\xa0\xc2\xe0\xf0", n)}],
        "base64_decode": [{"x": np.frombuffer(encoded, "u1")}],
        "hex_decode": [{"x": text(b"09afAF", 2 * n)}],
        "rle_decode": [{**runs, "size": size} for size in (0, n, 3 * n + 1)],
        "gaussian_blur": [{"x": image, "radius": radius, "sigma": 1.5} for radius in (0, 4)],
        "alpha_over": [{"fg": image, "bg": x.bits("u1", n, 3, 4)}],
        "downsample_2x": [{"x": x.bits("u1", 6, 2 * n, 4)}],
        "upsample_2x": [{"x": image}],
        "color_filter": [{"x": image}, {"x": image, "contrast": 1.3, "saturate": 0.4, "invert": 1}],
        "substring_search": [{"x": text(b"ab", n), "needle": text(b"ab", 3)}],
        "multi_search": [{"x": text(b"ab", n), **patterns}],
        "dfa_scan": [{"x": x.bits("u1", 5 * n), **automaton}],
        "bracket_match": [{"x": text(b"()a", n)}, {"x": text(b"(<>", n), "open": 60, "close": 62}],
    }


GROUPS = {
    name: group
    for group in (core, functions, layers, windows, sequences, training, quant, data, algorithms)
    for name in group(Maker("f32", 1), 1)
}


@functools.cache
def group_calls(group, type_, n):
    with np.errstate(invalid="ignore"):
        return group(Maker(type_, n), n)


def calls(name, type_, n):
    assert name in GROUPS, f"Give {name} some calls to try, in tests/ops/calls.py."
    return group_calls(GROUPS[name], type_, n)[name]
