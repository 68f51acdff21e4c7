"""From 1 to 64 rows, the bits of a row of a matmul do not depend on the other rows."""

import ml_dtypes
import numpy as np
import pytest

import vyre

pytestmark = pytest.mark.usefixtures("daemon")


# The long sums are split into parts, and on cooperative matrices among subgroups too.
@pytest.mark.parametrize(
    ("dtype", "depth", "columns", "transposed"),
    [
        (np.float32, 1100, 24, True),
        (np.float32, 77, 1, False),
        (np.float32, 20000, 3, False),
        (np.float16, 4104, 16, True),
        (np.float16, 300, 75, False),
        (ml_dtypes.bfloat16, 520, 40, True),
    ],
)
def test_a_row_has_the_same_bits_among_any_others(dtype, depth, columns, transposed):
    random = np.random.default_rng(depth)
    x, w = (random.normal(size=(rows, depth)).astype(dtype) for rows in (64, columns))
    weights = vyre.array(w).T if transposed else vyre.array(w.T.copy())

    def multiply(rows):
        # The difference from the exact result shows the last bits of the f32 sums.
        return (vyre.array(x[rows]) @ weights - vyre.array(exact[rows])).numpy()

    exact = (x.astype("f8") @ w.astype("f8").T).astype(dtype)
    together = multiply(slice(64))
    assert 0 < abs(together).max() < 0.5
    for rows in (slice(63, 64), slice(5, 8), slice(17), slice(20, 60)):
        assert multiply(rows).tobytes() == together[rows].tobytes(), rows
