"""Real functions and their gradients, in every binade and at the edges. -s prints the errors."""

import math

import ml_dtypes
import numpy as np
import pytest
import reference
from runners import assert_close, interpret_text, spell, widened

import vyre

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

F = reference.OPS
TINY, HUGE = float(np.finfo("f4").tiny), float(np.finfo("f4").max)
EDGES = np.float32([0, TINY, 0.5, 0.75, 1, 2, 3, 4, 8, 2**26, HUGE, np.inf])
EDGES = np.concatenate([EDGES, -EDGES, np.float32([np.nan])])
ROOT_PI = math.sqrt(math.pi)


def erfcx_slope(x):
    return np.where(x > 1e3, (1.5 / x**2 - 1) / x**2 / ROOT_PI, 2 * x * F["erfcx"](x) - 2 / ROOT_PI)


def i0e_slope(x):
    return np.where(abs(x) > 1e7, -F["i0e"](x) / 2 / x, F["i1e"](x) - np.sign(x) * F["i0e"](x))


def i1e_slope(x):
    near = F["i0e"](x) - F["i1e"](x) * (np.sign(x) + 1 / x)
    return np.where(x == 0, 0.5, np.where(abs(x) > 1e7, -F["i1e"](x) / 2 / x, near))


def zeta_slopes(a, b):
    return F["zeta"](a + 1e-20j, b).imag * 1e20, -a * F["zeta"](a + 1, b)


ELEMENTARY = {
    "trunc": np.zeros_like,
    "log1p": lambda x: 1 / (1 + x),
    "expm1": np.exp,
    "log10": lambda x: 1 / (x * math.log(10)),
    "softplus": lambda x: 1 / (1 + np.exp(-x)),
    "tan": lambda x: np.cos(x) ** -2,
    "asin": lambda x: (1 - x * x) ** -0.5,
    "acos": lambda x: -((1 - x * x) ** -0.5),
    "atan": lambda x: 1 / (1 + x * x),
    "sinh": np.cosh,
    "cosh": np.sinh,
    "asinh": lambda x: (x * x + 1) ** -0.5,
    "acosh": lambda x: (x * x - 1) ** -0.5,
    "atanh": lambda x: 1 / (1 - x * x),
}
SPECIAL = {
    "erfc": lambda x: -2 / ROOT_PI * np.exp(-x * x),
    "erfcx": erfcx_slope,
    "erfinv": lambda x: ROOT_PI / 2 * np.exp(F["erfinv"](x) ** 2),
    "ndtri": lambda x: math.sqrt(2 * math.pi) * np.exp(F["ndtri"](x) ** 2 / 2),
    "log_ndtr": lambda x: math.sqrt(2 / math.pi) / F["erfcx"](-x / math.sqrt(2)),
    "lgamma": F["digamma"],
    "digamma": lambda x: np.where(
        x < 0,
        (np.pi / np.sin(np.pi * (x - np.round(x)))) ** 2 - F["zeta"](2.0, 1 - x),
        F["zeta"](2.0, x),
    ),
    "i0": F["i1"],
    "i0e": i0e_slope,
    "i1": lambda x: np.where(x == 0, 0.5, F["i0"](x) - F["i1"](x) / x),
    "i1e": i1e_slope,
}
OF_TWO = {
    "atan2": lambda a, b: (b / (a * a + b * b), -a / (a * a + b * b)),
    "hypot": lambda a, b: (a / np.hypot(a, b), b / np.hypot(a, b)),
    "logaddexp": lambda a, b: (1 / (1 + np.exp(b - a)), 1 / (1 + np.exp(a - b))),
    "copysign": lambda a, b: (np.sign(a) * np.copysign(1, b), np.zeros_like(b)),
}

# Where terms of about this size cancel, the error is relative to them and not to the result.
VALUE_TERMS = {
    "lgamma": lambda x: 1.0 * (x < 0),
    "digamma": lambda x: np.where(x < 0, np.log(3 - x), 0),
    "logaddexp": lambda a, b: np.minimum(abs(np.maximum(a, b)), 1),
    # These are sums, whose subnormal terms a device may flush.
    **dict.fromkeys(("zeta", "polygamma"), lambda *_: 1e-32),
}
SLOPE_TERMS = {
    "lgamma": lambda x: np.log(3 + abs(x)),
    "i1e": lambda x: 0.1 * (abs(x) < 8),
    # The gap between the two is rounded before its exponential is taken.
    "logaddexp": lambda a, b: 1e-6,
}


def arguments(seed=0):
    random = np.random.default_rng(seed)
    near_1 = 1 + np.exp2(random.uniform(-24, 0, 2000)) * random.choice([-1, 1], 2000)
    dense = [random.uniform(0, most, 4000) for most in (1, 10, 100)]
    x = np.concatenate([np.exp2(random.uniform(-126, 128, 6000)), near_1, 2 * near_1, *dense])
    return random.permutation(np.concatenate([x, -x])).astype("f4")


def pairs():
    a, b = (grid.ravel() for grid in np.meshgrid(EDGES, EDGES))
    x, y = arguments(1), arguments(2)
    alike = x * np.random.default_rng(0).uniform(-2, 2, x.size).astype("f4")
    alike = np.where(abs(alike) < TINY, x, alike)
    return {"a": np.concatenate([a, x, x]), "b": np.concatenate([b, y, alike])}


@pytest.fixture(params=["interpreter", "daemon"])
def differentiate(request):
    """Gives an op's first output, and the gradient of its sum for each input."""

    def in_interpreter(name, inputs, **attributes):
        shape = spell(list(next(iter(inputs.values())).shape))
        params = [f"{key}: in f32[{shape}]" for key in inputs]
        params += [f"{key}: out f32[{shape}]" for key in ("y", *(f"d_{key}" for key in inputs))]
        given = ", ".join([*inputs, *(f"{key}={x}" for key, x in attributes.items())])
        body = [f"let v{', _' * (name in ('cummax', 'cummin'))} = {name}({given})", "y = v"]
        body += [f"d_{key} = grad(sum(v), {key})" for key in inputs]
        text = f"tensor t({', '.join(params)}) {{ {'; '.join(body)} }}"
        return list(interpret_text(text, inputs).values())

    def on_daemon(name, inputs, **attributes):
        def function(xs):
            y = getattr(vyre.ops, name)(*xs, **attributes)
            return y[0] if isinstance(y, tuple) else y

        xs = [vyre.array(x) for x in inputs.values()]
        slopes = vyre.grad(lambda xs: function(xs).sum())(xs)
        return [x.numpy() for x in (function(xs), *slopes)]

    if request.param == "interpreter":
        return in_interpreter
    request.getfixturevalue("daemon")
    return on_daemon


def assert_within(bound, got, want, terms, inputs, what):
    """A subnormal result may be flushed, and so an error below TINY does not count."""
    rounded = want.astype("f4")
    same = (got == rounded) | (np.isnan(got) & np.isnan(want))
    error = np.maximum(abs(got - want) - TINY, 0) / np.maximum(abs(want), terms).clip(TINY)
    error = np.where(same, 0, np.nan_to_num(error, nan=np.inf, posinf=np.inf))
    at = error.argmax()
    place = ", ".join(f"{x[at]:.9g}" for x in inputs)
    print(f"\n{what}: {error[at]:.1e} at {place}", end="")
    assert error[at] <= bound, f"{what} at {place} is {got[at]}, not {want[at]}"


def check(differentiate, name, inputs, slopes, bound, **attributes):
    y, *gradients = differentiate(name, inputs, **attributes)
    xs = [widened(x) for x in inputs.values()]
    want = F[name](*xs, **attributes)
    terms = VALUE_TERMS[name](*xs) if name in VALUE_TERMS else 0
    assert_within(bound, y, want, terms, xs, name)
    if name in ELEMENTARY or name in OF_TWO or name in ("erfinv", "i1", "i1e", "lgamma"):
        np.testing.assert_array_equal(np.signbit(y[want == 0]), np.signbit(want[want == 0]))

    terms = SLOPE_TERMS[name](*xs) if name in SLOPE_TERMS else 0
    for key, got, slope in zip(inputs, gradients, slopes(*xs), strict=True):
        # The chain rule's products need some room at both ends of the range.
        counts = (abs(want) < HUGE / 4) & (abs(slope) < HUGE / 16) & np.isfinite(xs).all(0)
        if name == "hypot":  # One product is as small as the argument, and may be flushed to 0.
            counts &= (abs(inputs[key]) > 4 * TINY) | (abs(slope) > 1e-9)
        got, slope = np.where(counts, got, 0), np.where(counts, slope, 0)
        assert_within(4 * bound, got, slope, np.maximum(terms, 1e-30), xs, f"d {name} / d {key}")


@pytest.mark.parametrize("name", ELEMENTARY | SPECIAL)
def test_a_function_of_one(differentiate, name):
    x = np.concatenate([EDGES, arguments()])
    if name == "tan":  # Near their zeros, a device's sin and cos have only an absolute bound.
        x = x[~((abs(x) > 100) & (abs(np.sin(2 * widened(x))) < 2**-9))]
    slope, bound = (ELEMENTARY[name], 1e-6) if name in ELEMENTARY else (SPECIAL[name], 3e-6)
    check(differentiate, name, {"x": x}, lambda x: [slope(x)], bound)


@pytest.mark.parametrize("name", OF_TWO)
def test_a_function_of_two(differentiate, name):
    check(differentiate, name, pairs(), OF_TWO[name], 1e-6)


def test_zeta(differentiate):
    b = abs(arguments()[:12000])
    a = 1 + np.exp2(np.random.default_rng(0).uniform(-12, 5, b.size)).astype("f4")
    check(differentiate, "zeta", {"a": a, "b": b}, zeta_slopes, 1e-5)


def test_zeta_at_the_edges(run):
    a = np.float32([[-1], [0.5], [1], [2], [2.5], [3], [1e30], [np.inf], [np.nan]])
    b = np.float32([-7.25, -2, -0.5, -0.0, 0, 0.5, 1, 2, np.inf, np.nan])
    assert_close(run("zeta", {"a": a, "b": b})["y"], F["zeta"](widened(a), widened(b)), 1e-5, 0, "")


@pytest.mark.parametrize("n", [1, 2, 5, 40])
def test_polygamma(differentiate, n):
    x = np.concatenate([EDGES, arguments()[:12000]])
    # At an even order, there is a zero near the middle between each two poles.
    x = x[~(x < -100) & ~((x < 0) & (abs(x % 1 - 0.5) < 0.1))]
    check(differentiate, "polygamma", {"x": x}, lambda x: [F["polygamma"](x, n + 1)], 1e-5, n=n)


def test_gradients_at_infinity_and_at_the_origin(differentiate):
    ends = {"x": np.float32([-np.inf, np.inf])}
    for name, want in {"softplus": [0, 1], "atan": [0, 0], "erfc": [0, 0], "i0e": [0, 0]}.items():
        assert differentiate(name, ends)[1].tolist() == want, name
    for name in ("hypot", "atan2"):
        _, *slopes = differentiate(name, dict.fromkeys("ab", np.float32([0, -0.0])))
        assert not np.any(slopes), name


def test_an_elementwise_op_works_in_a_kernel():
    text = """kernel k(x: in f32[1], y: out f32[1]) {
        y[0] = lgamma(x[0]) + atan2(0.0, x[0]) + erfc(x[0]) + f32(gcd(i32(x[0]), 10))
    }"""
    y = interpret_text(text, {"x": np.float32([5])})["y"]
    assert_close(y, [math.log(24) + 5], 1e-6, 0, "y")


def test_powers_of_10_have_whole_logarithms(run):
    powers = np.arange(-37, 39)
    assert run("log10", {"x": (10.0**powers).astype("f4")})["y"].tolist() == powers.tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_the_bits_of_nextafter_and_signbit(run, dtype):
    least = ml_dtypes.finfo(dtype).smallest_subnormal
    x = np.concatenate([EDGES.astype(dtype), np.array([least, -least], dtype)])
    got, want = run("nextafter", {"a": x[:, None], "b": x})["y"], np.nextafter(x[:, None], x)
    assert (np.isnan(got) == np.isnan(want)).all()
    # NumPy's f16 gives a, where C gives b, if the two are zeros.
    want = np.where(x[:, None] == x, x, want)
    assert got[~np.isnan(got)].tobytes() == want[~np.isnan(want)].tobytes()
    x = np.concatenate([x, -x])
    assert (run("signbit", {"x": x})["y"] == np.signbit(x)).all()


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u4", "i8", "u8"])
def test_gcd_at_the_edges(run, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([0, 1, 3, 12, low, low + 1, high // 2 + 1, high // 2 + 2, high - 2, high], dtype)
    np.testing.assert_array_equal(run("gcd", {"a": x[:, None], "b": x})["y"], np.gcd(x[:, None], x))


def test_the_gradients_of_scans(differentiate):
    def slope(name, x):
        return differentiate(name, {"x": np.float32(x)})[1]

    assert slope("cumprod", [2, 3, 0, 5, 0]).tolist() == [4, 2, 36, 0, 0]
    assert slope("cummax", [-np.inf, 3, 2, 3, 1]).tolist() == [1, 2, 0, 2, 0]
    assert slope("cummin", [2, 3, np.nan, 1, np.nan]).tolist() == [2, 0, 2, 0, 1]
    x = np.array([1, -np.inf, 0.5, 1, 90])
    shares = np.triu(np.exp(x[:, None] - np.logaddexp.accumulate(x)))
    assert_close(slope("logcumsumexp", x), shares.sum(1), 1e-5, 0, "logcumsumexp")
    assert np.isfinite(slope("logcumsumexp", [-np.inf, -np.inf, 0, 1, 2])).all()


def test_both_spellings_of_bitcast():
    text = "tensor t(x: in f32[1], y: out u32[1]) { y = bitcast(u32, x) + bitcast(x, dtype=u32) }"
    assert interpret_text(text, {"x": np.float32([1])})["y"].tolist() == [2 * 0x3F800000]
