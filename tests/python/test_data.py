"""Data in and out: NumPy, shared host memory, DLPack and safetensors."""

import json
import pickle

import ml_dtypes
import numpy as np
import pytest

import vyre
from checks import assert_same, random, refused, run_python

pytestmark = pytest.mark.usefixtures("daemon")

DTYPES = [np.bool_, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64]
DTYPES += [np.uint64, np.float16, ml_dtypes.bfloat16, np.float32]


def sample(dtype):
    return np.arange(15).reshape(3, 5).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_goes_there_and_back(dtype):
    for host in (sample(dtype), sample(dtype)[1, 1, ...], sample(dtype)[:0]):
        assert_same(vyre.array(host), host, 0)
    assert_same(pickle.loads(pickle.dumps(vyre.array(sample(dtype)))), sample(dtype), 0)


def test_numpy_arrays_as_people_have_them():
    host = random(3, 5)
    for given in (host.astype(">f4"), np.asfortranarray(host), host.astype(float), host.tolist()):
        assert_same(vyre.array(given), host, 0)
    assert_same(vyre.array(host[::-1, ::2]), host[::-1, ::2], 0)
    assert np.asarray(vyre.array(host), np.float64).dtype == np.float64
    for given in ([1j], ["a"], [None]):
        with refused("E_TYPE"):
            vyre.array(given)
    with refused("E_LIMIT", "axes"):
        vyre.array(np.zeros((1,) * 9))


def test_a_large_array_comes_back_whole():
    host = np.arange(9_000_001, dtype=np.int32)
    assert np.array_equal(vyre.array(host).numpy(), host)


def test_shared_host_arrays():
    host = vyre.host_array((2, 3, 5), "f32")
    assert not host.any()
    host[0] = random(3, 5)
    x = vyre.array(host[0])
    host[0] = 1  # The copy has been made.
    assert (x * 2).numpy(out=host[1]).base is not None
    x[...] = host[0]
    part = host[1]
    del host
    assert np.array_equal(part, random(3, 5) * 2)
    assert_same(x, np.ones((3, 5)))
    for out in (part[:2], part.astype(np.float16), np.empty((5, 3), np.float32).T):
        with refused("E_ARGUMENT", "out"):
            x.numpy(out=out)
    with refused("E_SHAPE"):
        vyre.host_array(-1)


class Foreign:
    """Offers nothing but DLPack."""

    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__


def test_dlpack():
    host = random(3, 5)
    assert np.array_equal(np.from_dlpack(vyre.array(host)), host)
    assert_same(vyre.from_dlpack(Foreign(host.T)), host.T, 0)
    narrow = sample(ml_dtypes.bfloat16)
    assert_same(vyre.from_dlpack(Foreign(vyre.array(narrow))), narrow, 0)
    elsewhere = Foreign(host)
    elsewhere.__dlpack_device__ = lambda: (2, 0)
    with refused("E_UNSUPPORTED"):
        vyre.from_dlpack(elsewhere)


def write(path, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def entry(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def test_safetensors_round_trip(tmp_path):
    hosts = {f"é{i}": sample(dtype) for i, dtype in enumerate(DTYPES)}
    hosts |= {"single": np.float32(2), "empty": np.zeros((0, 3), np.int8)}
    mixed = {k: vyre.array(x) if i % 3 else x for i, (k, x) in enumerate(hosts.items())}
    vyre.save_safetensors(tmp_path / "a.safetensors", mixed, {"format": "pt"})
    loaded = vyre.load_safetensors(tmp_path / "a.safetensors")
    assert loaded.keys() == hosts.keys()
    for name, host in hosts.items():
        assert_same(loaded[name], host, 0)


def test_unaligned_and_sharded_safetensors(tmp_path):
    header = {"__metadata__": {}, "b": entry("F64", [1], 1, 9), "a": entry("U8", [], 0, 1)}
    text = json.dumps(header).encode().ljust(199)
    write(tmp_path / "1.safetensors", text, b"\7" + np.float64(1.5).tobytes())
    vyre.save_safetensors(tmp_path / "2.safetensors", {"c": [3]})
    index = tmp_path / "model.safetensors.index.json"
    places = {"a": "1.safetensors", "b": "1.safetensors", "c": "2.safetensors"}
    index.write_text(json.dumps({"weight_map": places}))
    loaded = vyre.load_safetensors(index)
    assert {name: x.tolist() for name, x in loaded.items()} == {"a": 7, "b": [1.5], "c": [3]}
    for shard, cause in (
        ("2.safetensors", "'d' in '2.safetensors', which does not"),
        ("../1.safetensors", "its folder"),
    ):
        index.write_text(json.dumps({"weight_map": {"d": shard}}))
        with refused("E_FILE", cause):
            vyre.load_safetensors(index)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (b"{", "JSON"),
        (b'{"a":' + b"[" * 100_000, "JSON"),
        (b'{"a": 1, "a": 2}', "duplicate"),
        ({"a": entry("F32", [-1], 0, 4)}, "'a'"),
        ({"a": entry("F32", [2], 0, 4)}, "disagree with its shape"),
        ({"a": entry("F32", [2], 0, 8)}, "cut short"),
        ({"a": entry("U8", [3], 0, 3), "b": entry("U8", [2], 2, 4)}, "'b'.*overlaps"),
    ],
    ids=range(7),
)
def test_malformed_safetensors(tmp_path, header, cause):
    with refused("E_FILE", cause) as caught:
        vyre.load_safetensors(write(tmp_path / "bad.safetensors", header, bytes(4)))
    assert "bad.safetensors" in caught.value.cause


@pytest.mark.parametrize("share", [False, "mixed"])
def test_tensors_that_vyre_cannot_hold_are_left_aside(tmp_path, share):
    header = {"w": entry("F8_E4M3", [4], 0, 4), "deep": entry("U8", [1] * 9, 4, 5)}
    header["gain"] = entry("U8", [2], 5, 7)
    write(tmp_path / "model.safetensors", header, bytes(range(7)))
    tensors = vyre.load_safetensors(tmp_path, share=share)
    if share:
        vyre.unpublish(share)
    assert {name: x.tolist() for name, x in tensors.items()} == {"gain": [5, 6]}
    assert list(tensors.left_aside) == ["w", "deep"]
    for ask in (tensors.__getitem__, tensors.get, tensors.pop):
        with refused("E_TYPE", "'w'.*F8_E4M3"):
            ask("w")
    with refused("E_LIMIT", "'deep'"):
        tensors["deep"]
    with pytest.raises(KeyError):
        tensors["absent"]
    assert tensors.get("absent") is None
    assert pickle.loads(pickle.dumps(tensors)).left_aside.keys() == {"w", "deep"}


def test_a_tensor_of_several_pieces(tmp_path):
    host = np.arange(5_000_001, dtype=np.int32)
    vyre.save_safetensors(tmp_path / "a.safetensors", {"a": host})
    assert_same(vyre.load_safetensors(tmp_path / "a.safetensors")["a"], host)


def test_files_that_cannot_be_used(tmp_path):
    (tmp_path / "empty").touch()
    for name in ("empty", "absent", "."):
        with refused("E_FILE"):
            vyre.load_safetensors(tmp_path / name)
    (tmp_path / "folder").mkdir()
    with refused("E_FILE"):
        vyre.save_safetensors(tmp_path / "folder", {"a": [1]})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "folder"]


def test_bf16_on_the_device_needs_no_ml_dtypes(tmp_path):
    script = """if True:
        import sys, vyre
        sys.modules["ml_dtypes"] = None
        vyre.save_safetensors("a.safetensors", {"a": vyre.full(2, 1.5, "bf16")})
        x = vyre.load_safetensors("a.safetensors")["a"]
        print(x * 2)
        x.numpy()"""
    result = run_python(script, cwd=tmp_path)
    assert result.stdout == "[3. 3.]\n"
    assert "pip install ml_dtypes" in result.stderr
