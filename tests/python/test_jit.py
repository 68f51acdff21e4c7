"""A traced function gives what the plain one gives, or is refused."""

import collections
import dataclasses
import decimal
import functools
import math
import operator
import queue
import random
import threading
import time
import types
import weakref

import numpy as np
import pytest

import vyre
from checks import assert_same, refused

pytestmark = [pytest.mark.usefixtures("daemon"), pytest.mark.filterwarnings("error")]

BOTH_WAYS = pytest.mark.parametrize("wrap", [lambda f: f, vyre.jit], ids=["plain", "jit"])
SCALE = 1.0


def pair(a=1.0, b=2.0):
    return vyre.array([a, b])


class Layer:
    def __init__(self):
        self.w, self.t, self.is_training = pair(), 0, True

    def forward(self, x):
        return x * self.w if self.is_training else -x


def test_an_array_that_is_rebound_inside_is_refused_and_left_as_it_was():
    p, layer, x = {"w": pair()}, Layer(), pair()

    def in_a_dict(g):
        p["w"] = p["w"] - 0.1 * g

    def in_an_attribute(self, g):
        self.w = self.w + g

    def in_a_closure(g):
        nonlocal x
        x = x + g

    def in_an_argument(p, g):
        p["w"] = p["w"] - 0.1 * g

    for function, arguments, place in [
        (in_a_dict, (), r"p\['w'\]"),
        (in_an_attribute, (layer,), r"Layer\.w"),
        (in_a_closure, (), "in x"),
        (in_an_argument, (p,), "dict among its arguments"),
    ]:
        for _ in range(2):
            with refused("E_ARGUMENT", f"(?s){place}.*in place"):
                vyre.jit(function)(*arguments, pair())
    assert p["w"].tolist() == layer.w.tolist() == x.tolist() == [1, 2]


def test_what_that_refusal_suggests_works():
    p = {"w": pair()}

    @vyre.jit
    def step(given, g):
        p["w"] -= g
        given["w"][...] = given["w"] * 2

    other = {"w": pair()}
    for _ in range(3):
        step(other, pair())
    assert (p["w"].tolist(), other["w"].tolist()) == ([-2, -4], [8, 16])


def test_arrays_that_are_rebound_between_calls_need_no_new_trace(capsys):
    layer, weights, x = Layer(), {"layers": [pair()]}, pair()

    @vyre.jit
    def f(self, x):
        print("traced")
        return self.forward(x) + weights["layers"][0]

    for n in range(8):
        layer.w, weights["layers"] = pair(n, n), [pair(0, -n)]
        for _ in range(3):
            assert f(layer, x).tolist() == [n, n]
    assert capsys.readouterr().out == "traced\n"
    assert f(Layer(), x).tolist() == [1, -3]
    layer.w = vyre.array([[1.0], [2.0]])
    assert f(layer, x).tolist() == [[1, -5], [2, -3]]


def test_python_values_that_change_between_calls(monkeypatch):
    layer, config, mask, x = Layer(), types.SimpleNamespace(shift=0), np.ones(2), pair()

    @vyre.jit
    def f(x):
        return layer.forward(x) * SCALE * mask + config.shift

    def assert_gives(*values):
        for _ in range(3):
            assert f(x).tolist() == list(values)

    assert_gives(1, 4)
    config.shift = 10
    assert_gives(11, 14)
    mask[0] = 0
    assert_gives(10, 14)
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    assert_gives(10, 18)
    layer.is_training = False
    assert_gives(10, 6)
    monkeypatch.setattr(Layer, "forward", lambda _, x: x)
    assert_gives(10, 14)


def test_a_dict_whose_keys_change_between_calls():
    digits, x = {"a": 1, "b": 2}, pair(0, 1)

    @vyre.jit
    def f(x):
        for digit in digits.values():
            x = x * 10 + digit
        return x

    def assert_gives(*values):
        for _ in range(3):
            assert f(x).tolist() == list(values)

    assert_gives(12, 112)
    digits["a"] = digits.pop("a")
    assert_gives(21, 121)
    digits["c"] = 3
    assert_gives(213, 1213)
    del digits["b"]
    assert_gives(13, 113)


class Module(dict):
    def __init__(self):
        self.w = pair()


def reach_by_cache(memoize):
    def reach(layer):
        get = memoize(lambda: layer)
        get()
        return lambda x: x * get().w, ()

    return reach


@pytest.mark.parametrize(
    ("kind", "reach"),
    [
        (Layer, lambda layer: (functools.partial(Layer.forward, layer), ())),
        (Layer, lambda layer: (lambda x, f=functools.partial(Layer.forward, layer): f(x), ())),  # noqa: B008
        (Layer, reach_by_cache(functools.cache)),
        (Layer, reach_by_cache(functools.lru_cache)),
        (Layer, lambda layer: (lambda x, s={layer}: x * next(iter(s)).w, ())),
        (Layer, lambda layer: (lambda x, get: x * get(layer), (operator.attrgetter("w"),))),
        (Module, lambda layer: (lambda x, self: x * self.w, (layer,))),
        (
            lambda: type("Config", (), {"w": pair()}),
            lambda c: (lambda x, k: x * getattr(c, k), "w"),
        ),
    ],
    ids=["partial", "inner partial", "cache", "lru", "set", "attrgetter", "dict class", "getattr"],
)
def test_state_is_seen_however_it_is_reached(kind, reach):
    function, arguments = reach(layer := kind())
    f, x = vyre.jit(function), pair()
    for n in range(3):
        layer.w = pair(n, n)
        for _ in range(3):
            assert f(x, *arguments).tolist() == [n, 2 * n]


class Cache:
    def __init__(self):
        self.keys, self.length = vyre.zeros(3), 0

    def append(self, x):
        self.keys[self.length] = x[0]
        self.length += 1


def test_an_object_with_an_append_method_is_state():
    cache, owner = Cache(), Layer()
    owner.cache = Cache()
    f, g = vyre.jit(lambda x: cache.append(x)), vyre.jit(lambda self, x: self.cache.append(x))
    for n in (1, 2, 3):
        f(pair(n))
        g(owner, pair(n))
    assert cache.keys.tolist() == owner.cache.keys.tolist() == [1, 2, 3]


def test_a_list_that_is_appended_to_may_be_read_elsewhere():
    log = []

    def count():
        return len(log)

    @vyre.jit
    def f(x):
        log.append(0)
        return x * count()

    assert [f(pair())[0].item() for _ in range(3)] == [1, 2, 3]


def test_loaded_weights_can_be_replaced(tmp_path):
    vyre.save_safetensors(tmp_path / "w.safetensors", {"w": np.ones(2)})
    weights = vyre.load_safetensors(tmp_path / "w.safetensors")
    f = vyre.jit(lambda: -weights["w"])
    assert f().tolist() == [-1, -1]
    weights["w"] = pair()
    assert f().tolist() == [-1, -2]


def test_an_array_that_is_given_twice_is_one_array():
    f, x = vyre.jit(lambda q, k: q * 2 if q is k else -k), pair()
    for _ in range(3):
        assert (f(x, x).tolist(), f(x, pair()).tolist()) == ([2, 4], [-1, -2])


def test_a_function_that_updates_a_view_never_has_its_effects_twice():
    fill, cache = vyre.jit(lambda row, items: row.fill(next(items))), vyre.zeros((2, 2))
    items = iter(range(1, 9))
    for _ in range(6):
        with refused("E_ARGUMENT", "updates a view"):
            fill(cache[0], items)
    vyre.jit(lambda whole, items: whole[0].fill(next(items)))(cache, items)
    vyre.jit(lambda row, n: row.fill(n))(cache[1], next(items))
    assert cache.tolist() == [[7, 7], [8, 8]]


@BOTH_WAYS
def test_a_failed_call_keeps_its_own_and_other_threads_writes(wrap):
    layer = Layer()
    reload = threading.Thread(target=setattr, args=(layer, "w", pair(5, 5)))

    @wrap
    def predict(x):
        layer.t += 1
        reload.start()
        reload.join()
        return x @ layer.w

    with refused("E_SHAPE"):
        predict(vyre.ones(3))
    assert (layer.t, layer.w.tolist()) == (1, [5, 5])


def test_a_failed_call_leaves_no_traced_value_behind():
    layer, table, window = Layer(), {}, collections.deque([1, 2], 2)

    @vyre.jit
    def f(x, n):
        layer.w, table["plain"], table[0] = [x + 1], 1, types.SimpleNamespace(n=n)
        window.append(x)
        raise ValueError

    with pytest.raises(ValueError):
        f(pair(), 1)
    assert (layer.w.tolist(), table, list(window)) == ([1, 2], {"plain": 1}, [1, 2])


def test_a_replaced_model_is_let_go():
    forward, x, weights = vyre.jit(Layer.forward), pair(), []
    for _ in range(3):
        layer = Layer()
        weights.append(weakref.ref(layer.w._node))
        assert [forward(layer, x).tolist() for _ in range(3)] == [[1, 4]] * 3
    assert [ref() is not None for ref in weights] == [False, False, True]


def test_a_function_may_wait_for_a_thread_that_uses_vyre():
    asked, batches = threading.Event(), queue.Queue()

    @vyre.jit
    def step():
        asked.set()
        return batches.get(timeout=60) * 2

    loader = threading.Thread(target=lambda: asked.wait(60) and batches.put(pair().wait()))
    loader.start()
    assert step().tolist() == [2, 4]
    loader.join()


def test_a_counter_counts():
    @vyre.jit
    def step(self, x):
        self.t += 1
        return x * self.t

    layer, x = Layer(), pair()
    with pytest.warns(RuntimeWarning, match=r"(?s)changes Layer\.t.*Fix: "):
        got = [step(layer, x).tolist() for _ in range(9)]
    assert (got, layer.t) == ([[t, 2 * t] for t in range(1, 10)], 9)


@pytest.mark.parametrize(
    "make",
    [
        lambda: lambda x: x * np.random.rand(2),
        lambda: lambda x: x * random.random(),
        lambda: lambda x, began=time.monotonic(): x * (time.monotonic() - began),  # noqa: B008
        lambda: lambda x, rng=np.random.default_rng(0): x * rng.random(2),  # noqa: B008
        lambda: lambda x, batches=iter(range(99)): x * next(batches),  # noqa: B008
    ],
)
def test_what_the_host_draws_is_never_frozen(make):
    f, x = vyre.jit(make()), pair()
    with pytest.warns(RuntimeWarning, match="runs without vyre.jit"):
        got = {tuple(f(x).tolist()) for _ in range(8)}
    assert len(got) == 8


@BOTH_WAYS
def test_arithmetic_on_numbers_is_pythons(wrap):
    x = pair()
    decay = wrap(lambda x, step: x * 10 ** -(step // 30))
    for step, factor in [(5, 1), (65, 0.01), (35, 0.1), (0, 1)]:
        assert_same(decay(x, step), [factor, 2.0 * factor])
    elapsed = wrap(lambda x, t, t0: x * (t - t0))
    assert elapsed(x, 1700000030.0, 1700000000.0).tolist() == [30, 60]
    assert wrap(lambda x, n: x * (n**40 % 7))(x, 10).tolist() == [4, 8]
    assert wrap(lambda x, n: x * n)(vyre.array([0.001], "f16"), 65536.0).item() == 65.5625
    above = wrap(lambda x, n: x > n)
    bytes_ = vyre.array([200], "u8")
    assert [above(bytes_, n).item() for n in (100, 300, -1, 200)] == [True, False, True, False]


@BOTH_WAYS
def test_a_number_may_decide_a_branch_or_raise(wrap):
    @wrap
    def warm_up(x, step, steps):
        return x * min(step / steps, 1.0) if step else -x

    got = [warm_up(pair(), step, 2).tolist() for step in (0, 1, 2, 3, 1, 0)]
    assert got == [[-1, -2], [0.5, 1], [1, 2], [1, 2], [0.5, 1], [-1, -2]]
    with pytest.raises(ZeroDivisionError):
        warm_up(pair(), 1, 0)


@BOTH_WAYS
def test_a_comparison_of_numbers_is_a_bool(wrap):
    f = wrap(lambda x, step: x * 2 if (step < 10) is True else x)
    assert [f(pair(), step).tolist() for step in (3, 30, 4)] == [[2, 4], [1, 2], [2, 4]]
    half = decimal.Decimal("0.5")
    g = wrap(lambda p: (np.isclose(p, 1.0), p == half))
    assert [g(p) for p in (1.0, 0.5, 1.0)] == [(True, False), (False, True), (True, False)]


@BOTH_WAYS
def test_a_number_may_be_formatted_or_name_an_axis(wrap):
    p = {"layer1.bias": pair()}
    f = wrap(lambda x, i: {f"y{i}": x + p.get(f"layer{i}.bias", 0)})
    for i, values in [(0, [1, 2]), (1, [2, 4]), (0, [1, 2])]:
        assert f(pair(), i)[f"y{i}"].tolist() == values
    total = wrap(lambda x, axis: x.sum(axis))
    assert [total(vyre.ones((1, 2)), axis).tolist() for axis in (0, 1)] == [[1, 1], [2]]


def float_or_one(n):
    try:
        return float(n)
    except Exception:
        return 1.0


def test_a_number_that_would_be_frozen_is_refused():
    x = pair()
    for use in (math.cos, float_or_one, int, range, {1: 2}.get, lambda n: [1, 2][n]):
        with refused("E_ARGUMENT", "(?s)being traced.*static"):
            vyre.jit(lambda x, n, use=use: x * use(n))(x, 1)
    for f in (
        vyre.jit(lambda x, n: x * np.cos(n)),
        vyre.jit(lambda x, n: x * math.cos(n), static="n"),
    ):
        for n in range(3):
            assert_same(f(x, n), np.array([1, 2]) * math.cos(n))


@dataclasses.dataclass(frozen=True)
class Output:
    y: vyre.Array
    extra: object


Named = collections.namedtuple("Named", "y n")


@BOTH_WAYS
def test_results_in_any_container(wrap):
    @wrap
    def f(x, n):
        inner = collections.OrderedDict(named=Named(x + n, n * 2), log=[])
        return Output(x * n, types.SimpleNamespace(inner=inner))

    x = pair()
    results = [f(x, n) for n in range(4)]
    results[0].extra.inner["log"].append("mine")
    for n, result in enumerate(results):
        named = result.extra.inner["named"]
        assert (result.y.tolist(), named.y.tolist()) == ([n, 2 * n], [1 + n, 2 + n])
        assert (type(named.n), named.n) == (int, 2 * n)
    assert results[1].extra.inner["log"] == []


def test_a_result_that_cannot_be_made_again_is_refused():
    for f in (lambda x: (x * n for n in range(2)), lambda x: lambda: x + 1):
        with refused("E_ARGUMENT"):
            vyre.jit(f)(pair())
