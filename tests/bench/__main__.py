"""Runs vyre's benchmarks on private daemons, beside its peers, and prints a table for each."""

from __future__ import annotations

import argparse
import ast
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import report
from daemon import private_daemon, stop
from harness import HERE, ROOT, Options
from rows import Row

DEFAULT_TIME_LIMIT = 300
LONGER_TIME_LIMITS = {"models": 600, "pytorch": 1500, "shapes": 600, "sharing": 900}
PYTHON_FOLDERS = (
    "client/python",
    "examples/embed",
    "examples/llama",
    "examples/train",
    "tests/support",
)


@dataclass(frozen=True)
class Suite:
    name: str
    title: str


def find_suites() -> dict[str, Suite]:
    """Reads the suites' titles without importing them, since one may need what is not here."""
    suites = {}
    for path in sorted(HERE.glob("suites/[!_]*.py")):
        docstring = ast.get_docstring(ast.parse(path.read_text())) or path.stem
        suites[path.stem] = Suite(path.stem, docstring.splitlines()[0].rstrip("."))
    return suites


def parse_arguments(suites: dict[str, Suite]) -> argparse.Namespace:
    listing = "\n".join(f"  {suite.name:12}{suite.title}" for suite in suites.values())
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=f"suites:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="default: all")
    add("--only", action="append", default=[], metavar="WORD", help="cases with WORD in the name")
    add("--no-peers", action="store_true", help="leave out PyTorch, CUDA and MPS")
    add("--small", action="store_true", help="small sizes, as on a CPU device")
    add("--device", default="auto", help="as for vyred")
    add("--build", type=Path, default=ROOT / "build", metavar="DIR", help="holds bin/ and lib/")
    add("--json", type=Path, metavar="FILE", help="default: bench.json in the build folder")
    add("--time-limit", type=float, metavar="S", help="for each suite")
    add(
        "--testing",
        action="append",
        metavar="LIST",
        help="the daemons' VYRE_TESTING; give it again to run the suites once with each list",
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.suites if name not in suites]:
        parser.error(f"there is no suite {unknown[0]!r}\nFix: choose from {', '.join(suites)}.")
    if not (arguments.build / "bin/vyred").exists():
        parser.error(f"{arguments.build} has no bin/vyred\nFix: run ./dev build, or give --build.")
    return arguments


def use_build(build: Path) -> None:
    """Points Python and the loader at this build, even if it was copied from elsewhere."""
    paths = [("PYTHONPATH", ROOT / folder) for folder in PYTHON_FOLDERS]
    for name, path in [*paths, ("LD_LIBRARY_PATH", build / "lib")]:
        os.environ[name] = os.pathsep.join(filter(None, [str(path), os.environ.get(name)]))


def supervise(command: list[str], environment: dict[str, str], seconds: float) -> str | None:
    """Runs a suite's process, leaves none of its children behind, and says how it failed."""
    process = subprocess.Popen(command, env=environment, start_new_session=True)
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        return f"it was stopped after {seconds:g} s"
    finally:
        stop(process)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return f"it ended with status {status}; see the messages above" if status else None


def run_suite(suite: Suite, options: Options, testing: str, seconds: float) -> report.Result:
    began = time.monotonic()
    with tempfile.NamedTemporaryFile("r") as lines:
        command = [sys.executable, str(HERE / "harness.py"), suite.name]
        command += [json.dumps(asdict(options)), lines.name]
        failure = supervise(command, {**os.environ, "VYRE_TESTING": testing}, seconds)
        rows = [Row.from_json(json.loads(line)) for line in lines if line.endswith("\n")]
    return report.Result(suite.name, suite.title, testing, rows, time.monotonic() - began, failure)


def main() -> int:
    suites = find_suites()
    arguments = parse_arguments(suites)
    build = arguments.build.resolve()
    use_build(build)
    with private_daemon(build / "bin", arguments.device, "", os.environ) as daemon:
        device = daemon.status()["device"]
    has_gpu = device["kind"] == "gpu"
    options = Options(
        build=str(build),
        device=arguments.device,
        small=arguments.small or not has_gpu,
        peers=has_gpu and not arguments.no_peers,
        only=arguments.only,
    )
    on_gpu = not options.small
    print(f"{device['name']}{', small sizes' if options.small else ''}\n", flush=True)

    results = []
    output = arguments.json or build / "bench.json"
    for name in arguments.suites or suites:
        seconds = arguments.time_limit or LONGER_TIME_LIMITS.get(name, DEFAULT_TIME_LIMIT)
        for testing in arguments.testing or [os.environ.get("VYRE_TESTING", "")]:
            results.append(run_suite(suites[name], options, testing, seconds))
            print(report.table(results[-1], on_gpu=on_gpu), end="\n\n", flush=True)
            record = [report.as_json(result, on_gpu=on_gpu) for result in results]
            output.write_text(json.dumps({"device": device, "results": record}, indent=1) + "\n")
    print(f"{report.summary(results, on_gpu=on_gpu)}\nThe figures are in {output}.")
    return 1 if any(result.failure for result in results) else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
