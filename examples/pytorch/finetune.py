"""Fine-tunes a causal language model on a text file, and saves it."""

from __future__ import annotations

import argparse
import math
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

try:
    import torch
    import transformers
except ModuleNotFoundError as error:
    requirements = Path(__file__).with_name("requirements.txt")
    sys.exit(f"finetune: {error}\nFix: Run `pip install -r {requirements}`.")

import vyre.torch  # noqa: F401 (it registers the device)

DEVICE = "vyre"


def fail(cause: str, fix: str) -> NoReturn:
    sys.exit(f"finetune: {cause}\nFix: {fix}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "finetune", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("text", type=Path, help="the UTF-8 file to learn from")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a folder")
    add("--out", type=Path, default=Path("finetuned"), help="a new or empty folder")
    add("--steps", type=int, default=100, help="of the optimiser")
    add("--batch", type=int, default=8, help="windows of the text in each step")
    add("--context", type=int, default=256, help="tokens in each window")
    add("--rate", type=float, default=5e-5, help="the learning rate, which falls to 0")
    add("--seed", type=int, default=0, help="for the windows and dropout")
    add("--compile", action="store_true", help="use torch.compile")
    given = parser.parse_args()
    for name, least in (("steps", 1), ("batch", 1), ("context", 2), ("seed", 0)):
        if not least <= getattr(given, name) < 2**31:
            parser.error(f"--{name} must be from {least} to 2^31 - 1")
    if not 0 < given.rate < math.inf:
        parser.error("--rate must be above 0")
    return given


def read_text(path: Path) -> str:
    """Drops a byte order mark, and makes every line end with a line feed."""
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        fail(f"{str(path)!r} is not UTF-8, at byte {error.start}", "Convert it with iconv.")


def make_folder(path: Path) -> None:
    """Before the work, so that none is done that cannot be saved."""
    path.mkdir(parents=True, exist_ok=True)
    if any(path.iterdir()) or not os.access(path, os.W_OK):
        fail(f"{str(path)!r} is not an empty folder that can be written", "Give another --out.")


def train(model: Any, tokens: torch.Tensor, given: argparse.Namespace) -> None:
    torch.manual_seed(given.seed)
    model.to(DEVICE).train()
    forward = torch.compile(model) if given.compile else model
    optimizer = torch.optim.AdamW(model.parameters(), given.rate)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, given.steps)
    windows = tokens.unfold(0, given.context, 1)
    for step in range(1, given.steps + 1):
        began = time.monotonic()
        batch = windows[torch.randint(len(windows), (given.batch,))].to(DEVICE)
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = forward(input_ids=batch, labels=batch, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if not math.isfinite(value := loss.item()):
            fail(f"the loss is {value} at step {step}", "Give a lower --rate.")
        spent = (time.monotonic() - began) * 1e3
        print(f"step {step} of {given.steps}   loss {value:.3f}   {spent:,.0f} ms", flush=True)


def main() -> None:
    given = parse_arguments()
    text = read_text(given.text)
    transformers.logging.disable_progress_bar()
    try:
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(given.model, dtype="float32")
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(given.model)
    except Exception as error:  # Each kind of damaged file has an exception of its own.
        fail(f"cannot load {given.model!r}: {error}", "Give a model's name or folder.")
    if given.context > (most := getattr(model.config, "max_position_embeddings", math.inf)):
        fail(f"the model reads at most {most} tokens", "Give a shorter --context.")
    tokens = torch.tensor(tokenizer.encode(text, verbose=False))
    if len(tokens) < given.context:
        cause = f"{str(given.text)!r} has {len(tokens)} tokens, and a window needs {given.context}"
        fail(cause, "Give a longer text, or a shorter --context.")
    make_folder(given.out)
    print(f"{model.num_parameters():,} weights, and {len(tokens):,} tokens of text")
    train(model, tokens, given)
    model.save_pretrained(given.out)
    tokenizer.save_pretrained(given.out)
    print(f"Saved the model in {str(given.out)!r}.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        fail(str(error), "Give a text that can be read, and an --out to write in.")
    except (torch.AcceleratorError, torch.OutOfMemoryError) as error:
        sys.exit(f"finetune: {error}")
