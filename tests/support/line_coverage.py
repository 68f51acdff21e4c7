"""line_coverage.py BUILD: the share of each layer's lines that ran, from the counts that gcov left.

BUILD/uncovered.txt gets the numbers of the others.
"""

import json
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LAYERS = ("ir", "proto", "daemon", "vulkan", "ops", "client")


def count_lines(build: Path) -> dict[Path, Counter[int]]:
    """How often each line of each source ran. A header's lines are summed over its users."""
    notes = [path for layer in LAYERS for path in (build / layer).rglob("*.gcno")]
    reports = subprocess.run(
        ["gcov", "--json-format", "--stdout", *notes], capture_output=True, check=True
    )
    counts: dict[Path, Counter[int]] = defaultdict(Counter)
    for report in map(json.loads, reports.stdout.splitlines()):
        for file in report["files"]:
            path = Path(report["current_working_directory"], file["file"]).resolve()
            if path.is_relative_to(ROOT) and not path.is_relative_to(build):
                for line in file["lines"]:
                    counts[path.relative_to(ROOT)][line["line_number"]] += line["count"]
    return counts


def main(build: Path) -> None:
    counts = count_lines(build)
    with (build / "uncovered.txt").open("w") as out:
        for path, lines in sorted(counts.items()):
            if missed := [number for number, count in sorted(lines.items()) if not count]:
                print(f"{path}:", *missed, file=out)
    for layer in LAYERS:
        ran = [n != 0 for path in counts if path.parts[0] == layer for n in counts[path].values()]
        print(f"{layer + '/':8} {sum(ran) / len(ran):6.1%} of {len(ran):,} lines")
    print(f"The lines that never ran are listed in {build / 'uncovered.txt'}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
