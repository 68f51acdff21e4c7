"""Runs a Python program that was written for CUDA on vyre, as `python` itself would run it."""

from __future__ import annotations

import builtins
import importlib
import importlib.machinery
import os
import pkgutil
import runpy
import sys
import types
from pathlib import Path
from typing import NoReturn

from . import strict

_USAGE = """\
usage: python -m vyre.torch [--strict] SCRIPT [ARGUMENT ...]
       python -m vyre.torch [--strict] -m MODULE [ARGUMENT ...]

Runs a PyTorch program that was written for CUDA on vyre's GPU.

  --strict  make it an error for an op to run on the CPU"""

_HERE = Path(__file__).parent


def _refuse(cause: str, fix: str) -> NoReturn:
    print(f"vyre.torch: {cause}\nFix: {fix}", file=sys.stderr)
    sys.exit(2)


def _parse(arguments: list[str]) -> tuple[bool, list[str]]:
    """Whether the program is a module, and its name followed by its own arguments."""
    fix = "Run `python -m vyre.torch [--strict] SCRIPT ...`, or give `-m MODULE` for the script."
    is_module = False
    while arguments and arguments[0].startswith("-") and not is_module:
        option = arguments.pop(0)
        if option in ("-h", "--help"):
            print(_USAGE)
            sys.exit(0)
        elif option == "--strict":
            strict()
            os.environ["VYRE_TORCH_STRICT"] = "1"  # For child processes.
        elif option.startswith("-m"):
            is_module = True
            arguments[:0] = [option[2:]] if option[2:] else []
        elif option == "--":
            break
        else:
            _refuse(f"there is no option {option}", fix)
    if not arguments:
        _refuse("no program is given", fix)
    if not is_module and not os.access(arguments[0], os.R_OK):
        _refuse(f"cannot read {arguments[0]!r}", "Check the script's path and permissions.")
    return is_module, arguments


def _replace_first_path(path: str) -> None:
    """Python has put the current folder there, as it does for any `-m`."""
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = path


def _run(is_module: bool, name: str, main: types.ModuleType) -> None:
    run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]
    path = Path(name).absolute()
    if is_module:
        run_as_main(name)
    elif pkgutil.get_importer(str(path)):  # It is a folder or a zip file.
        _replace_first_path(str(path))
        run_as_main("__main__", alter_argv=False)
    else:
        _replace_first_path(str(path.resolve().parent))
        main.__file__ = str(path)
        main.__loader__ = importlib.machinery.SourceFileLoader("__main__", str(path))
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(main))


def _without_our_frames(traceback: types.TracebackType | None) -> types.TracebackType | None:
    entries = []
    while traceback:
        file = Path(traceback.tb_frame.f_code.co_filename)
        is_ours = file == Path(__file__) or file.parent == _HERE / "_cuda"
        if not is_ours and traceback.tb_frame.f_globals is not vars(runpy):
            entries.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(entries):
        traceback = types.TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback


def _main() -> None:
    is_module, sys.argv[:] = _parse(sys.argv[1:])
    cuda = importlib.import_module("._cuda", __package__)
    sys.modules["__main__"] = main = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __cached__=None)
    try:
        _run(is_module, sys.argv[0], main)
    except BaseException:
        # Python reports it, so that the exit status is Python's own, also after Ctrl-C.
        report = sys.excepthook

        def hook(kind: type[BaseException], error: BaseException, traceback: object) -> None:
            cuda.explain(error)
            error.__traceback__ = _without_our_frames(error.__traceback__)
            report(kind, error, error.__traceback__)

        sys.excepthook = hook
        raise


if __name__ == "__main__":
    _main()
