"""torch.autocast("vyre") and GradScaler."""

import math
import re

import pytest
import torch
import torch.nn.functional as F
from torch import nn

LOW = [torch.float16, torch.bfloat16]


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape).to("vyre", dtype)


def test_the_ops_with_a_rule_are_those_of_cuda():
    def ruled(key):
        names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
        ours = r"aten::(?!.*(cudnn|miopen|\.names|[dD]imname))"  # vyre has no named tensors.
        return {name for name in names if re.match(ours, name)}

    assert ruled("AutocastPrivateUse1") == ruled("AutocastCUDA")


@pytest.mark.parametrize("low", LOW)
def test_the_type_of_each_kind_of_op(low):
    x, half, heads = randn(4, 4), randn(4, 4, dtype=low), randn(1, 2, 4, 4)
    labels = torch.arange(4, device="vyre")
    with torch.autocast("vyre", low):
        lowered = [
            x @ half,
            F.linear(x, x, x[0]),
            torch.einsum("ij,jk", x, x),
            F.conv2d(heads, heads),
            F.scaled_dot_product_attention(heads, heads, heads, attn_mask=x),
            nn.RNNCell(4, 4, device="vyre")(x),
            torch.addcmul(half, half, half),
            half.sum(dtype=low),
            half.softmax(0, low),
            half.relu(),
        ]
        full = [
            half.exp(),
            half**2,
            2**half,
            half.softmax(0),
            half.sum(),
            half.cumsum(0),
            half.norm(),
            F.layer_norm(half, [4], x[0]),
            F.mse_loss(half, x),
            F.cross_entropy(half, labels),
            torch.addcmul(half, x, half),
            half.index_put((labels,), x),
            x + half,
            x.cpu() @ x.cpu(),
        ]
        assert labels.sum().dtype == torch.int64
        with torch.autocast("vyre", enabled=False):
            full.append(x @ x)
        with pytest.raises(RuntimeError, match="Fix: Use binary_cross_entropy_with_logits"):
            F.binary_cross_entropy(x, x)
    assert [y.dtype for y in lowered] == [low] * len(lowered)
    assert [y.dtype for y in full] == [torch.float32] * len(full)


@pytest.mark.parametrize(("low", "backend"), [(LOW[0], None), (LOW[1], "aot_eager")])
def test_results_and_gradients_are_those_of_explicit_casts(low, backend):
    def automatic(x, w):
        with torch.autocast("vyre", low):
            return F.linear(x, w).softmax(-1)

    def explicit(x, w):
        return F.linear(x.to(low), w.to(low)).softmax(-1, torch.float32)

    x, w, grad = randn(4, 8), randn(4, 8).requires_grad_(), randn(4, 4)
    got = (torch.compile(automatic, backend=backend, fullgraph=True) if backend else automatic)(
        x, w
    )
    want = explicit(x, w)
    got, want = ([y.cpu(), torch.autograd.grad(y, w, grad)[0].cpu()] for y in (got, want))
    torch.testing.assert_close(got, want)


def test_a_custom_backward_runs_under_the_autocast_of_its_forward():
    seen = []

    class Square(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="vyre")
        def forward(context, x):
            context.save_for_backward(x)
            return x @ x

        @staticmethod
        @torch.amp.custom_bwd(device_type="vyre")
        def backward(context, grad):
            seen.append(grad @ context.saved_tensors[0])
            return seen[0]

    x = randn(4, 4).requires_grad_()
    with torch.autocast("vyre"):
        y = Square.apply(x)
    y.sum().backward()
    assert (seen[0].dtype, x.grad.dtype) == (torch.float16, torch.float32)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("clips", [False, True])
def test_the_scaler_skips_steps_and_changes_its_scale_as_on_the_cpu(fused, clips):
    def history(device):
        params = [nn.Parameter(torch.ones(n, device=device)) for n in (3, 2)]
        optimizer = torch.optim.AdamW(params, lr=0.1, fused=fused)
        scaler, found = torch.amp.GradScaler(device, init_scale=4.0, growth_interval=2), []
        for factor in (1.0, math.inf, 2.0, 3.0, math.nan, 4.0):
            optimizer.zero_grad()
            scaler.scale(params[0].sum() * factor + params[1].sum()).backward()
            if clips:
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(params, 3.0)
            scaler.step(optimizer)
            scaler.update()
            found.append([scaler.get_scale(), *params[0].tolist(), *params[1].tolist()])
        return torch.tensor(found)

    got = history("vyre")
    assert got[:, 0].tolist() == [4, 2, 2, 4, 2, 2]
    assert torch.equal(got[0, 1:], got[1, 1:])
    torch.testing.assert_close(got, history("cpu"))
