"""Tokenizers as checkpoints save them, each with the ids that transformers gives a prompt."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers

WORDS = ["<unk>", "<s>", "</s>", "▁a", "▁b", "▁c", "▁d", '▁"<é>"']
PLAIN = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
PADDING = {"strategy": {"Fixed": 8}, "direction": "Right", "pad_to_multiple_of": None}
PADDING |= {"pad_id": 0, "pad_type_id": 0, "pad_token": "<unk>"}
TRUNCATION = {"direction": "Right", "max_length": 1, "strategy": "LongestFirst", "stride": 0}
MESSAGE = "{{ messages[0].content }}"
SETTINGS = "tokenizer_config.json"


class Case(NamedTuple):
    changes: dict[str, dict[str, Any]]  # For each file.
    prompt: str
    ids: list[int]


def _chat(template: object, ids: list[int], **more: object) -> Case:
    return Case({SETTINGS: {"chat_template": template, **more}}, "a", ids)


CASES = {
    "truncation": Case({"tokenizer.json": {"truncation": TRUNCATION}}, "a b c", [3, 4, 5]),
    "padding": Case({"tokenizer.json": {"padding": PADDING}}, "a b", [3, 4]),
    "special tokens": Case({}, "a</s>", [3, 2]),
    "split special tokens": Case({SETTINGS: {"split_special_tokens": True}}, "</s>", [0]),
    "a token added in the settings": Case(
        {SETTINGS: {"added_tokens_decoder": {"8": {"content": "<end>", "special": True}}}},
        "a<end>",
        [3, 8],
    ),
    "a token added in the old way": Case({"added_tokens.json": {"<end>": 8}}, "a<end>", [3, 8]),
    "the old map of special tokens": Case(
        {
            SETTINGS: {"chat_template": "{{ eos_token }}"},
            "special_tokens_map.json": {"eos_token": {"content": "<unk>"}},
        },
        "a",
        [0],
    ),
    "the generation tag": _chat(f"{{% generation %}}{MESSAGE}{{% endgeneration %}} b", [3, 4]),
    "no tools": _chat("{% if tools is not none %}d {% endif %}" + MESSAGE, [3]),
    "a token of null": _chat("{{ pad_token }}" + MESSAGE, [3], pad_token=None),
    "JSON that is not for HTML": _chat("{{ '<é>' | tojson }}", [7]),
    "named templates": _chat(
        [{"name": "tool_use", "template": "d"}, {"name": "default", "template": MESSAGE}], [3]
    ),
}


def edit(path: Path, changes: dict[str, Any]) -> None:
    """Changes some keys of a JSON file, which it makes if need be."""
    path.write_text(json.dumps((json.loads(path.read_bytes()) if path.exists() else {}) | changes))


def write(folder: Path, changes: dict[str, dict[str, Any]]) -> None:
    """A tokenizer of whole words. Like SentencePiece, it decodes without a text's first space."""
    model = tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>")
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer.decoder = tokenizers.decoders.Metaspace()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / SETTINGS).write_text(json.dumps(PLAIN))
    for name, change in changes.items():
        edit(folder / name, change)
