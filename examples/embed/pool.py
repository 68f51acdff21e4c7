"""A pool of processes that embed texts. None holds a GPU context, or weights of its own."""

from __future__ import annotations

import functools
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from numpy.typing import NDArray

from embedder import Embedder, Products

MOST_TEXTS_A_TASK = 64

_embedder = functools.cache(Embedder)  # Each worker makes one, for its first text.


def _embed(model: str, products: Products, text: str) -> NDArray[np.float32]:
    return _embedder(model, products)(text)


def embed_all(
    texts: Sequence[str], model: str, products: Products, workers: int
) -> NDArray[np.float32]:
    """A row for each text."""
    work = functools.partial(_embed, model, products)
    share = min(-(-len(texts) // workers), MOST_TEXTS_A_TASK)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        return np.stack(list(pool.map(work, texts, chunksize=share)))
