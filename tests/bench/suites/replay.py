"""A chain of 200 small dependent launches, as one job."""

from collections.abc import Iterator

from harness import Bench
from rows import Row, at_most


def run(bench: Bench) -> Iterator[Row]:
    figures = bench.figures("bench-replay", 200, 5 if bench.small else 200, daemon=bench.daemon)
    yield Row("recorded and replayed", figures["recorded_us"], "us a launch", target=at_most(3.5))
    yield Row("sent whole each time", figures["unrecorded_us"], "us a launch")
