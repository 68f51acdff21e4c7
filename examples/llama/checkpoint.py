"""Finds a Llama checkpoint, checks its weights, and shares them between processes."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import os
from pathlib import Path

import vyre
from config import Config, bad_file

HUB_FILES = ["*config.json", "*token*.json", "chat_template.jinja", "model*.safetensors*"]
WHOLE, INDEX = "model.safetensors", "model.safetensors.index.json"
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"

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
    return folder.resolve()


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
        "gate_up": {"mlp.gate_proj": (c.hidden, c.width), "mlp.up_proj": (c.hidden, c.width)},
        "down": {"mlp.down_proj": (c.width, c.hidden)},
    }
    arrays: Layout = {
        "embedding": {EMBEDDING: (c.vocabulary, c.width)},
        "gain": {"model.norm.weight": (c.width,)},
    }
    if not c.tied:
        arrays["head"] = {HEAD: (c.vocabulary, c.width)}
    for i in range(c.layers):
        for name, parts in layer.items():
            arrays[f"{i}.{name}"] = {f"model.layers.{i}.{k}.weight": v for k, v in parts.items()}
    return arrays


def _as_saved(tensors: dict[str, vyre.Array], config: Config) -> Config:
    """Gives the tensors their usual names, and finds whether the output matrix is really tied."""
    for name in list(tensors):
        if name.startswith(("embed_tokens.", "layers.", "norm.")):  # Saved from a base model.
            tensors[f"model.{name}"] = tensors.pop(name)
    embedding, head = tensors.get(EMBEDDING), tensors.get(HEAD)
    if not config.tied or head is None:
        return config
    if embedding is None:  # Of two names for one tensor, some writers keep this one.
        tensors[EMBEDDING] = tensors.pop(HEAD)
        return config
    is_same = embedding.shape == head.shape and bool((embedding == head).all())
    return dataclasses.replace(config, tied=is_same)


def _load(path: Path, config: Config, dtype: str) -> dict[str, vyre.Array]:
    tensors, weights = vyre.load_safetensors(path), {}
    for name, parts in layout(_as_saved(tensors, config)).items():
        for part, shape in parts.items():
            if (found := tensors.get(part)) is None:
                hint = ", and tie_word_embeddings is not true" if part in (EMBEDDING, HEAD) else ""
                raise bad_file(path, f"tensor {part!r} is missing{'' if config.tied else hint}")
            if found.shape != shape:
                cause = f"tensor {part!r} is {found.shape}, but config.json needs {shape}"
                raise bad_file(path, cause)
            if found.nbytes == found.size:  # Without their scales, such integers mean nothing.
                raise bad_file(path, f"tensor {part!r} is quantised, to {found.dtype}")
        weights[name] = vyre.concatenate([tensors.pop(part).astype(dtype) for part in parts])
        vyre.evaluate(weights[name])  # One at a time, so that its parts are freed as we go.
    return weights


def publication(folder: Path, dtype: str) -> str:
    """The weights' published name. A new version at the same place takes it over."""
    place = Path(os.path.abspath(folder))  # noqa: PTH100 (a link may be moved to a new version)
    if place.parent.name == "snapshots":  # The hub's cache has a folder for each revision.
        place = place.parent
    return f"llama-{_digest(str(place))}-{dtype}"


def attach_weights(folder: Path, config: Config, dtype: str) -> dict[str, vyre.Array]:
    """The first process to ask reads the files, and all others use its copy while they last."""
    is_sharded = (folder / INDEX).exists() and not (folder / WHOLE).exists()
    path = folder.absolute() / (INDEX if is_sharded else WHOLE)
    return vyre.load_shared(
        publication(folder, dtype),
        lambda: _load(path, config, dtype),
        files=[path],
        settings=[layout(config), dtype],
    )
