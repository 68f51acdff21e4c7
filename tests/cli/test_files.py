"""Files in and out: .npy, safetensors and raw bytes, as they are really saved and when damaged."""

import io
import json
import os
import re
import resource
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from command import (
    PROGRAMS,
    TYPES,
    assert_same,
    echo,
    load_tensors,
    refusal,
    results,
    safetensors,
    save_tensors,
    vyre,
)

CUBE = np.arange(24).reshape(2, 3, 4)


def names():
    return sorted(path.name for path in Path().iterdir())


def npy(array, **options):
    saved = io.BytesIO()
    np.lib.format.write_array(saved, np.asanyarray(array), **options)
    return saved.getvalue()


def npy_with(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def test_fortran_order_loads_as_numpy_shows_it(where):
    np.save("x", CUBE.astype("f4").T)
    assert b"'fortran_order': True" in Path("x.npy").read_bytes()
    assert_same(echo("x.npy", *where), CUBE.astype("f4").T)


@pytest.mark.parametrize("padding", [0, 1, 2])
def test_unaligned_safetensors_load_exactly(padding, where):
    arrays = {
        "odd": np.uint8([1, 2, 3]),
        "a:b/c": CUBE.astype("f4") / 7,
        "wide": np.int64(-(2**62)),
    }
    save_tensors("w.safetensors", arrays, padding)
    for name, array in arrays.items():
        assert_same(echo(f"w.safetensors:{name}", *where), array)


@pytest.mark.parametrize("code", sorted(set(TYPES.values())))
def test_every_type_in_either_byte_order_and_back(code):
    array = (CUBE - 3).astype(code)
    np.save("x", np.asfortranarray(array.astype(">" + code)))
    vyre("run", "transpose", "x=x.npy", "axes=0,1,2", "-o", "y=y.npy", "--reference")
    assert Path("y.npy").read_bytes() == npy(array)


@pytest.mark.parametrize(
    ("saved", "wanted"),
    [
        (npy(np.float32(5)), np.float32(5)),
        (npy(np.zeros((3, 0), "i2")), np.zeros((3, 0), "i2")),
        (npy(np.arange(9000, dtype=">f8")), np.arange(9000, dtype="f4")),
        (npy(CUBE, version=(2, 0)), CUBE),
        (npy(CUBE, version=(3, 0)), CUBE),
        (npy(CUBE) + npy(CUBE.T), CUBE),
        (npy_with('{"shape":(2L,),"descr":"u1","fortran_order":False}', b"\1\2"), np.uint8([1, 2])),
    ],
    ids=["single", "empty", "float64", "version 2", "version 3", "two saves", "by hand"],
)
def test_npy_as_it_is_saved(saved, wanted):
    Path("X.NPY").write_bytes(saved)
    assert_same(echo("X.NPY", "--reference"), wanted)


def shaped(shape):
    return npy_with(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}", bytes(4))


BAD_NPY = {
    "empty": b"",
    "zip archive": b"PK\3\4" + bytes(100),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "version 9": b"\x93NUMPY\x09\0\0\0",
    "limit of 10000": b"\x93NUMPY\2\0\xff\xff\xff\xff",
    "is cut short": npy(CUBE)[:40],
    "23 of its 24 elements": npy(CUBE)[:-1],
    "pickled": npy(np.array([[1], [2, 3]], object), allow_pickle=True),
    "named fields": npy(np.zeros(2, "i4,f4")),
    "imaginary": npy(np.zeros(2, complex)),
    "'<U1'": npy(["a"]),
    "malformed": shaped("(-1,)"),
    "limit of 8 dimensions": shaped((1,) * 9),
    "has 1 of its": shaped((2**40, 2**40)),
}


@pytest.mark.parametrize("cause", BAD_NPY)
def test_bad_npy(cause):
    Path("x.npy").write_bytes(BAD_NPY[cause])
    assert cause in refusal("run", "transpose", "x=x.npy", "--reference")


def entry(begin, end, shape=(1,), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


BAD_SAFETENSORS = {
    "but a .npy file": npy(CUBE),
    "limit of 100000000": struct.pack("<Q", 10**8 + 1) + b"{",
    "is cut short": struct.pack("<Q", 100) + b"{}",
    "malformed": safetensors(b'{"t":'),
    "duplicate": safetensors(b'{"t":1,"t":2}'),
    "depth": safetensors(b'{"t":' + b"[" * 100000),
    "needs a dtype": safetensors({"t": {}}),
    "not a count": safetensors({"t": entry(0, 4, [-1])}, bytes(4)),
    "out of order": safetensors({"t": entry(4, 0)}, bytes(4)),
    "disagree": safetensors({"t": entry(0, 0, [2**62, 4])}),
    "past the end": safetensors({"t": entry(0, 4)}, bytes(3)),
    "hole": safetensors({"t": entry(4, 8)}, bytes(8)),
    "overlaps": safetensors({"t": entry(0, 4), "u": entry(2, 6)}, bytes(6)),
    "after its last": safetensors({"t": entry(0, 4)}, bytes(5)),
    "F8_E4M3": safetensors({"t": entry(0, 1, dtype="F8_E4M3")}, bytes(1)),
    "its tensors: u.": safetensors({"__metadata__": {}, "u": entry(0, 4)}, bytes(4)),
}


@pytest.mark.parametrize("cause", BAD_SAFETENSORS)
def test_bad_safetensors(cause):
    Path("w.safetensors").write_bytes(BAD_SAFETENSORS[cause])
    assert cause in refusal("run", "transpose", "x=w.safetensors:t", "--reference")


def test_an_unknown_type_spoils_only_its_own_tensor():
    header = {"f8": entry(0, 1, dtype="F8_E5M2"), "t": entry(1, 9, dtype="F64")}
    Path("w.safetensors").write_bytes(safetensors(header, b"\0" + np.float64(1.5).tobytes()))
    assert_same(echo("w.safetensors:t", "--reference"), np.float32([1.5]))
    assert "2 tensors" in refusal("run", "exp", "x=w.safetensors", "--reference")


def test_shards():
    Path("model").mkdir()
    save_tensors("model/1.safetensors", {"a": CUBE, "b": CUBE * 0})
    save_tensors("model/2.safetensors", {"b": CUBE + 1})
    index = Path("model/model.safetensors.index.json")
    index.write_text(json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}))
    assert_same(echo(f"{index}:a", "--reference"), CUBE)
    assert_same(echo("model:b", "--reference"), CUBE + 1)
    for shard, cause in [
        ("2.safetensors", "does not have it"),
        ("3.safetensors", "No such file"),
        ("../model/1.safetensors", "of its folder"),
    ]:
        index.write_text(json.dumps({"weight_map": {"a": shard}}))
        assert cause in refusal("run", "exp", "x=model:a", "--reference")


def test_bf16_is_kept_by_safetensors_and_widened_for_npy():
    outputs = [
        "-o",
        "values=o.safetensors",
        "-o",
        "indices=./o.safetensors:at",
        "-o",
        "values=v.npy",
    ]
    done = vyre("run", "topk", "x=bf16:[1,3]", "k=1", *outputs, "--reference")
    assert load_tensors("o.safetensors") == {
        "values": ("BF16", [1], b"\x40\x40"),
        "at": ("I64", [1], struct.pack("<q", 1)),
    }
    assert_same(np.load("v.npy"), np.float32([3]))
    assert "widened to f32" in done.stderr
    assert not done.stdout


def test_raw_bytes_in_and_out():
    Path("in.txt").write_text("abc\n")
    vyre("run", "xor", "a=raw:in.txt", "b=[32,32,32,0]", "-o", "y=out.txt", "--reference")
    assert Path("out.txt").read_text() == "ABC\n"
    assert (
        vyre("run", "add", "a=raw:-", "b=1", "-o", "y=-", "--reference", input="HAL").stdout
        == "IBM"
    )
    assert "raw:FILE" in refusal("run", "exp", "x=in.txt", "--reference")

    np.float32([1, 2]).tofile("x.bin")
    assert_same(
        results(PROGRAMS / "scale.vyre", "x=raw:x.bin", "--reference")["y"], np.float32([2, 4])
    )
    rows = results(PROGRAMS / "softmax_tensor.vyre", "x=raw:x.bin", "R=2", "C=1", "--reference")
    assert_same(rows["y"], np.float32([[1], [1]]))
    Path("x.bin").write_bytes(bytes(5))
    assert "5 bytes" in refusal("run", "exp", "x=raw:x.bin", "--reference")


def test_a_file_is_bytes_only_for_an_input_that_takes_nothing_else():
    Path("column.txt").write_text("10.5\n20.25\n30\n")
    for words in (["sum", "x=column.txt"], ["add", "a=u8:[1]", "b=column.txt"], ["max", "x=-"]):
        message = refusal("run", *words, "--reference", input="1 2 3")
        assert "raw bytes" in message
        assert "raw:FILE" in message
    np.save("x.npy", np.loadtxt("column.txt"))
    assert results("sum", "x=x.npy", "--reference")["y"] == 60.75
    assert results("line_index", "x=column.txt", "--reference")["y"][-1] == 2


def test_raw_bytes_can_be_given_a_type():
    np.float32([10.5, 20.25]).tofile("x.bin")
    assert_same(results("sum", "x=f32:raw:x.bin", "--reference")["y"], np.float32(30.75))
    assert results("sum", "x=raw:x.bin", "--reference")["y"].dtype == np.uint8
    assert "not converted" in refusal("run", "exp", "x=i32:raw:x.bin", "--reference")


def test_an_array_is_not_converted_to_be_hashed():
    np.save("x", np.ones(3))
    assert "raw:FILE" in refusal("run", "crc32", "x=x.npy", "--reference")
    wanted = zlib.crc32(Path("x.npy").read_bytes())
    assert results("crc32", "x=raw:x.npy", "--reference")["y"] == wanted
    np.save("x", np.uint8([1, 2]))
    assert results("crc32", "x=x.npy", "--reference")["y"] == zlib.crc32(b"\1\2")


def test_a_file_that_is_written_while_it_is_read_is_refused():
    np.save("x", np.ones(4, "f4"))
    os.mkfifo("pipe")
    # It opens its first input, and reads that only after its second has ended.
    words = ["vyre-client", "run", "add", "a=x.npy", "b=raw:pipe", "--reference"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as command:
        with Path("pipe").open("wb") as pipe:
            np.save("x", np.ones(8, "i4"))
            pipe.write(bytes(16))
        assert "changed while it was read" in command.communicate(timeout=120)[1]


def test_standard_input_is_read_once():
    words = ["run", "substring_search", "x=-", "needle=raw:-", "--reference"]
    assert "both read standard input" in refusal(*words, input="abc")


@pytest.mark.parametrize(
    ("words", "raw"),
    [
        (["upsample_2x", "x=[[[1,2,3,4]]]"], bytes([1, 2, 3, 4]) * 4),
        (["neg", "x=[1]"], struct.pack("<f", -1)),
    ],
)
def test_an_array_is_saved_as_raw_bytes_only_when_asked(words, raw):
    message = refusal("run", *words, "-o", "y=out.png", "--reference")
    assert "only the raw bytes" in message
    assert "raw:FILE" in message
    assert names() == []
    vyre("run", *words, "-o", "y=raw:out.png", "--reference")
    assert Path("out.png").read_bytes() == raw


def test_other_outputs_are_shown_beside_raw_ones():
    done = vyre("run", "base64_decode", "x=-", "-o", "y=-", "--reference", input="TW!=")
    assert re.fullmatch(r"count: i\d+\[\] = -1\n", done.stderr)


def test_saving_a_tensor_by_name_loses_no_other():
    save_tensors("w.safetensors", {"a": CUBE, "b": CUBE})
    words = ["run", "topk", "x=[1]", "k=1", "--reference", "-o", "values=w.safetensors:a"]
    assert "lose its tensor 'b'" in refusal(*words)
    assert_same(echo("w.safetensors:a", "--reference"), CUBE)
    vyre(*words, "-o", "indices=w.safetensors:b")
    assert load_tensors("w.safetensors")["a"][1] == [1]


@pytest.mark.root
def test_a_replaced_file_keeps_its_owner_and_group():
    old = Path("y.npy")
    old.touch(0o640)
    os.chown(old, 61001, 61100)
    vyre("run", "neg", "x=[1]", "-o", "y=y.npy", "--reference")
    assert (old.stat().st_uid, old.stat().st_gid, np.load(old)[0]) == (61001, 61100, -1)


def test_an_input_is_never_changed(where):
    np.save("m", np.float32([1]))
    Path("link.npy").symlink_to("m.npy")
    words = ["run", "ema_apply", "ema=m.npy", "theta=[3]", "decay=0.5", *where]
    assert vyre(*words).stdout == "ema: f32[1] = [2.0]\n"
    assert "is an input" in refusal(*words, "-o", "ema=link.npy")
    assert_same(np.load("m.npy"), np.float32([1]))


def test_a_failed_run_leaves_no_file_and_keeps_an_old_one():
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    np.save("x", np.arange(500, dtype="f4"))
    Path("v.npy").write_text("old")
    words = ["run", "topk", "x=x.npy", "k=500", "--reference", "-o", "values=v.npy", "-o"]
    assert "No such file" in refusal(*words, "indices=absent/i.npy")
    assert "too large" in refusal(*words, "indices=i.npy", preexec_fn=limit_file_size)
    assert (names(), Path("v.npy").read_text()) == (["v.npy", "x.npy"], "old")
    Path("v.npy").chmod(0o600)
    vyre(*words, "indices=/dev/null")
    assert (np.load("v.npy")[0], Path("v.npy").stat().st_mode & 0o777) == (499, 0o600)
