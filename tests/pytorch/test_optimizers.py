"""Every optimiser, in each of its forms, against the CPU."""

import inspect

import pytest
import torch
from torch import nn, optim

import vyre.torch
from vyre.torch import _trace

CLASSES = [
    each
    for each in vars(optim).values()
    if inspect.isclass(each) and each not in (optim.Optimizer, optim.SparseAdam)
]
FORMS = [
    pytest.param(
        each, form, id=f"{each.__name__}-{'-'.join(form) if any(form.values()) else 'plain'}"
    )
    for each in CLASSES
    for has_foreach in ["foreach" in inspect.signature(each).parameters]
    for form in ([{"foreach": False}, {"foreach": True}] if has_foreach else [{}])
]
FUSED = [
    (optim.Adam, {"weight_decay": 0.1, "amsgrad": True, "maximize": True}),
    (optim.Adam, {"betas": (0.0, 0.5)}),
    (optim.AdamW, {}),
    (optim.AdamW, {"lr": torch.tensor(0.05)}),
    (optim.SGD, {}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.5, "weight_decay": 0.1}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True, "maximize": True}),
    (optim.Adagrad, {"lr_decay": 0.1, "weight_decay": 0.1}),
]


def training(kind, settings, device, dtype=torch.float32):
    """Yields the parameters after each step, with a falling learning rate."""
    values = torch.randn(3, 4, 4, generator=torch.Generator().manual_seed(1)).to(dtype)
    *params, target = (nn.Parameter(x.to(device, copy=True)) for x in values)
    settings = {"lr": 0.05} | {k: x.clone() if k == "lr" else x for k, x in settings.items()}
    optimizer = kind(params, **settings | ({"max_iter": 2} if kind is optim.LBFGS else {}))
    schedule = optim.lr_scheduler.ExponentialLR(optimizer, 0.9)

    def loss():
        optimizer.zero_grad()
        total = sum(((x - target.detach()) ** 2).sum() for x in params)
        total.backward()
        return total.detach()

    while True:
        optimizer.step(loss)
        schedule.step()
        yield [x.detach().cpu().clone() for x in params]


def after(steps, run):
    return [next(run) for _ in range(steps)][-1]


@pytest.mark.parametrize(("kind", "settings"), FORMS + [(k, s | {"fused": True}) for k, s in FUSED])
def test_steps_agree_with_the_cpu(kind, settings):
    got, want = (after(3, training(kind, settings, device)) for device in ("vyre", "cpu"))
    tolerance = 0.01 if kind is optim.Muon else 1e-5  # It works in bf16.
    torch.testing.assert_close(got, want, atol=tolerance, rtol=0)


def test_fused_steps_in_bf16():
    runs = (training(optim.AdamW, {"fused": True}, x, torch.bfloat16) for x in ("vyre", "cpu"))
    torch.testing.assert_close(*(after(3, run) for run in runs))


@pytest.mark.filterwarnings("ignore::vyre.torch.FallbackWarning")
def test_fused_steps_in_float64_are_the_cpus():
    runs = (training(optim.AdamW, {"fused": True}, x, torch.float64) for x in ("vyre", "cpu"))
    with vyre.torch.strict(False):
        torch.testing.assert_close(*(after(2, run) for run in runs), atol=0, rtol=0)


@pytest.mark.parametrize("kind", [optim.AdamW, optim.SGD, optim.Adagrad])
@pytest.mark.parametrize("settings", [{"foreach": False}, {"foreach": True}, {"fused": True}])
def test_a_schedule_traces_and_plans_nothing_new(kind, settings, monkeypatch):
    run = training(kind, settings, "vyre")
    after(3, run)
    plans, traces, trace = vyre.status()["plans"], [], _trace.trace
    monkeypatch.setattr(_trace, "trace", lambda *a, **k: traces.append(a[0]) or trace(*a, **k))
    after(3, run)
    assert (traces, vyre.status()["plans"]) == ([], plans)


@pytest.mark.parametrize("settings", [{"foreach": True}, {"fused": True}])
def test_a_schedule_for_many_parameters_plans_nothing_new(settings):
    params = [nn.Parameter(torch.ones(2).to("vyre")) for _ in range(24)]
    optimizer, plans = optim.AdamW(params, **settings), []
    for x in params:
        x.grad = x.detach().clone()
    for step in range(4):
        optimizer.param_groups[0]["lr"] = 0.1 / (step + 1)
        optimizer.step()
        torch.vyre.synchronize()
        plans.append(vyre.status()["plans"])
    assert plans[-1] == plans[-2]


@pytest.mark.parametrize("foreach", [False, True])
def test_clipping(foreach):
    def clipped(device):
        params = [nn.Parameter(torch.zeros(n, device=device)) for n in (3, 5)]
        for x in params:
            x.grad = torch.arange(len(x), device=device) - 1.5
        norm = nn.utils.clip_grad_norm_(params, 1.0, foreach=foreach, error_if_nonfinite=True)
        nn.utils.clip_grad_value_(params, 0.3, foreach=foreach)
        return [norm, *(x.grad for x in params)]

    torch.testing.assert_close(clipped("vyre"), clipped("cpu"), check_device=False)
