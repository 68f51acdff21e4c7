"""Detectors and recurrent networks, as PyTorch exports them, beside onnxruntime."""

import io

import numpy as np
import onnx
import pytest
import torch
from torchvision.models import detection

from onnx_cases import assert_as_peer
from vyre.onnx._repair import every_body

pytestmark = [pytest.mark.usefixtures("daemon"), pytest.mark.filterwarnings("ignore")]


def exported(model, example, axes, *operators):
    """The model, which must have these operators, with an input x whose `axes` vary."""
    file, names = io.BytesIO(), {"input_names": ["x"], "dynamic_axes": {"x": axes}}
    torch.onnx.export(model.eval(), (example,), file, opset_version=17, dynamo=False, **names)
    proto = onnx.load_from_string(file.getvalue())
    assert {node.op_type for body in every_body(proto) for node in body.node} >= set(operators)
    return proto


def runs(*shapes):
    generator = np.random.default_rng(0)
    return [{"x": generator.random(shape, np.float32)} for shape in shapes]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_mask_r_cnn():
    backbone = torch.nn.Sequential(
        torch.nn.Conv2d(3, 16, 4, 4), torch.nn.ReLU(), torch.nn.Conv2d(16, 16, 3, 2, 1)
    )
    backbone.out_channels = 16
    model = detection.MaskRCNN(
        backbone,
        num_classes=4,
        min_size=96,
        max_size=128,
        rpn_anchor_generator=detection.rpn.AnchorGenerator(((16, 32),), ((0.5, 1.0, 2.0),)),
        rpn_post_nms_top_n_test=40,
        box_detections_per_img=5,
    )
    proto = exported(
        model, torch.rand(1, 3, 90, 110), [2, 3], "NonMaxSuppression", "RoiAlign", "Loop"
    )
    boxes, *_ = assert_as_peer(proto, *runs((1, 3, 90, 110), (1, 3, 70, 64)), tolerance=1e-3)
    assert len(boxes) == 5


class Tagger(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layers = layer(24, 48, num_layers=2, batch_first=True, bidirectional=True)
        self.tags = torch.nn.Linear(96, 7)

    def forward(self, x):
        return self.tags(self.layers(x)[0])


@pytest.mark.parametrize("layer", [torch.nn.LSTM, torch.nn.GRU])
def test_a_tagger(layer):
    proto = exported(Tagger(layer), torch.rand(1, 5, 24), [0, 1], layer.__name__)
    assert_as_peer(proto, *runs((1, 5, 24), (3, 100, 24), (8, 41, 24)))
