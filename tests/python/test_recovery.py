"""A service that meets random failures, time-outs and restarts is never wrong, and serves again.

VYRE_TEST_FAILURES says how many it meets, of which one in a hundred is a restart, and
VYRE_TEST_SEED which.
"""

import asyncio
import collections
import os
import random

import numpy as np
import pytest

import vyre
import vyre.onnx
from checks import settle
from failing import CONFIG, bad_index, time_out, too_large
from onnx_cases import LAYER, parse

TENANT = CONFIG
FAILURES = int(os.environ.get("VYRE_TEST_FAILURES", "200"))
SEED = int(os.environ.get("VYRE_TEST_SEED", "0"))
WIDTH = 20


class Service:
    """Its numbers are small and whole, so every result is exact."""

    def __init__(self, rng):
        self.rng = rng
        self.table = self.numbers(WIDTH, WIDTH)
        self.weights = vyre.attach("service", or_publish={"w": self.table}.copy)
        self.model = vyre.onnx.prepare(parse(LAYER, w=self.table))
        self.embed = vyre.jit(lambda tokens, n: self.weights["w"][tokens] * n)
        self.count = vyre.jit(lambda n: self.state.__iadd__(n))
        self.state = vyre.zeros((), "i64")
        self.start_afresh()

    def numbers(self, *shape):
        return self.rng.integers(-9, 9, shape).astype(np.float32)

    def start_afresh(self):
        self.state[...] = self.total = 0
        self.held = collections.deque(maxlen=6)  # Results that nobody has read, and their values.

    def start_request(self):
        x, bias, n = self.numbers(3, WIDTH), self.numbers(3, 1), int(self.rng.integers(1, 9))
        tokens, w = self.rng.integers(WIDTH, size=3), self.weights["w"]
        match self.rng.integers(5):
            case 0:
                self.held.append((self.embed(tokens, n), self.table[tokens] * n))
            case 1:
                self.held.append((self.model([x, bias])[0], x @ self.table + bias))
            case 2:
                self.held.append((vyre.array(x) @ w, x @ self.table))
            case 3 if self.held:
                earlier, values = self.held[self.rng.integers(len(self.held))]
                self.held.append((n - earlier, n - values))
            case _:
                self.count(n)
                self.total += n

    def assert_serves(self):
        self.start_request()
        for _ in range(min(len(self.held), 2)):
            got, want = self.held[self.rng.integers(len(self.held))]
            values = asyncio.run(got.numpy_async()) if self.rng.integers(2) else got.numpy()
            np.testing.assert_array_equal(values, want)
        assert self.state.item() == self.total

    def an_array(self):
        """It may be pending, and must survive being used by a job that fails."""
        return (
            self.held[self.rng.integers(len(self.held))][0] if self.held else vyre.ones((3, WIDTH))
        )


def bad_token(service):
    with pytest.raises(IndexError):
        service.embed(np.array([0, 1, WIDTH]), 2).numpy()


def bad_operand(service):
    with pytest.raises(IndexError):
        (service.an_array() + bad_index()).numpy()


def failure_in_a_shared_job(service):
    vyre.evaluate(service.an_array(), bad := bad_index())
    service.start_request()
    with pytest.raises(IndexError):
        bad.wait()


def unread_failure(service):
    settle()
    service.embed(np.array([0, -WIDTH - 1, 1]), 2)
    service.assert_serves()
    with pytest.raises(IndexError):
        vyre.synchronize()


def full_memory(service):
    with pytest.raises(vyre.Error, match="E_QUOTA"):
        (service.an_array() + too_large()[0]).numpy()


def late_answer(service):
    time_out(service.an_array() + 1, service.rng.uniform(0, 0.004))


def restart(service, vyred):
    service.start_request()
    if service.rng.integers(2):
        vyred.restart()
    else:
        vyred.kill()
        vyred.start()
    for got, want in service.held:
        try:
            values = got.numpy()
        except vyre.Error as error:
            assert "data was lost" in error.cause
        else:
            np.testing.assert_array_equal(values, want)
    if service.total:
        with pytest.raises(vyre.Error, match="data was lost"):
            service.state.item()
    service.start_afresh()


def test_a_service_outlives_its_failures(vyred):
    service, choice = Service(np.random.default_rng(SEED)), random.Random(SEED).choice
    kinds = [bad_token, bad_operand, failure_in_a_shared_job, unread_failure, full_memory]
    kinds.append(late_answer)
    for i in range(FAILURES):
        for _ in range(choice(range(3))):
            service.start_request()
        choice(kinds)(service)
        service.assert_serves()
        if i % 100 == 50:
            restart(service, vyred)
            service.assert_serves()
