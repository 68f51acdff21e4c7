"""Random expressions three ways: in NumPy, eagerly and under jit.

VYRE_TEST_EXPRESSIONS says how many to try, and VYRE_TEST_SEED where to start.
"""

import os

import numpy as np
import pytest

import expressions
import vyre

pytestmark = [
    pytest.mark.usefixtures("daemon"),
    pytest.mark.skipif(np.__version__ < "2.3", reason="earlier NumPy has other rules"),
]

LENGTH = 40
COUNT = int(os.environ.get("VYRE_TEST_EXPRESSIONS", "80"))
FIRST = int(os.environ.get("VYRE_TEST_SEED", "0"))


def call(program, wrap, lines=None):
    """The program's arrays, by name."""
    names = {"xp": vyre, "inf": np.inf, "nan": np.nan}
    exec(program.source(lines), names)
    arrays = {name: vyre.array(x) for name, x in program.arrays.items()}
    return wrap(names["f"])(*arrays.values(), *program.numbers.values()) | arrays


def agrees(program, name, got):
    want = program.values[name]
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    if name not in program.rounded:
        is_same = (got == want) & (np.signbit(got) == np.signbit(want))
        return np.all(is_same | ((got != got) & (want != want)))
    rtol, atol = (2e-3, 1e-6) if want.dtype == np.float16 else (2e-5, 1e-6)
    with np.errstate(all="ignore"):
        close = np.isclose(got, want, rtol, atol, equal_nan=True)
        if (in_f32 := program.rounded[name]) is not None:
            close |= np.isclose(got, np.asarray(in_f32).astype(want.dtype), rtol, atol, True)
    return close.all()


def differences(program, wrap):
    results = call(program, wrap)
    vyre.evaluate(results)
    for name, x in results.items():
        if not agrees(program, name, got := x.numpy()):
            line = [line for line in program.lines if line.startswith(name + " ")]
            yield f"{name} is {got!r}, not {program.values[name]!r}: {line}"
    for place, line in program.refused:
        try:
            vyre.evaluate(results := call(program, wrap, [*program.lines[:place], line]))
            for x in results.values():
                x.wait()
        except vyre.Error:
            continue
        yield f"NumPy refuses {line}"


@pytest.mark.parametrize("seed", range(FIRST, FIRST - (-COUNT // LENGTH)))
def test_expressions_mean_what_they_do_in_numpy(seed):
    program = expressions.make(seed, LENGTH)
    ways = {"eager": lambda f: f, "jit": vyre.jit}
    found = [f"{way}: {text}" for way, wrap in ways.items() for text in differences(program, wrap)]
    assert not found, "\n".join([*found, str(program)])
