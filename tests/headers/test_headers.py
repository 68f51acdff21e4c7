"""The public headers refuse a number that would be taken for something else, in C and in C++."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
INCLUDES = [f"-I{ROOT / layer / 'include'}" for layer in ("ir", "ops", "client")]
FLAGS = ["-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror", *INCLUDES]

MISTAKES = {
    "vyre_arg_cell(2.0f)": "vyre_cell_from_double",
    "vyre_arg_cell(rate)": "vyre_cell_from_double",
    "vyre_const(b, VYRE_F32, 0.5)": "vyre_cell_from_double",
    "vyre_cell_store(VYRE_F32, &rate, 0, 2.0f)": "vyre_cell_from_double",
    "vyre_cell_from_int(VYRE_F32, 0.5)": "vyre_cell_from_double",
    "vyre_cell_to_double(VYRE_F32, rate)": "vyre_cell_from_double",
    "vyre_int(b, 0.5)": "vyre_float",
    "vyre_mul(b, x, 2.0f)": "vyre_float",
    "vyre_add(b, 1, x)": "vyre_int",
    "vyre_sqrt(b, rate)": "vyre_float",
    "vyre_for(b, x, x, 1)": "vyre_int",
    "vyre_load(b, x, sizeof rate)": "vyre_int",
    "vyre_check(b, rate > 0)": "vyre_int",
    "vyre_check_range(b, 3, 0, 9, NULL)": "vyre_int",
    "vyre_check_index(b, -1, 10, true)": "vyre_int",
}
PROPER = [
    "vyre_arg_cell(vyre_cell_from_double(VYRE_F32, rate))",
    "vyre_arg_cell(7)",
    "vyre_arg_cell(true)",
    "vyre_arg_cell(VYRE_F32)",
    "vyre_const(b, VYRE_I32, vyre_cell_from_int(VYRE_I32, -1))",
    "vyre_add(b, x, rate > 0 ? x : VYRE_NO_VALUE)",
    "vyre_check(b, vyre_check_range(b, x, -1, 9, NULL))",
    "vyre_check_index(b, vyre_int(b, -1), 10, true)",
    "vyre_add(b, " * 40 + "x" + ", x)" * 40,
    "vyre_value (*call)(vyre_builder *, vyre_value) = vyre_exp; call(b, x)",
]


@pytest.fixture(params=["gnu99", "c17", "c++11"])
def complaints(request):
    def compile_statements(statements, *flags):
        source = "#include <vyre/client.h>\n#include <vyre/ops.h>\n"
        source += "void f(vyre_builder *b, vyre_value x, double rate) {\n"
        source += "(void)b, (void)x, (void)rate;\n" + ";\n".join(statements) + ";\n}\n"
        language = ["-xc++"] if "+" in request.param else ["-xc", "-Wshadow"]
        command = [os.environ.get("CC", "cc"), *language, f"-std={request.param}", *FLAGS, *flags]
        done = subprocess.run([*command, "-"], input=source, text=True, capture_output=True)
        assert bool(done.returncode) == bool(done.stderr), done.stderr
        return done.stderr

    return compile_statements


def test_each_mistake_is_refused_with_a_fix(complaints):
    assert not complaints(MISTAKES, "-DVYRE_UNCHECKED", "-w")
    for mistake, fix in MISTAKES.items():
        assert re.search(f"error: .*Fix: .*{fix}", complaints([mistake])), mistake


def test_proper_calls_compile_without_a_warning(complaints):
    assert not complaints(PROPER)


def test_every_elementwise_call_is_checked():
    builder, checks = (
        (ROOT / f"ir/include/vyre/{name}.h").read_text() for name in ("builder", "operands")
    )
    calls = re.findall(r"X\(([a-z0-9_]+), [A-Z]", builder)
    assert len(calls) > 40
    assert [name for name in calls if f"#define vyre_{name}(" not in checks] == []
