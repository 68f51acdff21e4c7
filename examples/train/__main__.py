"""Trains a small transformer on a text file, and saves it with a plot of its loss."""

from __future__ import annotations

import argparse
import math
import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import training
import transformer
import vyre
from transformer import Config


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "train", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("text", type=Path, help="the file to learn from")
    add("--out", type=Path, default=Path("trained"), help="a new or empty folder")
    add("--steps", type=int, default=1000, help="Ctrl-C stops early, and saves")
    add("--batch", type=int, default=32, help="windows of the text in each step")
    add("--context", type=int, default=Config.context, help="bytes in each window")
    add("--layers", type=int, default=Config.layers, help="of attention and an MLP")
    add("--width", type=int, default=Config.width, help="of the residual stream")
    add("--heads", type=int, default=Config.heads, help="of attention")
    add("--dtype", choices=("bf16", "f32"), default=Config.dtype, help="of the matrix products")
    add("--pace", type=float, default=1.0, help="multiplies the learning rates")
    add("--seed", type=int, default=0, help="for the first weights and the windows")
    given = parser.parse_args()
    for name in ("steps", "batch", "context", "layers", "width", "heads", "pace"):
        if not 0 < getattr(given, name) < 2**31:
            parser.error(f"--{name} must be above 0, and below 2^31")
    if given.width % (2 * given.heads):
        parser.error("--width must be a multiple of twice --heads")
    if given.seed < 0:
        parser.error("--seed must be 0 or more")
    return given


def read_text(path: Path, context: int) -> np.ndarray:
    text = np.frombuffer(path.read_bytes(), np.uint8)
    if len(text) <= context:
        cause = f"{str(path)!r} has {len(text)} bytes, and a window needs {context + 1}"
        raise vyre.Error("E_FILE", cause, "Give a longer text, or a shorter --context.")
    return text


def make_folder(path: Path) -> None:
    """Before the work, so that none is done that cannot be saved."""
    path.mkdir(parents=True, exist_ok=True)
    if any(path.iterdir()) or not os.access(path, os.W_OK):
        cause = f"{str(path)!r} is not an empty folder that can be written"
        raise vyre.Error("E_FILE", cause, "Choose another with --out.")


def until_interrupted(steps: int) -> Iterator[int]:
    """Ctrl-C would cancel a step with the weights half updated, so the first waits for it."""
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, interrupt)
    for step in range(1, steps + 1):
        yield step
        if interrupted:
            return


def train(trainer: training.Trainer, text: np.ndarray, given: argparse.Namespace) -> list[float]:
    random, terminal = np.random.default_rng([given.seed, 1]), sys.stdout.isatty()
    losses: list[float] = []
    shown, shown_at = 0, time.monotonic()
    for step in until_interrupted(given.steps):
        windows = training.draw_windows(text, trainer.config, given.batch, random)
        pace = given.pace * training.schedule(step, given.steps)
        losses.append(trainer.step(windows, step, pace).item())
        if not math.isfinite(losses[-1]):
            cause = f"the loss is {losses[-1]} at step {step}"
            raise vyre.Error("E_ARGUMENT", cause, "Give a lower --pace.")
        seconds = time.monotonic() - shown_at
        if step in (1, given.steps) or seconds > (0.2 if terminal else 5):
            line = f"step {step:{len(str(given.steps))}} of {given.steps}"
            line += f"   loss {np.mean(losses[shown:]):.3f}"
            line += f"   {seconds / (step - shown) * 1e3:,.1f} ms a step"
            print(f"\r{line}\x1b[K" if terminal else f"{line}\n", end="", flush=True)
            shown, shown_at = step, time.monotonic()
    if terminal:
        print()
    return losses


def main() -> None:
    given = parse_arguments()
    config = Config(given.layers, given.width, given.heads, given.context, given.dtype)
    text = read_text(given.text, config.context)
    make_folder(given.out)
    import plot  # Slow, and better found missing now than after the work.

    initial = transformer.initial_weights(config, np.random.default_rng(given.seed))
    trainer = training.Trainer(config, initial)
    print(f"{sum(x.size for x in initial.values()):,} weights, and {len(text):,} bytes of text")
    losses = train(trainer, text, given)
    transformer.save(given.out, trainer.weights, config)
    plot.draw(given.out / "loss.png", losses)
    print(f"Saved the model and loss.png in {str(given.out)!r}, after {len(losses):,} steps.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except ModuleNotFoundError as error:
        requirements = Path(__file__).with_name("requirements.txt")
        sys.exit(f"train: {error}\nFix: Run `pip install -r {requirements}`.")
    except OSError as error:
        sys.exit(f"train: {error}\nFix: Give a text that can be read, and an --out to write in.")
    except MemoryError:
        sys.exit("train: out of memory\nFix: Give a smaller text, --batch, --width or --layers.")
    except vyre.Error as error:
        sys.exit(f"train: {error}")
