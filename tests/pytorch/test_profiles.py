"""vyre.profile() covers the PyTorch ops that its block calls, though they run later."""

import os

import pytest
import torch

import vyre.torch

pytestmark = pytest.mark.skipif(
    "fallbacks" in os.environ.get("VYRE_TESTING", ""), reason="a profile needs timestamps"
)


@pytest.mark.parametrize("backend", [None, "vyre"])
def test_a_block_has_its_own_ops_and_no_others(backend):
    layer = torch.nn.Conv2d(8, 16, 3, bias=False).requires_grad_(False).to("vyre")
    model = torch.compile(layer, backend=backend) if backend else layer
    x = torch.ones(2, 8, 10, 10, device="vyre")
    before = model(x)
    with vyre.profile() as p:
        within = model(x)
    (row,) = (row for row in p.rows if row["operations"])
    assert (row["count"], row["operations"]) == (1, 2 * within.numel() * 8 * 3 * 3)
    assert "conv" in row["source"]
    assert torch.equal(before, within)
