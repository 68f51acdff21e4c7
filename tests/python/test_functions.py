"""Traced functions, gradients, and programs in the text form."""

import collections
import pickle
from pathlib import Path

import numpy as np
import pytest

import vyre
from checks import assert_same, counter, random, refused

pytestmark = pytest.mark.usefixtures("daemon")

PROGRAMS = Path(__file__).parents[2] / "examples/programs"
AXPY = """kernel axpy(x: in f32[N], y: inout f32[N], old: out f32[N], a: f32 = 2.0) {
    let i = global_id.x
    old[i] = y[i]
    y[i] += a * x[i]
}"""


def test_numbers_are_run_time_scalars():
    traces = []

    @vyre.jit
    def f(x, scale, row, *, flip=False):
        traces.append(repr(x))
        scale /= 2
        return (-x if flip else x)[row] * (1 - scale)

    host = random(3, 4).astype(np.float16)
    x = vyre.array(host)
    f(x, 0.0, 0)
    before = counter("pipelines.compiled")
    for i in range(6):
        assert_same(f(x, float(i), i - 3), host[i - 3] * np.float16(1 - i / 2), 1e-3)
    assert counter("pipelines.compiled") == before
    assert traces == ["Array(traced f16[3, 4])"]
    assert_same(f(host, 0.0, 1, flip=True), -host[1])
    assert len(traces) == 2
    with pytest.raises(vyre.Error):
        f(x, 0.0, 2**70)


def test_the_cache_of_traces_is_bounded():
    traces = []

    @vyre.jit(static="count", cache_size=2)
    def head(x, count):
        traces.append(count)
        return x[:count]

    x = vyre.arange(9)
    assert [len(head(x, n)) for n in (1, 2, 1, 3, 1, 2)] == [1, 2, 1, 3, 1, 2]
    assert traces == [1, 2, 3, 2]
    assert head(vyre.arange(5), count=2).tolist() == [0, 1]
    with refused("E_ARGUMENT", "cont"):
        vyre.jit(head, static=["cont"])


def test_results_are_never_overwritten_while_held():
    f = vyre.jit(lambda x, n: x + n)
    x = vyre.zeros(2)
    held = [f(x, float(n)) for n in range(8)]
    pending = [f(x, float(n)) * 2 for n in range(8)]
    assert [y.tolist()[0] for y in held + pending] == [*range(8), *range(0, 16, 2)]
    for _ in range(20):
        x = f(x, 1.0)
    assert x.tolist() == [20, 20]


def test_a_repeated_call_notices_every_change():
    x, state, gain = (vyre.ones(()).wait() for _ in range(3))
    f = vyre.jit(lambda x, n: (x.__iadd__(n * gain), state.__iadd__(1) * 1))
    axpy, y, old = vyre.Program(AXPY), vyre.zeros(1).wait(), vyre.zeros(1).wait()
    one = vyre.ones(1).wait()

    def repeat():
        for n in range(10):
            same, count = f(x, n)
            assert axpy(one, y, old=old, a=float(n // 5)) is old
        assert same is x
        return count

    first = repeat()
    earlier = [x + 0, state + 0, y.sum()]
    gain *= 2
    second = repeat()
    assert [a.item() for a in (first, second, x, y, *earlier)] == [11, 21, 136, 10, 46, 11, 5]
    repeat()
    vyre.publish("frozen", {"x": x})
    with refused("E_PERMISSION"):
        f(x, 1)
    vyre.unpublish("frozen")


def test_replays_hold_no_more_memory():
    f = vyre.jit(lambda x: x.sum())
    host = random(1 << 16)
    vyre.array(host)  # The library keeps a buffer for uploads.
    before = counter("memory.buffer_bytes")
    for _ in range(3):
        x = vyre.array(host)
        for _ in range(5):
            f(x)
    del x
    assert counter("memory.buffer_bytes") - before < 1024


def test_state_is_updated_in_place():
    class Model:
        def __init__(self):
            self.cache, self.gain = vyre.zeros((1, 1, 4, 2)), vyre.ones(2)

        @vyre.jit
        def step(self, total, chunk, position):
            vyre.kv_cache_append(self.cache, chunk * self.gain, offset=position)
            total += chunk.sum()
            return total

    model, total = Model(), vyre.zeros(())
    snapshots = []
    for position in range(4):
        snapshots.append(model.cache.sum() + total)
        if position == 2:
            model.gain *= 10
        assert model.step(total, np.full((1, 1, 1, 2), position + 1.0), position) is total
    assert model.cache[0, 0, :, 0].tolist() == [1, 2, 30, 40]
    assert [x.item() for x in [*snapshots, total]] == [0, 4, 12, 78, 20]


def test_nested_arguments_and_results():
    Pair = collections.namedtuple("Pair", "a b")
    inner = vyre.jit(lambda x: x * np.array([1, 2], np.float32))
    f = vyre.jit(lambda p, d: {"sum": inner(p.a + d["x"][0]), "rest": Pair(p.b * 2, d["name"])})
    for n in range(3):
        result = f(Pair(vyre.ones(2), n), {"x": [vyre.ones(2)], "name": "text"})
        assert result["sum"].tolist() == [2, 4]
        assert (result["rest"].a, result["rest"].b) == (2 * n, "text")
    assert "exp" in vyre.explain(lambda x, n: vyre.exp(x) * n, vyre.ones(2), 1.5)


def test_mistakes_in_traced_functions():
    x, escaped = vyre.ones(2), []
    with refused("E_ARGUMENT", "(?s)being traced.*static"):
        vyre.jit(lambda x, n: x[:n])(x, 1)
    with refused("E_ARGUMENT", "keeps a traced value"):
        vyre.jit(lambda x: escaped.append(x + 1))(x)
    with refused("E_ARGUMENT", "used outside"):
        escaped[0].numpy()
    add = vyre.jit(lambda a, b: a.__iadd__(b[::-1]))
    with refused("E_ARGUMENT", "two ways"):
        add(x, x)
    with refused("E_ARGUMENT", "NumPy"):
        add(np.ones(2), x)
    assert add(x, x.copy()).tolist() == [2, 2]


def test_gradients():
    x, w, b = random(5, 3), random(3, 2), random(2)

    def loss(params, x):
        y = vyre.tanh(x @ params["w"] + params["b"])
        assert y.numpy().shape == (5, 2)  # A look at a value cuts no gradient.
        return (y * y).sum(), y

    (value, y), gradient = vyre.value_and_grad(loss)({"w": vyre.array(w), "b": b}, vyre.array(x))
    want = np.tanh(x @ w + b)
    assert_same(value, (want * want).sum(), 1e-4)
    assert_same(y, want, 1e-4)
    assert_same(gradient["w"], x.T @ (2 * want * (1 - want**2)), 1e-4)
    assert_same(gradient["b"], (2 * want * (1 - want**2)).sum(0), 1e-4)
    with refused("E_SHAPE", "single value"):
        vyre.grad(lambda x: x * 2)(x)


def test_gradients_tell_variables_apart():
    x = vyre.array(3.0)
    da, db = vyre.grad(lambda a, b: a * a * b * x, (0, 1))(x, x)
    assert (da.item(), db.item()) == (54, 27)
    assert vyre.grad(lambda a: a * vyre.detach(a))(x).item() == 3
    assert vyre.grad(vyre.grad(vyre.jit(lambda a: a * a * a)))(2.0).item() == 12
    assert vyre.grad(lambda a: x * x)(x + 1).item() == 0


def test_a_traced_training_step():
    x, w = random(32, 4), vyre.zeros(4)
    y, m, v = x @ random(4), vyre.zeros(4), vyre.zeros(4)

    @vyre.jit
    def step(x, y, lr, number):
        loss, g = vyre.value_and_grad(lambda w: ((x @ w - y) ** 2).mean())(w)
        vyre.adamw_step(w, g, m, v, lr=lr, step=number, weight_decay=0)
        return loss

    losses = [step(x, y, 0.1 * 0.99**i, i + 1) for i in range(200)]
    assert_same(losses[0], (y * y).mean())
    assert_same(w, random(4), 1e-2)


@pytest.mark.parametrize("wrap", [lambda f: f, vyre.jit], ids=["direct", "traced"])
def test_a_kernel_on_arrays(wrap):
    axpy = pickle.loads(pickle.dumps(vyre.Program(AXPY)))
    x, y, kept = vyre.array([1.0, 2.0]), vyre.ones(2), vyre.zeros(2)
    earlier = y + 0
    assert wrap(lambda x, y: axpy(x * 1, y) + 1)(x, y).tolist() == [2, 2]
    call = wrap(lambda a: axpy([1, 2], y=y, old=kept, a=a))
    for a in (1.0, 2.0, 3.0):
        assert call(a) is kept
    assert (y.tolist(), kept.tolist(), earlier.tolist()) == ([9, 17], [6, 11], [1, 1])
    axpy(x, y, a=x.sum())
    assert y.tolist() == [12, 23]


@pytest.mark.parametrize("name", ["softmax_reduce", "softmax_tensor"])
def test_programs_from_files(name):
    program, x = vyre.Program.from_file(PROGRAMS / f"{name}.vyre"), random(3, 8)
    assert_same(program(x), np.exp(x) / np.exp(x).sum(1, keepdims=True))
    assert "exp" in vyre.explain(program, x)


def test_mistakes_with_programs(tmp_path):
    axpy, x = vyre.Program(AXPY), vyre.ones(2)
    count = vyre.Program("kernel count(y: out u32[N]) { y[global_id.x] = global_id.x }")
    assert count(N=3).tolist() == [0, 1, 2]
    with refused("E_SYNTAX", "^mine.vyre:2:"):
        vyre.Program("kernel k(y: out f32[1]) {\n y[0] = = 1 }", file="mine.vyre")()
    with refused("E_FILE", "absent"):
        vyre.Program.from_file(tmp_path / "absent")
    with refused("E_SHAPE"):
        axpy(x, vyre.ones(3))
    with refused("E_TYPE", "x as f32, not i32"):
        axpy(vyre.ones(2, "i32"), x)
    for kwargs in ({}, {"y": np.ones(2)}, {"y": x, "b": 1}, {"y": x, "a": "1"}, {"x": x}):
        with refused("E_ARGUMENT", "axpy"):
            axpy(x, **kwargs)
