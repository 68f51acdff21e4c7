"""PyTorch's own samples give the CPU's results. op_db.txt lists the entries that are exceptions.

Unless VYRE_TEST_EXHAUSTIVE is set, this tries one sample of a part of the entries, to spare
compiles. The part depends on PyTorch's release, so that two releases try different ones.
"""

import os
import zlib
from pathlib import Path

import pytest
import torch

import op_db
from op_db import Verdict

IS_EXHAUSTIVE = bool(os.environ.get("VYRE_TEST_EXHAUSTIVE"))
MOST_SAMPLES = None if IS_EXHAUSTIVE else 1


def read_exceptions():
    lines = Path(__file__).with_name("op_db.txt").read_text().splitlines()
    rows = (line.split(maxsplit=2) for line in lines if line and not line.startswith("#"))
    return {name: Verdict[verdict] for verdict, name, *_reason in rows}


EXCEPTIONS = read_exceptions()
F32 = op_db.entries(torch.float32)
ON_DEVICE = [name for name in F32 if name not in EXCEPTIONS]


def one_in(count, names):
    def is_chosen(name):
        return zlib.crc32(f"{name} {torch.__version__[:4]}".encode()) % count == 0

    return [name for name in names if IS_EXHAUSTIVE or is_chosen(name)]


def require(worst, entry, dtype, gradients=False):
    verdict, detail = op_db.judge(entry, dtype, gradients=gradients, most=MOST_SAMPLES)
    assert verdict <= worst or verdict is Verdict.NO_SAMPLES, f"{verdict.name} {detail}"
    return verdict


def test_few_entries_are_exceptions():
    assert len(ON_DEVICE) >= 480
    assert list(EXCEPTIONS.values()).count(Verdict.ERROR) <= 25
    assert Verdict.WRONG not in EXCEPTIONS.values()


@pytest.mark.parametrize("name", one_in(2, F32))
def test_f32(name):
    verdict = require(EXCEPTIONS.get(name, Verdict.DEVICE), F32[name], torch.float32)
    assert verdict is not Verdict.NO_SAMPLES or name in EXCEPTIONS


@pytest.mark.parametrize(
    "name", one_in(8, (name for name in ON_DEVICE if op_db.has_gradients(F32[name], torch.float32)))
)
def test_gradients(name):
    require(Verdict.CPU, F32[name], torch.float32, gradients=True)


@pytest.mark.parametrize(
    "name", one_in(10, sorted({*ON_DEVICE} & {*op_db.entries(torch.bfloat16)}))
)
def test_bf16(name):
    require(Verdict.CPU, F32[name], torch.bfloat16)


@pytest.mark.parametrize("name", one_in(10, sorted({*ON_DEVICE} & {*op_db.entries(torch.int64)})))
def test_int64(name):
    require(Verdict.CPU, F32[name], torch.int64)
