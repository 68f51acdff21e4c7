"""Bad indices and false conditions, in the interpreter and on the daemon."""

import re

import numpy as np
import pytest
from runners import in_interpreter, interpret_text

import vyre

pytestmark = pytest.mark.usefixtures("daemon")

TABLE = np.arange(12, dtype="f4").reshape(3, 4)


def fails(code, words):
    return pytest.raises(vyre.Error, match=f"{code}.*{re.escape(words)}")


def on_daemon(text, inputs):
    result = vyre.Program(text)(**{name: vyre.array(x) for name, x in inputs.items()})
    return {"y": result.numpy()}


@pytest.fixture(params=[interpret_text, on_daemon])
def run_text(request):
    return request.param


def launches(*arrays):
    return len(re.findall(r"^step \d+: launch", vyre.explain(*arrays), re.MULTILINE))


@pytest.mark.parametrize(
    ("dtype", "token"), [("i4", 3), ("i4", -1), ("u4", 2**32 - 1), ("i8", 2**32), ("i8", -(2**63))]
)
def test_an_embedding_names_its_bad_token(run, dtype, token):
    with fails("E_INDEX", f"embedding: index {token} is out of the range 0 to 2") as caught:
        run("embedding", {"table": TABLE, "tokens": np.array([0, token, 2], dtype)})
    assert caught.value.fix == "Give an index from 0 to 2."
    tokens = np.array([0, 1, 2], dtype)
    np.testing.assert_array_equal(run("embedding", {"table": TABLE, "tokens": tokens})["y"], TABLE)


@pytest.mark.parametrize("name", ["cross_entropy", "cross_entropy_backward"])
def test_only_a_target_of_minus_100_is_ignored(run, name):
    call = {"logits": TABLE} | ({"grad_out": np.ones(3, "f4")} if "backward" in name else {})
    for target in (4, -1, 2**32 + 1, 2**32 - 100):
        with fails("E_INDEX", f"{name}: index {target} is out of the range 0 to 3") as caught:
            run(name, {**call, "targets": np.array([-100, 0, target])})
        assert caught.value.fix == "Give an index from 0 to 3, or -100."
    (y,) = run(name, {**call, "targets": np.array([-100, 0, 3])}).values()
    assert not y[0].any()
    assert y[1:].all()


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("length", [0, 1, 127, 128, 300, 2**31 - 1])
def test_the_ends_of_an_axis_in_every_type(dtype, length):
    limits = np.iinfo(dtype)
    for i in (limits.min, -length - 1, -length, -1, 0, length - 1, length, limits.max):
        if not limits.min <= i <= limits.max:
            continue
        call = {"index": np.array([i], dtype), "length": length}
        if -length <= i < length:
            assert in_interpreter("check_index", call)["y"].tolist() == [i % length]
        else:
            with fails("E_INDEX", f"check_index: index {i} "):
                in_interpreter("check_index", call)


def test_the_largest_index_is_named_exactly(run):
    with fails("E_INDEX", f"index {2**64 - 1} "):
        run("check_index", {"index": np.array([2**64 - 1], "u8"), "length": 5})


def test_a_position_must_fit_its_cache_or_table(run):
    cache = {"cache": np.zeros((2, 1, 4, 2), "f4"), "chunk": np.ones((2, 1, 2, 2), "f4")}
    turns = {"x": np.ones((2, 2, 2), "f4"), **dict.fromkeys(("cos", "sin"), np.ones((4, 1), "f4"))}
    for name, call in (("kv_cache_append", cache), ("rope", turns)):
        for offset in (3, -1, 2**32):
            with fails("E_INDEX", f"{name}: index {offset} is out of the range 0 to 2"):
                run(name, {**call, "offsets": np.array([2, offset])})
        with fails("E_SHAPE", "from offset 3"):
            run(name, {**call, "offset": 3})


def test_a_position_that_is_a_scalar_is_checked_at_run_time():
    append = vyre.Program("""
        tensor append(cache: in f32[1, 1, 4, 1], y: out f32[1, 1, 4, 1], at: i32) {
            y = kv_cache_append(cache, broadcast(7.0, shape=[1, 1, 2, 1]), offset=at)
        }""")
    cache = vyre.zeros((1, 1, 4, 1))
    with fails("E_INDEX", "kv_cache_append: index 3 "):
        append(cache, at=3).numpy()
    assert append(cache, at=2).numpy().ravel().tolist() == [0, 0, 7, 7]


# Each has a kernel of another layout, with lanes or tiles past the end of the indices.
USES = {
    "map": "sum(f32(at)) * 0 + sum(gather(reshape(w, shape=[-1]), i) * 2)",
    "rows": "sum(softmax(gather(w, i)))",
    "transposed": "sum(transpose(gather(w, i)) + 1)",
    "matmul": "sum(gather(w, i) @ transpose(w))",
    "padded": "f32(sum(pad(i, before=[3], after=[70])))",
    "sliced": "sum(slice(gather(w, i), start=[0, 0], stop=[1, 1]))",
    "gradient": "sum(grad(sum(gather(w, i)), w))",
    "sorted": "f32(max(sort(i)))",
    "unused": "sum(w)",
}


@pytest.mark.parametrize(("use", "count"), [*((use, 1003) for use in USES), ("unused", 5001)])
def test_every_element_is_checked_and_nothing_else(run_text, use, count):
    # A load past the end gives 0, which would become the bad index -1.
    text = f"""tensor t(w: in f32[33, 17], at: in i32[{count}], y: out f32[]) {{
        let i = check_index(at - 1, length=33, from_end=false)
        y = {USES[use]}
    }}"""
    w, at = np.ones((33, 17), "f4"), np.full(count, 33, "i4")
    assert run_text(text, {"w": w, "at": at})["y"] > 0
    for place in (0, count // 2, count - 1):
        with fails("E_INDEX", "index 33 "):
            run_text(text, {"w": w, "at": at + (np.arange(count) == place)})


def test_a_check_in_a_call_whose_results_are_unused(run_text):
    text = """
        tensor inner(x: in f32[3], y: out f32[3]) { check(x > 0); y = x }
        tensor middle(x: in f32[3], y: out f32[3]) { y = inner(x) }
        tensor outer(x: in f32[3], y: out f32[3]) { let unused = middle(x); y = x }"""
    assert run_text(text, {"x": np.array([1, 2, 3], "f4")})["y"].tolist() == [1, 2, 3]
    with fails("E_CHECK", "inner: the condition of a check is false"):
        run_text(text, {"x": np.array([1, np.nan, 3], "f4")})


def test_a_check_ends_a_repeat(run_text):
    text = "tensor t(y: out u32[]) { y = y + 1; check(y < 5); repeat_if(y + 1 != y) }"
    with fails("E_CHECK", "t: "):
        run_text(text, {})


def test_a_gradient_alone_fails():
    table, tokens = vyre.array(TABLE), vyre.array([0, 4, 1])
    with fails("E_INDEX", "embedding: index 4 "):
        vyre.grad(lambda w: vyre.embedding(w, tokens).sum())(table).numpy()
    with fails("E_INDEX", "cross_entropy: index 4 "):
        vyre.grad(lambda w: vyre.cross_entropy(w, tokens).sum())(table).numpy()


@pytest.mark.parametrize("rows", [1, 5000])
def test_a_check_costs_no_launch(rows):
    table, logits = vyre.array(TABLE), vyre.array(np.zeros((rows, 300), "f4"))
    a, b = vyre.array(np.zeros(rows, "i4")), vyre.array(np.ones(rows, "i4"))
    assert launches(vyre.embedding(table, a + b)) == 1
    assert launches(vyre.gather(table.reshape(-1), vyre.check_index(a, length=12))) == 1
    assert launches(vyre.rms_norm(vyre.embedding(table, a))) == 1
    assert launches(vyre.cross_entropy(logits, a)) == 1
    assert launches(vyre.grad(lambda w: vyre.embedding(w, a).sum())(table)) == 1
