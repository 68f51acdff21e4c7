"""Embeds each line of a file on a Ray cluster. A daemon's actors share one copy of the weights."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from ray.util import ActorPool

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/embed"
PREFIX = "vyre:"  # As in resources.py.
TEXTS_A_TASK = 32
RETRIES = 3


class Worker:
    def __init__(self, socket: str, model: str) -> None:
        # Only the nodes need these, and not the machine that submits the work.
        import vyre
        from embedder import Embedder

        vyre.connect(socket, name="ray-embed")
        self._embedder = Embedder(model)

    def embed(self, texts: list[str]) -> NDArray[np.float32]:
        return np.stack([self._embedder(text) for text in texts])


def start_workers(model: str) -> list[Any]:
    """One for each place at each daemon. Ray starts one again if it dies."""
    actor: Any = ray.remote(num_cpus=0, max_restarts=RETRIES, max_task_retries=RETRIES)(Worker)
    return [
        actor.options(resources={name: 1}).remote(name.removeprefix(PREFIX), model)
        for name, places in ray.cluster_resources().items()
        if name.startswith(PREFIX)
        for _ in range(int(places))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="UTF-8 text, with a sentence on each line")
    parser.add_argument("output", type=Path, help="a .npy file, to get a row for each line")
    parser.add_argument(
        "--model",
        default="Xenova/all-MiniLM-L6-v2",
        help="a Hugging Face name, or a folder that every node has",
    )
    options = parser.parse_args()
    try:
        with options.file.open(encoding="utf-8-sig") as file:
            lines = [line.rstrip("\n") for line in file]
    except UnicodeDecodeError:
        sys.exit(f"{str(options.file)!r} is not UTF-8 text\nFix: Save it as UTF-8.")
    if not lines:
        sys.exit(f"{str(options.file)!r} is empty\nFix: Give a file with text.")

    ray.init(address="auto", runtime_env={"working_dir": str(EXAMPLE)})
    workers = start_workers(options.model)
    if not workers:
        sys.exit("No node has a vyre daemon\nFix: Start the nodes with what resources.py prints.")
    tasks = [lines[at : at + TEXTS_A_TASK] for at in range(0, len(lines), TEXTS_A_TASK)]
    rows = ActorPool(workers).map(lambda worker, texts: worker.embed.remote(texts), tasks)
    np.save(options.output, np.concatenate(list(rows)))
    print(f"{len(lines)} lines, by {len(workers)} actors", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"{error}\nFix: Check the paths, and that Ray is running.")
