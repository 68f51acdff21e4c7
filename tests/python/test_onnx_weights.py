"""A prepared model's weights: one copy, never stale, and made again on a new connection."""

import gc
import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import vyre
import vyre.onnx
from checks import counter, random, refused
from onnx_cases import LAYER, parse

pytestmark = pytest.mark.usefixtures("daemon")

X, B, OLD = random(3, 20), random(3, 1), random(20, 20)
NEW = OLD + 1
FORMS = ["proto", "bytes", "file", "external"]


@pytest.fixture(autouse=True)
def unpublished():
    yield
    for publication in vyre.published():
        vyre.unpublish(publication["name"])


def saved(form, folder, w):
    """Writes over any earlier files, and leaves their sizes and modification times as they were."""
    model, path = parse(LAYER, w=w), folder / "model.onnx"
    if form in ("proto", "bytes"):
        return model if form == "proto" else model.SerializeToString()
    files = {}
    if form == "external":
        (tensor,) = model.graph.initializer
        files[folder / "data"] = tensor.raw_data
        onnx.external_data_helper.set_external_data(tensor, "data")
        tensor.ClearField("raw_data")
    if form == "file" or not path.exists():
        files[path] = model.SerializeToString()
    for file, data in files.items():
        file.write_bytes(data)
        os.utime(file, (1e9, 1e9))
    return path


def assert_uses(model, w):
    np.testing.assert_allclose(model.run([X, B]).y, X @ w + B, 1e-4, 1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_retrained_weights_replace_the_shared_ones(form, tmp_path):
    source = saved(form, tmp_path, OLD)
    first = vyre.onnx.prepare(source, share="m")
    gc.collect()
    held = counter("memory.buffer_bytes")
    second = vyre.onnx.prepare(source, share="m")
    assert counter("memory.buffer_bytes") == held

    retrained = vyre.onnx.prepare(saved(form, tmp_path, NEW), share="m")
    assert counter("memory.buffer_bytes") > held
    assert_uses(retrained, NEW)
    assert_uses(first, OLD)
    assert_uses(second, OLD)
    del first, second, retrained
    gc.collect()
    assert counter("memory.buffer_bytes") <= held + 2**16  # Downloads keep a staging buffer.
    assert [publication["name"] for publication in vyre.published()] == ["m"]


def test_products_and_layout_are_part_of_what_is_shared(tmp_path):
    path = saved("file", tmp_path, OLD)
    vyre.onnx.prepare(path, share=True, products="f16")
    assert_uses(vyre.onnx.prepare(path, share=True), OLD)
    assert len(vyre.published()) == 1
    vyre.publish("m", {"w": NEW})
    assert_uses(vyre.onnx.prepare(path, share="m"), OLD)
    with refused("E_ARGUMENT", "share is True"):
        vyre.onnx.prepare(path.read_bytes(), share=True)


def test_a_file_that_changes_while_it_is_prepared_is_refused(tmp_path, monkeypatch):
    path, merge = saved("file", tmp_path, OLD), vyre.onnx._rewrite.merge_products
    with monkeypatch.context() as patch:
        patch.setattr(
            vyre.onnx._rewrite, "merge_products", lambda g: (merge(g), saved("file", tmp_path, NEW))
        )
        with refused("E_FILE", "changed while it was read"):
            vyre.onnx.prepare(path, share="m")
    assert_uses(vyre.onnx.prepare(path, share="m"), NEW)


def test_the_host_keeps_no_copy_of_a_files_weights(tmp_path):
    def private_bytes():
        gc.collect()
        return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10

    if "LD_PRELOAD" in os.environ:
        pytest.skip("a sanitizer keeps freed memory")
    size = 80 << 20
    path = saved("file", tmp_path, np.ones((20, size // 80), "f4"))
    before = private_bytes()
    models = [vyre.onnx.prepare(path), vyre.onnx.prepare(path, share="m")]
    assert private_bytes() - before < size * len(models) / 2
