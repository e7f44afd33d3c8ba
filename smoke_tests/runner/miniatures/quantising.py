"""Quantises those of a checkpoint's weights that publishers do."""

import re
from collections.abc import Iterator
from typing import Any

from runner.miniatures.formats import FORMATS, Tensors

_LINEAR = r"layers\.\d+\..*(_proj|_with_mqa|\.w[123]|\.wq_b|\.wk|in_proj_(qkv|z|qkvz))\.weight$"
STACKED_EXPERTS = r"experts\.\w+_proj$"
_UNQUANTISED = r"weights_proj|\.g_proj|eh_proj|visual|vision"


def quantised_names(tensors: Tensors, quantisation: str) -> list[str]:
    pattern = STACKED_EXPERTS if quantisation == "mxfp4" else f"{_LINEAR}|{STACKED_EXPERTS}"
    return [n for n in tensors if re.search(pattern, n) and not re.search(_UNQUANTISED, n)]


def quantization_config(tensors: Tensors, quantisation: str) -> dict[str, Any]:
    """vLLM would read any linear layer that it does not name as quantised, with no scale."""
    kind, chosen = FORMATS[quantisation], quantised_names(tensors, quantisation)
    if not chosen:
        raise ValueError(f"the model has no weight that {quantisation} applies to")
    others = (name for name, each in tensors.items() if each.dim() > 1 and name not in chosen)
    names = {"lm_head", *(name.removesuffix(".weight") for name in others)}
    return kind.config | ({kind.exceptions_key: sorted(names)} if kind.exceptions_key else {})


def is_transposed(name: str, stack: Any, width: int) -> bool:
    """Whether a stack of experts goes by input and then output. `width` is the hidden size."""
    return bool(stack.shape[1 if name.endswith("down_proj") else 2] != width)


def _by_expert(name: str, stack: Any, width: int) -> Iterator[tuple[str, Any]]:
    """Views of each expert's matrices, which quantised checkpoints keep apart."""
    stem, _, last = name.rpartition(".")
    parts = ["down_proj"] if last == "down_proj" else ["gate_proj", "up_proj"]
    if is_transposed(name, stack, width):
        stack = stack.transpose(1, 2)
    for number, expert in enumerate(stack):
        for part, matrix in zip(parts, expert.chunk(len(parts)), strict=True):
            yield f"{stem}.{number}.{part}.weight", matrix


def quantise_in_place(
    tensors: Tensors, quantisation: str, width: int, *, dequantised: bool
) -> None:
    for name in quantised_names(tensors, quantisation):
        whole = tensors.pop(name).clone()
        is_stack = whole.dim() == 3 and quantisation != "mxfp4"
        for own_name, weight in _by_expert(name, whole, width) if is_stack else [(name, whole)]:
            stored, values = FORMATS[quantisation].quantise(own_name, weight.float())
            if dequantised:
                weight.copy_(values)
                tensors[name] = whole
            else:
                tensors |= {key: each.contiguous() for key, each in stored.items()}
