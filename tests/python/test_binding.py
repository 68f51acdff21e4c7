"""The ctypes declarations against the C headers, and what works without a daemon."""

import ctypes
import inspect
import os
import pickle
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import vyre
from checks import refused, run_python
from vyre import _c, _types

ROOT = Path(__file__).parents[2]
FOLDERS = [ROOT / layer / "include" for layer in ("ir", "ops", "client", "client/files")]
HEADERS = ["ir.h", "text.h", "ops.h", "client.h", "files.h"]
C_TYPES = {
    ctypes.c_int: "int",
    ctypes.c_uint32: "uint32_t",
    ctypes.c_uint64: "uint64_t",
    ctypes.c_double: "double",
    ctypes.c_int64: "int64_t",
    ctypes.c_bool: "bool",
    _c.Label: "struct vyre_label",
}


def holds_in_c(claims):
    source = "".join(f"#include <vyre/{header}>\n" for header in HEADERS)
    source += "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    command = [os.environ.get("CC", "cc"), "-fsyntax-only", "-xc", "-"]
    command += [f"-I{folder}" for folder in FOLDERS]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr


def test_structs_match_the_headers():
    claims = []
    for name, struct in vars(_c).items():
        if inspect.isclass(struct) and issubclass(struct, ctypes.Structure):
            tag = "struct vyre" + re.sub("([A-Z])", r"_\1", name).lower()
            claims.append(f"sizeof({tag}) == {ctypes.sizeof(struct)}")
            for field, _ in struct._fields_:
                place, member = getattr(struct, field), field.rstrip("_")
                claims.append(f"offsetof({tag}, {member}) == {place.offset}")
                claims.append(f"sizeof((({tag} *)0)->{member}) == {place.size}")
    assert len(claims) > 100
    holds_in_c(claims)


def test_constants_match_the_headers():
    constants = {k: v for k, v in vars(_c).items() if k.isupper() and isinstance(v, int)}
    constants |= {_types.name(type_).upper(): type_ for type_ in _types.ALL}
    assert all(getattr(_types, _types.name(type_).upper()) == type_ for type_ in _types.ALL)
    constants["TYPE_COUNT"] = _types.ALL.stop
    holds_in_c(f"VYRE_{name} == {value}" for name, value in constants.items())


def test_prototypes_match_the_headers():
    text = "".join(path.read_text() for folder in FOLDERS for path in folder.glob("vyre/*.h"))
    claims = []
    for name, declared in (_c.PROTOTYPES | _c.FILE_PROTOTYPES).items():
        assert getattr(_c.lib if name in _c.PROTOTYPES else _c.files, name)
        result, parameters = re.search(rf"VYRE_API ([^;(]*)\b{name}\(([^)]*)\)", text).groups()
        for spelled, ours in zip([f"{result} x", *parameters.split(",")], declared, strict=True):
            assert ("*" in spelled) == (ours is not None and ours not in C_TYPES), name
            c_type = spelled.rsplit(maxsplit=1)[0].strip()
            if ours in C_TYPES:
                claims.append(f"sizeof({c_type}) == sizeof({C_TYPES[ours]})")
            assert (ours is None) == (c_type == "void" and "*" not in spelled), name
    holds_in_c(claims)


def test_every_op_is_a_documented_function():
    names = set(dir(vyre.ops))
    assert {"softmax", "and_", "attention", "adamw_step"} <= names
    for name in names:
        function = getattr(vyre.ops, name)
        assert function is getattr(vyre, name) or name in vars(np) or name in ("pow", "concat")
        assert function.__name__ == name
        assert f"{name.rstrip('_')}(" in function.__doc__
    assert str(inspect.signature(vyre.rms_norm)) == "(x, weight=None, eps=None)"
    with pytest.raises(AttributeError, match=r"(?s)softmx.*Fix:.*softmax"):
        _ = vyre.softmx


def test_mistakes_are_found_without_a_daemon():
    with refused("E_SHAPE", r"(?s)2, ?3.*4, ?5") as caught:
        vyre.zeros((2, 3)) @ vyre.zeros((4, 5))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.code, str(copy)) == ("E_SHAPE", str(caught.value))
    with pytest.raises(TypeError, match=r"softmax\(x, axis=-1\).*'dim'"):
        vyre.softmax(vyre.zeros(3), dim=0)


def test_a_missing_daemon_is_explained(tmp_path):
    with refused("E_NO_DAEMON", "nowhere"):
        vyre.connect(tmp_path / "nowhere")


def test_a_missing_library_is_explained():
    result = run_python("import vyre", env={**os.environ, "VYRE_LIBRARY": "/nowhere.so"})
    assert re.search(r"(?s)ImportError.*/nowhere.so.*Fix:.*VYRE_LIBRARY", result.stderr)


def test_a_missing_extension_is_explained(tmp_path):
    library = shutil.copy(os.environ["VYRE_LIBRARY"], tmp_path)
    result = run_python("import vyre", env={**os.environ, "VYRE_LIBRARY": library})
    assert re.search(r"(?s)ImportError.*_native.abi3.so.*Fix:.*headers", result.stderr)


def test_the_extension_is_found_beside_a_library_that_the_system_finds():
    variables = dict(os.environ)
    variables["LD_LIBRARY_PATH"] = str(Path(variables.pop("VYRE_LIBRARY")).parent)
    assert run_python("import vyre", env=variables).stderr == ""


def test_importing_loads_little():
    result = run_python("import sys, vyre; print(*sys.modules)")
    assert "vyre" in result.stdout.split()
    assert not {"asyncio", "ml_dtypes"} & set(result.stdout.split())
