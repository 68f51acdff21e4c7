"""A daemon with little memory, and ways to make a job fail on it."""

import asyncio

import numpy as np
import pytest

import vyre

QUOTA = 32 << 20
CONFIG = f"memory = {QUOTA}\n"

# Takes hours, in groups that are each short.
SLOW = """kernel slow(y: out u32[1]) groups(30000000) {
    var x = global_id.x
    for i in 0..20000 { x = x * x + i }
    if x == 12345 { y[0] = x }
}"""


def bad_index():
    """A pending f32 whose job will fail."""
    return vyre.array([1.0, 2.0])[vyre.array(7)]


def too_large():
    return vyre.array(np.zeros(QUOTA // 4 + 1, np.float32))


def time_out(x, seconds=0.01):
    """Has a request for x time out behind a job that would take hours, which is then cancelled."""

    async def main():
        slow = asyncio.create_task(vyre.Program(SLOW)().numpy_async())
        await asyncio.sleep(0)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(x.numpy_async(), seconds)
        slow.cancel()
        await asyncio.wait([slow])

    asyncio.run(main())
