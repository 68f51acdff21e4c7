"""Ordinary PyTorch programs, each of which runs on whichever device it is given.

    torch_cases.py DEVICE CASE eager|compiled|shared small|full

It answers in lines of JSON: first when its model is loaded, and then, for each line that it reads,
with the work that a round did and the times of its start and end. The line is the length of the
prompt, if there is one. At the end it checks its results against the CPU.
"""

from __future__ import annotations

import copy
import json
import os
import sys
import time
from typing import Any

import torch
import transformers as hf

SMALL = {"num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 32, "vocab_size": 300}


class Generate:
    """Greedy decoding in bf16, with SmolLM2-135M's shape. The work is in tokens."""

    def __init__(self, device: str, how: str, small: bool) -> None:
        sizes = {"num_hidden_layers": 30, "num_attention_heads": 9, "hidden_size": 576}
        sizes = SMALL | {"num_key_value_heads": 1} if small else sizes
        more = {"vocab_size": 49152, "intermediate_size": 1536, "num_key_value_heads": 3}
        config = hf.LlamaConfig(**more | sizes, tie_word_embeddings=True, eos_token_id=None)
        self.original = hf.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        model = copy.deepcopy(self.original)
        is_shared = how == "shared" and device == "vyre"
        self.model = sys.modules["vyre.torch"].share(model) if is_shared else model.to(device)
        self.settings: dict[str, Any] = {"max_new_tokens": 4 if small else 128, "do_sample": False}
        if how == "compiled":
            self.settings["cache_implementation"] = "static"
            self._compile_decoding()

    def _compile_decoding(self) -> None:
        """As transformers does by itself on CUDA: the prompt is eager, and the tokens are not."""
        self.settings["compile_config"] = config = hf.CompileConfig()
        config._compile_all_devices = True

    def run(self, length: int) -> int:
        prompt = torch.randint(300, (1, length)).to(self.model.device)
        mask = torch.ones_like(prompt)
        self.tokens = self.model.generate(prompt, attention_mask=mask, **self.settings).cpu()
        return int(self.tokens.shape[1] - length)

    def check(self) -> None:
        count = self.settings["max_new_tokens"]
        with torch.no_grad():
            logits = self.original.float()(self.tokens).logits[0, -count - 1 : -1]
        chosen = logits.gather(1, self.tokens[0, -count:, None])[:, 0]
        behind = (logits.amax(1) - chosen) / logits.std(1)
        assert behind.max() <= 0.25, f"token {behind.argmax()} is not among the likeliest"


class _Inference:
    """In f16 at batch 1. Each call starts with its input on the host, and ends with its result
    there. The work is in calls."""

    original: Any
    given: torch.Tensor
    tolerance = 0.02

    def start(self, device: str, how: str, small: bool) -> None:
        self.device, self.calls = device, 2 if small else 100
        model = copy.deepcopy(self.original.eval()).half().to(device)
        self.model = torch.compile(model) if how == "compiled" else model

    @torch.inference_mode()
    def run(self, _length: int) -> int:
        given = self.given.half() if self.given.is_floating_point() else self.given
        for _ in range(self.calls):
            self.result = self.model(given.to(self.device))[0].cpu()
        return self.calls

    @torch.no_grad()
    def check(self) -> None:
        wanted = self.original(self.given)[0]
        error = (self.result - wanted).abs().max() / wanted.abs().max()
        assert error < self.tolerance, f"the result is off by {error:.1%}"


class Bert(_Inference):
    def __init__(self, device: str, how: str, small: bool) -> None:
        self.original = hf.BertModel(hf.BertConfig(**SMALL if small else {}))
        self.given = torch.randint(300, (1, 128))
        self.start(device, how, small)


class ResNet(_Inference):
    tolerance = 0.05  # With random weights, rounding each layer to f16 on the CPU costs 2.4%.

    def __init__(self, device: str, how: str, small: bool) -> None:
        sizes = {"depths": [1], "hidden_sizes": [16], "embedding_size": 8} if small else {}
        self.original = hf.ResNetForImageClassification(hf.ResNetConfig(**sizes, num_labels=1000))
        self.given = torch.randn(1, 3, *[32 if small else 224] * 2)
        with torch.no_grad():  # With its statistics, batch norm keeps values in the range of f16.
            for _ in range(1 if small else 30):
                self.original.train()(torch.randn(4, 3, 64, 64))
        torch.backends.cudnn.benchmark = True
        self.start(device, how, small)


class FineTune:
    """GPT-2 small under bf16 autocast, with its dropout and fused AdamW. The work is in steps."""

    def __init__(self, device: str, how: str, small: bool) -> None:
        self.original = hf.GPT2LMHeadModel(hf.GPT2Config(**SMALL if small else {}))
        self.device, self.steps = device, 2 if small else 10
        self.model = copy.deepcopy(self.original).to(device).train()
        self.forward = torch.compile(self.model) if how == "compiled" else self.model
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-4, fused=True)
        self.batch = torch.randint(300, (2, 16) if small else (8, 512))

    def run(self, _length: int) -> int:
        for _ in range(self.steps):
            tokens = self.batch.to(self.device)
            with torch.autocast(self.device, torch.bfloat16):
                loss = self.forward(tokens, labels=tokens, use_cache=False).loss
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
        loss.item()  # It waits for the device.
        return self.steps

    def check(self) -> None:
        """The loss has fallen. Without dropout, it and its gradient are those of the CPU."""

        def loss_and_gradient(model: Any) -> tuple[float, torch.Tensor]:
            tokens = self.batch[:1].to(model.device)
            with torch.autocast(self.device, torch.bfloat16):
                loss = model.eval()(tokens, labels=tokens).loss
            gradients = torch.autograd.grad(loss, list(model.parameters()))
            return loss.item(), torch.cat([each.cpu().flatten() for each in gradients])

        with torch.no_grad():
            before = self.original.eval()(self.batch[:1], labels=self.batch[:1]).loss.item()
        loss, gradient = loss_and_gradient(self.model)
        after, wanted = loss_and_gradient(self.model.cpu())
        assert after < before, f"the loss has gone from {before} to {after}"
        assert abs(loss - after) < 0.02, f"the loss is {loss}, but {after} on the CPU"
        error = (gradient - wanted).norm() / wanted.norm()
        assert error < 0.15, f"the gradient is off by {error:.1%}"


CASES = {"generate": Generate, "bert": Bert, "resnet": ResNet, "finetune": FineTune}


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What a library prints must not pass for an answer.
    device, name, how, size = sys.argv[1:]
    if device == "vyre":
        import vyre.torch

        vyre.torch.strict()
    hf.logging.set_verbosity_error()
    torch.manual_seed(0)
    torch.set_num_threads(2)  # Many of these processes start and end together.
    case = CASES[name](device, how, size == "small")
    print("{}", file=answers)
    for line in sys.stdin:
        began = time.monotonic()
        work = case.run(int(line))
        print(json.dumps({"work": work, "began": began, "ended": time.monotonic()}), file=answers)
    case.check()


if __name__ == "__main__":
    main()
