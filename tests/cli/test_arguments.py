"""Usage, values on the command line, the choice of types, and what is printed."""

import hashlib
import json
import shlex
import zlib
from pathlib import Path

import numpy as np
import pytest
from command import assert_same, echo, refusal, results, vyre

COMMANDS = ["run", "check", "explain", "ops", "status", "publish", "unpublish", "kill", "selftest"]
COMMANDS += ["profile", "stop", "doctor"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command):
    assert f"  {command} " in vyre("--help").stdout
    assert vyre(command, "--help").stdout.startswith(f"Usage: vyre-client {command}")


@pytest.mark.parametrize(
    "line",
    [
        "",
        "frobnicate",
        "run",
        "run x=1",
        "run exp [1]",
        "run exp x=1 x=2",
        "run exp x=1 --bogus",
        "run exp x=1 -z",
        "run exp x=1 -o",
        "run exp x=1 -o y.npy",
        "run exp x=1 -o y=",
        "run exp x=1 --replace",
        "run topk x=[1] k=1 -o values=a.npy -o indices=./a.npy",
        "status now",
        "publish name",
        "publish name file.npy --mode rw",
        "publish --group 0",
        "unpublish",
        "kill seven",
    ],
)
def test_wrong_usage_exits_2(line):
    assert "--help" in refusal(*line.split(), status=2)


@pytest.mark.parametrize(
    "line",
    ["run exp x=1", "explain exp x=1", "status", "publish", "unpublish a", "kill 1", "selftest"],
)
def test_no_daemon_exits_3(line):
    assert "absent.sock" in refusal("--socket", "absent.sock", *line.split(), status=3)


def test_each_op_is_described_with_an_example_that_runs():
    assert "  softmax " in vyre("ops", "--socket", "absent.sock").stdout
    lines = vyre("ops", "muon_update").stdout.splitlines()
    (example,) = (line for line in lines if "vyre-client run" in line)
    assert "momentum_buf: f32[" in vyre(*shlex.split(example)[1:], "--reference").stdout
    assert "Did you mean softmax?" in refusal("ops", "sofmax")


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("3", np.float32(3)),
        ("[]", np.float32([])),
        ("[[],[]]", np.float32([[], []])),
        (" [ [1, -2.5e1,], [+.5, 0xff] ] ", np.float32([[1, -25], [0.5, 255]])),
        ("[[1. 2.]\n [3. 4.]]", np.float32([[1, 2], [3, 4]])),
        ("[NaN,-inf,Infinity]", np.float32([np.nan, -np.inf, np.inf])),
        ("[True,false]", np.array([True, False])),
        ("u64:[18446744073709551615]", np.uint64([2**64 - 1])),
        ("i64:[-9223372036854775808,2.0]", np.int64([-(2**63), 2])),
    ],
)
def test_brackets(text, wanted):
    assert_same(echo(text, "--reference"), wanted)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("[1,2", "a ] is missing"),
        ("[1]]", "it should end"),
        ("1,2", "it should end"),
        ("[1,,2]", "a number is expected"),
        ("[one]", "a number is expected"),
        ("[[1,2],[3]]", "rows differ"),
        ("[[1],[]]", "rows differ"),
        ("[1,[2]]", "different depths"),
        ("[" * 5000, "limit of 8"),
        ("u8:[1,256]", "is 256, which u8 cannot hold"),
        ("f16:[70000.0]", "which f16 cannot hold"),
        ("[1e39]", "which f32 cannot hold"),
        ("[1700000001]", "i64:[...] keeps integers"),
        ("i32:[1.5]", "is 1.5, which i32 cannot hold"),
        ("absent.npy", "No such file"),
    ],
)
def test_bad_arrays(text, cause):
    assert cause in refusal("run", "transpose", f"x={text}", "--reference")


def test_brackets_take_the_type_of_their_neighbours():
    np.save("a", np.int8([100]))
    assert_same(results("add", "a=a.npy", "b=[100]", "--reference")["y"], np.int8([-56]))
    assert_same(results("popcount", "x=[7]", "--reference")["y"], np.int32([3]))
    assert_same(
        results("gather", "x=a.npy", "index=[0,0]", "--reference")["y"], np.int8([100, 100])
    )


def test_large_integers_are_rounded_among_floats():
    for b in ("b=0.5", "b=f32:[0]"):
        assert results("add", "a=[16777217]", b, "--reference")["y"] == 2**24


def test_hashes_are_printed_in_hex():
    def printed(op, x, *flags):
        return vyre("run", op, f"x={x}", "--reference", *flags).stdout

    Path("x.txt").write_text("ae")  # Its CRC starts with zeros.
    digest = hashlib.sha256(b"ae").hexdigest()
    assert printed("sha256", "x.txt") == f"y: u8[32] = {digest}\n"
    assert printed("crc32", "x.txt") == f"y: u32[] = 0x{zlib.crc32(b'ae'):08x}\n"
    assert printed("fnv1a64", "[]") == "y: u64[] = 0xcbf29ce484222325\n"
    assert printed("sha256", "[[97,101],[97,101]]") == f"y: u8[2, 32] =\n[{digest},\n {digest}]\n"
    assert json.loads(printed("crc32", "x.txt", "--json"))["y"]["data"] == [zlib.crc32(b"ae")]


def test_numpy_defaults_give_way():
    np.save("ints", np.array([1, 2]))
    np.save("doubles", np.array([0.5, 0.1]))
    np.save("halves", np.float16([1, 1]))
    assert_same(results("add", "a=ints.npy", "b=ints.npy", "--reference")["y"], np.int64([2, 4]))
    assert_same(
        results("add", "a=ints.npy", "b=halves.npy", "--reference")["y"], np.float16([2, 3])
    )
    assert results("exp", "x=ints.npy", "--reference")["y"].dtype == np.float32
    done = vyre("run", "add", "a=ints.npy", "b=doubles.npy", "--reference")
    assert done.stdout == "y: f32[2] = [1.5, 2.1]\n"
    assert "float64" in done.stderr


def test_types_that_were_chosen_are_not_mixed():
    assert "E_TYPE" in refusal("run", "add", "a=f16:[1]", "b=f32:[1]", "--reference")


@pytest.mark.parametrize(
    ("op", "array", "value"),
    [
        ("exp", np.int64([1, 2**24 + 1]), "16777217"),
        ("exp", np.array([1, 1e300]), "1e+300"),
        ("popcount", np.array([1, 2.5]), "2.5"),
        ("popcount", np.array([1, 2.0**31 + 1]), "2147483649"),
        ("popcount", np.float32([1, np.nan]), "nan"),
        ("pack_bits", np.int64([1, -1]), "-1"),
    ],
)
def test_a_value_that_would_change_is_named(op, array, value):
    np.save("x", array)
    assert f"element 1 of x.npy is {value}," in refusal("run", op, "x=x.npy", "--reference")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("add a=[1,2] b=[1,2,3]", "E_SHAPE"),
        ("add a=[1]", "b"),
        ("sum x=[1] axis=one", "axis cannot be 'one'"),
        ("sum x=[1] axes=0", "no attribute named 'axes'"),
        ("ema_apply ema=[1] theta=[1]", "needs a value for 'decay'"),
        ("exp x=1 -o z=z.npy", "Name one of its outputs: y."),
        ("absent.vyre", "No such file"),
    ],
)
def test_bad_calls(line, cause):
    assert cause in refusal("run", *line.split(), "--reference")


def test_text_stays_text():
    assert "\x1b" not in refusal("run", "exp", "x=\x1b[2J.npy", "--reference")
    Path("p.vyre").write_text('kernel p(`a"\\x1b`: out u8[]) {}')
    assert list(results("p.vyre", "--reference")) == ['a"\x1b']
    assert "\x1b" not in vyre("run", "p.vyre", "--reference").stdout


def test_long_outputs_are_shortened_but_not_in_json():
    words = ["run", "iota", "shape=2,1000", "axis=1", "--reference"]
    row = "[0, 1, 2, ..., 997, 998, 999]"
    assert vyre(*words).stdout == f"y: i32[2, 1000] =\n[{row},\n {row}]\n"
    wanted = {"y": {"dtype": "i32", "shape": [2, 1000], "data": 2 * list(range(1000))}}
    assert json.loads(vyre(*words, "--json").stdout) == wanted


def test_json_is_strict_and_exact():
    printed = vyre("run", "div", "a=[0,1,-1]", "b=0", "--json", "--reference").stdout
    assert json.loads(printed)["y"]["data"] == ["nan", "inf", "-inf"]
    floats = np.random.default_rng(0).integers(0, 0x7F800000, 2000, np.uint32).view("f4")
    np.save("x", floats)
    assert_same(echo("x.npy", "--reference"), floats)


def test_a_full_standard_output_is_a_failure():
    with Path("/dev/full").open("w") as full:
        vyre("ops", status=1, capture_output=False, stdout=full)
