"""Runs the samples of PyTorch's own op_db on the device, and compares them with the CPU.

As a script, it prints a verdict for each entry whose name matches one of its arguments.
"""

from __future__ import annotations

import argparse
import collections
import dataclasses
import enum
import fnmatch
import math
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import vyre.torch

# The error allowed, as a part of an element's size plus a tenth of the largest element's.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}
UNINITIALIZED = ("empty", "new_empty", "resize_", "resize_as_")
# Among equal elements, these may name any. Each has its `dim` at this place after the input.
ANY_OF_EQUALS = {"topk": 1, "kthvalue": 1, "mode": 0, "sort": 0, "argsort": 0}
# Their second and third results are statistics, which are as on CUDA: always in f32, and there even
# outside training.
STATISTICS = (
    "_batch_norm_with_update",
    "_native_batch_norm_legit",
    "native_batch_norm",
    "native_layer_norm",
)


class Verdict(enum.IntEnum):
    DEVICE, CPU, ERROR, WRONG, NO_SAMPLES = range(5)


class Outcome(NamedTuple):
    verdict: Verdict
    detail: str = ""


def name_of(entry: Any) -> str:
    return ".".join(filter(None, (entry.name, entry.variant_test_name)))


def entries(dtype: torch.dtype) -> dict[str, Any]:
    return {name_of(each): each for each in op_db if dtype in each.supported_dtypes("cpu")}


class _NoticesRandom(TorchDispatchMode):
    is_random = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before = torch.Tag.nondeterministic_seeded in op.tags and torch.get_rng_state()
        result = op(*args, **(kwargs or {}))
        self.is_random |= before is not False and not torch.equal(before, torch.get_rng_state())
        return result


def _copied(given: Any, device: str, wider: torch.dtype | None = None) -> Any:
    """Tensors keep their strides and what lies around them in their storage."""

    def copy(x: Any) -> Any:
        if isinstance(x, torch.device | str) and str(x) in ("cpu", "cuda"):
            return device
        if getattr(x, "acc_policy", None) == "auto":  # That is coarser on any device but the CPU.
            return dataclasses.replace(x, acc_policy="accurate", acc_dtype=torch.float32)
        if isinstance(x, slice):
            return slice(*map(copy, (x.start, x.stop, x.step)))
        if not isinstance(x, torch.Tensor) or x.layout != torch.strided:
            return x.to(device) if isinstance(x, torch.Tensor) else x
        whole = torch.empty(0, dtype=x.dtype).set_(x.detach().resolve_conj().untyped_storage())
        dtype = wider if wider and x.is_floating_point() else x.dtype
        moved = whole.to(device, dtype, copy=True)
        moved = moved.as_strided(x.shape, x.stride(), x.storage_offset())
        return moved.requires_grad_(x.requires_grad)

    return tree_map(copy, given)


def _named_elements(x: torch.Tensor, dim: int, indices: torch.Tensor) -> torch.Tensor:
    """What the indices pick along an axis, where no element may be picked twice."""
    x, indices = torch.atleast_1d(x.detach().cpu(), indices.cpu())
    indices = indices if indices.ndim == x.ndim else indices.unsqueeze(dim)
    assert indices.sort(dim).values.diff(dim=dim).all(), "an index is repeated"
    return x.gather(dim, indices)


def _evaluate(entry: Any, given: Any) -> list[Any]:
    """The results, the arguments afterwards, and the gradients for fixed random seeds."""
    first, args, kwargs = given
    if entry.name == "tensor_split":  # Its indices must be on the CPU, as for CUDA.
        args = tree_map(lambda x: x.cpu() if isinstance(x, torch.Tensor) else x, args)
    results = tree_leaves(entry(first, *args, **kwargs))
    tensors = [x for x in tree_leaves(given) if isinstance(x, torch.Tensor)]
    inputs = [x for x in tensors if x.requires_grad]
    outputs = [y for y in results if isinstance(y, torch.Tensor) and y.requires_grad]
    if not (inputs and outputs):
        return results + tensors
    generator = torch.Generator().manual_seed(0)
    seeds = [torch.randn(y.shape, generator=generator).bfloat16().to(y) for y in outputs]
    return [*results, *torch.autograd.grad(outputs, inputs, seeds, allow_unused=True)]


def _compare(found: Any, wanted: Any, *, values: bool, dtype: torch.dtype) -> None:
    if not isinstance(wanted, torch.Tensor):
        assert type(found) is type(wanted), f"{found!r} should be {wanted!r}"
        is_same = found == wanted or (found != found and wanted != wanted)
        assert not values or is_same, f"{found!r} should be {wanted!r}"
        return
    assert found.shape == wanted.shape, f"the shape is {found.shape} and not {wanted.shape}"
    found, wanted = found.detach().cpu(), wanted.detach()
    if values and (wanted.is_floating_point() or wanted.is_complex()):
        tolerance = max(TOLERANCES.get(each, 1e-4) for each in (dtype, found.dtype))
        sizes = wanted.abs().nan_to_num(0, 0, 0)
        largest = max(float(sizes.max()) if wanted.numel() else 0, 0.1)
        close = {"rtol": tolerance, "atol": tolerance * largest / 10, "equal_nan": True}
        torch.testing.assert_close(found, wanted, check_dtype=False, **close)
    elif values:
        torch.testing.assert_close(found, wanted, rtol=0, atol=0)


def _is_as_exact(found: Any, wanted: Any, exact: Any) -> bool:
    """Whether its largest error is at most twice the CPU's own."""
    ours, theirs = ((x.detach().cpu() - exact.detach()).abs().max() for x in (found, wanted))
    return bool(wanted.is_floating_point() and ours <= 2 * theirs < math.inf)


class _Sample:
    def __init__(self, entry: Any, sample: Any, dtype: torch.dtype) -> None:
        self.entry, self.dtype = entry, dtype
        self.given = sample.input, sample.args, sample.kwargs
        with _NoticesRandom() as noticed:
            self.wanted = _evaluate(entry, _copied(self.given, "cpu"))
        self.has_values = not noticed.is_random and not entry.name.startswith(UNINITIALIZED)

    def run(self) -> None:
        self.found = _evaluate(self.entry, _copied(self.given, "vyre"))

    def check(self) -> None:
        """Where the CPU's own rounding shows, the result in a wider type decides."""
        assert len(self.found) == len(self.wanted), "the number of results differs"
        for i, (found, wanted) in enumerate(zip(self.found, self.wanted, strict=True)):
            if i in (1, 2) and self.entry.name in STATISTICS:
                if not wanted.numel():
                    continue
                wanted = wanted.float()
            assert getattr(found, "dtype", None) == getattr(wanted, "dtype", None), "a type differs"
            is_index = i == (0 if self.entry.name == "argsort" else 1)
            if is_index and self.entry.name in ANY_OF_EQUALS and not self.given[2].get("stable"):
                assert found.shape == wanted.shape, "the shape of the indices differs"
                x, args, kwargs = self.given
                dim = (*args[ANY_OF_EQUALS[self.entry.name] :], kwargs.get("dim", -1))[0]
                found, wanted = (_named_elements(x, dim, each) for each in (found, wanted))
            try:
                _compare(found, wanted, values=self.has_values, dtype=self.dtype)
            except AssertionError as error:
                try:
                    exact = _evaluate(self.entry, _copied(self.given, "cpu", torch.float64))[i]
                    if not _is_as_exact(found, wanted, exact):
                        _compare(found, exact, values=True, dtype=self.dtype)
                except Exception:
                    raise AssertionError(f"result {i}: {error}") from None

    def __str__(self) -> str:
        return _described(self.given)


def _described(given: Any) -> str:
    def short(x: Any) -> Any:
        return f"{x.dtype}{list(x.shape)}"[6:] if isinstance(x, torch.Tensor) else x

    return str(tree_map(short, given))


def _samples(
    entry: Any, dtype: torch.dtype, gradients: bool, most: int | None
) -> Iterator[_Sample]:
    torch.manual_seed(0)
    every = list(entry.sample_inputs("cpu", dtype, requires_grad=gradients))
    if most and len(every) > most:
        every = [every[(2 * i + 1) * len(every) // (2 * most)] for i in range(most)]
    for sample in every:
        try:
            yield _Sample(entry, sample, dtype)
        except Exception:  # The CPU refuses a few samples, or their gradients.
            continue


def has_gradients(entry: Any, dtype: torch.dtype) -> bool:
    return entry.supports_autograd and dtype in entry.supported_backward_dtypes("cpu")


def judge(
    entry: Any, dtype: torch.dtype, *, gradients: bool = False, most: int | None = None
) -> Outcome:
    """All samples are started before any is read, so that they compile side by side."""
    outcome, sample = Outcome(Verdict.DEVICE), None
    with warnings.catch_warnings(action="ignore"):
        samples = list(_samples(entry, dtype, gradients, most))
        if not samples:
            return Outcome(Verdict.NO_SAMPLES)
        try:
            for sample in samples:
                try:
                    with vyre.torch.strict(outcome.verdict is Verdict.DEVICE):
                        sample.run()
                except NotImplementedError as error:
                    if "would run on the CPU" not in str(error):
                        raise
                    outcome = Outcome(Verdict.CPU, f"{str(error).partition(', and vyre')[0]}")
                    with vyre.torch.strict(False):
                        sample.run()
            with vyre.torch.strict(False):
                for sample in samples:
                    try:
                        sample.check()
                    except AssertionError as error:
                        return Outcome(Verdict.WRONG, f"{sample}: {error}")
        except Exception as error:
            return Outcome(Verdict.ERROR, f"{sample}: {type(error).__name__}: {error}")
    return outcome


def _raises(entry: Any, given: Any, device: str) -> bool:
    try:
        first, args, kwargs = _copied(given, device)
        results = entry(first, *args, **kwargs)
        for x in tree_leaves((results, first)):
            if isinstance(x, torch.Tensor):
                x.cpu()
    except Exception:
        return True
    return False


def accepted(entry: Any) -> list[str]:
    """The entry's wrong calls that the CPU refuses and the device does not."""
    with warnings.catch_warnings(action="ignore"), vyre.torch.strict(False):
        calls = entry.error_inputs("cpu") if entry.error_inputs_func else ()
        every = [(x.input, x.args, x.kwargs) for x in (call.sample_input for call in calls)]
        refused = [given for given in every if _raises(entry, given, "cpu")]
        return [_described(given) for given in refused if not _raises(entry, given, "vyre")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--gradients", action="store_true")
    parser.add_argument("--errors", action="store_true", help="print wrong calls that do not raise")
    parser.add_argument("--most", type=int, help="samples for each entry")
    options = parser.parse_args()
    dtype, counts = getattr(torch, options.dtype), collections.Counter[str]()
    for name, entry in entries(dtype).items():
        is_chosen = any(fnmatch.fnmatchcase(name, pattern) for pattern in options.patterns)
        if is_chosen and options.errors:
            for call in accepted(entry):
                print("ACCEPTED", name, call[:300], flush=True)
        elif is_chosen and (not options.gradients or has_gradients(entry, dtype)):
            verdict, detail = judge(entry, dtype, gradients=options.gradients, most=options.most)
            counts[verdict.name] += 1
            print(verdict.name, name, " ".join(detail.split())[:400], flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()
