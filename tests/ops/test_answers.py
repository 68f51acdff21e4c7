"""Answers that were written down: each op's example, and those of other projects.

answers.jsonl has the test vectors of vyre-libs and of ug; each line names its source.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from runners import DTYPES, NAMES, assert_close, find

ANSWERS = [
    json.loads(line) for line in Path(__file__).with_name("answers.jsonl").read_text().splitlines()
]


def words(text):
    return dict(word.split("=") for word in text.decode().split())


@pytest.mark.parametrize("name", NAMES)
def test_the_example(name, run):
    op, dtypes = find(name), [None, *DTYPES.values()]
    call = {
        key: np.array(json.loads(text), dtypes[op.inputs[key].usual]) if key in op.inputs else text
        for key, text in words(op.entry.example).items()
    }
    outputs, expected = run(name, call), words(op.entry.expected)
    assert outputs.keys() == expected.keys()
    for key, got in outputs.items():
        assert_close(got, json.loads(expected[key]), 1e-3, 1e-4, key)


def to_array(tensor):
    data = [float(x) if isinstance(x, str) else x for x in tensor["data"]]
    return np.array(data, DTYPES[tensor["dtype"]]).reshape(tensor["shape"])


@pytest.mark.parametrize("answer", ANSWERS, ids=lambda answer: answer["op"])
def test_a_known_answer(answer, run):
    inputs = {key: to_array(tensor) for key, tensor in answer["inputs"].items()}
    outputs = run(answer["op"], inputs | answer["attrs"])
    for key, tensor in answer["expected"].items():
        assert outputs[key].dtype == DTYPES[tensor["dtype"]]
        assert_close(outputs[key], to_array(tensor), answer["rtol"], answer["atol"], key)
