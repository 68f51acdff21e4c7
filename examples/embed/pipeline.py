"""Reads what sentence-transformers does around an encoder. Each setting is honoured or refused."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import vyre

USUAL_TOKENS = 512
# Each mode, with the end of its older key, in the order in which their results are joined.
POOLING = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}
# The settings of tokenizer_config.json that overrule those of BERT's normalizer.
NORMALIZER = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


@dataclass(frozen=True)
class Pipeline:
    prompt: str  # It goes before each text.
    lower_case: bool
    most_tokens: int
    is_exported_whole: bool  # The model itself pools, and does whatever follows.
    pooling: tuple[str, ...]
    pools_prompt: bool
    most_dimensions: int | None


def _bad_file(path: Path, cause: object) -> vyre.Error:
    fix = "Correct it, or save the model again with sentence-transformers."
    return vyre.Error("E_FILE", f"{str(path)!r}: {cause}", fix)


def _read(path: Path, kind: type) -> Any:
    try:
        found = json.loads(path.read_bytes()) if path.exists() else kind()
    except (OSError, ValueError) as error:
        raise _bad_file(path, error) from None
    if not isinstance(found, kind):
        raise _bad_file(path, f"it does not hold a {kind.__name__}")
    return found


class _Settings:
    """A JSON file, which may be absent. null is as good as no setting."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.given = {key: value for key, value in _read(path, dict).items() if value is not None}

    def get(self, key: str, kind: type, default: Any = None) -> Any:
        value = self.given.get(key, default)
        is_too_small = isinstance(value, int) and kind is int and value < 1
        if key in self.given and (type(value) is not kind or is_too_small):
            wanted = "a positive integer" if kind is int else f"a {kind.__name__}"
            raise _bad_file(self.path, f"{key} is {value!r}, and should be {wanted}")
        return value

    def refusal(self, key: str) -> vyre.Error:
        cause = (
            f"{str(self.path)!r} sets {key} to {self.given[key]!r}, which this example cannot do"
        )
        return vyre.Error("E_UNSUPPORTED", cause, "Choose a model without that setting.")


def _pooling_file(folder: Path, is_exported_whole: bool) -> Path:
    path, found = folder / "modules.json", folder / "1_Pooling/config.json"
    for module in _read(path, list):
        if not isinstance(module, dict):
            raise _bad_file(path, f"{module!r} is not a module")
        kind = str(module.get("type")).rpartition(".")[2]
        if kind == "Pooling":
            found = folder / str(module.get("path")) / "config.json"
            if not found.exists() and not is_exported_whole:
                raise _bad_file(found, "it is missing, though modules.json names it")
        elif kind not in ("Transformer", "Normalize") and not is_exported_whole:
            cause = f"{str(path)!r} has a {kind} module, which is not in the ONNX model"
            fix = "Export it with `optimum-cli export onnx --library-name sentence_transformers`."
            raise vyre.Error("E_UNSUPPORTED", cause, fix)
    return found


def _pooling_modes(pooling: _Settings) -> tuple[str, ...]:
    keys = {f"pooling_mode_{ending}": mode for mode, ending in POOLING.items()}
    for key, value in pooling.given.items():
        if key.startswith("pooling_mode_") and key not in keys and value:
            raise pooling.refusal(key)
    chosen = [mode for key, mode in keys.items() if pooling.get(key, bool, mode == "mean")]
    chosen = pooling.given.get("pooling_mode", chosen)
    modes = tuple(str(mode).lower() for mode in (chosen if isinstance(chosen, list) else [chosen]))
    if not modes:
        raise _bad_file(pooling.path, "it chooses no pooling_mode")
    if not POOLING.keys() >= set(modes):
        raise pooling.refusal("pooling_mode")
    return modes


def _most_tokens(folder: Path, encoder: _Settings) -> int:
    positions = _Settings(folder / "config.json").get("max_position_embeddings", int)
    # A tokenizer with no limit is saved with one of 1e30, as an integer or not.
    length = _Settings(folder / "tokenizer_config.json").given.get("model_max_length")
    limits = [n for n in (positions, length) if type(n) is int and 0 < n < 2**31]
    wanted = encoder.get("max_seq_length", int, min(limits, default=USUAL_TOKENS))
    return min(wanted, positions or wanted)


def read_pipeline(folder: Path, outputs: Sequence[str]) -> Pipeline:
    """`outputs` are the ONNX model's. A folder with no settings pools by the mean."""
    is_exported_whole = "sentence_embedding" in outputs
    pooling = _Settings(_pooling_file(folder, is_exported_whole))
    encoder = _Settings(folder / "sentence_bert_config.json")
    whole = _Settings(folder / "config_sentence_transformers.json")
    if whole.get("model_type", str, "SentenceTransformer") != "SentenceTransformer":
        raise whole.refusal("model_type")
    for key in ("tokenizer_args", "tokenizer_name_or_path"):
        if encoder.given.get(key):
            raise encoder.refusal(key)
    name = whole.get("default_prompt_name", str)
    prompt = whole.get("prompts", dict, {}).get(name) if name else ""
    if not isinstance(prompt, str):
        raise _bad_file(whole.path, f"default_prompt_name is {name!r}, which is not among prompts")
    pools_prompt = pooling.get("include_prompt", bool, True)
    if prompt and is_exported_whole and not pools_prompt:
        raise pooling.refusal("include_prompt")
    return Pipeline(
        prompt=prompt,
        lower_case=encoder.get("do_lower_case", bool, False),
        most_tokens=_most_tokens(folder, encoder),
        is_exported_whole=is_exported_whole,
        pooling=_pooling_modes(pooling),
        pools_prompt=pools_prompt,
        most_dimensions=whole.get("truncate_dim", int),
    )


def read_tokenizer(folder: Path, most_tokens: int) -> Any:
    """tokenizer.json, as tokenizer_config.json amends it."""
    from tokenizers import Tokenizer, normalizers, pre_tokenizers

    settings = _Settings(folder / "tokenizer_config.json")
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # It raises nothing narrower.
        raise _bad_file(folder / "tokenizer.json", error) from None
    side = settings.get("truncation_side", str, (tokenizer.truncation or {}).get("direction"))
    if side not in (None, "left", "right"):
        raise settings.refusal("truncation_side")
    tokenizer.no_padding()
    tokenizer.enable_truncation(most_tokens, direction=side or "right")
    tokenizer.encode_special_tokens = settings.get("split_special_tokens", bool, False)
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        for key in NORMALIZER.keys() & settings.given:
            setattr(tokenizer.normalizer, NORMALIZER[key], settings.get(key, bool))
    space = settings.get("add_prefix_space", bool)
    if space is not None and isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel):
        tokenizer.pre_tokenizer.add_prefix_space = space
    known = tokenizer.get_added_tokens_decoder()
    for number, token in settings.get("added_tokens_decoder", dict, {}).items():
        if not (number.isdecimal() and int(number) in known):
            cause = f"added_tokens_decoder has {token!r}, which tokenizer.json lacks"
            raise _bad_file(settings.path, cause)
    return tokenizer
