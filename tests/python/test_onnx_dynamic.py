"""ONNX models whose shapes or control flow depend on data, beside onnxruntime."""

import numpy as np
import pytest

import vyre
import vyre.onnx
from checks import counter, needs_timestamps, random, refused
from onnx_cases import Case, assert_as_peer, model_of, parse

pytestmark = pytest.mark.usefixtures("daemon")

ZERO, ONE = np.float32(0), np.float32(1)
POSITIVE_ROWS = """(float[N,4] x) => (y, count) {
    h = MatMul(x, w)  t = Tanh(h)  s = ReduceSum<keepdims=0>(t, last)  keep = Greater(s, zero)
    at = NonZero(keep)  rows = Transpose(at)  picked = GatherND(t, rows)  y = MatMul(picked, w)
    count = Shape<end=1>(picked) }"""


def constants(**values):
    return {name: np.asarray(value) for name, value in values.items()}


def positive_rows():
    return parse(POSITIVE_ROWS, **constants(w=random(4, 4), last=[1], zero=ZERO))


def test_a_count_decides_the_shapes_after_it():
    x = random(9, 4)
    assert_as_peer(positive_rows(), *({"x": each} for each in (x, -x, x[:3], 0 * x, x[:0], x)))


@needs_timestamps
def test_the_work_before_a_wait_is_done_once():
    text = """(float[N] x) => (y) {
        some = Greater(x, zero)  kept = Compress(x, some)  t = Sin(kept)  most = ArgMax(t)
        y = Tile(t, most) }"""
    model, x = vyre.onnx.prepare(parse(text, **constants(zero=ZERO))), np.float32([-1, 3, 6, 1])
    for _ in range(2):
        plans = counter("plans.made")
        with vyre.profile() as profile:
            assert model.run(x).y.shape == (6,)
    assert counter("plans.made") == plans
    assert sum(row["count"] for row in profile.rows if "sin" in row["source"]) == 1


def test_an_input_is_uploaded_once_if_nothing_after_a_wait_reads_it(monkeypatch):
    model, x, sizes = vyre.onnx.prepare(positive_rows()), random(9, 4), []
    fill = vyre._transfer.fill
    monkeypatch.setattr(vyre._transfer, "fill", lambda *to: sizes.append(to[1].size) or fill(*to))
    model.run(x)
    assert sizes == [x.size]


def test_a_wait_is_refused_in_a_traced_function():
    model = vyre.onnx.prepare(positive_rows())
    with refused("E_ARGUMENT", "the NonZero .* waits for data"):
        vyre.jit(lambda x: model(x).y)(random(9, 4))


def test_a_gradient_flows_past_a_wait():
    text = "(float[N] x) => (y) { keep = Greater(x, zero)  k = Compress(x, keep)  y = Mul(k, k) }"
    model, x = vyre.onnx.prepare(parse(text, **constants(zero=ZERO))), random(8)
    slope = vyre.grad(lambda x: model(x).y.sum())(vyre.array(x))
    np.testing.assert_allclose(slope.numpy(), 2 * x.clip(0))


def test_shapes_from_results_and_from_large_inputs():
    text = """(float[4] x, int64[100] many, int64[N] any) => (y, z, r) {
        best = ArgMax(x)  y = ConstantOfShape(best)
        most = ReduceMax(many)  z = Expand(y, most)
        total = ReduceSum<keepdims=0>(any)  r = Range(one, total, one) }"""
    runs = [
        {"x": np.float32([0, 5, 1, 2]), "many": np.arange(100) % n, "any": np.ones(20 * n, "i8")}
        for n in (2, 7)
    ]
    assert_as_peer(parse(text, **constants(one=1)), *runs)


def test_an_if_on_data_takes_only_its_branch():
    text = """(float[N] x) => (y, z) {
        s = ReduceSum<keepdims=0>(x)  c = Greater(s, zero)  e = Exp(x)
        y, z = If(c) <
            then_branch = a () => (p, q) { p = Reshape(e, pairs)  q = Neg(p) },
            else_branch = b () => (p, q) { p = Identity(e)  q = Add(e, x) }> }"""
    model = parse(text, **constants(zero=ZERO, pairs=[-1, 2]))
    assert_as_peer(model, {"x": abs(random(4))}, {"x": -abs(random(3))})


def test_an_if_may_capture_a_count_for_an_output_that_nothing_reads():
    text = """(float[N,2] x, bool c) => (y, at) { at = NonZero(x)
        y, unread = If(c) <then_branch = a () => (p, q) { p = Neg(x)  q = Neg(at) },
                           else_branch = b () => (p, q) { p = Abs(x)  q = Abs(at) }> }"""
    assert_as_peer(parse(text), {"x": random(2, 2), "c": np.array(True)})


def test_a_loop_runs_until_its_condition_fails_and_may_grow():
    text = """(float[3] x, int64 most) => (last, all, steps) {
        s = ReduceMax<keepdims=0>(x)  goes = Less(s, limit)  rate = Add(one, one)
        last, all, steps = Loop(most, goes, x, x) <
            body = b (int64 i, bool c, float[3] v, float[A] a) => (more, w, longer, step) {
            w = Mul(v, rate)  m = ReduceMax<keepdims=0>(w)  more = Less(m, limit)
            longer = Concat<axis=0>(a, w)  f = Cast<to=1>(i)  step = Add(w, f) }> }"""
    model = parse(text, **constants(one=ONE, limit=np.float32(100)))
    x = np.float32([1, -2, 3])
    assert_as_peer(model, *({"x": x, "most": np.array(most)} for most in (50, 2, 1)))
    last, _, steps = vyre.onnx.run_model(model, [100 * x, 5])
    assert (last.tolist(), steps.shape) == ([100, -200, 300], (0, 3))


def test_loops_nest_and_collect_a_sequence():
    text = """(float[N,2] x) => (y) {
        shape = Shape(x)  n = Gather(shape, first)  none = SequenceEmpty()
        list = Loop(n, , none) <body = b (int64 i, bool c, seq(float[2]) s) => (d, t) {
            d = Identity(c)  row = Gather(x, i)
            sum = Loop(i, , row) <body = b (int64 j, bool e, float[2] a) => (f, g) {
                f = Identity(e)  other = Gather(x, j)  g = Add(a, other) }>
            t = SequenceInsert(s, sum) }>
        y = ConcatFromSequence<axis=1, new_axis=1>(list) }"""
    assert_as_peer(parse(text, **constants(first=0)), {"x": random(4, 2)}, {"x": random(1, 2)})


def test_a_loop_draws_anew_only_what_it_draws_itself():
    text = """(int64 n) => (same, other) { outer = RandomUniform<shape=[4]>()
        same, other = Loop(n, "") <body = b (int64 i, bool c) => (d, p, q) {
            d = Identity(c)  p = Neg(outer)  q = RandomUniform<shape=[4]>() }> }"""
    same, other = vyre.onnx.run_model(parse(text), 3)
    assert (len(np.unique(same, axis=0)), len(np.unique(other, axis=0))) == (1, 3)


def test_a_loop_shares_what_it_captures_after_that_is_rewritten():
    text = """(int64 n, float[1,4] x) => (all) { r = RandomUniform<shape=[4,4]>()  k = Transpose(r)
        all = Loop(n, "") <body = b (int64 i, bool c) => (d, p) {
            d = Identity(c)  p = MatMul(x, k) }> }"""
    (turns,) = vyre.onnx.run_model(parse(text), [3, random(1, 4)], products="f16")
    assert len(np.unique(turns, axis=0)) == 1


def test_a_loop_of_no_turns_does_not_run_its_body():
    text = """(float[N,2] x) => (rows) { shape = Shape(x)  n = Gather(shape, first)
        rows = Loop(n, yes) <body = b (int64 i, bool c) => (more, row) {
            row = Gather(x, i)  s = ReduceSum<keepdims=0>(row)  more = Greater(s, zero) }> }"""
    model = parse(text, **constants(first=0, yes=True, zero=ZERO))
    assert assert_as_peer(model, {"x": random(3, 2)}, {"x": random(0, 2)}).rows.shape == (0, 2)


def test_a_small_input_that_decides_a_branch_is_still_data():
    text = """(float[N] x) => (y) { s = ReduceSum<keepdims=0>(x)  c = Greater(s, zero)
        y = If(c) <then_branch = a () => (p) { p = Mul(x, x) },
                   else_branch = b () => (q) { q = Neg(x) }> }"""
    model, x = vyre.onnx.prepare(parse(text, **constants(zero=ZERO))), np.float32([1, 2, 3])
    assert vyre.grad(lambda x: model(x).y.sum())(vyre.array(x)).numpy().tolist() == [2, 4, 6]
    model.run(x)
    plans = counter("plans.made")
    assert model.run(x + 1).y.tolist() == [4, 9, 16]
    assert counter("plans.made") == plans


@pytest.mark.parametrize("operator", ["Div", "Mod"])
def test_a_length_is_not_divided_by_0(operator):
    text = f"""(float[N] x, int64[1] k) => (y) {{
        shape = Shape(x)  part = {operator}(shape, k)  y = ConstantOfShape(part) }}"""
    with refused("E_SHAPE", f"the {operator} .* divided by 0"):
        vyre.onnx.run_model(parse(text), [random(3), [0]])


def test_a_scan_has_axes_and_directions_and_its_turns_share_programs():
    text = """(float[2] h, float[2,N] x, float[N,2] z) => (last, a, b) {
        last, a, b = Scan<num_scan_inputs=2, scan_input_axes=[-1,0], scan_input_directions=[1,0],
            scan_output_axes=[1,0], scan_output_directions=[0,1],
            body = b (float[2] s, float[2] p, float[2] q) => (t, u, v) {
            m = Mul(s, p)  n = Add(m, q)  t = Tanh(n)
            u = Identity(t)  v = Sub(p, q) }>(h, x, z) }"""
    model = parse(text)
    assert_as_peer(model, {"h": random(2), "x": random(2, 5), "z": random(5, 2)})
    with refused("E_SHAPE", r"lengths of \[3, 4\]"):
        vyre.onnx.run_model(model, [random(2), random(2, 3), random(4, 2)])

    text = """(float[2] h, float[N,2] x) => (last) { last = Scan<num_scan_inputs=1,
        body = b (float[2] s, float[2] p) => (t) { n = Add(s, p)  t = Tanh(n) }>(h, x) }"""
    plans = counter("plans.made")
    assert_as_peer(parse(text), {"h": random(2), "x": random(2000, 2)})
    assert counter("plans.made") - plans <= 5


def boxes_and_scores(seed, images, classes, count):
    generator = np.random.default_rng(seed)
    # In whole numbers, overlaps are exact, and scores tie.
    corners = generator.integers(0, 60, (images, count, 2))
    boxes = np.concatenate([corners, corners + generator.integers(-2, 14, corners.shape)], -1)
    return boxes.astype("f4"), generator.integers(-5, 50, (images, classes, count)).astype("f4")


@pytest.mark.parametrize("is_centred", [0, 1])
@pytest.mark.parametrize(
    ("count", "most", "overlap", "score"),
    [
        (500, 2**63 - 1, 0.5, None),
        (500, 130, 0.25, 0),
        (500, 3, 0, 47),
        (7, -1, 1, 0),
        (7, 9, 1, 99),
    ],
)
def test_suppression(count, most, overlap, score, is_centred):
    boxes, scores = boxes_and_scores(count, 2, 3, count)
    limits = [
        np.array([most]),
        np.float32([overlap]),
        None if score is None else np.float32([score]),
    ]
    case = Case("NonMaxSuppression", [boxes, scores, *limits], {"center_point_box": is_centred})
    assert_as_peer(*model_of([case], 18))


def test_suppression_checks_its_threshold():
    inputs = [*boxes_and_scores(0, 1, 1, 7), np.array(2), np.float32(1.5)]
    with refused("E_CHECK", "iou_threshold"):
        vyre.onnx.run_model(*model_of([Case("NonMaxSuppression", inputs, {})], 18))


def test_selections():
    x = np.random.default_rng(0).integers(0, 2, (3, 9, 2)).astype("f4")
    mask = np.array([True, False, True, True])
    cases = [Case("NonZero", [each], {}) for each in (x, x > 0, x[:0])]
    cases += [Case("Compress", [x, mask], axis) for axis in ({}, {"axis": 0}, {"axis": -2})]
    cases += [
        Case("Unique", [x], axis | {"sorted": sorts}, 4)
        for axis in ({}, {"axis": 1})
        for sorts in (0, 1)
    ]
    assert_as_peer(*model_of(cases, 18))


def test_a_model_that_waits_outlives_a_restart(vyred):
    text = """(float[N] x) => (y) { at = NonZero(x)  shape = Shape(at)  flat = Reshape(at, rest)
        same = Reshape(flat, shape)  y = Add(same, shape) }"""
    model = vyre.onnx.prepare(parse(text, **constants(rest=[-1])))
    for _ in range(2):
        assert model.run(np.float32([0, 3, 0, 1])).y.tolist() == [[2, 5]]
        vyred.restart()
