"""Planning a transformer of 10,000 ops, against one of 1,000."""

from collections.abc import Iterator

from harness import Bench
from rows import Row, Target

NEARLY_LINEAR = Target(high=15, relative=True, needs_gpu=False)


def run(bench: Bench) -> Iterator[Row]:
    small = bench.figures("bench-planning", 1_000)  # Rounded up to whole layers.
    large = bench.figures("bench-planning", 10 * small["ops"])
    name, peer = f"{large['ops']:,} ops", f"{small['ops']:,} ops"
    yield Row(f"{name}: time", large["ms"], "ms", peer, small["ms"], NEARLY_LINEAR)
    mebibytes = large["bytes"] / 2**20, small["bytes"] / 2**20
    yield Row(f"{name}: peak memory", mebibytes[0], "MiB", peer, mebibytes[1], NEARLY_LINEAR)
    yield Row(f"{name}: plan", large["steps"], "steps", peer, small["steps"])
