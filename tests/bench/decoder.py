"""A process that decodes one stream of a Llama greedily, on vyre or on transformers.

    decoder.py vyre|transformers FOLDER COUNT PROMPT-TOKEN...

After a run to warm up, it makes the first token, writes a line, and waits for one. It then makes
the rest, writes the tokens and the time at which it ended, and starts again.
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

# Decodes the stream once, and gives each token to the function as it comes.
Decoder = Callable[[Callable[[int], None]], None]


def on_vyre(folder: Path, prompt: list[int], count: int) -> Decoder:
    import llama

    llama.BURST_SECONDS = 0  # Each token is read before the next is asked for, as the peer's is.
    model = llama.Llama(folder, "bf16", len(prompt) + count)

    def decode(take: Callable[[int], None]) -> None:
        for token in model.generate(prompt, count, llama.Sampling()):
            take(token)

    return decode


def on_transformers(folder: Path, prompt: list[int], count: int) -> Decoder:
    """On a GPU, a static cache makes generate() compile the model, and replay it as a graph."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(1)  # Eight pools of threads would only get in each other's way.
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = transformers.LlamaForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).to(device)
    given = torch.tensor([prompt], device=device)

    def decode(take: Callable[[int], None]) -> None:
        def put(tokens: torch.Tensor) -> None:
            if tokens.numel() == 1:  # The prompt comes first.
                take(int(tokens))

        model.generate(
            given,
            attention_mask=torch.ones_like(given),
            max_new_tokens=count,
            do_sample=False,
            eos_token_id=None,
            cache_implementation="static",
            streamer=SimpleNamespace(put=put, end=lambda: None),
        )

    return decode


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What a library prints must not pass for an answer.
    backend, folder, count, *prompt = sys.argv[1:]
    make = {"vyre": on_vyre, "transformers": on_transformers}[backend]
    decode = make(Path(folder), list(map(int, prompt)), int(count))
    decode(lambda _: None)
    tokens: list[int] = []

    def take(token: int) -> None:
        tokens.append(token)
        if len(tokens) == 1:
            print("{}", file=answers)
            if not sys.stdin.readline():
                sys.exit()

    while True:
        decode(take)
        print(json.dumps({"tokens": tokens, "ended": time.monotonic()}), file=answers)
        tokens.clear()


if __name__ == "__main__":
    main()
