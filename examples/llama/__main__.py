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
from config import Generation, read_generation
from llama import Llama, Sampling

DTYPES = ("bf16", "f16", "f32")
GENERATION_FLAGS = (
    ("--tokens", "max_new_tokens", "the most to make"),
    ("--temperature", "temperature", "0 always picks the likeliest token"),
    ("--top-k", "top_k", "0 for no limit"),
    ("--top-p", "top_p", "1 for no limit"),
    ("--repetition-penalty", "repetition_penalty", "1 for none"),
)
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "llama", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("prompt", nargs="?", default="Why is the sky blue?", help="- reads standard input")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a folder")
    add("--raw", action="store_true", help="continue the prompt, without the chat template")
    for flag, key, meaning in GENERATION_FLAGS:
        usual = getattr(Generation, key)
        meaning += f" (default: the checkpoint's, or {usual})"
        add(flag, dest=key, type=type(usual), default=argparse.SUPPRESS, help=meaning, metavar="N")
    add("--no-generation-config", action="store_true", help="ignore the checkpoint's defaults")
    add("--seed", type=int, default=random.getrandbits(31), help="new in each run")
    add("--dtype", choices=DTYPES, default="bf16", help="of the weights and the cache")
    add("--context", type=int, default=2048, help="the tokens that the cache holds")
    add("--unload", action="store_true", help="free the model's shared weights, and exit")
    given = parser.parse_args()
    given.chosen = {key: vars(given)[key] for _, key, _ in GENERATION_FLAGS if key in given}
    chosen = Generation(**given.chosen)
    for flag, valid, wanted in (
        ("--tokens", 1 <= chosen.max_new_tokens < 2**31, "from 1 to 2^31 - 1"),
        ("--temperature", 0 <= chosen.temperature < math.inf, "0 or more"),
        ("--top-k", 0 <= chosen.top_k < 2**31, "from 0 to 2^31 - 1"),
        ("--top-p", 0 < chosen.top_p <= 1, "above 0, and at most 1"),
        ("--repetition-penalty", 0 < chosen.repetition_penalty < math.inf, "above 0"),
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
    is_chat = tokenizer.can_chat and not given.raw
    prompt = tokenizer.encode(text, chat=is_chat)
    if given.no_generation_config:
        wanted = Generation(**given.chosen)
    else:
        wanted = read_generation(folder, given.chosen)
    model = Llama(folder, given.dtype, given.context, wanted.repetition_penalty)
    how = Sampling(wanted.temperature, wanted.top_k, wanted.top_p, given.seed)
    made = model.generate(prompt, wanted.max_new_tokens, how)
    show(tokenizer.stream(made, after=() if is_chat else prompt), began)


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
