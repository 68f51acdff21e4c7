"""Embeds each line of a file with a pool of workers, and shows the lines nearest to a query."""

from __future__ import annotations

import argparse
import sys
import time
from pathlib import Path

import numpy as np

import vyre
from embedder import DEFAULT_MODEL, DEFAULT_PRODUCTS
from pool import embed_all

SHOWN = 5


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("embed", description=__doc__)
    parser.add_argument("file", type=Path, help="UTF-8 text, with a sentence on each line")
    parser.add_argument("--query", help=f"show the {SHOWN} lines that are nearest to this")
    parser.add_argument("--output", type=Path, help="save a row for each line in this .npy file")
    parser.add_argument("--workers", type=int, default=4, help="processes (default: 4)")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a Hugging Face name or a folder")
    parser.add_argument("--products", choices=("f32", "f16", "bf16"), default=DEFAULT_PRODUCTS)
    options = parser.parse_args()
    if options.workers < 1:
        parser.error("--workers must be 1 or more")
    if options.query is None and options.output is None:
        parser.error("give --query, --output or both")
    return options


def main(options: argparse.Namespace) -> None:
    with options.file.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [line.rstrip("\n") for line in file]
    if not lines:
        raise vyre.Error("E_ARGUMENT", f"{str(options.file)!r} is empty", "Give a file with text.")
    texts = lines if options.query is None else [*lines, options.query]

    began = time.perf_counter()
    vectors = embed_all(texts, options.model, options.products, options.workers)
    seconds = time.perf_counter() - began
    print(f"{len(lines)} lines in {seconds:.1f} s, the workers' start included", file=sys.stderr)

    if options.output:
        np.save(options.output, vectors[: len(lines)])
    if options.query is not None:
        cosines = vectors[:-1] @ vectors[-1]
        for i in np.argsort(-cosines)[:SHOWN]:
            print(f"{cosines[i]:.3f}  {lines[i] if lines[i].isprintable() else repr(lines[i])}")


if __name__ == "__main__":
    try:
        main(_options())
    except vyre.Error as error:
        sys.exit(f"embed: {error}")
    except OSError as error:
        sys.exit(f"embed: {error}\nFix: Check the path.")
    except KeyboardInterrupt:
        sys.exit(130)
