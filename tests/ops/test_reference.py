"""Every op against NumPy, in every type that it takes."""

import itertools
import os
import warnings
import zlib

import ml_dtypes
import numpy as np
import pytest
import reference
from calls import calls
from runners import DTYPES, NAMES, assert_close, find, in_interpreter, is_float, on_daemon, widened

import vyre

LENGTHS = (1, 63, 65, 257)
EVERY_CALL, LAST_CALL = slice(None), slice(-1, None)

# These round an intermediate as the operand of a matmul, and an error may grow by this much.
ROUNDING = dict.fromkeys(
    ("rms_norm_linear", "mlp_4x_leaky_sq", "mlp_backward", "gated_mlp", "attention", "linear_4bit"),
    2,
) | {"mla_decode": 4, "newton_schulz": 16, "muon_step": 2}
ROUNDING |= {"attention_forward": 2, "attention_backward": 2}

REFUSE_EMPTY = {"max", "min", "argmax", "argmin", "sample", "max_pool2d", "avg_pool2d", "conv2d"}
REFUSE_EMPTY |= {"conv", "conv_transpose", "max_pool", "avg_pool"}
REFUSE_EMPTY |= {"adaptive_max_pool", "adaptive_avg_pool"}
REFUSE_EMPTY |= {"attention_head_to_token", "attention_token_to_head"}

# Their references take floats in their own type, and not as float64.
ON_BITS = {"bitcast", "nextafter"}


# Outputs that have a type of their own, by the name of the op or of the output.
OWN_TYPES = {
    **dict.fromkeys(("eq", "ne", "lt", "le", "gt", "ge", "any", "all"), "bool"),
    **dict.fromkeys(("argmax", "argmin", "argsort", "indices", "token"), "i64"),
    **dict.fromkeys(("crc32", "adler32", "fnv1a32", "dfa_scan"), "u32"),
    **dict.fromkeys(("line_index", "multi_search", "bracket_match", "count"), "i32"),
    **dict.fromkeys(("blake3", "sha256", "utf8_validate", "gaussian_blur", "alpha_over"), "u8"),
    **dict.fromkeys(("downsample_2x", "upsample_2x", "color_filter"), "u8"),
    **dict.fromkeys(("base64_decode", "hex_decode"), "u8"),
    "fnv1a64": "u64",
    "signbit": "bool",
    "searchsorted": "i64",
    "substring_search": "bool",
    **dict.fromkeys(("bitset_subset", "bitset_test", "frontier_step"), "bool"),
    **dict.fromkeys(("bitset_count", "bitset_rank", "bitset_select", "bfs"), "i32"),
    **dict.fromkeys(("histogram", "bitset_and_not"), "u32"),
    "connected_components": "i32",
    "count_nonzero": "i64",
    **dict.fromkeys(("iota", "check_index"), "i32"),
    "unpack_bits": "i32",
    "pack_bits": "u32",
    "q": "i8",
    **dict.fromkeys(("scale", "statistics"), "f32"),
}


def output_dtype(name, key, call, type_):
    if key in find(name).inputs:
        return call[key].dtype
    return DTYPES[call.get("dtype") or OWN_TYPES.get(key) or OWN_TYPES.get(name, type_)]


def types_of(name):
    sets = [entry.types for entry in find(name).inputs.values() if entry.shares_type]
    return [t for i, t in enumerate(DTYPES, 1) if sets[0] >> i & 1] if sets else ["f32"]


def check(run, name, type_, n, which=EVERY_CALL):
    assert name in reference.OPS, f"Define {name} in NumPy, in tests/ops/reference/."
    for number, call in list(enumerate(calls(name, type_, n)))[which]:
        outputs = run(name, call)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            given = call if name in ON_BITS else {key: widened(x) for key, x in call.items()}
            wanted = reference.OPS[name](**given)
        wanted = wanted if isinstance(wanted, tuple) else [wanted]
        for (key, got), want in zip(outputs.items(), wanted, strict=True):
            assert got.dtype == output_dtype(name, key, call, type_)
            # An output is rounded once; everything before that is as exact as f32.
            ulp = float(ml_dtypes.finfo(got.dtype).eps) if is_float(got.dtype) else 0
            size = np.abs(np.asarray(want, float)[np.isfinite(want)]).max(initial=0)
            atol = 1e-5 * max(size, 1) + ulp * ROUNDING.get(name, 0) * size
            assert_close(got, want, ulp + 1e-5, atol, f"{key} of call {number}, {type_}, n={n}")


@pytest.mark.parametrize("name", NAMES)
def test_in_the_interpreter(name):
    for type_ in types_of(name):
        for n in LENGTHS if is_float(DTYPES[type_]) else (65,):
            check(in_interpreter, name, type_, n)


@pytest.mark.parametrize("name", NAMES)
def test_on_the_daemon(name, daemon):
    """One call in one type and length, to spare compiles, unless VYRE_TEST_EXHAUSTIVE is set."""
    if os.environ.get("VYRE_TEST_EXHAUSTIVE"):
        for type_, n in itertools.product(types_of(name), LENGTHS):
            check(on_daemon, name, type_, n)
    else:
        choices = list(itertools.product(types_of(name), LENGTHS[1:]))
        check(on_daemon, name, *choices[zlib.crc32(name.encode()) % len(choices)], LAST_CALL)


@pytest.mark.parametrize("name", NAMES)
def test_an_empty_axis(name):
    if name in REFUSE_EMPTY:
        with pytest.raises(vyre.Error, match=f"E_SHAPE: {name}"):
            for call in calls(name, "f32", 0):
                in_interpreter(name, call)
    else:
        check(in_interpreter, name, types_of(name)[-1], 0)


def test_uniform_numbers_are_the_bits_of_philox(run):
    words = np.array([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])
    np.testing.assert_array_equal(run("random_uniform", {"shape": 4})["y"] * 2**24, words >> 8)


def test_muon_flushes_tiny_values_to_positive_zero(run):
    tiny = np.finfo("f4").tiny
    x = np.array([-tiny, tiny, -tiny / 4, 2 * tiny], "f4")
    call = {"params": x, "grads": x, "momentum_buf": x, "lr": 0.0, "momentum": 0.0}
    for got in run("muon_update", call).values():
        assert got.tobytes() == np.array([0, 0, 0, 2 * tiny], "f4").tobytes()


@pytest.mark.parametrize("name", ["sigmoid", "silu", "gelu", "logit_softcap"])
def test_activations_and_their_slopes_survive_large_inputs(run, name):
    x = np.array([-1e30, -100, -14, 21, 100, 1e30], "f4")
    for more in [{"approximate": False}, {"approximate": True}] if name == "gelu" else [{}]:
        with np.errstate(over="ignore"):
            want = reference.OPS[name](widened(x), **more)
            slope = reference.nn.slope(reference.OPS[name], widened(x), **more)
        assert_close(run(name, {"x": x, **more})["y"], want, 1e-5, 1e-6, name)
        call = {"input": x, "grad_out": np.ones_like(x), **more}
        assert_close(run(f"{name}_backward", call)["grad_in"], slope, 1e-5, 1e-6, name)


def test_max_pool_takes_the_first_of_two_zeros(run):
    x = np.array([[[-0.0, 0.0, 0.0, -0.0, -np.inf, -np.inf]]], "f4")
    assert run("max_pool", {"x": x, "kernel": 2})["indices"].ravel().tolist() == [0, 2, 4]
