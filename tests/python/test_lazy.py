"""Long lazy graphs: how they are cut, what they load and plan, and how they are freed."""

import gc
import threading
import weakref

import numpy as np
import pytest

import vyre
from checks import assert_same, counter, random, refused, settle
from failing import CONFIG, QUOTA, bad_index
from vyre import _c, _graph, _native, _types

TENANT = CONFIG
pytestmark = pytest.mark.usefixtures("daemon")


@pytest.fixture
def built(monkeypatch):
    """The number of ops in each program that has been built."""
    sizes, build = [], _graph.build

    def counting(name, recipe, inputs):
        sizes.append(len(recipe.calls))
        return build(name, recipe, inputs)

    monkeypatch.setattr(_graph, "build", counting)
    return sizes


def batch_of(*arrays):
    return _native.Batch([x._node for x in arrays], True)


def decode(xp, x, layers, caches):
    """One token of a small transformer, in NumPy or in vyre. It replaces the caches."""
    for (wq, wk, wv, wo, up, down), cache in zip(layers, caches, strict=True):
        h = x / xp.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-5)
        cache[:] = xp.concatenate([cache[0], h @ wk.T]), xp.concatenate([cache[1], h @ wv.T])
        scores = h @ wq.T @ cache[0].T * 0.25
        weights = xp.exp(scores - scores.max(axis=-1, keepdims=True))
        x = x + weights / weights.sum(axis=-1, keepdims=True) @ cache[1] @ wo.T
        x = x + xp.tanh(x @ up.T) @ down.T
    return x.argmax(axis=-1), x


def test_a_new_length_plans_one_layer(built):
    layers = [list(w) for w in random(30, 6, 8, 8) / 8]
    caches = [list(cache) for cache in random(30, 2, 3, 8)]
    on_device = [[vyre.array(w) for w in layer] for layer in layers]
    first_caches = [[vyre.array(x) for x in cache] for cache in caches]
    x = vyre.array(random(1, 8))

    def run(device_caches):
        built.clear()
        jobs, plans = counter("jobs.done"), counter("plans.made")
        token, y = decode(vyre, x, on_device, device_caches)
        ops = len(_graph.steps_behind([token._node]))
        vyre.evaluate(token, y, device_caches)
        assert counter("jobs.done") == jobs + 1
        return y, sum(built) / (ops / len(layers)), counter("plans.made") - plans

    device_caches = [cache.copy() for cache in first_caches]
    for token in range(4):
        y, layers_built, plans = run(device_caches)
        assert_same(y, decode(np, random(1, 8), layers, caches)[1], 1e-3)
        assert not token or (layers_built <= 1.1 and plans == 1)
    assert_same(device_caches[17][1], caches[17][1], 1e-3)
    assert run(first_caches)[1:] == (0, 0)


def test_only_the_ops_on_a_growing_cache_are_built_again(built):
    def token(xp, x, caches):
        for i, cache in enumerate(caches):
            for _ in range(20):
                x = xp.tanh(x) + x
            caches[i] = xp.concatenate([cache, x])
            x = caches[i].max(axis=0, keepdims=True) * 0.01
        return x

    x, caches = random(1, 7), list(random(12, 3, 7))
    ours, our_caches = vyre.array(x), [vyre.array(cache) for cache in caches]
    for _ in range(3):
        built.clear()
        x, ours = token(np, x, caches), token(vyre, ours, our_caches)
        vyre.evaluate(ours, our_caches)
    assert 0 < sum(built) < 10
    assert_same(ours, x, 1e-4)


def test_changing_numbers_build_nothing(built):
    """The update applies each op to every parameter in turn, as PyTorch's optimizers do."""

    def update(ws, ms, step):
        ms = [m * (0.9 - 0.01 * step) for m in ms]
        ms = [m + w * (0.1 / step) for m, w in zip(ms, ws, strict=True)]
        steps = [m / (1 - 0.9**step) for m in ms]
        steps = [s * (0.01 / step + 1e-5 * i) for i, s in enumerate(steps)]
        return [w - s for w, s in zip(ws, steps, strict=True)], ms

    want = list(random(2100, 4)), list(random(2100, 4) / 2)
    got = [[vyre.array(x) for x in part] for part in want]
    for step in range(1, 4):
        built.clear()
        jobs, plans = counter("jobs.done"), counter("plans.made")
        want, got = update(*want, step), update(*got, step)
        # Nothing passes between the pieces, since each parameter's ops have been brought together.
        assert batch_of(*got[0], *got[1]).nbytes <= 2 * 2100 * 16 + 1024
        vyre.evaluate(got)
        assert counter("jobs.done") == jobs + 1
        assert step == 1 or (built, counter("plans.made")) == ([], plans)
    for i in (0, 1234, 2099):
        assert_same(got[0][i], want[0][i], 1e-4)


def test_a_short_graph_is_one_program_with_every_number_a_scalar(built):
    x = vyre.array(random(7))
    for first in (0, 1):
        y = x
        for i in range(first, first + 250):
            y = y + float(i)
        assert_same(y, random(7) + sum(range(first, first + 250)), 1e-4)
    assert built == [250]


def test_a_short_graph_is_cut_to_fit_the_limit_on_scalars():
    def emit(builder, values):
        return values[-1:]

    inputs = (_graph.Input(_c.IN, _types.I64, ()),) * 600
    last = _graph.formula((emit,), inputs)
    ends = [vyre.Array(last.first(*range(start, start + 600))) for start in (0, 1000, 2000)]
    batch = batch_of(*ends)
    assert all(cell is None for *_, cell in batch.describe(0)[2])
    vyre.evaluate(ends)
    assert [x.item() for x in ends] == [599, 1599, 2599]


def test_one_step_with_too_many_numbers_takes_the_rest_as_constants():
    def gradient(last):
        def loss(w):
            return sum(w * 1.0 for _ in range(1100)) + w * last

        return vyre.grad(loss)(vyre.array(1.0)).item()

    assert [gradient(1.0), gradient(2.0)] == [1101, 1102]


def test_a_fusion_of_large_arrays_is_not_cut():
    x = y = vyre.array(np.ones(1 << 19, np.float32))
    for _ in range(300):
        y = y * 0.5 + x
    batch = batch_of(y)
    assert (len(batch.keys), batch.nbytes) == (1, y.nbytes)


def test_pieces_share_temporaries_and_store_no_view():
    w, x = vyre.array(random(256, 256) / 16), vyre.array(random(1, 256))
    transposed, want = w.T, random(1, 256)
    for _ in range(200):
        x, want = vyre.tanh(x @ transposed) + 0.1, np.tanh(want @ random(256, 256).T / 16) + 0.1
    assert x.nbytes < batch_of(x).nbytes <= 3 * x.nbytes
    before = counter("memory.buffer_bytes")
    x.wait()
    assert counter("memory.buffer_bytes") <= before + x.nbytes
    assert_same(x, want, 1e-3)


@pytest.mark.parametrize("seed", range(2))
def test_random_graphs_keep_their_values_when_cut(seed):
    choose = np.random.default_rng(seed).integers
    forms = [
        lambda a, b: a + b,
        lambda a, b: a * 3 - b,
        lambda a, b: a ^ b.T,
        lambda a, b: a.T,
        lambda a, b: a[::-1],
        lambda a, b: a.copy(),
        lambda a, b: a[1] + b,
        lambda a, b: a.reshape(16).reshape(4, 4),
    ]
    want = list(choose(100, size=(3, 4, 4), dtype=np.int32))
    got = [vyre.array(x) for x in want]
    for _ in range(600):
        form, near, anywhere = forms[choose(len(forms))], -1 - choose(2), choose(len(want))
        for values in (want, got):
            values.append(form(values[near], values[anywhere]))
    for _ in range(2):  # The second job shares steps with the first.
        picked = [-1, *choose(len(want), size=12)]
        vyre.evaluate([got[i] for i in picked])
        for i in picked:
            assert_same(got[i], want[i])


def chain(x, length):
    for _ in range(length):
        x = x + 1.0
    return x


def test_a_failure_in_one_piece_spares_the_other_results():
    good, bad = chain(vyre.array([1.0]), 400), chain(bad_index(), 400)
    vyre.evaluate(good, bad)
    assert good.tolist() == [401]
    with refused("E_INDEX"):
        bad.item()
    settle()


def test_a_long_graph_runs_once_there_is_room():
    def large():
        return vyre.broadcast_to(chain(vyre.array([0.0]), 400), QUOTA // 8) + 1

    neighbour = vyre.zeros(QUOTA * 5 // 8, "u8").wait()
    with refused("E_QUOTA"):
        large().wait()
    del neighbour
    settle()
    assert large().wait()[-1].item() == 401


def test_a_long_graph_is_explained_piece_by_piece():
    assert vyre.explain(chain(vyre.array([1.0]), 300)).count("#version") > 1


def test_a_chain_starts_early_only_if_it_holds_memory():
    assert chain(vyre.array([1.0]), 5000)._node.step.depth == 5000
    total, part = chain(vyre.array([0.0]), 512), np.ones(1 << 18, np.float32)
    for _ in range(17):  # A MiB each.
        assert total._node.step
        total = total + vyre.array(part)[:1]
    assert total._node.region
    assert total.item() == 529


def test_an_op_is_remembered_by_its_settings_types():
    x = vyre.array(random(2, 3))
    assert vyre.ops.reshape(x, shape=(3, 2)).shape == (3, 2)
    with pytest.raises(TypeError):
        vyre.ops.reshape(x, shape=(3.0, 2))
    assert x[1].shape == (3,)
    with refused("E_TYPE"):
        x[True]
    small = vyre.array([1], "u8")
    assert [(small < n).item() for n in (2, 1, 300, -1)] == [True, False, True, False]
    assert (small + 1).item() == 2
    with refused("E_TYPE"):
        small + 300


def test_a_deep_chain_is_freed_on_a_small_stack():
    node = _graph.Node(_types.F32, (3,))
    same, first = _graph.alias(node).step.formula, weakref.ref(node)
    for _ in range(300_000):
        node = same.first(node)
    held = [node]
    del node
    before = threading.stack_size(1 << 18)
    try:
        (thread := threading.Thread(target=held.clear)).start()
        thread.join()
    finally:
        threading.stack_size(before)
    assert first() is None


def test_the_collector_frees_a_cycle_through_steps():
    x = vyre.array([1.0])._node
    x.remake = lambda result=_graph.alias(x): result  # noqa: B008
    region = weakref.ref(x.region)
    del x
    gc.collect()
    assert region() is None


def test_threads_record_evaluate_and_free_shared_graphs():
    shared, results = chain(vyre.array([0.0]), 300), []

    def work():
        for _ in range(10):
            chain(shared, 100)
            results.append(chain(shared, 300).item())
            gc.collect(0)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [600] * 40


def test_the_extension_refuses_what_it_cannot_use():
    node = _graph.Node(_types.F32, (3,))
    result = _graph.alias(node)
    for operands in ([], [node, node], [1.0], ["x"]):
        with pytest.raises(TypeError):
            result.step.formula.apply(operands)
    with pytest.raises(ValueError, match="made it"):
        node.step = result.step
    with pytest.raises(ValueError, match="element type"):
        _graph.Node(0, ())
    assert node.spec is _graph.Node(_types.F32, [np.int64(3)]).spec
