"""Chats with a transformers model, whose weights all such processes share."""

from __future__ import annotations

import argparse
import math
import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

try:
    import torch
    import transformers
except ModuleNotFoundError as error:
    sys.exit(f"chat: {error}\nFix: Run `pip install -r {Path(__file__).parent}/requirements.txt`.")

import vyre.torch

CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "chat", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("prompt", nargs="?", help="without it, each line of standard input is a turn")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a folder")
    add("--tokens", type=int, default=256, help="the most in each reply")
    add("--temperature", type=float, default=0.0, help="0 always picks the likeliest token")
    add(
        "--dtype", choices=("bfloat16", "float16", "float32"), default="bfloat16", help="of weights"
    )
    given = parser.parse_args()
    if given.tokens < 1:
        parser.error("--tokens must be 1 or more")
    if not 0 <= given.temperature < math.inf:
        parser.error("--temperature must be 0 or more")
    if given.prompt is not None and not given.prompt.strip():
        parser.error("the prompt is empty")
    return given


class Printer(transformers.TextStreamer):
    """A model's control characters must not reach the terminal."""

    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        shown = CONTROLS.sub("\ufffd", text) if sys.stdout.isatty() else text
        super().on_finalized_text(shown, stream_end)


def turns(prompt: str | None) -> Iterator[str]:
    if prompt is not None:
        yield prompt.encode(errors="replace").decode()
        return
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.buffer.readline()):
            return
        if text := line.decode("utf-8-sig", errors="replace").strip():
            yield text


def encode(tokenizer: Any, messages: list[dict[str, str]]) -> Any:
    """A model with no chat template continues the latest turn."""
    if not tokenizer.chat_template:
        return tokenizer(messages[-1]["content"], return_tensors="pt")
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")


def main() -> None:
    given = parse_arguments()
    transformers.logging.disable_progress_bar()
    try:
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(
            given.model, dtype=given.dtype
        )
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(given.model)
    except Exception as error:  # Each kind of damaged file has an exception of its own.
        sys.exit(f"chat: cannot load {given.model!r}: {error}\nFix: Give a model's name or folder.")
    model = vyre.torch.share(model)

    context = getattr(model.config, "max_position_embeddings", math.inf)
    sampling = {"temperature": given.temperature} if given.temperature else {}
    messages = []
    for text in turns(given.prompt):
        messages.append({"role": "user", "content": text})
        while (inputs := encode(tokenizer, messages)).input_ids.shape[1] >= context:
            if len(messages) == 1:
                sys.exit(f"chat: the model reads under {context} tokens\nFix: Shorten the prompt.")
            del messages[:2]  # The oldest question and its reply.
        length = inputs.input_ids.shape[1]
        output = model.generate(
            inputs.input_ids.to("vyre"),
            attention_mask=inputs.attention_mask.to("vyre"),
            max_new_tokens=min(given.tokens, context - length),
            do_sample=bool(sampling),
            streamer=Printer(tokenizer, skip_prompt=True, skip_special_tokens=True),
            **sampling,
        )
        reply = tokenizer.decode(output[0, length:], skip_special_tokens=True)
        messages.append({"role": "assistant", "content": reply})


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except (torch.AcceleratorError, torch.OutOfMemoryError) as error:
        sys.exit(f"chat: {error}")
