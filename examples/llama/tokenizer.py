"""Turns a prompt into a checkpoint's tokens, and tokens into text as they come."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import tokenizers

from checkpoint import bad_file, read_json


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._settings = read_json(folder / "tokenizer_config.json", optional=True)
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # It raises nothing narrower.
            raise bad_file(folder / "tokenizer.json", error) from None
        self._ends: set[int | None] = set()
        for name in ("config.json", "generation_config.json"):
            ends = read_json(folder / name, optional=True).get("eos_token_id")
            self._ends.update(ends if isinstance(ends, list) else [ends])

    def _as_chat(self, prompt: str) -> str | None:
        path = self._folder / "chat_template.jinja"
        template = path.read_text("utf-8") if path.exists() else self._settings.get("chat_template")
        if isinstance(template, list):
            template = {entry["name"]: entry["template"] for entry in template}.get("default")
        if not template:
            return None
        import jinja2.sandbox

        special = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in self._settings.items()
            if name.endswith("_token")
        }
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        messages = [{"role": "user", "content": prompt}]
        try:
            return environment.from_string(template).render(
                special, messages=messages, add_generation_prompt=True, strftime_now=time.strftime
            )
        except jinja2.TemplateError as error:
            raise bad_file(self._folder, f"its chat template fails: {error}") from None

    def encode(self, prompt: str, *, chat: bool) -> list[int]:
        """With `chat`, the prompt is a user's message, if the checkpoint has a template for one."""
        prompt = prompt.encode(errors="replace").decode()  # A command line need not be UTF-8.
        text = self._as_chat(prompt) if chat else None
        return self._tokenizer.encode(text or prompt, add_special_tokens=not text).ids

    def stream(self, tokens: Iterable[int]) -> Iterator[str]:
        """Text for each token, up to one that ends it; none while a character is incomplete."""
        decoder = tokenizers.decoders.DecodeStream(skip_special_tokens=True)
        for token in itertools.takewhile(lambda token: token not in self._ends, tokens):
            yield decoder.step(self._tokenizer, token) or ""
