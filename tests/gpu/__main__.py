"""./dev test gpu: what a change to the daemon, the compiler or the GLSL must pass on a GPU."""

import argparse
import os
import re
import signal
import sys
import time
from pathlib import Path

from steps import STEPS, Run
from watched import Failure, Refusal, Setup

GPU_SILENCE_SECONDS = 8
CPU_SLOWNESS = 10  # The CPU device gets this many times each time-out.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev test gpu", description=__doc__.partition(": ")[2])
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"any of: {', '.join(STEPS)}")
    parser.add_argument("--device", default="gpu", help="a GPU's index or UUID, or cpu")
    parser.add_argument("--seed", type=int, default=1, help="for other data and programs")
    parser.add_argument("--short", action="store_true", help="do only a little of each step")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    return parser.parse_args()


def check_arguments(arguments: argparse.Namespace) -> None:
    for name in arguments.steps:
        if name not in STEPS:
            raise Refusal(f"there is no step '{name}'", f"name any of: {', '.join(STEPS)}")
    if not 0 <= arguments.seed < 1 << 63:
        raise Refusal(f"the seed {arguments.seed} is out of range", "give one from 0 to 2^63 - 1")
    fault = re.search(r"[^,]*-after[^,]*", os.environ.get("VYRE_TESTING", ""))
    if fault and arguments.device != "cpu":
        raise Refusal(
            f"VYRE_TESTING has '{fault[0]}', and this test injects no faults on a GPU",
            "take it out, or add --device cpu",
        )


def run_steps(arguments: argparse.Namespace) -> bool:
    """Stops at the first failure, since a GPU that has just stalled should be left alone."""
    slowness = CPU_SLOWNESS if arguments.device == "cpu" else 1
    setup = Setup(arguments.build.resolve(), arguments.device, GPU_SILENCE_SECONDS * slowness)
    first_began = time.monotonic()
    for name in arguments.steps or STEPS:
        step, began = STEPS[name], time.monotonic()
        enough_at = began + (0 if arguments.short else step.seconds)
        run = Run(
            setup, arguments.seed, arguments.short, enough_at, began + step.time_out * slowness
        )
        try:
            summary = step.perform(run)
        except Failure as failure:
            print(f"FAIL  {name:8} {time.monotonic() - began:5.1f} s  {failure}")
            return False
        print(f"ok    {name:8} {time.monotonic() - began:5.1f} s  {summary}", flush=True)
    print(f"Passed in {time.monotonic() - first_began:.0f} s.")
    return True


def main() -> int:
    # Leaving by an exception kills the daemon and the clients.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    arguments = parse_arguments()
    try:
        check_arguments(arguments)
        return 0 if run_steps(arguments) else 1
    except Refusal as refusal:
        print(f"dev: {refusal}", file=sys.stderr)
        return 2


sys.exit(main())
