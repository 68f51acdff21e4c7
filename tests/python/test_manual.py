"""The examples in the manual run, in order, as one script."""

import re
from pathlib import Path

import vyre
from checks import run_python

MANUAL = Path(__file__).parents[2] / "docs/python.md"


def test_the_examples_run(daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    result = run_python("\n".join([*examples, "print(z.tolist(), weights['w'].sum())"]))
    assert (result.returncode, result.stderr) == (0, "")
    vyre.unpublish("my-model")
    sums, loss, last = result.stdout.splitlines()
    assert [round(float(x), 4) for x in sums.strip("[]").split()] == [1] * 4
    assert float(loss) < 2
    assert last == f"{[2.0] * 8} 262144.0"
