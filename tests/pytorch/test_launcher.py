"""`python -m vyre.torch` runs a program as Python would. cuda_cases.py has what it translates."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from vyre.torch import __main__ as launcher

SCRIPT = """\
import sys, pickle
import beside
class Own: pass
print(__name__, __file__, __spec__, sys.argv, sys.path[0], type(pickle.loads(pickle.dumps(Own()))))
def fail():
    beside.torch.zeros(-1, device="cpu")
fail()
"""

PARENT = """\
import multiprocessing, sys, torch, vyre.torch
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
def child(method):
    print(method, torch.ones(2, device=DEVICE).sum(), vyre.torch.strict.is_on, flush=True)
if __name__ == "__main__":
    child("parent")
    for method in ("fork", "spawn", "forkserver"):
        process = multiprocessing.get_context(method).Process(target=child, args=[method])
        process.start()
        process.join()
    sys.exit(7)
"""


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)


def launch(*arguments, **options):
    return python("-m", "vyre.torch", *arguments, **options)


def test_code_that_was_written_for_cuda():
    cases = Path(__file__).with_name("cuda_cases.py")
    result = launch("-m", "pytest", "-q", "--tb=short", cases)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_script_sees_and_prints_what_it_would_without_the_launcher(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/beside.py").write_text("import torch")
    (tmp_path / "folder/script.py").write_text(SCRIPT, "utf-8-sig", newline="\r\n")
    given = "folder/script.py", "--strict", "-m", "a b"
    got, wanted = launch(*given, cwd=tmp_path), python(*given, cwd=tmp_path)
    assert "in fail" in wanted.stderr
    assert (got.returncode, got.stdout, got.stderr) == (1, wanted.stdout, wanted.stderr)


def test_children_and_the_exit_status(tmp_path):
    (tmp_path / "parent.py").write_text(PARENT)
    result = launch("--strict", tmp_path / "parent.py")
    methods = "parent", "fork", "spawn", "forkserver"
    wanted = [f"{method} tensor(2., device='vyre:0') True" for method in methods]
    assert (result.returncode, result.stdout.splitlines()) == (7, wanted), result.stderr


def test_a_folder_is_a_program_and_ctrl_c_ends_it_by_the_signal(tmp_path):
    (tmp_path / "__main__.py").write_text("raise KeyboardInterrupt")
    result = launch(tmp_path)
    assert result.returncode == -signal.SIGINT
    assert result.stderr.count("File ") == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "no program"),
        (["-m"], "no program"),
        (["--fast", "x.py"], "no option --fast"),
        (["absent.py"], "cannot read 'absent.py'"),
    ],
)
def test_bad_arguments(arguments, words, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["launcher", *arguments])
    with pytest.raises(SystemExit, match="2"):
        launcher._main()
    cause, fix = capsys.readouterr().err.splitlines()
    assert words in cause
    assert fix.startswith("Fix: ")
