"""vyre-client profile."""

import json
import os
from pathlib import Path

import pytest
from command import PROGRAMS, refusal, vyre

pytestmark = pytest.mark.skipif(
    "fallbacks" in os.environ.get("VYRE_TESTING", ""), reason="a profile needs timestamps"
)


def test_a_table_says_what_its_shares_are_relative_to():
    lines = vyre("profile", "softmax", "x=f32[16,100]").stdout.splitlines()
    assert lines[0].split()[-2:] == ["SOURCE", "LAYOUT"]
    assert "% memory" in lines[1]
    assert "softmax" in lines[1]
    assert lines[2].endswith(" in all")
    assert "read and written by a copy of" in lines[5]


def test_only_the_measured_runs_count():
    done = vyre("profile", PROGRAMS / "scale.vyre", "x=[1,2,3]", "--count", 4, "--json")
    profile = json.loads(done.stdout)
    (row,) = profile["rows"]
    assert (row["source"], row["count"], row["bytes"]) == ("scale", 4, 4 * 24)
    assert row["device_ns"] == profile["summary"]["device_ns"]


def test_the_warm_up_leaves_the_inputs_as_they_were():
    body = "let next = n + 1\n n = next\n repeat_if(next < 5)"
    Path("count.vyre").write_text(f"tensor count(n: inout i32[]) {{\n {body}\n}}")
    rows = json.loads(vyre("profile", "count.vyre", "n=0", "--json").stdout)["rows"]
    assert {row["count"] for row in rows} == {5}


def test_mistakes():
    assert "count" in refusal("profile", "softmax", "x=[1]", "--count", 0, status=2)
    assert "E_INDEX" in refusal("profile", "embedding", "table=f32[2,2]", "tokens=[5]")
