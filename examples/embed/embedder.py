"""Sentence embeddings from a BERT-like ONNX model. All processes share one copy of its weights."""

from __future__ import annotations

import functools
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import vyre
import vyre.onnx
from pipeline import Pipeline, read_pipeline, read_tokenizer

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MODEL_FILES = ("onnx/model.onnx", "model.onnx")
HUB_FILES = ["*config*.json", "modules.json", "tokenizer.json", *(f"{x}*" for x in MODEL_FILES)]
PADDING = -1

Products = Literal["f32", "f16", "bf16"]
# Tensor cores make it over twice as fast as f32, and the cosine of the two is above 0.99999.
DEFAULT_PRODUCTS: Products = "f16"


def find_folder(model: str) -> Path:
    """A folder, or else the Hugging Face model of that name."""
    if Path(model).is_dir():
        return Path(model)
    try:
        from huggingface_hub import snapshot_download

        return Path(snapshot_download(model, allow_patterns=HUB_FILES))
    except Exception as error:  # The hub's client passes on those of its HTTP library.
        cause = f"{model!r} is not a folder, and cannot be downloaded: {error}"
        fix = "Check the name and the network, and that huggingface_hub is installed."
        raise vyre.Error("E_IO", cause, fix) from None


def padded_length(count: int) -> int:
    """Sentences are padded to one of a few lengths, since each length needs a plan."""
    step = 16 if count <= 128 else 64
    return -(-count // step) * step


def _pool(mode: str, states: vyre.Array, counts: vyre.Array) -> vyre.Array:
    """One row from a row for each token. `counts` says which tokens count."""
    place, column = vyre.arange(len(states)), counts[:, None]
    if mode == "cls":
        return states[0]
    if mode == "max":
        return vyre.where(column, states, -np.inf).max(0)
    if mode == "lasttoken":
        return states[(place * counts).max()]
    weights = (column * (place[:, None] + 1) if mode == "weightedmean" else column).astype("f32")
    total = weights.sum()
    scale = vyre.sqrt(total) if mode == "mean_sqrt_len_tokens" else total
    return (states * weights).sum(0) / scale


def _embedding(encoder: Any, pipeline: Pipeline, tokens: vyre.Array, skipped: int) -> vyre.Array:
    is_real, place = tokens != PADDING, vyre.arange(tokens.shape[1])
    inputs = {
        "input_ids": tokens * is_real,
        "attention_mask": is_real.astype("i64"),
        "token_type_ids": vyre.zeros(tokens.shape, "i64"),
        "position_ids": place[None].astype("i64"),
    }
    for optional in {"token_type_ids", "position_ids"}.difference(encoder.input_names):
        del inputs[optional]
    outputs = dict(zip(encoder.output_names, encoder(inputs), strict=True))
    if pipeline.is_exported_whole:
        return outputs["sentence_embedding"][0].astype("f32")
    name = next((x for x in ("last_hidden_state", "token_embeddings") if x in outputs), None)
    states = outputs[name or encoder.output_names[0]]
    if states.shape[:-1] != tokens.shape or (not name and "logits" in outputs):
        cause = f"the model's outputs, {list(outputs)}, do not begin with a state for each token"
        raise vyre.Error("E_UNSUPPORTED", cause, "Export it for feature extraction.")
    counts = is_real[0] & (place >= skipped)
    return vyre.concatenate([_pool(x, states[0].astype("f32"), counts) for x in pipeline.pooling])


class Embedder:
    """`model` is a Hugging Face name, or a folder with tokenizer.json and [onnx/]model.onnx.

    The first process publishes the weights as `self.publication`, and the others attach them. A
    new version of the model at the same place replaces them.
    """

    def __init__(self, model: str = DEFAULT_MODEL, products: Products = DEFAULT_PRODUCTS) -> None:
        self._folder = folder = find_folder(model)
        path = next((folder / name for name in MODEL_FILES if (folder / name).is_file()), None)
        if not path:
            cause = f"{model!r} has no {' or '.join(MODEL_FILES)}"
            raise vyre.Error("E_IO", cause, "Name an ONNX export's folder.")
        place = os.fsencode(Path(model).absolute() if Path(model).is_dir() else model)
        self.publication = f"embed-{hashlib.sha256(place).hexdigest()[:16]}-{products}"
        encoder = vyre.onnx.prepare(path, share=self.publication, products=products)
        self.pipeline = pipeline = read_pipeline(folder, encoder.output_names)

        # The masks, the model and the pooling are one job, and only the result comes back.
        @vyre.jit
        def embed(tokens: vyre.Array, skipped: int) -> vyre.Array:
            row = _embedding(encoder, pipeline, tokens, skipped)
            return vyre.l2_norm(row[: pipeline.most_dimensions], eps=1e-24)

        self._embed: Callable[..., vyre.Array] = embed  # It takes NumPy arrays too.

    @functools.cached_property
    def _tokenizer(self) -> Any:
        return read_tokenizer(self._folder, self.pipeline.most_tokens)

    def embed_tokens(
        self, tokens: Sequence[int] | NDArray[Any], skipped: int = 0
    ) -> NDArray[np.float32]:
        """The unit vector of one sentence, given as ids. The first `skipped` are not pooled."""
        most = self.pipeline.most_tokens
        if not skipped < len(tokens) <= most:
            cause = f"a sentence has {len(tokens)} tokens"
            raise vyre.Error("E_SHAPE", cause, f"Give from {skipped + 1} to {most}.")
        padded = np.full((1, min(padded_length(len(tokens)), most)), PADDING, np.int64)
        padded[0, : len(tokens)] = tokens
        return self._embed(padded, skipped).numpy()

    def _encode(self, text: str) -> list[int]:
        text = text.encode(errors="replace").decode().strip()  # A command line need not be UTF-8.
        return self._tokenizer.encode(text.lower() if self.pipeline.lower_case else text).ids

    def __call__(self, text: str) -> NDArray[np.float32]:
        """The unit vector of a text, which is cut at the model's own limit."""
        prompt, skipped = self.pipeline.prompt, 0
        if prompt and not self.pipeline.pools_prompt:
            skipped = len(self._encode(prompt)) - 1  # Less the token that ends a text.
        return self.embed_tokens(self._encode(prompt + text), skipped)
