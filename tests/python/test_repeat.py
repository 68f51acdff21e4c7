"""Tensor programs that call tensor programs, and that repeat until the device says stop."""

import asyncio
import subprocess
import sys

import pytest

import vyre
from checks import refused

pytestmark = pytest.mark.usefixtures("daemon")

COLLATZ = """
tensor step(x: inout u32[N], steps: inout u32[N], factor: u32, term: u32) {
    let next = where(x == 1, 1, where(x % 2 == 0, x / 2, factor * x + term))
    x = next
    steps = steps + u32(x != 1)
    repeat_if(any(next != 1))
}
tensor collatz(x: in u32[N], y: out u32[N], factor: u32 = 3) {
    let _, steps = step(x, x * 0, factor, min(x))
    y = steps + x
}"""

NESTED = """
kernel bump(n: inout u32[], by: u32) group(1) { n[0] += by }
tensor inner(n: inout u32[], limit: u32) {
    let next = bump(n, 1)
    n = next
    repeat_if(next < limit)
}
tensor outer(total: inout u32[], rounds: inout u32[]) {
    total = total + inner(u32(0), rounds + 1) + inner(u32(0), 3)
    rounds = bump(rounds, 1)
    repeat_if(rounds < 2)
    repeat_if(rounds < 9)
}"""

ENDLESS = "tensor spin(n: out u32[]) { n = n + 1; repeat_if(n + 1 != n) }"


def collatz_steps(n):
    steps = 0
    while n != 1:
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
    return steps


def test_a_part_repeats_for_as_long_as_its_data_needs():
    program = vyre.Program(COLLATZ)
    traced = vyre.jit(lambda x: program(x) + 1)
    for x in ([1, 2, 27], [1, 1, 1], [97, 6, 1]):
        want = [n + collatz_steps(n) for n in x]
        assert program(vyre.array(x, "u32")).tolist() == want
        assert (traced(vyre.array(x, "u32")) - 1).tolist() == want


def test_an_empty_operand_does_not_mislead_a_repeat():
    program = vyre.Program("""
        tensor count(x: in f32[0], offsets: in u32[4], n: inout f32[]) {
            let next = n + 1.0 + sum(segment_sum(x, offsets))
            n = next
            repeat_if(next < 3.0)
        }""")
    n = vyre.zeros(())
    program(vyre.zeros(0), vyre.zeros(4, "u32"), n)
    assert n.tolist() == 3


def test_repeats_nest_and_any_condition_keeps_one_going():
    total, rounds = vyre.zeros((), "u32"), vyre.zeros((), "u32")
    vyre.Program(NESTED)(total, rounds)
    assert (total.tolist(), rounds.tolist()) == (55 + 30, 10)


def test_an_endless_repeat_leaves_room_for_others_and_can_be_cancelled():
    endless = vyre.Program(ENDLESS)()
    other = "import vyre; assert vyre.sum(vyre.ones(1 << 22)).item() == 1 << 22"
    subprocess.run([sys.executable, "-c", other], check=True)
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(endless.numpy_async(), 0.05))
    with refused("E_CANCELLED"):
        endless.numpy()
    assert (vyre.ones(2) + 1).tolist() == [2, 2]


def test_calls_may_go_only_so_deep():
    header = "tensor t{}(x: in f32[2], y: out f32[2])"
    texts = [header.format(0) + " { y = x }"]
    texts += [header.format(i) + f" {{ y = t{i - 1}(x) + 1 }}" for i in range(1, 10)]
    assert vyre.Program("\n".join(texts[:9]))(vyre.ones(2)).tolist() == [9, 9]
    with refused("E_LIMIT", "8 deep"):
        vyre.Program("\n".join(texts))(vyre.ones(2))
