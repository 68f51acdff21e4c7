"""Reads a checkpoint's settings as transformers does. Each is honoured, or refused by name."""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import vyre

Settings = dict[str, Any]

# The values that we can honour, of settings that change the result. null is as good as none.
MODEL_CHOICES: Settings = {
    "hidden_act": ("silu", "swish"),
    "attention_bias": (False,),
    "mlp_bias": (False,),
    "is_causal": (True,),
    "partial_rotary_factor": (1,),
    "rope_interleaved": (False,),
    "quantization_config": (None,),
    "transformers_weights": (None,),
}
MODEL_DEFAULTS: dict[str, Settings] = {
    "llama": {"max_position_embeddings": 2048},
    "mistral": {
        "max_position_embeddings": 131072,
        "num_key_value_heads": 8,
        "sliding_window": 4096,
    },
}
ROPE_TYPES = ("default", "linear", "dynamic", "llama3")
ROPE_KEYS = {"type", "rope_type", "rope_theta", "partial_rotary_factor", "factor"}
ROPE_KEYS |= {"original_max_position_embeddings", "low_freq_factor", "high_freq_factor"}

# The value with which each setting of generation that we do not have changes nothing.
GENERATION_NEUTRAL: Settings = {
    "num_beams": 1,
    "num_return_sequences": 1,
    "guidance_scale": 1,
    "encoder_repetition_penalty": 1,
    "penalty_alpha": 0,
    "no_repeat_ngram_size": 0,
    "encoder_no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    "token_healing": False,
    "bad_words_ids": [],
    "force_words_ids": [],
    "suppress_tokens": [],
    "begin_suppress_tokens": [],
    "sequence_bias": [],
    "stop_strings": [],
    "forced_bos_token_id": None,
    "forced_eos_token_id": None,
    "exponential_decay_length_penalty": None,
    "dola_layers": None,
    "watermarking_config": None,
}
# These matter only above a temperature of 0.
SAMPLING_NEUTRAL: Settings = {
    "min_p": 0,
    "typical_p": 1,
    "top_h": None,
    "epsilon_cutoff": 0,
    "eta_cutoff": 0,
}


def bad_file(path: Path, cause: object) -> vyre.Error:
    fix = "Give a whole Llama checkpoint, as transformers saves one."
    return vyre.Error("E_FILE", f"{str(path)!r}: {getattr(cause, 'strerror', cause)}", fix)


@contextlib.contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turns what a malformed file makes its reader raise into an error that names the file."""
    try:
        yield
    except KeyError as error:
        raise bad_file(path, f"{error} is missing") from None
    except (OSError, AttributeError, OverflowError, TypeError, ValueError) as error:
        raise bad_file(path, error) from None


def read_json(path: Path, *, optional: bool = False) -> Settings:
    if optional and not path.exists():
        return {}
    with blaming(path):
        found = json.loads(path.read_bytes())
    if not isinstance(found, dict):
        raise bad_file(path, "it does not hold a JSON object")
    return found


def _count(given: Settings, key: str, default: int | None = None, least: int = 1) -> int:
    value = default if given.get(key) is None else given[key]
    if type(value) is not int or not least <= value < 2**31:
        raise ValueError(f"{key} is {value!r}, and should be an integer from {least} to 2^31 - 1")
    return value


def _number(
    given: Settings, key: str, default: float | None = None, *, zero: bool = False
) -> float:
    value = given[key] if default is None or given.get(key) is not None else default
    if type(value) not in (int, float) or not (0 < value < math.inf or (zero and value == 0)):
        least = "of 0 or more" if zero else "above 0"
        raise ValueError(f"{key} is {value!r}, and should be a finite number {least}")
    return float(value)


def _require(key: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        fix = f"Choose a model whose {key} is {' or '.join(map(repr, choices))}."
        raise vyre.Error("E_UNSUPPORTED", f"the model's {key} is {value!r}", fix)


@dataclass(frozen=True)
class Config:
    vocabulary: int
    width: int
    hidden: int  # The width inside each MLP.
    layers: int
    heads: int
    groups: int  # The heads of keys and values.
    head_width: int
    longest: int  # In tokens.
    eps: float
    tied: bool  # The embedding may also be the output matrix. The weights have the last word.
    frequencies: tuple[float, ...]  # The radians that each pair of a head turns for each token.


def _rope(given: Settings) -> Settings:
    """From the places where transformers 4 and 5 keep it."""
    rope = {"rope_type": "default", "rope_theta": given.get("rope_theta")}
    for key in ("rope_parameters", "rope_scaling"):
        if not isinstance(part := given.get(key) or {}, dict):
            raise ValueError(f"{key} is {part!r}, and should be an object")
        rope |= {"rope_type": part.get("type", rope["rope_type"])} | part
    _require("rope_type", rope["rope_type"], ROPE_TYPES)
    _require("partial_rotary_factor", rope.get("partial_rotary_factor"), (1, None))
    for key in sorted(rope.keys() - ROPE_KEYS):
        _require(f"rotary setting {key}", rope[key], (None,))
    return rope


def _frequencies(rope: Settings, head_width: int) -> tuple[float, ...]:
    plain = _number(rope, "rope_theta", 1e4) ** -(np.arange(0, head_width, 2) / head_width)
    # Dynamic scaling begins past max_position_embeddings, where the context ends.
    if rope["rope_type"] in ("default", "dynamic"):
        return tuple(plain)
    kept = np.zeros(len(plain))
    if rope["rope_type"] == "llama3":  # It slows only the pairs that turn slowly already.
        turns = plain * _number(rope, "original_max_position_embeddings") / (2 * math.pi)
        low, high = _number(rope, "low_freq_factor"), _number(rope, "high_freq_factor")
        if low > high:
            raise ValueError(f"low_freq_factor is {low}, which is above high_freq_factor")
        kept = np.interp(turns, [low, high], [0, 1])
    return tuple(plain * (kept + (1 - kept) / _number(rope, "factor")))


def _parse(given: Settings) -> Config:
    _require("model_type", given.get("model_type"), tuple(MODEL_DEFAULTS))
    given = MODEL_DEFAULTS[given["model_type"]] | given
    for key, choices in MODEL_CHOICES.items():
        if given.get(key) is not None:
            _require(key, given[key], choices)

    width, heads = _count(given, "hidden_size"), _count(given, "num_attention_heads")
    groups = _count(given, "num_key_value_heads", heads)
    head_width = _count(given, "head_dim", width // heads)
    longest, tied = _count(given, "max_position_embeddings"), given.get("tie_word_embeddings")
    if given["model_type"] == "mistral":  # Within its window, a token sees all before it.
        longest = min(longest, _count(given, "sliding_window", longest))
    if heads % groups:
        raise ValueError(f"num_key_value_heads is {groups}, which does not divide {heads} heads")
    if head_width % 2:
        raise ValueError(f"head_dim is {head_width}, and should be even")
    if tied not in (True, False, None):
        raise ValueError(f"tie_word_embeddings is {tied!r}, and should be true or false")
    return Config(
        vocabulary=_count(given, "vocab_size"),
        width=width,
        hidden=_count(given, "intermediate_size"),
        layers=_count(given, "num_hidden_layers"),
        heads=heads,
        groups=groups,
        head_width=head_width,
        longest=longest,
        eps=_number(given, "rms_norm_eps", 1e-6, zero=True),
        tied=bool(tied),
        frequencies=_frequencies(_rope(given), head_width),
    )


def read_config(folder: Path) -> Config:
    if (folder / "adapter_config.json").exists():
        cause = f"{str(folder)!r} has an adapter_config.json, and adapters are not applied"
        raise vyre.Error("E_UNSUPPORTED", cause, "Merge the adapter, and save to another folder.")
    with blaming(folder / "config.json"):
        return _parse(read_json(folder / "config.json"))


@dataclass(frozen=True)
class Generation:
    """The defaults are for what neither the checkpoint nor the user sets."""

    max_new_tokens: int = 256
    temperature: float = 0.6
    top_k: int = 50
    top_p: float = 0.9
    repetition_penalty: float = 1.0


def read_generation(folder: Path, chosen: Settings) -> Generation:
    """The checkpoint's settings of generation, but for those that the user has `chosen`."""
    path, usual = folder / "generation_config.json", Generation()
    path = path if path.exists() else folder / "config.json"
    given = read_json(path)
    given |= ({"temperature": 0} if given.get("do_sample") is False else {}) | chosen
    with blaming(path):
        found = Generation(
            _count(given, "max_new_tokens", usual.max_new_tokens),
            _number(given, "temperature", usual.temperature, zero=True),
            max(0, _count(given, "top_k", usual.top_k, least=-1)),
            _number(given, "top_p", usual.top_p),
            _number(given, "repetition_penalty", usual.repetition_penalty),
        )
        if found.top_p > 1:
            raise ValueError(f"top_p is {found.top_p}, and should be at most 1")
    for key, neutral in (
        GENERATION_NEUTRAL | (SAMPLING_NEUTRAL if found.temperature else {})
    ).items():
        if given.get(key) not in (None, neutral):
            cause = f"{str(path)!r} sets {key} to {given[key]!r}, which this example cannot do"
            raise vyre.Error("E_UNSUPPORTED", cause, "Give --no-generation-config to go without.")
    return found
