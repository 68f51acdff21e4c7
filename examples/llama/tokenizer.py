"""Turns a prompt into a checkpoint's tokens, and tokens into text as they come."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import tokenizers

from config import Settings, bad_file, blaming, read_json

TOKEN_OPTIONS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def _text(token: Any) -> str:
    return token["content"] if isinstance(token, dict) else token


def _read_settings(folder: Path) -> Settings:
    """Before transformers 4.34, which brought added_tokens_decoder, two more files had a say."""
    settings = read_json(folder / "tokenizer_config.json", optional=True)
    if "added_tokens_decoder" not in settings:
        settings |= read_json(folder / "special_tokens_map.json", optional=True)
        added = read_json(folder / "added_tokens.json", optional=True)
        settings["added_tokens_decoder"] = {number: text for text, number in added.items()}
    return settings


class Tokenizer:
    """tokenizer.json, as tokenizer_config.json amends it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # It raises nothing narrower.
            raise bad_file(folder / "tokenizer.json", error) from None
        # Training leaves these in the file, and transformers uses them only when it is asked to.
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        with blaming(folder / "tokenizer_config.json"):
            settings = _read_settings(folder)
            self._special = {
                name: _text(token)
                for name, token in settings.items()
                if name.endswith("_token") and isinstance(token, str | dict) and _text(token)
            }
            self._add_tokens(settings)
            self._apply(settings)
            self._template = self._read_template(settings)
        self._ends = self._read_ends()

    def _add_tokens(self, settings: Settings) -> None:
        known = {token.content for token in self._tokenizer.get_added_tokens_decoder().values()}
        others = settings.get("additional_special_tokens") or settings.get("extra_special_tokens")
        special = [*self._special.values(), *map(_text, others if isinstance(others, list) else [])]
        added = sorted(settings["added_tokens_decoder"].items(), key=lambda item: int(item[0]))
        for token in [*(token for _, token in added), *special]:
            text, described = _text(token), token if isinstance(token, dict) else {}
            if described or text not in known:
                options = {key: described[key] for key in TOKEN_OPTIONS if key in described}
                options["special"] = options.get("special") or text in special
                self._tokenizer.add_tokens([tokenizers.AddedToken(text, **options)])
                known.add(text)

    def _apply(self, settings: Settings) -> None:
        self._tokenizer.encode_special_tokens = bool(settings.get("split_special_tokens"))
        is_llama = "Llama" in (settings.get("tokenizer_class") or "")
        splitter, space = self._tokenizer.pre_tokenizer, settings.get("add_prefix_space")
        if space is not None and isinstance(splitter, tokenizers.pre_tokenizers.ByteLevel):
            splitter.add_prefix_space = space
        if (
            space is False
            and is_llama
            and isinstance(splitter, tokenizers.pre_tokenizers.Metaspace)
        ):
            splitter.prepend_scheme = "never"
        # What goes before and after a plain prompt, where the settings overrule tokenizer.json.
        self._around: list[list[int]] | None = None
        if is_llama and settings.keys() & {"add_bos_token", "add_eos_token"}:
            self._around = [
                [self._id(name)] if settings.get(f"add_{name}", usual) else []
                for name, usual in (("bos_token", True), ("eos_token", False))
            ]

    def _id(self, name: str) -> int:
        found = self._tokenizer.token_to_id(self._special[name])
        if found is None:
            cause = f"{name} is {self._special[name]!r}, which is not a token"
            raise bad_file(self._folder / "tokenizer_config.json", cause)
        return found

    def _read_template(self, settings: Settings) -> str | dict[str, str] | None:
        path = self._folder / "chat_template.jinja"
        with blaming(path):
            text = path.read_text("utf-8-sig") if path.exists() else None
        template: Any = text or settings.get("chat_template")
        if isinstance(template, list):
            template = {entry["name"]: entry["template"] for entry in template}
        return template or None

    def _read_ends(self) -> set[int]:
        """The tokenizer's own counts too, since a fine-tuned model often names it nowhere else."""
        ends = {self._id("eos_token")} if "eos_token" in self._special else set()
        for path in (self._folder / "generation_config.json", self._folder / "config.json"):
            if (given := read_json(path, optional=True).get("eos_token_id")) is not None:
                listed = given if isinstance(given, list) else [given]
                if not all(type(token) is int for token in listed):
                    raise bad_file(path, f"eos_token_id is {given!r}, and should be integers")
                return ends.union(listed)
        return ends

    @property
    def can_chat(self) -> bool:
        return self._template is not None

    def encode(self, prompt: str, *, chat: bool) -> list[int]:
        """With `chat`, the prompt is a user's message, if the checkpoint has a template for one."""
        prompt = prompt.encode(errors="replace").decode()  # A command line need not be UTF-8.
        if chat and self._template:
            from chat import render

            text = render(self._folder, self._template, prompt, self._special)
            return self._tokenizer.encode(text, add_special_tokens=False).ids
        before, after = self._around or ([], [])
        ids = self._tokenizer.encode(prompt, add_special_tokens=not self._around).ids
        return [*before, *ids, *after]

    def stream(self, tokens: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """Text for each token, up to one that ends it; none while a character is incomplete.

        Give the tokens that it continues as `after`, since a decoder may drop a text's first space.
        """
        decoder = tokenizers.decoders.DecodeStream(skip_special_tokens=True)
        for token in after:
            decoder.step(self._tokenizer, token)
        for token in itertools.takewhile(lambda token: token not in self._ends, tokens):
            yield decoder.step(self._tokenizer, token) or ""
