"""Programs at each limit against a tenth of it, and the refusal of up to 64 MiB of text."""

from collections.abc import Iterator

from harness import Bench
from rows import Row, Target

NEARLY_LINEAR = Target(high=15, relative=True, needs_gpu=False)
WITHIN_A_SECOND = Target(high=1000, needs_gpu=False)
LARGE_ENOUGH = 1000  # Items. The cost of fewer is mostly that of any program.


def run(bench: Bench) -> Iterator[Row]:
    floods = bench.figures("bench-limits")
    for flood in floods:
        if flood["most"] >= LARGE_ENOUGH:
            name = f"{flood['name']}, {flood['most']:,}"
            yield Row(name, flood["ms"], "ms", "a tenth", flood["tenth_ms"], NEARLY_LINEAR)
    slowest = max(floods, key=lambda flood: flood["refusal_ms"])
    name = f"slowest refusal: {slowest['name']}"
    yield Row(name, slowest["refusal_ms"], "ms", target=WITHIN_A_SECOND)
    largest = max(floods, key=lambda flood: flood["refusal_bytes"])
    yield Row(f"largest refusal: {largest['name']}", largest["refusal_bytes"] / 2**20, "MiB")
