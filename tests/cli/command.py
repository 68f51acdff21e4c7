"""Runs vyre-client, and reads and writes the files that it uses."""

import json
import re
import struct
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

PROGRAMS = Path(__file__).resolve().parents[2] / "examples" / "programs"
TYPES = {"bool": "?", "f16": "f2", "bf16": "f4", "f32": "f4"} | {
    f"{kind}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)
}


def vyre(*words: object, status: int = 0, **options: Any) -> subprocess.CompletedProcess[str]:
    options = {"capture_output": True, "text": True, "timeout": 120} | options
    done = subprocess.run(["vyre-client", *map(str, words)], check=False, **options)
    assert done.returncode == status, done.stderr
    return done


def results(*words: object) -> dict[str, np.ndarray]:
    arrays = {}
    for name, tensor in json.loads(vyre("run", *words, "--json").stdout).items():
        data = [float(x) if isinstance(x, str) else x for x in tensor["data"]]
        arrays[name] = np.array(data, TYPES[tensor["dtype"]]).reshape(tensor["shape"])
    return arrays


def echo(value: str, *flags: str) -> np.ndarray:
    """An array as the command has read it."""
    return results("transpose", f"x={value}", *flags)["y"].T


def refusal(*words: object, status: int = 1, **options: Any) -> str:
    """The message of a run that must fail, with a code and a fix and no output."""
    done = vyre(*words, status=status, **options)
    assert re.search(r"E_[A-Z_]+: .+\nFix: .+\n$", done.stderr), done.stderr
    assert not done.stdout
    return done.stderr


def assert_same(got: np.ndarray, wanted: np.ndarray) -> None:
    np.testing.assert_array_equal(got, wanted, strict=True)


def safetensors(header: object, data: bytes = b"", padding: int = 0) -> bytes:
    text = (header if isinstance(header, bytes) else json.dumps(header).encode()) + b" " * padding
    return struct.pack("<Q", len(text)) + text + data


def save_tensors(path: str, arrays: dict[str, np.ndarray], padding: int = 0) -> None:
    header: dict[str, object] = {"__metadata__": {"format": "np"}}
    data = b""
    for name, array in arrays.items():
        dtype = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    Path(path).write_bytes(safetensors(dict(reversed(header.items())), data, padding))


def load_tensors(path: str) -> dict[str, tuple[str, list[int], bytes]]:
    raw = Path(path).read_bytes()
    start = 8 + struct.unpack("<Q", raw[:8])[0]
    assert start % 8 == 0
    return {
        name: (entry["dtype"], entry["shape"], raw[start:][slice(*entry["data_offsets"])])
        for name, entry in json.loads(raw[8:start]).items()
    }
