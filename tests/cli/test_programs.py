"""The example programs, through the daemon and on the interpreter, against NumPy."""

from pathlib import Path

import numpy as np
import pytest
from command import PROGRAMS, assert_same, refusal, results, vyre


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


# The shapes of the inputs, and the formula of the one output.
EXAMPLES = {
    "add_block": ({"a": [2500], "b": [2500]}, lambda a, b: a + b),
    "dot": ({"a": [100], "b": [100]}, lambda a, b: a @ b),
    "head_to_token": ({"input": [2, 3, 5, 7]}, lambda x: x.transpose(0, 2, 1, 3)),
    "qk_gain_backward": ({"gain": [3], "grad_out": [3, 5, 7]}, lambda k, g: g * k[:, None, None]),
    "scale": ({"x": [65]}, lambda x: 2 * x),
    "softmax_barrier": ({"x": [3, 32]}, softmax),
    "softmax_reduce": ({"x": [3, 37]}, softmax),
    "softmax_tensor": ({"x": [5, 129]}, softmax),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, where):
    shapes, formula = EXAMPLES[name]
    random = np.random.default_rng(0)
    dtype = "f2" if name == "head_to_token" else "f4"
    inputs = {key: random.standard_normal(shape).astype(dtype) for key, shape in shapes.items()}
    for key, array in inputs.items():
        np.save(key, array)
    (got,) = results(PROGRAMS / f"{name}.vyre", *(f"{k}={k}.npy" for k in inputs), *where).values()
    np.testing.assert_allclose(got, formula(*inputs.values()), 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize("path", sorted(PROGRAMS.glob("*.vyre")), ids=lambda path: path.stem)
def test_check_needs_no_daemon_and_no_sizes(path):
    done = vyre("check", path, "--socket", "absent.sock")
    assert done.stdout.startswith("ok: ")
    assert "was not given" in done.stderr


def test_check_takes_shapes_and_sizes():
    done = vyre("check", PROGRAMS / "softmax_reduce.vyre", "x=f32[3,5]")
    assert (done.stdout, done.stderr) == (
        "ok: softmax_reduce(x: in f32[3, 5], y: out f32[3, 5])\n",
        "",
    )
    assert "limit of 1024" in refusal("check", PROGRAMS / "softmax_reduce.vyre", "C=2000")


def test_scalars_sizes_and_empty_arrays(where):
    scale = PROGRAMS / "scale.vyre"
    assert_same(
        results(scale, "x=[1,2]", "factor=-0.5", "N=2", *where)["y"], np.float32([-0.5, -1])
    )
    assert_same(results(scale, "x=[]", *where)["y"], np.float32([]))


def test_inout_and_out_start_as_given(where):
    Path("p.vyre").write_text(
        "kernel p(n: inout i64[], y: out u8[3], k: i64) threads(1) group(1) {\n"
        "    n[0] += k; y[AT] = 9\n"
        "}\n"
    )
    got = results("p.vyre", "n=1", "y=[1,2,3]", "k=9007199254740992", "AT=1", *where)
    assert list(got) == ["y", "n"]
    assert (got["y"].tolist(), int(got["n"])) == ([1, 9, 3], 2**53 + 1)


def test_a_tensor_program_calls_a_kernel(where):
    Path("p.vyre").write_text(
        (PROGRAMS / "scale.vyre").read_text()
        + "tensor p(x: in f32[N], y: out f32[]) { y = sum(scale(x + 1, factor=10)) }"
    )
    assert results("p.vyre", "x=[1,2,3]", *where)["y"] == 90


def test_an_error_starts_with_its_place():
    Path("bad.vyre").write_bytes(b"\xef\xbb\xbfkernel k(y: out f32[N]) {\r\n\ty[0] = z\r\n}\r\n")
    assert refusal("check", "bad.vyre").startswith("bad.vyre:2:9: E_PROGRAM: 'z' is not defined")
    assert refusal("run", "bad.vyre", "N=1").startswith("bad.vyre:2:9: ")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["N=2"], "needs a value for 'x'"),
        ([], "size N of 'scale' has no value"),
        (["x=[1,2]", "N=3"], "size N is 3"),
        (["x=[[1,2]]"], "has the shape [1, 2]"),
        (["x=[1]", "factor=big"], "cannot be 'big'"),
        (["x=[1]", "factr=0.5"], "name a parameter: x, y, factor."),
        (["x=[1]", "factr=2"], "no parameter or size named 'factr'"),
        (["x=f32[4]"], "only a shape"),
    ],
)
def test_arguments_that_do_not_fit(words, cause):
    assert cause in refusal("run", PROGRAMS / "scale.vyre", *words)


def test_the_programs_of_the_manual_are_valid():
    blocks = (PROGRAMS.parents[1] / "docs" / "language.md").read_text().split("```\n")[1::2]
    programs = [block for block in blocks if block.startswith(("kernel", "block", "tensor"))]
    assert len(programs) >= 5
    for program in programs:
        Path("p.vyre").write_text(program)
        vyre("check", "p.vyre")
