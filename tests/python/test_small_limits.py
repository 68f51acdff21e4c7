"""Arrays past one binding and scratch past one buffer, on a daemon that has both limits lowered."""

import os

import numpy as np
import pytest

import vyre
from checks import assert_same, counter, random, refused

BINDING, BUFFER = 65 << 10, 4 << 20
ROWS, WIDTH = 1031, 44  # Three bindings of f32, whose ends fall inside rows.


@pytest.fixture(scope="module", autouse=True)
def _small_daemon(request):
    setting = f"{os.environ.get('VYRE_TESTING', '')},binding-bytes={BINDING},buffer-bytes={BUFFER}"
    setting += ",trim-ms=600000"  # A test reads how much scratch memory its jobs left.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VYRE_TESTING", setting)
        request.getfixturevalue("daemon")
    assert vyre.status()["limits"] == {"binding_bytes": BINDING, "buffer_bytes": BUFFER}


def whole_numbers(dtype, *shape):
    """Small enough that their sums and products are exact in every type."""
    return np.random.default_rng(shape).integers(0, 4, shape).astype(dtype)


def every_index_and_strays(length):
    """Indices, whether each is in range, and the row that it then names."""
    strays = [-1, -length, -length - 1, length, 2**31 - 1, -(2**31), 2**32 + 1, 5, 5]
    index = np.concatenate([np.random.default_rng(0).permutation(length), strays])
    return index, (index >= -length) & (index < length), index % length


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize("axis", [0, 1])
def test_gather(dtype, axis):
    table = whole_numbers(dtype, ROWS, 67) + 1
    index, inside, rows = every_index_and_strays(table.shape[axis])
    want = np.take(table, rows, axis) * np.expand_dims(inside, 1 - axis)
    assert_same(vyre.gather(vyre.array(table), vyre.array(index), axis), want, 0)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int32])
def test_scatter_add(dtype):
    table = whole_numbers(dtype, ROWS, 67)
    index, inside, rows = every_index_and_strays(ROWS)
    updates = whole_numbers(dtype, len(index), 67)
    got = vyre.scatter_add(vyre.array(table), vyre.array(index), vyre.array(updates))
    np.add.at(table, rows[inside], updates[inside])
    assert_same(got, table, 0)


def test_scatter_keeps_the_last_repeat():
    table = random(ROWS, WIDTH)
    index, inside, rows = every_index_and_strays(ROWS)
    updates = random(len(index), WIDTH)
    got = vyre.scatter(vyre.array(table), vyre.array(index), vyre.array(updates))
    for row, update in zip(rows[inside], updates[inside], strict=True):
        table[row] = update
    assert_same(got, table, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
@pytest.mark.parametrize(
    ("rows", "depth", "columns", "transposed"),
    [
        (1, WIDTH, ROWS, True),
        (1, ROWS, WIDTH, False),
        (40, WIDTH, ROWS, True),
        (40, ROWS, WIDTH, False),
        (200, 192, 208, False),
    ],
)
def test_matmul(dtype, rows, depth, columns, transposed):
    x, y = whole_numbers(dtype, rows, depth), whole_numbers(dtype, depth, columns) % 2
    right = vyre.array(y.T.copy()).T if transposed else vyre.array(y)
    assert_same(vyre.array(x) @ right, (x.astype(np.int64) @ y.astype(np.int64)).astype(dtype), 0)


WORK = {
    "transposed cast": lambda x: x.T.astype(np.float16),
    "reversed": lambda x: x[::-1, ::-1],
    "slice": lambda x: x[3:1000:2, 1:],
    "column sums": lambda x: x.sum(axis=0),
    "row maxima": lambda x: x.max(axis=1),
    "sum": lambda x: (x * x).sum(),
    "centred columns": lambda x: x - x.mean(axis=0),
    "running sums": lambda x: x.cumsum(axis=0),
    "argmax": lambda x: x.argmax(axis=0).astype(np.int32),
}


@pytest.mark.parametrize("name", WORK)
def test_other_work_on_a_table(name):
    table = whole_numbers(np.float32, ROWS, WIDTH) + np.arange(ROWS, dtype=np.float32)[:, None] % 7
    assert_same(WORK[name](vyre.array(table)), WORK[name](table))


def test_a_slice_is_updated_in_place():
    table = random(ROWS, WIDTH)
    x = vyre.array(table)
    x[300:800, 1:40] = table[300:800, 1:40] = random(500, 39)
    assert_same(x, table, 0)


def test_a_kernel_reaches_every_element_and_no_other():
    shift = vyre.Program("""
    kernel shift(x: in u32[N], y: out u32[N], by: u32) threads(N) {
        y[N - 1 - global_id.x + by] = x[global_id.x + 2 * by]
    }""")
    x = np.arange(1, 50_002, dtype=np.uint32)
    want = np.zeros_like(x)
    want[21:] = x[21:][::-1]  # The first 7 writes and the last 14 reads are out of range.
    assert_same(shift(vyre.array(x), by=7), want)


@pytest.mark.parametrize(
    "rows", [ROWS, 3000]
)  # With 3,000, one kernel cannot bind all four tables.
def test_a_tied_table_trains(rows):
    table, tokens = random(rows, WIDTH) / 4, np.array([0, 372, 371, rows - 1, 372, 744])
    w, m, v = vyre.array(table), vyre.zeros(table.shape), vyre.zeros(table.shape)

    @vyre.jit
    def train(tokens):
        gradient = vyre.grad(lambda w: ((w[tokens] @ w.T) ** 2).sum() / 2)(w)
        m[...] = 0.5 * m + gradient
        v[...] = v + gradient * gradient
        w[...] = w - 0.01 * m / vyre.sqrt(v + 1)

    want, want_m, want_v = table.astype(np.float64), 0.0, 0.0
    for _ in range(3):
        train(tokens)
        logits = want[tokens] @ want.T
        gradient = logits.T @ want[tokens]
        np.add.at(gradient, tokens, logits @ want)
        want_m, want_v = 0.5 * want_m + gradient, want_v + gradient * gradient
        want = want - 0.01 * want_m / np.sqrt(want_v + 1)
    assert_same(m, want_m, 1e-3)
    assert_same(w, want, 1e-4)


def test_a_matmul_and_what_follows_it_are_parted_when_bindings_run_out():
    x, y, c = random(400, 8), random(8, 400), random(400, 400)  # Ten bindings for each result.
    product = vyre.array(x) @ vyre.array(y)
    results = [product * k + vyre.array(c) for k in (2, 3, 4)]
    vyre.evaluate(results)
    for k, got in zip((2, 3, 4), results, strict=True):
        assert_same(got, x @ y * k + c, 1e-4)


def test_a_trace_has_more_scratch_than_one_buffer():
    x, w = random(2048, 32), random(32, 32) / 6
    layers, weights = 20, vyre.array(w)

    def loss(w, h):
        for _ in range(layers):
            h = vyre.tanh(h @ w)
        return h.sum()

    hs = [x.astype(np.float64)]
    for _ in range(layers):
        hs.append(np.tanh(hs[-1] @ w))
    back, want = 1.0, 0.0
    for before, after in zip(hs[-2::-1], hs[:0:-1], strict=True):
        back = back * (1 - after**2)
        want, back = want + before.T @ back, back @ w.T
    step = vyre.jit(vyre.grad(loss))
    for _ in range(3):
        got = step(weights, x).numpy()
        np.testing.assert_allclose(got, want, atol=1e-3 * np.abs(want).max())
    assert counter("memory.scratch_bytes") > BUFFER


def test_an_array_past_all_of_a_kernels_bindings_is_refused():
    values = random(20_000, WIDTH)
    table = vyre.array(values)
    with refused("E_LIMIT", rf"f32\[20000, ?{WIDTH}\].* limit of \d+ bindings of {BINDING} bytes"):
        table[vyre.array([1, 2])].numpy()
    # Elementwise work binds a piece at a time, and so has no such limit.
    doubled = (table * 2).numpy(out=vyre.host_array(values.shape, np.float32))
    np.testing.assert_array_equal(doubled, values * 2)
