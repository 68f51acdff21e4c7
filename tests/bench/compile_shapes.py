"""Runs cases of the `shapes` suite once on zeros, so that the daemon has their kernels.

compile_shapes.py small|full NUMBER...
"""

from __future__ import annotations

import sys

import vyre
from suites.shapes import all_cases


def main() -> None:
    size, *numbers = sys.argv[1:]
    cases = dict(enumerate(all_cases(size == "small")))
    for number in numbers:
        case = cases.pop(int(number))
        try:
            case.ours(*(vyre.zeros(given.shape, given.dtype) for given in case.inputs))
            vyre.synchronize()
        except vyre.Error as error:  # The suite will meet it again, and count it.
            print(f"  {case.name}: while compiling ahead: {error.code}", flush=True)


if __name__ == "__main__":
    main()
