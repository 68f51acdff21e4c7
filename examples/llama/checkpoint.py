"""Finds a Llama checkpoint, checks it, and shares its weights between processes."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import vyre

ROPE_TYPES = ("default", "linear", "llama3")
HUB_FILES = ["*config.json", "tokenizer.json", "chat_template.jinja", "model*.safetensors*"]
INDEX = "model.safetensors.index.json"

Layout = dict[str, dict[str, tuple[int, ...]]]


def _digest(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def find(name: str) -> Path:
    """A folder, or else the Hugging Face model of that name, which is downloaded once."""
    if Path(name).is_dir():
        return Path(name)
    # Asking the hub, or just importing its client, takes longer than all the rest of a start.
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    link = caches / "vyre-llama" / _digest(name)
    if link.is_dir():
        return link.resolve()
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(name, allow_patterns=HUB_FILES))
    except (OSError, ValueError) as error:
        cause = f"{name!r} is no folder, and could not be downloaded: {error}"
        raise vyre.Error("E_NOT_FOUND", cause, "Name a folder or a Hugging Face model.") from None
    with contextlib.suppress(OSError):  # Without the link, the next start is only slower.
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(folder.resolve())
    return folder


def bad_file(path: Path, cause: object) -> vyre.Error:
    fix = "Give a whole Llama checkpoint, as transformers saves one."
    return vyre.Error("E_FILE", f"{str(path)!r}: {getattr(cause, 'strerror', cause)}", fix)


def read_json(path: Path, *, optional: bool = False) -> dict[str, Any]:
    if optional and not path.exists():
        return {}
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise bad_file(path, error) from None
    if not isinstance(found, dict):
        raise bad_file(path, "it does not hold a JSON object")
    return found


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
    tied: bool  # The embedding is also the output matrix.
    frequencies: tuple[float, ...]  # The radians that each pair of a head turns for each token.


def _frequencies(rope: dict[str, Any], head_width: int) -> tuple[float, ...]:
    plain = float(rope["rope_theta"]) ** -(np.arange(0, head_width, 2) / head_width)
    if rope["rope_type"] == "default":
        return tuple(plain)
    kept = 0.0
    if rope["rope_type"] == "llama3":  # It slows only the pairs that turn slowly already.
        turns = plain * rope["original_max_position_embeddings"] / (2 * math.pi)
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return tuple(plain * (kept + (1 - kept) / rope["factor"]))


def _parse_config(given: dict[str, Any]) -> Config:
    def count(key: str, default: int | None = None) -> int:
        value = default if given.get(key) is None else given[key]
        if type(value) is not int or value < 1:
            raise ValueError(f"{key} is {value!r}, and should be a positive integer")
        return value

    rope = {"rope_theta": given.get("rope_theta", 1e4)}
    rope |= given.get("rope_parameters") or given.get("rope_scaling") or {}
    rope.setdefault("rope_type", rope.get("type", "default"))
    for key, value, known in (
        ("model_type", given.get("model_type"), ("llama", "mistral")),
        ("hidden_act", given.get("hidden_act", "silu"), ("silu",)),
        ("attention_bias", given.get("attention_bias", False), (False,)),
        ("mlp_bias", given.get("mlp_bias", False), (False,)),
        ("quantization_config", given.get("quantization_config"), (None,)),
        ("rope_type", rope["rope_type"], ROPE_TYPES),
    ):
        if value not in known:
            fix = f"Choose a model whose {key} is {' or '.join(map(repr, known))}."
            raise vyre.Error("E_UNSUPPORTED", f"the model's {key} is {value!r}", fix)

    width, heads = count("hidden_size"), count("num_attention_heads")
    head_width, longest = count("head_dim", width // heads), count("max_position_embeddings", 2048)
    return Config(
        vocabulary=count("vocab_size"),
        width=width,
        hidden=count("intermediate_size"),
        layers=count("num_hidden_layers"),
        heads=heads,
        groups=count("num_key_value_heads", heads),
        head_width=head_width,
        longest=min(longest, count("sliding_window", longest)),
        eps=float(given.get("rms_norm_eps", 1e-6)),
        tied=bool(given.get("tie_word_embeddings", False)),
        frequencies=_frequencies(rope, head_width),
    )


def read_config(folder: Path) -> Config:
    path = folder / "config.json"
    try:
        return _parse_config(read_json(path))
    except KeyError as error:
        raise bad_file(path, f"{error} is missing") from None
    except (TypeError, ValueError) as error:
        raise bad_file(path, error) from None


def layout(c: Config) -> Layout:
    """For each of our arrays, the names and shapes of the checkpoint's that are joined in it."""
    queries, keys = c.heads * c.head_width, c.groups * c.head_width
    layer: Layout = {
        "attention_gain": {"input_layernorm": (c.width,)},
        "qkv": {
            "self_attn.q_proj": (queries, c.width),
            "self_attn.k_proj": (keys, c.width),
            "self_attn.v_proj": (keys, c.width),
        },
        "out": {"self_attn.o_proj": (c.width, queries)},
        "mlp_gain": {"post_attention_layernorm": (c.width,)},
        "gate": {"mlp.gate_proj": (c.hidden, c.width)},
        "up": {"mlp.up_proj": (c.hidden, c.width)},
        "down": {"mlp.down_proj": (c.width, c.hidden)},
    }
    arrays: Layout = {
        "embedding": {"model.embed_tokens.weight": (c.vocabulary, c.width)},
        "gain": {"model.norm.weight": (c.width,)},
    }
    if not c.tied:
        arrays["head"] = {"lm_head.weight": (c.vocabulary, c.width)}
    for i in range(c.layers):
        for name, parts in layer.items():
            arrays[f"{i}.{name}"] = {f"model.layers.{i}.{k}.weight": v for k, v in parts.items()}
    return arrays


def _load(path: Path, config: Config, dtype: str) -> dict[str, vyre.Array]:
    tensors, weights = vyre.load_safetensors(path), {}
    for name, parts in layout(config).items():
        for part, shape in parts.items():
            if part not in tensors:
                raise bad_file(path, f"tensor {part!r} is missing")
            if (found := tensors[part].shape) != shape:
                raise bad_file(path, f"tensor {part!r} is {found}, but config.json needs {shape}")
        weights[name] = vyre.concatenate([tensors.pop(part).astype(dtype) for part in parts])
        vyre.evaluate(weights[name])  # One at a time, so that its parts are freed as we go.
    return weights


def publication(folder: Path, dtype: str) -> str:
    """The weights' published name. It changes with the files, so a stale copy is never used."""
    paths = sorted([*folder.glob("config.json"), *folder.glob("*.safetensors*")])
    facts = [(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return f"llama-{_digest(facts)}-{dtype}"


def attach_weights(folder: Path, config: Config, dtype: str) -> dict[str, vyre.Array]:
    """The first process to ask reads the files, and all others use its copy."""
    path = folder / (INDEX if (folder / INDEX).exists() else "model.safetensors")
    return vyre.attach(publication(folder, dtype), lambda: _load(path, config, dtype))
