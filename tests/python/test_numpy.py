"""What is spelled as in NumPy means the same. test_expressions.py tries the rest at random."""

import inspect

import numpy as np
import pytest

import vyre
from checks import assert_same, random, refused, run_python

pytestmark = pytest.mark.usefixtures("daemon")

both_ways = pytest.mark.parametrize("wrap", [lambda f: f, vyre.jit], ids=["eager", "jit"])


def assert_as_numpy(formulas, *hosts, wrap=lambda f: f):
    """Each formula takes NumPy or vyre, and then the arguments."""
    given = [vyre.array(x) if isinstance(x, np.ndarray) else x for x in hosts]
    results = wrap(lambda *args: formulas(vyre, *args))(*given)
    vyre.evaluate(results)
    with np.errstate(all="ignore"):
        for got, want in zip(results, formulas(np, *hosts), strict=True):
            assert_same(got, want)


def test_a_function_is_the_method_of_its_name():
    def formulas(xp, small, m):
        whole = [xp.argmax(m, axis=None), xp.argmin(m), xp.cumsum(m), xp.sort(m, axis=None)]
        return [*whole, xp.sum(small), xp.prod(small), xp.mean(small), xp.std(m, ddof=1)]

    assert_as_numpy(formulas, np.uint8([200, 100]), np.float32([[3, 1], [9, 2]]))
    assert str(inspect.signature(vyre.argmax)).startswith("(x")
    assert vyre.ops.sum(x=np.uint8([200, 100])).item() == 44
    with refused("E_ARGUMENT", "flatten"):
        vyre.softmax(vyre.ones((2, 2)), axis=None)


@both_ways
def test_division_by_zero(wrap):
    def formulas(xp, n, x):
        of_floats = [x * 0.0, x / 0.0, x / xp.zeros(5), 0.0 / x, x // 0.0, x % 0.0]
        return [n // 0, n % 0, n // (n - 1), n / 0, *of_floats]

    assert_as_numpy(formulas, np.int64([1, 2]), np.float32([1, -2, 0, np.inf, np.nan]), wrap=wrap)


def test_shifts_past_the_width():
    def formulas(_, small, wide):
        return [small >> 8, small << 9, wide << 32, wide >> 40, wide >> -1, wide << wide]

    assert_as_numpy(formulas, np.uint8([255, 3]), np.int32([1, -5, 33]))


def test_comparisons_with_numbers_that_the_type_cannot_hold():
    host = np.uint8([1, 200])
    below = vyre.jit(lambda x, n: x < n)
    for n in (256, 100, -1, 2**70, 199.5, 200.0, 200.5, float("nan")):
        want = [value < n for value in host.tolist()]
        assert (vyre.array(host) < n).tolist() == below(vyre.array(host), n).tolist() == want
    odd = vyre.array([2**24 + 1], "i32")
    assert (odd > 2.0**24).item()
    assert (odd > vyre.array([2.0**24])).item()
    assert below(odd, 2**31).item()
    assert (vyre.array([-1], "i8") < vyre.array([2**63], "u64")).item()
    assert (vyre.array([0.1], "f16") == 0.1).item()


def test_promotion():
    half, small = vyre.array([2.0], "f16"), vyre.array([200], "u8")
    assert_same(half * vyre.array([70000], "i32"), [140000.0])
    assert_same(half * np.float32(70000), [140000.0])
    assert_same(small + np.int64(300), [500])
    assert_same(vyre.maximum(small, 200.5), [200.5])
    assert_same(small.clip(300, np.float32(400)), [300.0])
    assert_same(vyre.add(half, vyre.ones(1)), [3.0])
    assert (vyre.zeros(1, "bf16") + small).dtype.name == "bfloat16"
    assert (vyre.zeros(1, "bf16") + half).dtype == np.float32
    with refused("E_TYPE"):
        vyre.ops.add(half, vyre.ones(1))
    with refused("E_TYPE", "does not fit"):
        small += vyre.array([1], "i8")


@both_ways
def test_integers_keep_their_digits_when_they_meet_floats(wrap):
    def formulas(_, t, start, minute):
        return [t - start, start - t, t + np.float32(-1.7e9), t % minute, t // (1440 * minute)]

    times = np.int64([1700000030, 1700006399, 0])
    assert_as_numpy(formulas, times, 1700000000.25, 60.0, wrap=wrap)
    slope = vyre.grad(lambda x: (vyre.array([7]) % x + (x - vyre.array([5]))).sum())
    assert wrap(slope)(vyre.array(2.0)).item() == -2


def test_an_integer_has_no_negative_power():
    n = vyre.array([2, -1])
    with refused("E_ARGUMENT", "negative power"):
        n**-1
    with refused("E_CHECK", "negative"):
        (n**n).wait()
    assert (n**-1.0).tolist() == [0.5, -1]


@pytest.mark.parametrize("float64", [np.float64, "float64", "f8", float])
def test_float64_is_refused_by_name(float64):
    x = vyre.array(np.float64([1, 2]))
    assert x.dtype == np.float32
    for ask in (
        lambda: x.astype(float64),
        lambda: x.sum(dtype=float64),
        lambda: vyre.array([1], float64),
        lambda: vyre.zeros(2, float64),
        lambda: vyre.arange(2, dtype=float64),
        lambda: vyre.linspace(0, 1, dtype=float64),
        lambda: vyre.cast(x, dtype=float64),
        lambda: vyre.host_array(2, float64),
    ):
        with refused("E_TYPE", "float64"):
            ask()


def test_elementary_functions_promote():
    of_one = "expm1 log1p log10 tan sinh cosh asin arccos arctan asinh arccosh atanh trunc signbit"
    of_two = "atan2 arctan2 hypot copysign nextafter logaddexp fmin fmax"

    def formulas(xp, x, short, small, signed, flags):
        mixed = [(x, signed), (small, signed), (short, 2), (2, small), (flags, flags)]
        results = [getattr(xp, name)(short) for name in of_one.split()]
        results += [getattr(xp, name)(*pair) for name in of_two.split() for pair in mixed]
        return [*results, xp.i0(short), xp.trunc(x), xp.gcd(small, signed), xp.gcd(short, 6)]

    integers = np.int16([0, 1, -3]), np.uint8([200, 0, 9]), np.int8([-128, 5, 6])
    assert_as_numpy(formulas, np.float32([np.nan, -1.5, 2]), *integers, np.bool_([0, 1, 1]))


def test_cumprod_and_searchsorted():
    def formulas(xp, m, row):
        products = [xp.cumprod(m), xp.cumprod(m, 1), xp.cumprod(m, 0, "uint8"), xp.cumprod(m > 3)]
        found = [xp.searchsorted(row, v) for v in (m, 300, -1, 3.5, np.nan)]
        return [*products, *found, xp.searchsorted(row, m, side="right")]

    assert_as_numpy(formulas, np.uint8([[200, 3], [9, 100]]), np.uint8([3, 3, 9, 255]))
    with refused("E_ARGUMENT", "side"):
        vyre.searchsorted([1], 1, "middle")
    with refused("E_SHAPE", "values"):
        vyre.searchsorted(vyre.ones((2, 3)), vyre.ones((3, 3)))


def test_constructors_and_their_types():
    def formulas(xp, x):
        filled = [xp.full(2, 7), xp.full(2, True), xp.zeros_like(x), xp.full_like(x, 2.5)]
        spaced = [xp.linspace(0, 1, 5), xp.linspace(0, 10, 4, dtype="int32"), xp.arange(-1, 1, 0.1)]
        return [(xp.arange(100000) ** 2).sum(), xp.eye(2, 3, 1), *filled, *spaced]

    assert_as_numpy(formulas, np.int8([1, 2]))
    assert_same(vyre.linspace(vyre.array(1), [2, 3], 3), np.linspace(1, [2, 3], 3))
    for data in ([[1], [2, 3]], [300]):
        with refused("E_ARGUMENT"):
            vyre.array(data, "u8")


def test_what_people_reach_for_first():
    def formulas(xp, x):
        return [
            xp.clip(x, -0.5, 0.5),
            xp.isnan(xp.sqrt(x)),
            xp.tril(x, -1),
            *xp.split(x, 2, axis=1),
            xp.einsum("ij,kj,kl->il", x, x, x),
            xp.einsum("ii", x[:, :3]),
            xp.dot(x, xp.stack([x.T, -x.T])),
            xp.take_along_axis(x, xp.argsort(x), 1),
            xp.pad(x, ((1, 0), (0, 2)), constant_values=((1, 2), (3, 4))),
            xp.count_nonzero(x > 0, axis=0),
            *xp.histogram(x, 4),
            *xp.histogram(xp.arange(12), 5, (0, 10)),
        ]

    assert_as_numpy(formulas, random(3, 4))
    x = vyre.ones(2)
    assert (round(x.sum() + 0.5), round(x.sum() / 8, 1).item()) == (2, np.float32(0.2))
    assert vyre.concat([x, x], 0).shape == vyre.concat(x, x).shape == (4,)
    assert vyre.pad(x, (1, 2)).shape == vyre.pad(x, before=1, after=2).shape == (5,)
    for mistake in (lambda: vyre.split(x, 3), lambda: vyre.einsum("i,i->j", x, x)):
        with refused("E_SHAPE"):
            mistake()


@both_ways
@pytest.mark.parametrize("subscripts", ["iij->ij", "iji->ij", "iii->i"])
def test_a_diagonal_from_einsum_is_a_view(wrap, subscripts):
    def diagonal(xp, x):
        return xp.einsum(subscripts, x.T[1:])

    x = vyre.array(host := random(3, 3, 4))
    got, want = wrap(diagonal)(vyre, x), diagonal(np, host)
    for view in (got, want):
        view[1:] = 7
        view.reshape(-1)[0] = 8  # It copies unless the elements are evenly spaced.
    assert_same(x, host)
    assert_same(got, want)


@both_ways
def test_writes_through_views(wrap):
    def formulas(_, m, i):
        column, flat, copied, single = m.T[1], m.reshape(-1), m.T.reshape(-1), m[0, 0]
        m[0][1] = 100
        for row in m:
            row *= 2
        m[i][::-2] += 1
        flat[3], flat[4] = flat[4], flat[3]
        copied[0] = -1
        single += 1
        return [m, column, flat, copied, single]

    assert_as_numpy(formulas, np.arange(6, dtype=np.float32).reshape(2, 3), 1, wrap=wrap)


@both_ways
def test_ops_update_the_base_of_a_view(wrap):
    cache, state = vyre.zeros((2, 1, 1, 2, 1)), vyre.zeros((3, 2))
    layer = cache[1]

    @wrap
    def step(weights, position):
        vyre.kv_cache_append(cache[1], vyre.ones((1, 1, 1, 1)) + position, offset=position)
        vyre.adamw_step(weights, vyre.ones(2), state[1], state[2], lr=0.5, step=position + 1)

    for position in range(2):
        step(state[0], position)
        assert layer.flatten().tolist() == [1, 2 * position]
    assert cache.flatten().tolist() == [0, 0, 1, 2]
    assert_same(state[0], [-0.9975] * 2, 1e-4)


@both_ways
def test_views_that_are_returned_stay_views(wrap):
    def results(xp, wrap):
        m, state = xp.arange(6).reshape(2, 3).copy(), xp.arange(4)
        where = xp.array(1)
        picked = m[where if xp is vyre else 1]
        where[...] = np.array(0)

        @wrap
        def views(x, i):
            new, alone = x.copy() * 2, x.copy() + 1
            return x[i], state[1:], new, new[i, ::-1], alone.T, picked, x.T.reshape(-1)

        found = []
        for x, i in [(m, 0), (m, 1), (m, 0), (m.T, 1), (m.T, 2)]:
            for k, view in enumerate(made := views(x, i)):
                view.reshape(-1)[0] += 10 * k + 1
            found += made
        return [m, state, *found]

    got = results(vyre, wrap)
    vyre.evaluate(got)
    assert [x.tolist() for x in got] == [x.tolist() for x in results(np, lambda f: f)]
    wide = wrap(lambda x: vyre.broadcast_to(x + 1, (2, 2)))(vyre.ones(2))
    for write in (wide.fill, lambda n: wrap(lambda x: x.fill(n))(wide)):
        with refused("E_PERMISSION"):
            write(1)


def test_a_view_sees_its_base_overwritten():
    x = vyre.array([1.0, 2.0])
    last, grow = x[1:], vyre.jit(lambda x: x.__iadd__(1))
    seen = [last.item()]
    x[...] = np.float32([3, 4])
    for _ in range(5):
        seen.append(last.item())
        grow(x)
    assert seen == [2, 4, 5, 6, 7, 8]
    assert last.base is x
    with refused("E_PERMISSION"):
        vyre.broadcast_to(x, (2, 2))[0] = 1


def test_a_list_of_device_arrays_keeps_its_gradient():
    w = vyre.array([1.0, 1.0])
    assert vyre.grad(lambda w: vyre.array([w[0] * 2, w[1] * 3]).sum())(w).tolist() == [2, 3]
    assert vyre.grad(lambda w: (w * [[w[1], 5]]).sum())(w).tolist() == [1, 6]


@pytest.mark.parametrize(
    "through_host",
    [
        lambda w: w.sum() * 0 + float(w[0]),
        lambda w: vyre.array(np.asarray(w) * 2).sum(),
        lambda w: vyre.full((), w.tolist()[0]),
        lambda w: vyre.leaky_relu(w, alpha=w[0].item()).sum(),
    ],
)
def test_a_gradient_does_not_pass_through_the_host(through_host):
    with refused("E_ARGUMENT", "detach"):
        vyre.grad(through_host)(vyre.array([1.0, 2.0]))


def test_values_that_need_no_gradient_can_be_read():
    def loss(w):
        assert f"{w[0]:.0f} {w}" == "1 [1. 2.]"
        return w[int(w.argmax())] * vyre.detach(w)[1].item() if w[0] > 0 else w[0]

    assert vyre.grad(loss)(vyre.array([1.0, 2.0])).tolist() == [0, 2]


def test_a_function_cannot_use_its_variable_from_outside_instead():
    params = {"w": vyre.ones(2), "b": vyre.ones(2)}
    with refused("E_ARGUMENT", "from outside"):
        vyre.grad(lambda p: (params["w"] + p["b"]).sum())(params)
    assert vyre.grad(lambda p: p["b"].sum())(params)["w"].tolist() == [0, 0]


def test_no_gradient_is_needlessly_nan():
    x = vyre.array([0.0, -200.0, 4.0])
    cases = [
        (lambda x: (x * 0 + 2).std() + vyre.sqrt((x[0] * x[0]).sum()), [0, 0, 0]),
        (lambda x: vyre.where(x > 0, vyre.sqrt(x), 0).sum(), [0, 0, 0.25]),
        (lambda x: vyre.where(x > 0, x * vyre.log(x), 0).sum(), [0, 0, np.log(4) + 1]),
        (lambda x: (1 / x)[2], [0, 0, -1 / 16]),
        (lambda x: (vyre.sqrt(x[::2]) * vyre.array([0.0, 1.0])).sum(), [0, 0, 0.25]),
        (lambda x: vyre.minimum(vyre.exp(-x), 2).sum(), [-1, 0, -np.exp(-4)]),
        (lambda x: (vyre.exp(-x)[:, None] @ vyre.ones((1, 1)))[0, 0], [-1, 0, 0]),
        (lambda x: vyre.sqrt(abs(x[0]) * 3) + (x[0] * x[0] * 2) ** 0.5, [0, 0, 0]),
        (lambda x: (1 / (1 + vyre.exp(-x)))[:2].sum(), [0.25, 0, 0]),
        (lambda x: vyre.sqrt(x).sum(), [np.inf, np.nan, 0.25]),
        (lambda x: vyre.grad(lambda y: (vyre.sqrt(y) - 2) ** 2)(x[2]), [0, 0, 0.125]),
    ]
    results = [vyre.grad(f)(x) for f, _ in cases]
    vyre.evaluate(results)
    for got, (_, want) in zip(results, cases, strict=True):
        assert_same(got, np.float32(want))
    assert vyre.grad(lambda x: x.std())(vyre.array([2.0, 2.0, 2.0])).tolist() == [0, 0, 0]


def test_random_numbers_are_fresh_unless_seeded():
    def draw():
        return vyre.random_normal(shape=4) + vyre.random_uniform(shape=4)

    def run(f):
        vyre.seed(7)
        return [tuple(f().tolist()) for _ in range(4)]

    traced = vyre.jit(draw)
    assert len(set(run(draw))) == 4
    assert run(draw) == run(traced) == run(traced)
    vyre.seed(None)
    assert tuple(draw().tolist()) not in run(draw)
    assert len({vyre.random_uniform(shape=[], seed=0).item() for _ in range(2)}) == 1
    with refused("E_ARGUMENT"):
        vyre.seed(0.5)


def test_a_trace_that_is_not_run_uses_up_no_seed():
    def shake(row):
        row += vyre.random_normal(shape=2)

    def run(f):
        vyre.seed(7)
        m = vyre.zeros((3, 2))
        vyre.explain(f, m[0])
        for row in m:
            f(row)
        return m.tolist()

    vyre.seed(7)
    want = [vyre.random_normal(shape=2).tolist() for _ in range(3)]
    assert run(shake) == run(vyre.jit(shake)) == want
    with refused("E_ARGUMENT", "vyre.seed"):
        vyre.jit(lambda: vyre.seed(1))()


def test_a_traced_number_makes_an_array():
    def arrays(n):
        return [vyre.array(n), vyre.array(n, "u8"), vyre.array([n, n + 1]), vyre.full(2, n)]

    traced = vyre.jit(arrays)
    for n in (3, 4, 2.5, 7.75, np.int8(5)):
        for got, want in zip(traced(n), arrays(n), strict=True):
            assert (got.dtype, got.tolist()) == (want.dtype, want.tolist())


@pytest.mark.parametrize(("name", "want"), [("cumsum", 5), ("sort", 5), ("argsort", 0)])
def test_a_number_can_be_scanned_and_sorted(name, want):
    assert getattr(vyre, name)(vyre.full(1, 5)).tolist() == [want]


def test_where_rounds_a_number_to_its_result():
    y = vyre.where(vyre.array([False]), vyre.ones(1, "f16"), 1e6)
    assert (y + np.float32(0)).tolist() == [np.inf]


def test_a_forked_child_has_random_numbers_of_its_own():
    script = """if True:
        import os, vyre
        vyre.seed(1)
        for _ in range(2):
            if not os.fork():
                print(vyre.random_uniform(shape=[]), flush=True)
                os._exit(0)
            os.wait()
        print(vyre.random_uniform(shape=[]))"""
    first, second = (run_python(script).stdout.split() for _ in range(2))
    assert len(set(first)) == 3
    assert first == second
