"""MiniLM workers that embed one sentence at a time, beside as many PyTorch processes.

A sentence starts as token ids on the host, and ends as a unit vector on the host.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import itertools
import multiprocessing
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

import vyre.onnx  # First, since it says what to install if the onnx package is missing.
from berts import MINILM, POSITIONS, TINY, Bert, Sizes
from embedder import Embedder, padded_length
from harness import Bench
from rows import Row, at_most, times_at_least

LENGTHS = range(8, 129)
LEAST_COSINE = 0.9999
GRAPHS = "f16, CUDA graphs"
DEVICE = "cuda"

Embed = Callable[[Any], Any]


def _ours(folder: str, socket: str, mode: str) -> Embed:
    vyre.connect(socket)
    return Embedder(folder, mode).embed_tokens


def _pytorch(folder: str, sizes: Sizes, mode: str) -> Embed:
    import torch
    from transformers import BertConfig, BertModel

    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    with torch.device(DEVICE):
        model = BertModel(BertConfig(**sizes._asdict()), add_pooling_layer=False).eval()
    model.load_state_dict(
        {k: torch.from_numpy(x) for k, x in np.load(f"{folder}/state.npz").items()}
    )
    model.to(torch.float32 if mode == "f32" else torch.float16)

    def forward(tokens: Any) -> Any:  # With no padding it needs no mask, which is its fastest way.
        return torch.nn.functional.normalize(model(tokens)[0][0].float().mean(0), dim=0)

    @torch.inference_mode()
    def eager(tokens: Any) -> Any:
        return forward(torch.from_numpy(tokens[None]).to(DEVICE)).cpu().numpy()

    @functools.cache
    def captured(length: int) -> tuple[Any, Any, Any]:
        tokens = torch.zeros((1, length), dtype=torch.int64, device=DEVICE)

        def masked() -> Any:
            real = tokens >= 0
            mask = torch.where(real, 0, -torch.inf).to(model.dtype)[:, None, None]
            states = model.encoder(model.embeddings(tokens * real), attention_mask=mask)[0]
            return torch.nn.functional.normalize(
                (states.float() * real[..., None]).sum((0, 1)), dim=0
            )

        masked()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            result = masked()
        return graph, tokens, result

    def replayed(tokens: Any) -> Any:
        padded = np.full((1, padded_length(len(tokens))), -1)
        padded[0, : len(tokens)] = tokens
        graph, given, result = captured(padded.size)
        given.copy_(torch.from_numpy(padded))
        graph.replay()
        return result.cpu().numpy()

    return replayed if mode == GRAPHS else eager


def _work(pipe: Connection, make: Callable[[str], Embed], sizes: Sizes, lengths: range) -> None:
    """Given a mode and a sentence, it warms up and embeds that. Given seconds, it is timed."""
    random = np.random.default_rng()
    sentences = [random.integers(sizes.vocab_size, size=n) for n in random.permutation(lengths)]
    while order := pipe.recv():
        try:
            if isinstance(order, tuple):
                embed = make(order[0])
                for tokens in sentences:
                    embed(tokens)
                pipe.send(embed(order[1]))
                continue
            began = time.perf_counter()
            for count, tokens in enumerate(itertools.cycle(sentences), 1):
                embed(tokens)
                if (seconds := time.perf_counter() - began) >= order:
                    pipe.send(count / seconds)
                    break
        except Exception:
            pipe.send(RuntimeError(traceback.format_exc()))


@contextlib.contextmanager
def _workers(count: int, *arguments: Any) -> Iterator[list[Connection]]:
    context = multiprocessing.get_context("spawn")
    pipes = []
    with contextlib.ExitStack() as cleanup:
        for _ in range(count):
            ours, theirs = context.Pipe()
            process = context.Process(target=_work, args=(theirs, *arguments))
            process.start()
            theirs.close()
            cleanup.callback(process.join)
            cleanup.callback(process.terminate)
            pipes.append(ours)
        yield pipes


def _ask(pipes: Sequence[Connection], order: object) -> list[Any]:
    for pipe in pipes:
        pipe.send(order)
    answers = [pipe.recv() for pipe in pipes]
    for answer in answers:
        if isinstance(answer, Exception):
            raise answer
    return answers


def _every_length(bench: Bench, folder: str) -> Iterator[Row]:
    with bench.start_daemon() as daemon:
        embed = _ours(folder, str(daemon.socket), "f32")
        weights = vyre.status()["memory"]["buffer_bytes"]
        for length in range(1, (40 if bench.small else POSITIONS) + 1):
            assert abs(np.linalg.norm(embed(np.ones(length, np.int64))) - 1) < 1e-3
        status = vyre.status()
    memory = status["memory"]["buffer_bytes"] + status["memory"]["scratch_bytes"] - weights
    yield Row("every length: pipelines", status["pipelines"]["compiled"], "", target=at_most(100))
    yield Row("every length: memory beyond the weights", memory / 2**20, "MiB")


def run(bench: Bench) -> Iterator[Row]:
    sizes, lengths, count, seconds = (
        (TINY, LENGTHS[:12], 2, 0.3) if bench.small else (MINILM, LENGTHS, 8, 2.0)
    )
    bert = Bert(sizes)
    probe = np.random.default_rng().integers(sizes.vocab_size, size=21)
    wanted = bert.embedding(probe)

    def rates(pipes: list[Connection], mode: str, who: str) -> tuple[float, float]:
        """Sentences a second, of one worker alone and of all together."""
        cosine = min(vector @ wanted for vector in _ask(pipes, (mode, probe)))
        assert cosine >= LEAST_COSINE or who != "vyre", f"in {mode}, the cosine is {cosine}"
        alone, together = _ask(pipes[:1], seconds / 4)[0], sum(_ask(pipes, seconds))
        figures = f"{alone:,.0f}/s alone, {together:,.0f}/s together, cosine {cosine:.7f}"
        print(f"  {who}, {mode}: {figures}", flush=True)
        return alone, together

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.onnx").write_bytes(bert.model.SerializeToString())
        if bench.wants("every length"):
            yield from _every_length(bench, folder)
        if not bench.wants("workers"):
            return
        make = functools.partial(_ours, folder, str(bench.daemon.socket))
        with _workers(count, make, sizes, lengths) as pipes:
            ours = {mode: rates(pipes, mode, "vyre") for mode in ("f32", "f16")}

        peers = {}
        if bench.torch and importlib.util.find_spec("transformers"):
            np.savez(f"{folder}/state.npz", **bert.state)
            make = functools.partial(_pytorch, folder, sizes)
            with _workers(count, make, sizes, lengths) as pipes:
                peers = {mode: rates(pipes, mode, "PyTorch") for mode in ours}
                try:
                    peers[GRAPHS] = rates(pipes, GRAPHS, "PyTorch")
                except RuntimeError as error:  # Not every release of transformers can be captured.
                    print(f"  PyTorch, {GRAPHS}: FAILED: {error}", flush=True)

    for i, name in enumerate(("one worker", f"{count} workers")):
        eager = max((rate[i] for mode, rate in peers.items() if mode != GRAPHS), default=None)
        graphs = peers[GRAPHS][i] if GRAPHS in peers else None
        for mode, rate in ours.items():
            row = functools.partial(Row, f"{name}, {mode} products", rate[i], "sentences/s")
            yield row("PyTorch, at its faster type", eager, times_at_least(3) if i else None)
        yield row(f"PyTorch, {GRAPHS}", graphs)
