"""Runs a miniature in transformers, healthy and with faults. miniature_faults.py runs it.

    python miniature_faults_inside.py CONFIG_FILE

For each case it reports how far the log-probability of the likeliest token is from the reference's,
at each position of a few prompts.
"""

import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from runner import miniatures, rounding
from runner.events import announce, emit
from runner.miniatures.noise import seeded_bytes
from runner.weights import load_model

_SECONDS = 3600
_PROMPTS, _LENGTH, _FIRST_SCORED = 6, 40, 8
_LIKELIEST, _LARGEST_FP8 = 20, 448
_NORM_AFTER = re.compile("post_(mlp|feedforward)_layernorm")
"""Such a norm would undo a doubling of the whole."""


def _doubled(weight: Any) -> Any:
    """As when FP8 is read in the wrong one of its two encodings."""
    return 2 * weight


def _half_doubled(weight: Any) -> Any:
    first, second = weight.chunk(2, -2)
    return torch.cat([2 * first, second], -2)


_FAULTS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "next expert": (
        r"(\.gate|router|router\.proj|router\.layer)\.weight",
        lambda weight: weight.roll(1, 0),
    ),
    "dense scale": (r"(down_proj|\.w2)\.weight", _doubled),
    "expert scale": (r"(experts\.down_proj|_moe\.output_linear\.weight)", _doubled),
    "fading state": (r"A_log", lambda weight: weight + 2),
}
"""The weights that each changes, and how."""


@contextmanager
def _changed(weights: list[Any], change: Callable[[Any], Any]) -> Iterator[None]:
    right = [weight.data for weight in weights]
    for weight in weights:
        weight.data = change(weight.data)
    yield
    for weight, data in zip(weights, right, strict=True):
        weight.data = data


@contextmanager
def _flatter_attention(model: Any) -> Iterator[None]:
    """As if its heads were twice their size."""
    right = {module: module.scaling for module in model.modules() if hasattr(module, "scaling")}
    for module, scaling in right.items():
        module.scaling = scaling * 2**-0.5
    yield
    for module, scaling in right.items():
        module.scaling = scaling


class _SummedInFloat32(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """As on a GPU. Most CPUs take many times longer for bfloat16."""

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        if function not in (torch.nn.functional.linear, torch.bmm):
            return function(*given, **named or {})
        exact = function(*(each if each is None else each.float() for each in given), **named or {})
        return exact.to(given[0].dtype)


def _in_fp8(tensor: Any) -> Any:
    scale = tensor.abs().amax(-1, keepdim=True).float() / _LARGEST_FP8 + 1e-12
    return ((tensor / scale).to(torch.float8_e4m3fn).float() * scale).to(tensor.dtype)


def _round_to_fp8(model: Any) -> None:
    """The inputs of its layers, and its keys and values."""
    for name, module in model.named_modules():
        if re.search(r"(_proj|_with_mqa|experts)$", name):
            module.register_forward_pre_hook(lambda _, given: (_in_fp8(given[0]), *given[1:]))
        if re.search(r"(k_proj|v_proj|_with_mqa)$", name):
            module.register_forward_hook(lambda _, _given, output: _in_fp8(output))


def _measure(lent: Path, folder: Path) -> None:
    miniatures.write(lent, folder, dequantised=True)
    model = load_model(folder, by_layer=False)
    model.set_experts_implementation("eager")
    prompts = seeded_bytes("prompts", (_PROMPTS, _LENGTH)).long() % 52 + 40

    def forward() -> Any:
        return model(prompts, use_cache=False).logits[:, _FIRST_SCORED:].flatten(0, 1).float()

    exact = forward()

    def report(case: str, *, is_fault: bool) -> None:
        best = forward().log_softmax(-1).max(-1)
        logprobs = exact.log_softmax(-1)[range(len(exact)), best.indices]
        drifts = (best.values - logprobs).abs().tolist()
        emit("case", case=case, is_fault=is_fault, drifts=drifts, logprobs=logprobs.tolist())

    best = exact.log_softmax(-1).topk(_LIKELIEST)
    moved = rounding.measure(model, forward, exact, best.indices[:, 0].tolist(), 1)
    emit("rounding", likeliest=best.values.tolist(), moved=moved)
    with _flatter_attention(model):
        report("attention", is_fault=True)
    modules = dict(model.named_modules())
    for case, (pattern, change) in _FAULTS.items():
        named = (each for each in model.named_parameters() if "vis" not in each[0])
        if weights := [weight for name, weight in named if re.search(f"{pattern}$", name)]:
            is_undone = change is _doubled and any(_NORM_AFTER.search(n) for n in modules)
            with _changed(weights, _half_doubled if is_undone else change):
                report(case, is_fault=True)
    for weight in model.parameters():
        weight.data = weight.data.bfloat16()
    with _SummedInFloat32():
        report("half", is_fault=False)
        _round_to_fp8(model)
        report("fp8", is_fault=False)


if __name__ == "__main__":
    announce("running the miniature", _SECONDS)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        _measure(Path(sys.argv[1]).parent, Path(scratch))
    emit("done")
