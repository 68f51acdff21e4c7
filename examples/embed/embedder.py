"""Sentence embeddings from a BERT-like ONNX model. All processes share one copy of its weights."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import vyre
import vyre.onnx

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 512
PADDING = -1

Products = Literal["f32", "f16", "bf16"]
# Tensor cores make it over twice as fast as f32, and the cosine of the two is above 0.99999.
DEFAULT_PRODUCTS: Products = "f16"


def find_file(model: str, *names: str) -> Path:
    """The first of these files that a folder has or, from the Hugging Face hub, the first."""
    if Path(model).is_dir():
        for name in names:
            if (path := Path(model, name)).is_file():
                return path
        raise vyre.Error("E_IO", f"{model!r} has no {names[0]}", "Name an ONNX export's folder.")
    try:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(model, names[0]))
    except Exception as error:  # The hub's client passes on those of its HTTP library.
        cause = f"{model!r} is not a folder, and its {names[0]} cannot be downloaded: {error}"
        fix = "Check the name and the network, and that huggingface_hub is installed."
        raise vyre.Error("E_IO", cause, fix) from None


def padded_length(count: int) -> int:
    """Sentences are padded to one of a few lengths, since each length needs a plan."""
    step = 16 if count <= 128 else 64
    return -(-count // step) * step


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            digest.update(piece)
    return digest.hexdigest()[:16]


class Embedder:
    """`model` is a Hugging Face name, or a folder with tokenizer.json and [onnx/]model.onnx.

    The first process publishes the weights as `self.publication`, and the others attach them.
    """

    def __init__(self, model: str = DEFAULT_MODEL, products: Products = DEFAULT_PRODUCTS) -> None:
        self._source = model
        path = find_file(model, "onnx/model.onnx", "model.onnx")
        # Named by content, so that a changed file never meets the old one's weights.
        self.publication = f"embed-{_digest(path)}-{products}"
        encoder = vyre.onnx.prepare(path, share=self.publication, products=products)

        # The masks, the model and the pooling are one job, and only the result comes back.
        @vyre.jit
        def embed(tokens: vyre.Array) -> vyre.Array:
            is_real = tokens != PADDING
            inputs = {"input_ids": tokens * is_real, "attention_mask": is_real.astype("i64")}
            if "token_type_ids" in encoder.input_names:
                inputs["token_type_ids"] = vyre.zeros(tokens.shape, "i64")
            states = encoder(inputs)[0]
            # The sum has the direction of the mean.
            return vyre.l2_norm((states * is_real[..., None]).sum((0, 1)), eps=1e-24)

        self._embed: Callable[..., vyre.Array] = embed  # It takes NumPy arrays too.

    @functools.cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(find_file(self._source, "tokenizer.json")))
        tokenizer.no_padding()
        tokenizer.enable_truncation(MOST_TOKENS)
        return tokenizer

    def embed_tokens(self, tokens: Sequence[int] | NDArray[Any]) -> NDArray[np.float32]:
        """The unit vector of one sentence, given as the tokenizer's ids."""
        if not 1 <= len(tokens) <= MOST_TOKENS:
            cause = f"a sentence has {len(tokens)} tokens"
            raise vyre.Error("E_SHAPE", cause, f"Give from 1 to {MOST_TOKENS}.")
        padded = np.full((1, padded_length(len(tokens))), PADDING, np.int64)
        padded[0, : len(tokens)] = tokens
        return self._embed(padded).numpy()

    def __call__(self, text: str) -> NDArray[np.float32]:
        """The unit vector of a text, of which only the first 512 tokens count."""
        return self.embed_tokens(self._tokenizer.encode(text).ids)
