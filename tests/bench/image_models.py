"""timm's models with random weights, and their inputs. Every process makes the same ones."""

from __future__ import annotations

import copy
from typing import Any

import timm
import torch

# The mean gain that replaces a zero or a tiny one at the end of a residual branch.
BRANCH_GAIN = 0.3
CALIBRATION_IMAGES = 8
LOSS_SCALE = 256  # Keeps gradients in the range of f16.
SMALL_INPUTS = {"test_resnet": (3, 32, 32)}  # Other models take the size that timm gives them.


def images(model: Any, batch: int, seed: int = 1) -> torch.Tensor:
    """Noise over random patches of colour, so that the images still differ once they are pooled."""
    settings = model.pretrained_cfg
    channels, *lengths = SMALL_INPUTS.get(settings["architecture"], settings["input_size"])
    random = torch.Generator().manual_seed(seed)
    patches = torch.randn(batch, channels, 4, 4, generator=random)
    noise = torch.randn(batch, channels, *lengths, generator=random)
    return (0.7 * (torch.nn.functional.interpolate(patches, lengths) + noise)).half().float()


def _randomise(model: Any) -> None:
    """timm starts biases at 0 and silences some branches, which would hide a wrong layer."""
    random = torch.Generator().manual_seed(0)
    for name, x in model.named_parameters():
        if name.endswith("weight") and x.ndim > 1:
            mean, deviation = 0.0, x[0].numel() ** -0.5
        elif x.ndim == 1 and not name.endswith("bias"):
            mean = 1.0 if x.abs().max() > 0.01 else BRANCH_GAIN
            deviation = 0.1 * mean
        else:
            mean, deviation = 0.0, 0.1
        x.copy_(x.normal_(mean, deviation, generator=random).half())


def _calibrate(model: Any) -> None:
    """With its real statistics, batch norm keeps values from vanishing or overflowing."""
    norms = [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    if norms:
        for norm in norms:
            norm.train().momentum = 1.0
        model(images(model, CALIBRATION_IMAGES, seed=2))
        for norm in norms:
            norm.eval().momentum = 0.1


@torch.no_grad()
def create(name: str) -> Any:
    """On the CPU in f32, for inference. Its parameters are exact in f16."""
    torch.manual_seed(0)
    model = timm.create_model(name).eval()
    _randomise(model)
    _calibrate(model)
    return model


def placed(model: Any, x: torch.Tensor, device: str, dtype: torch.dtype) -> tuple[Any, Any]:
    """Copies of a model and its input, with the channels last."""
    last = torch.channels_last
    model = copy.deepcopy(model).to(dtype=dtype, memory_format=last).to(device)
    return model, x.to(dtype=dtype, memory_format=last).to(device)


def labels(batch: int, device: str) -> torch.Tensor:
    return torch.randint(1000, (batch,), generator=torch.Generator().manual_seed(3)).to(device)


def loss(model: Any, x: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    return LOSS_SCALE * torch.nn.functional.cross_entropy(model(x).float(), classes)


def joined(results: Any) -> torch.Tensor:
    """Logits as they are, or all of a step's gradients in a row; on the CPU in f32."""
    if isinstance(results, torch.Tensor):
        return results.cpu().float()
    return torch.cat([each.cpu().float().flatten() for each in results])
