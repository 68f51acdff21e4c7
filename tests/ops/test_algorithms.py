"""The parallel algorithms on inputs that are large, lopsided or malformed, on the daemon."""

import numpy as np
import pytest
import reference
from calls import Maker
from runners import assert_close, in_interpreter, on_daemon, widened

import vyre

pytestmark = pytest.mark.usefixtures("daemon")

LARGE = 300_007


@pytest.fixture
def x():
    return Maker("f32", 0)


def check(name, tolerance=1e-5, **call):
    wanted = reference.OPS[name](**{key: widened(x) for key, x in call.items()})
    wanted = wanted if isinstance(wanted, tuple) else [wanted]
    for (key, got), want in zip(on_daemon(name, call).items(), wanted, strict=True):
        size = np.abs(np.asarray(want, float)[np.isfinite(want)]).max(initial=0)
        assert_close(got, want, 0, tolerance * size, f"{key} of {name}")


@pytest.mark.parametrize("length", [2, 512, 4096, 1 << 15])
def test_transforms(x, length):
    check("fft", 1e-6, x=x(3, length, 2), inverse=length == 1 << 15)


def test_a_long_convolution(x):
    check("fft_convolve", 1e-6, **x.named("a b", 1, 4096, 2))


def test_a_matmul_with_a_long_inner_axis(x):
    check("semiring_matmul", a=x(3, 70_001), b=x(70_001, 6), semiring="min_plus")


@pytest.mark.parametrize("bins", [256, 4096, 70_000])
def test_histograms(x, bins):
    check("histogram", x=x.within(-5, bins + 5, LARGE, dtype="i4"), bins=bins)


def test_segments_of_every_length(x):
    offsets = np.cumsum([3, 0, 1, 28, 32, 1024, 0, 40_000, 200_000, 32_768, 5])
    check("segment_sum", x=x.bits("i4", LARGE), offsets=offsets)


def test_the_last_of_many_repeats_wins(x):
    check("scatter", x=x(99), index=x.within(-100, 100, 50_001, dtype="i4"), updates=x(50_001))


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_compaction(x, share):
    check("compact", 0, x=x(LARGE), mask=x.between(0, 1, LARGE) < share)


def test_a_large_sparse_set(x):
    bits = x.bits("u4", LARGE) * (x.between(0, 1, LARGE) < 0.01)
    index = np.append(x.within(0, 32 * LARGE, 9999, dtype="i8"), [-(2**62), 2**32 + 1, 2**62])
    for name in ("bitset_test", "bitset_set", "bitset_rank"):
        check(name, bits=bits, index=index)
    check("bitset_select", bits=bits, rank=index // 150)
    check("bitset_count", bits=bits)
    fewer = np.append(bits[:-1], ~bits[-1:])
    for name in ("bitset_and_not", "bitset_subset"):
        check(name, a=fewer, b=bits)
    check("ctz", x=bits)
    check("count_nonzero", x=bits)


@pytest.mark.parametrize(
    ("length", "k", "largest"), [(20_011, 20, True), (140_001, 9, False), (20_011, 600, True)]
)
def test_the_top_of_long_rows_is_that_of_a_stable_sort(x, length, k, largest):
    """Most of the last row's top falls to one thread."""
    lopsided = x(length) + 9 * (np.arange(length) % 2048 < 4) * (1 if largest else -1)
    rows = [x(length), x.awkward(length), np.full(length, np.nan), lopsided]
    rows = np.stack(rows, 1, dtype="f4")
    rows[-1, 0], rows[[7000, 15_000], 2] = 99 if largest else -99, np.inf
    check("topk", 0, x=rows, k=k, axis=0, largest=largest)


@pytest.mark.parametrize("dtype", ["bf16", "i8", "u32", "i64"])
def test_the_top_in_other_types(dtype):
    for length, k in [(70, 9), (1500, 256), (1500, 1)]:
        for largest in (True, False):
            call = {"x": Maker(dtype, 0).awkward(2, length), "k": k, "largest": largest}
            wanted = reference.OPS["topk"](**call | {"x": widened(call["x"])})[1]
            assert (in_interpreter("topk", call)["indices"] == wanted).all()


def test_sampling_from_a_vocabulary(x):
    size = 49_152
    masked = np.where(x.between(0, 1, size) < 0.5, x(size), -np.inf)
    rows = [x(size), 5 * x(size), np.round(x(size)), np.zeros(size), masked, 1e4 + x(size)]
    rows, u = np.array(rows, "f4"), x.between(0, 1, len(rows))
    for temperature, top_k, top_p in [
        (0, 0, 1),
        (1, 0, 1),
        (0.7, 0, 0.9),
        (1.5, 50, 1),
        (1, 1, 0.5),
        (0.01, 400, 0.99),
        (2, 9000, 0.25),
        (1, 2 * size, 0),
    ]:
        check("sample", logits=rows, u=u, temperature=temperature, top_k=top_k, top_p=top_p)


def test_logits_that_are_not_finite_give_the_first_of_the_largest():
    logits = np.array([[-np.inf] * 3, [1, np.inf, np.inf], [np.inf, 1, np.nan]], "f4")
    token = in_interpreter("sample", {"logits": logits, "u": np.full(3, 0.9, "f4")})["token"]
    assert token.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "shapes", "attributes", "most"),
    [
        ("sample", [(6, 49_152), (6,)], {"top_k": 50, "top_p": 0.9}, 1),
        ("topk", [(4, 20_011)], {"k": 20}, 2),
        ("moe_gate", [(100, 64)], {"k": 4}, 2),
    ],
)
def test_choosing_takes_few_launches(x, name, shapes, attributes, most):
    arrays = [vyre.array(x.between(0, 1, *shape)) for shape in shapes]
    vyre.evaluate(*arrays)
    vyre.synchronize()
    before = vyre.status()["jobs"]["launches"]
    results = getattr(vyre.ops, name)(*arrays, **attributes)
    vyre.evaluate(*results if isinstance(results, tuple) else [results])
    vyre.synchronize()
    assert 0 < vyre.status()["jobs"]["launches"] - before <= most


def test_long_sums_and_sorts(x):
    check("cumsum", x=x.bits("i4", LARGE))
    check("argsort", x=x.awkward(2, 50_001), descending=True)
    check("sort", x=x.bits("i4", LARGE))


def graph(starts, ends, nodes):
    order = np.argsort(starts, kind="stable")
    offsets = np.searchsorted(starts[order], np.arange(nodes + 1))
    return {"offsets": offsets.astype("i4"), "targets": ends[order].astype("i4")}


def graph_of_shape(shape, x):
    if shape == "random":
        return graph(*x.within(0, 20_001, 2, 60_001, dtype="i4"), 20_001)
    if shape == "star":  # More edges than the software driver lets one thread loop over.
        return graph(np.zeros(70_001, int), x.within(0, 50_001, 70_001, dtype="i4"), 50_001)
    stops = np.append(0, 1 + x.random.permutation(5000))
    return graph(stops[:-1], stops[1:], 5001)


@pytest.mark.parametrize("shape", ["random", "star", "path"])
def test_graphs(x, shape):
    edges = graph_of_shape(shape, x)
    nodes = np.arange(len(edges["offsets"]) - 1) % 9000 == 0
    check("frontier_step", **edges, frontier=nodes)
    check("bfs", **edges, sources=nodes)
    check("shortest_paths", **edges, weights=x.between(0, 1, len(edges["targets"])), sources=nodes)
    check("connected_components", **edges)


def test_malformed_graphs_end_with_answers_in_range(x):
    offsets = x.within(-50, 700, 202, dtype="i4")
    edges = {"offsets": offsets, "targets": x.within(-9, 210, 601, dtype="i4")}
    sources = np.arange(201) < 3
    assert np.isin(on_daemon("bfs", edges | {"sources": sources})["y"], range(-1, 201)).all()
    far = on_daemon("shortest_paths", edges | {"weights": x.awkward(601), "sources": sources})
    assert (far["y"] >= 0).all()
    assert (on_daemon("connected_components", edges)["y"] <= np.arange(201)).all()
    check("segment_sum", x=x.bits("i4", 601), offsets=offsets)


def test_refusals(x):
    for name, call, words in [
        ("fft", {"x": x(6, 2)}, "no power of 2"),
        ("semiring_matmul", {**x.named("a b", 2, 2), "semiring": "or_and"}, "E_TYPE"),
        ("histogram", {"x": x.bits("i4", 2), "bins": -1}, "bins"),
        ("scatter", {**x.named("x updates", 3), "index": x.bits("i4", 2)}, "shape"),
        ("segment_sum", {"x": x(), "offsets": x.bits("i4", 2)}, "axis"),
        ("connected_components", dict.fromkeys(("offsets", "targets"), x.bits("i4", 0)), "offsets"),
    ]:
        with pytest.raises(vyre.Error, match=words):
            in_interpreter(name, call)
