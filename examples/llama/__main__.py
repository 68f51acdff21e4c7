"""Streams text from a Llama-family model, whose weights all such processes share."""

from __future__ import annotations

import argparse
import math
import random
import re
import signal
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import checkpoint
import vyre
from llama import Llama, Sampling

DTYPES = ("bf16", "f16", "f32")
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "llama", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("prompt", nargs="?", default="Why is the sky blue?", help="- reads standard input")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a folder")
    add("--raw", action="store_true", help="continue the prompt, without the chat template")
    add("--tokens", type=int, default=256, help="the most to make")
    add("--temperature", type=float, default=0.6, help="0 always picks the likeliest token")
    add("--top-k", type=int, default=50, help="0 for no limit")
    add("--top-p", type=float, default=0.9, help="1 for no limit")
    add("--seed", type=int, default=random.getrandbits(31), help="new in each run")
    add("--dtype", choices=DTYPES, default="bf16", help="of the weights and the cache")
    add("--context", type=int, default=2048, help="the tokens that the cache holds")
    add("--unload", action="store_true", help="free the model's shared weights, and exit")
    given = parser.parse_args()
    for flag, valid, wanted in (
        ("--tokens", given.tokens >= 1, "1 or more"),
        ("--temperature", 0 <= given.temperature < math.inf, "0 or more"),
        ("--top-k", 0 <= given.top_k < 2**31, "from 0 to 2^31 - 1"),
        ("--top-p", 0 < given.top_p <= 1, "above 0, and at most 1"),
        ("--seed", 0 <= given.seed < 2**63, "from 0 to 2^63 - 1"),
        ("--context", given.context >= 2, "2 or more"),
    ):
        if not valid:
            parser.error(f"{flag} must be {wanted}")
    return given


def unload(folder: Path) -> None:
    names = {checkpoint.publication(folder, dtype) for dtype in DTYPES}
    for name in names & {found["name"] for found in vyre.published()}:
        vyre.unpublish(name)


def show(pieces: Iterable[str], began: float) -> None:
    """Prints the text, then the speed. The second token is left out: it waits for a new trace."""
    times, terminal = [], sys.stdout.isatty()
    for piece in pieces:
        times.append(time.monotonic())
        print(CONTROLS.sub("\ufffd", piece) if terminal else piece, end="", flush=True)
    print(flush=True)
    if len(times) > 2:
        rate = (len(times) - 2) / (times[-1] - times[1])
        first = f"the first after {times[0] - began:.2f} s"
        print(f"{len(times)} tokens: {first}, then {rate:,.1f} a second", file=sys.stderr)


def main() -> None:
    began, given = time.monotonic(), parse_arguments()
    folder = checkpoint.find(given.model)
    if given.unload:
        unload(folder)
        return
    from tokenizer import Tokenizer

    tokenizer = Tokenizer(folder)
    text = given.prompt
    if text == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    prompt = tokenizer.encode(text, chat=not given.raw)
    model = Llama(folder, given.dtype, given.context)
    how = Sampling(given.temperature, given.top_k, given.top_p, given.seed)
    show(tokenizer.stream(model.generate(prompt, given.tokens, how)), began)


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except ModuleNotFoundError as error:
        requirements = Path(__file__).with_name("requirements.txt")
        sys.exit(f"llama: {error}\nFix: Run `pip install -r {requirements}`.")
    except (vyre.Error, OSError) as error:
        sys.exit(f"llama: {error}")
